"""A batch of runs, as a description that any thread, process or machine can carry out."""

import hashlib
import json
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxopt_meta.core.budget import ResolvedBudget
from jaxopt_meta.core.objective import Objective
from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.core.problem import Problem
from jaxopt_meta.engine.base import Engine
from jaxopt_meta.engine.chunks import choose_chunk_steps
from jaxopt_meta.engine.driver import RunResults, SearchDriver, SearchOptions
from jaxopt_meta.engine.evaluators import CompiledEvaluator, Evaluator
from jaxopt_meta.engine.fused import FusedEngine
from jaxopt_meta.engine.objective_group import is_combinable
from jaxopt_meta.engine.stepwise import StepwiseEngine
from jaxopt_meta.runtime import devices
from jaxopt_meta.runtime.compilation import precision
from jaxopt_meta.study import limits
from jaxopt_meta.study.encoding import encode_results
from jaxopt_meta.study.official import rules
from jaxopt_meta.study.plan import key
from jaxopt_meta.study.protocol import schedule
from jaxopt_meta.study.records import Key, Layout, Piece, Protocol, versions

# Coordinates to evaluate. With fewer, optimising the programs takes more time than it saves.
_FAST_COMPILE_MAX_WORK = 2_000_000


class Objectives:
    """The problems as programs, each traced once. A copy that is sent to another process traces them again."""

    def __init__(self, dtype: str) -> None:
        self._dtype = dtype
        self._traced: dict[Problem, Objective] = {}

    def prepare(self, problem: Problem) -> None:
        """Decide whether `problem` is compiled, and if so trace it. Call it before reading `problem.jit`."""
        objective = problem.select_objective(self._dtype)
        if objective is not None:
            self._traced[problem] = objective

    def __getitem__(self, problem: Problem) -> Objective:
        if problem not in self._traced:
            with precision(self._dtype):
                self._traced[problem] = problem.objective(self._dtype)
        return self._traced[problem]

    def __reduce__(self) -> tuple[Any, ...]:
        return Objectives, (self._dtype,)


@dataclass(frozen=True, eq=False)
class Job:
    """One optimizer on some runs of some problems, advanced together."""

    label: str
    optimizer: Optimizer
    schedule: ResolvedBudget
    protocol: Protocol
    group: tuple[Problem, ...]  # the problems that are compiled together
    objectives: Objectives
    tile: tuple[int, int] | None
    engine: str  # "fused" or "stepwise"
    owners: tuple[int, ...]  # the batch's problems, by their places in the group
    wanted: tuple[int, ...]  # places in `owners`; the others only fill the batch
    runs: range  # from 0; may go past the study's runs, to fill the batch

    @property
    def problems(self) -> list[Problem]:
        return [self.group[owner] for owner in self.owners]

    @property
    def compiled(self) -> bool:
        """Whether no user's code runs as plain Python."""
        return self.group[0].jit and not self.optimizer.host

    @property
    def kept_runs(self) -> int:
        return min(self.runs.stop, self.protocol.runs) - self.runs.start

    @property
    def work(self) -> int:
        """Roughly in proportion to the time that it takes."""
        return self.schedule.expected * len(self.owners) * len(self.runs) * self.group[0].dim

    @property
    def memory(self) -> int:
        return (
            len(self.owners) * len(self.runs) * limits.run_bytes(self.optimizer, self.group[0].dim, self.protocol.dtype)
        )

    def get_program_key(self) -> Hashable:
        """Return a value that is equal for compiled jobs with the same programs."""
        structure = jax.tree.structure((self.optimizer, [self.objectives[problem] for problem in self.group]))
        shapes = (self.owners, len(self.runs), self.group[0].dim, self.tile)
        return structure, shapes, self.engine, self.schedule, self.protocol.dtype, self.protocol.diversity

    def piece(self, outcome: RunResults, compile_seconds: float, run_seconds: float) -> Piece:
        """The outcome of this batch, without what only filled it."""
        shape = len(self.owners), len(self.runs)
        arrays = {
            name: array.reshape(shape + array.shape[1:])[list(self.wanted), : self.kept_runs]
            for name, array in encode_results(outcome).items()
        }
        return Piece(
            optimizer=self.label,
            problems=tuple(key(self.problems[place]) for place in self.wanted),
            first_run=self.runs.start + 1,
            population=self.optimizer.size,
            checkpoints=self.schedule.checkpoints,
            compile_seconds=compile_seconds,
            run_seconds=run_seconds,
            origin={"device": devices.Device.here().name} | versions(),
            arrays=arrays,
        )


