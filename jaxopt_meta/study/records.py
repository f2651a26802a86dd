"""A study as plain data: what was asked for, how it was cut up, and the pieces that are finished."""

import importlib.metadata
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

Key = tuple[str, int]  # a problem's name and dimension
BYTECODE_PATH = "Python version"  # in every fingerprint, since those of two versions cannot be compared
PROGRAM_PATHS = ("program", "captured arrays")  # in the fingerprint of a traced objective


class Protocol(NamedTuple):
    """What all runs of a study share. With no budget given, it is 10,000 evaluations per coordinate."""

    runs: int
    evaluations: int | None = None
    iterations: int | None = None
    official: str | None = None  # the competition whose rules apply
    seed: int = 0
    dtype: str = "float64"
    diversity: bool = False

    def encode(self) -> dict[str, Any]:
        """Return the settings by their keys in study.json. A resume compares every one."""
        return {
            "runs": self.runs,
            "evaluations": self.evaluations,
            "iterations": self.iterations,
            "official": self.official,
            "seed": self.seed,
            "dtype": self.dtype,
            "diversity": self.diversity,
        }


class SearchProbe(NamedTuple):
    """A short seeded search on a fixed problem."""

    dim: int
    means: list[float]  # of consecutive segments of the values that it evaluated


class ObjectiveSample(NamedTuple):
    """Calls of a Python objective at one point: one if it is deterministic, several if it is noisy."""

    point: list[float]
    values: list[float]


class OptimizerRecord(NamedTuple):
    algorithm: str
    parameters: dict[str, Any]
    fingerprint: dict[str, str]  # of a user's code and what it reads; empty for the package's own
    caveat: str = ""
    imported: bool = False
    package_digest: str = ""  # of the package that last ran or verified it; empty in format 1
    probe: SearchProbe | None = None


class ProblemRecord(NamedTuple):
    optimum: float | None
    bounds: list[list[float]]
    space: dict[str, str]  # the named dimensions, if any, which map the unit cube onto the objective's arguments
    fingerprint: dict[str, str]
    suite: str | None = None
    number: int | None = None
    package_digest: str = ""
    samples: Sequence[ObjectiveSample] = ()
    choices: Mapping[str, str] = {}  # by name, a `Choice`'s values as a Python literal

    def has_program_of(self, other: "ProblemRecord") -> bool:
        """Whether both were traced to the same program with the same arrays, and so compute the same function."""
        return all(
            path in self.fingerprint and self.fingerprint[path] == other.fingerprint.get(path) for path in PROGRAM_PATHS
        )


class Layout(NamedTuple):
    """How some optimizers' runs on problems of one dimension are cut into batches. Rounding can depend on it."""

    problems: tuple[Key, ...]
    batches: dict[str, tuple[int, int]]  # by optimizer: the problems in a batch, and the runs of each
    tile: tuple[int, int] | None  # capacity and width; None if the objective is fused with the optimizer, or is Python
    engine: str = "stepwise"  # or "fused"


class Complexity(NamedTuple):
    """The competitions' measure of an optimizer's own cost, in seconds."""

    optimizer: str
    dim: int
    t0: float  # a fixed loop of arithmetic
    t1: float  # 200,000 evaluations alone
    t2: float  # a run of as many
    device: str


@dataclass(frozen=True, eq=False)
class Piece:
    """Some finished runs of one optimizer on some problems."""

    optimizer: str
    problems: tuple[Key, ...]
    first_run: int  # from 1
    population: int | None
    checkpoints: tuple[int, ...]
    compile_seconds: float | None
    run_seconds: float | None
    origin: dict[str, str]  # the device and the versions
    arrays: Mapping[str, np.ndarray]  # by the keys of `encoding.encode_results`, each as (problems, runs, ...)

    @property
    def runs(self) -> range:
        return range(self.first_run, self.first_run + self.arrays["best"].shape[1])


@cache
def versions() -> dict[str, str]:
    names = ("jaxopt-meta", "jax", "jaxlib", "numpy", "optuna", "bayesian-optimization")
    packages = {name: importlib.metadata.version(name) for name in names}
    return packages | {"python": platform.python_version()}


def get_bytecode_version(python_version: str) -> str:
    return python_version.rpartition(".")[0]
