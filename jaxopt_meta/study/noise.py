"""Giving each job its own noise. Otherwise every copy of a user's generator, in a worker or after a resume, would
repeat the same numbers."""

import copy
import dataclasses
import hashlib
import json
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import cloudpickle
import numpy as np

from jaxopt_meta.core.problem import Problem
from jaxopt_meta.core.user_code import (
    RandomGenerator,
    find_generators,
    find_pending_imports,
    get_generator_state,
    get_global_generators,
    set_generator_state,
)
from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.runtime.compilation import precision
from jaxopt_meta.study.jobs import Job

_PROBE_CALL_COUNT = 3

_shares_noise_by_digest: dict[bytes, bool] = {}  # of the pickled objective, in a worker process
_attempted_imports: set[str] = set()


def get_global_states() -> list[Any]:
    return list(map(get_generator_state, get_global_generators()))


@contextmanager
def seed_generators(job: Job, global_states: Sequence[Any]) -> Iterator[Job]:
    """Yield the job to run, with the generators of its Python code seeded from their states and the job's identity.

    The generators' states are restored afterwards, so a job's noise does not depend on the jobs before it.

    Args:
        job: One whose objective or optimizer may be plain Python.
        global_states: Those of the global generators in the process that called `benchmark`.
    """
    if job.compiled:
        yield job
        return
    problem = job.group[0]  # a Python objective is alone in its group
    if not problem.jit:
        _trigger_imports(problem, job.protocol.dtype)
    identity = [
        job.protocol.seed,
        job.optimizer.name,
        [item.name for item in job.problems],
        problem.dim,
        job.runs.start,
    ]
    optimizer_generators = find_generators(*([type(job.optimizer), job.optimizer] if job.optimizer.host else []))
    objective_generators = [] if problem.jit else find_generators(problem.function)
    objective_generators = [generator for generator in objective_generators if generator not in optimizer_generators]
    generators = optimizer_generators + objective_generators
    states = list(map(get_generator_state, generators))
    try:
        for generator, state in zip(generators, [*global_states, *states[len(global_states) :]], strict=True):
            _seed_generator(generator, state, identity)
        if objective_generators:
            problem = copy.copy(problem)
            original_states = dict(zip(objective_generators, states[len(optimizer_generators) :], strict=True))
            problem.function = _SeededFunction(problem.function, original_states, identity)
            job = dataclasses.replace(job, group=(problem,))
        yield job
    finally:
        for generator, state in zip(generators, states, strict=True):
            set_generator_state(generator, state)


def _trigger_imports(problem: Problem, dtype: str) -> None:
    """Call an objective once if it has yet to import a user's module, whose generators exist only afterwards."""
    pending_names = find_pending_imports(problem.function) - _attempted_imports
    if not pending_names:
        return
    _attempted_imports.update(pending_names)
    states = {generator: get_generator_state(generator) for generator in find_generators(problem.function)}
    with precision(dtype), suppress(Exception):  # the job's own calls report errors
        problem.values(problem.space.decode(problem.space.sample_probe_points(1, dtype)))
    for generator, state in states.items():
        set_generator_state(generator, state)


class _SeededFunction:
    """An objective whose generators stay seeded only if it draws from them.

    One that it merely copies, as scikit-learn's `clone` does, is a constant of a deterministic function. A call is
    repeated when it shows that a generator was in the wrong one of the two states.
    """

    def __init__(
        self, function: Callable[[Any], Any], original_states: dict[RandomGenerator, Any], identity: list[Any]
    ) -> None:
        self._function = function
        self._original_states = original_states
        self._identity = identity
        self._idle_states = {generator: _serialize(get_generator_state(generator)) for generator in original_states}
        self._is_first_call = True

    def __call__(self, points: Any) -> Any:
        while self._idle_states:
            value = self._function(copy.copy(points))
            idle = self._idle_states
            advanced = [item for item in idle if _serialize(get_generator_state(item)) != idle[item]]
            for generator in advanced:
                del idle[generator]
            if self._is_first_call:
                self._is_first_call = False
                for generator in idle:
                    set_generator_state(generator, self._original_states[generator])
                    idle[generator] = _serialize(self._original_states[generator])
                if not idle:
                    return value
            elif not advanced:
                return value
            else:
                for generator in advanced:
                    _seed_generator(generator, self._original_states[generator], self._identity)
        return self._function(points)


def _seed_generator(generator: RandomGenerator, base_state: Any, identity: list[Any]) -> None:
    seed = int.from_bytes(hashlib.blake2b(_serialize([base_state, identity]).encode(), digest_size=16).digest())
    if isinstance(generator, random.Random):
        generator.seed(seed)
    elif isinstance(generator, np.random.Generator):
        set_generator_state(generator, type(generator.bit_generator)(seed).state)
    else:
        bit_generator_name = get_generator_state(generator)["bit_generator"]
        set_generator_state(generator, getattr(np.random, bit_generator_name)(seed).state)


def _serialize(state: Any) -> str:
    return json.dumps(state, default=np.ndarray.tolist)


@contextmanager
def reject_shared_noise(job: Job, pickled_job: bytes) -> Iterator[None]:
    """In a worker, raise if the objective's noise comes from a state that cannot be seeded, such as a JAX key.

    Only an objective whose state changes within this context is called to find out, once in each process.
    """
    problem = job.group[0]
    if problem.jit:
        yield
        return
    digest = _hash_object(problem.function)
    if digest not in _shares_noise_by_digest:
        yield
        if _hash_object(problem.function) != digest:
            _shares_noise_by_digest[digest] = _shares_noise(pickled_job)
    elif not _shares_noise_by_digest[digest]:
        yield
    if _shares_noise_by_digest.get(digest):
        raise InvalidValueError(
            f"The values of {problem.name} depend on a state that it updates, and each run in a worker would start "
            "from the same copy of it. Draw noise from np.random.default_rng(), or use workers=1 and no cluster."
        )


def _shares_noise(pickled_job: bytes) -> bool:
    """Return whether repeated calls differ, and do so identically in copies that are seeded for two different runs."""

    def evaluate_copy(run: int) -> np.ndarray:
        job = dataclasses.replace(cloudpickle.loads(pickled_job), runs=range(run, run + 1))
        with seed_generators(job, get_global_states()) as seeded_job:
            problem = seeded_job.group[0]
            point = problem.space.sample_probe_points(1, "float64")
            return np.concatenate([problem.values(problem.space.decode(point)) for _ in range(_PROBE_CALL_COUNT)])

    values = evaluate_copy(0)
    return len(np.unique(values)) > 1 and np.array_equal(values, evaluate_copy(1), equal_nan=True)


def _hash_object(value: Any) -> bytes:
    with suppress(Exception):  # it has since opened a file or a connection, which is a change too
        return hashlib.blake2b(cloudpickle.dumps(value)).digest()
    return b""