def jobs_of(
    layout: Layout,
    optimizers: Mapping[str, Optimizer],
    problems: Mapping[Key, Problem],
    protocol: Protocol,
    objectives: Objectives,
    finished: Collection[tuple[str, Key, int]] = (),
) -> Iterator[Job]:
    """The layout's batches that hold runs of these optimizers on these problems, unless `finished` has their first run.

    A batch keeps its shape whatever is wanted of it: another problem stands in for one that is not at hand.
    """
    stand_in = next((problems[name] for name in layout.problems if name in problems), None)
    if stand_in is None:
        return
    group = tuple(problems.get(name, stand_in) for name in layout.problems)
    for label, (members, runs) in layout.batches.items():
        if label not in optimizers:
            continue
        optimizer = optimizers[label].for_dim(stand_in.dim)
        shared = label, optimizer, schedule(protocol, optimizer, stand_in.dim), protocol, group, objectives, layout.tile
        for first in range(0, len(group), members):
            owners = tuple(min(first + place, len(group) - 1) for place in range(members))
            for start in range(0, protocol.runs, runs):
                names = enumerate(layout.problems[first : first + members])
                wanted = tuple(i for i, name in names if name in problems and (label, name, start + 1) not in finished)
                if wanted:
                    yield Job(*shared, layout.engine, owners, wanted, range(start, start + runs))


def create_driver(batches: Sequence[Job], options: SearchOptions) -> SearchDriver:
    """Return the driver of jobs that differ only in their runs, one job for each device in use."""
    job, protocol = batches[0], batches[0].protocol
    rows = [(problem, run) for batch in batches for problem in job.problems for run in batch.runs]
    # A run's key depends on nothing but the seed, the algorithm, the problem and the run.
    names = ([protocol.seed, job.optimizer.name, problem.name, problem.dim, run] for problem, run in rows)
    digests = (hashlib.blake2b(json.dumps(name).encode(), digest_size=8).digest() for name in names)
    keys = np.frombuffer(b"".join(digests), "<u4").reshape(-1, 2)
    boxes = {problem: problem.space.box(protocol.dtype) for problem in job.problems}
    if protocol.official:
        options = options._replace(target=np.array([rules.target(problem.optimum or 0) for problem, _ in rows]))
    options = options._replace(diversity=protocol.diversity)
    with precision(protocol.dtype):
        return SearchDriver(
            _create_engine(job, options),
            job.optimizer,
            job.schedule,
            np.array([boxes[p] for p, _ in rows]),
            keys,
            options,
        )


def _create_engine(job: Job, options: SearchOptions) -> Engine:
    dim = job.group[0].dim
    work = job.schedule.expected * job.protocol.runs * len(job.group) * dim
    # Some steps grow with the square of the population.
    prefer_fast_compile = work * max(1, job.optimizer.size / 20) < _FAST_COMPILE_MAX_WORK
    if not job.group[0].jit:
        return StepwiseEngine(Evaluator(), prefer_fast_compile)
    objectives = [job.objectives[problem] for problem in job.group]
    evaluator = CompiledEvaluator(objectives, job.owners, dim, job.protocol.dtype, job.tile)
    if job.engine == "stepwise":
        return StepwiseEngine(evaluator, prefer_fast_compile)
    chunk_steps = None
    if not (options.diversity or options.yield_each_iteration):
        coordinate_count = len(job.owners) * len(job.runs) * job.optimizer.widest * dim
        chunk_steps = choose_chunk_steps(coordinate_count, has_user_objective=not all(map(is_combinable, objectives)))
    return FusedEngine(evaluator, chunk_steps, work < _FAST_COMPILE_MAX_WORK)
