"""A study's results, as tables."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxopt_meta.core.budget import checkpoints_up_to
from jaxopt_meta.core.space import Space
from jaxopt_meta.errors import InvalidValueError, unknown
from jaxopt_meta.study.manifest import Manifest
from jaxopt_meta.study.official.rules import FLOOR, floored
from jaxopt_meta.study.records import Key, Piece
from jaxopt_meta.study.space_text import parse_space

_CELL = ["optimizer", "problem", "dim"]


class Study:
    """The finished runs of some optimizers on some problems.

    Attributes:
        settings: runs, evaluations, iterations, official, seed, dtype and diversity.
        optimizers: By label, each with its `algorithm` and `parameters`.
        problems: By (name, dim), each with its `optimum` and `bounds`.
        complexity: The competition's T0, T1 and T2 for each optimizer and dim, if they were measured.
        directory: Where it is stored, or None.
    """

    def __init__(
        self,
        manifest: Manifest,
        pieces: Iterable[Piece],
        directory: Path | None = None,
        spaces: Mapping[Key, Space] | None = None,
    ) -> None:
        self.directory = directory and directory.resolve()
        self._spaces = spaces or {}
        self.settings, self.optimizers, self.problems = manifest.protocol, manifest.optimizers, manifest.problems
        self._planned = manifest.planned
        self.complexity = [measure for measure in manifest.complexity if measure.optimizer in self.optimizers]
        found: defaultdict[tuple[str, Key], list[tuple[Piece, int]]] = defaultdict(list)
        for piece in sorted(pieces, key=lambda piece: piece.first_run):
            for place, key in enumerate(piece.problems):
                found[piece.optimizer, key].append((piece, place))
        self._cells = {
            (label, key): found[label, key]
            for label in self.optimizers
            for key in self.problems
            if (label, key) in found
        }

    def __repr__(self) -> str:
        missing = f", {self.missing:,} missing" if self.missing else ""
        return f"<Study of {', '.join(self.optimizers)}: {len(self.runs):,} runs{missing}>"

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row per run: optimizer, problem, dim, run (from 1), best, error, evaluations."""
        numbers, best, errors, spent = ([np.empty(0, dtype)] for dtype in (np.int64, float, float, np.int64))
        for label, key in self._cells:
            optimum = self.problems[key].optimum
            numbers.append(self._numbers(label, key))
            best.append(self._values(label, key, "best"))
            errors.append(best[-1] - (np.nan if optimum is None else optimum))
            spent.append(self._evaluations(label, key))
        cells = pd.DataFrame([(label, *key) for label, key in self._cells], columns=_CELL)
        columns = {"run": numbers, "best": best, "error": errors, "evaluations": spent}
        cells = cells.loc[cells.index.repeat([len(part) for part in numbers[1:]])].reset_index(drop=True)
        return cells.assign(**{name: np.concatenate(parts) for name, parts in columns.items()})

    @property
    def missing(self) -> int:
        """The runs that are planned and not finished."""
        cells = (cell for cell in self._planned if cell[0] in self.optimizers and cell[1] in self.problems)
        return sum(self.settings.runs - sum(len(p.runs) for p, _ in self._cells.get(cell, ())) for cell in cells)

    def summary(self, errors: bool = False) -> pd.DataFrame:
        """Of the runs' best values, or errors: problem, dim, optimizer, best, mean, std (with n - 1), median, worst."""
        rows = []
        for key, problem in self.problems.items():
            offset = (np.nan if problem.optimum is None else problem.optimum) if errors else 0
            for label in (label for label in self.optimizers if (label, key) in self._cells):
                rows.append((*key, label, *_statistics(self._values(label, key, "best") - offset)))
        return pd.DataFrame(rows, columns=["problem", "dim", "optimizer", "best", "mean", "std", "median", "worst"])

    @cached_property
    def cells(self) -> pd.DataFrame:
        """One row per optimizer and problem: runs, population, compile_seconds and run_seconds, for all its runs.

        The problems of one batch share its times equally.
        """
        rows = [
            (
                label,
                *key,
                sum(len(piece.runs) for piece, _ in parts),
                parts[0][0].population,
                sum(_share(piece.compile_seconds, piece) for piece, _ in parts),
                sum(_share(piece.run_seconds, piece) for piece, _ in parts),
            )
            for (label, key), parts in self._cells.items()
        ]
        table = pd.DataFrame(rows, columns=[*_CELL, "runs", "population", "compile_seconds", "run_seconds"])
        return table.astype({"population": "Int64"})

    @property
    def origins(self) -> pd.DataFrame:
        """The devices and versions that made the runs."""
        origins = (piece.origin for parts in self._cells.values() for piece, _ in parts if piece.origin)
        return pd.DataFrame(map(dict, dict.fromkeys(tuple(origin.items()) for origin in origins)))

    def get_error_threshold(self, problem: Key) -> float:
        """Return the error below which the problem's suite counts it as solved. A user's problem has none, so 0."""
        return FLOOR if self.problems[problem].suite else 0.0

    def points(self, optimizer: str, problem: str, dim: int | None = None) -> Any:
        """The best point of each run: a (runs, dim) array, or for a named space a list of dicts.

        In a study from `load_study`, a `Choice`'s value that has no Python literal, such as a function, is its name.
        """
        label, key = self._cell(optimizer, problem, dim)
        points = self._array(label, key, "x")
        record = self.problems[key]
        if not record.space:
            return points
        return (self._spaces.get(key) or parse_space(record.space, record.choices)).decode(points)

    def history(self, optimizer: str, problem: str, dim: int | None = None) -> pd.DataFrame:
        """The best value so far, with evaluations as the index and one column per run."""
        label, key = self._cell(optimizer, problem, dim)
        at = np.array(self._cells[label, key][0][0].checkpoints)
        at = at if self.settings.official else checkpoints_up_to(at, self._evaluations(label, key).max())
        return self._by_run(label, key, self._values(label, key, "history")[:, : len(at)], at)

    def diversity(self, optimizer: str, problem: str, dim: int | None = None) -> pd.DataFrame:
        """The mean distance of a coordinate from its median in the population, laid out like `history`."""
        if not self.settings.diversity:
            raise InvalidValueError("This study did not record diversity. Run it with diversity=True or --diversity.")
        label, key = self._cell(optimizer, problem, dim)
        at = np.array([0, *self._cells[label, key][0][0].checkpoints])
        return self._by_run(label, key, self._array(label, key, "diversity"), at).dropna(how="all")

    def _cell(self, optimizer: str, problem: str, dim: int | None) -> tuple[str, Key]:
        if optimizer not in self.optimizers:
            raise InvalidValueError(unknown("optimizer", optimizer, self.optimizers))
        if problem not in (names := dict(self.problems.keys())):
            raise InvalidValueError(unknown("problem", problem, names))
        keys = [key for key in self.problems if key[0] == problem and dim in (None, key[1])]
        if len(keys) > 1:
            raise InvalidValueError(
                f"The study has {problem} at dim {', '.join(str(key[1]) for key in keys)}. Give one."
            )
        if not keys or (optimizer, keys[0]) not in self._cells:
            raise InvalidValueError(
                f"The study has no finished run of {optimizer} on {problem}{f' at dim={dim}' * bool(dim)}."
            )
        return optimizer, keys[0]

    def _array(self, label: str, key: Key, name: str) -> np.ndarray:
        return np.concatenate([piece.arrays[name][place] for piece, place in self._cells[label, key]])

    def _numbers(self, label: str, key: Key) -> np.ndarray:
        return np.concatenate([np.array(piece.runs) for piece, _ in self._cells[label, key]])

    def _values(self, label: str, key: Key, name: str) -> np.ndarray:
        values = self._array(label, key, name)
        return floored(values, self.problems[key].optimum or 0) if self.settings.official else values

    def _evaluations(self, label: str, key: Key) -> np.ndarray:
        """The official rules end a run at the evaluation that solves the problem, which is its FEterm."""
        reached = self._array(label, key, "reached")
        return np.where(reached > 0, reached, self._array(label, key, "evaluations"))

    def _by_run(self, label: str, key: Key, values: np.ndarray, at: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values.T, pd.Index(at, name="evaluations"), pd.Index(self._numbers(label, key), name="run"))


def _share(seconds: float | None, piece: Piece) -> float:
    return math.nan if seconds is None else seconds / len(piece.problems)


def _statistics(values: np.ndarray) -> tuple[float, ...]:
    best, worst = values.min(), values.max()
    if np.isinf(worst):  # a run found no finite value
        return best, worst, np.nan, np.median(values), worst
    # Measured from the best, equal runs have a spread of exactly 0. Scaled by the range, 1e200 can be squared.
    scale = worst - best or 1.0
    scaled = (values - best) / scale
    std = scale * scaled.std(ddof=1) if len(values) > 1 else np.nan
    return best, best + scale * scaled.mean(), std, np.median(values), worst
