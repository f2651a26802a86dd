"""Repeating stored runs, to find whether an optimizer or a compiled objective still behaves as it did."""

import copy
import dataclasses

import numpy as np

from jaxopt_meta.core.problem import Problem
from jaxopt_meta.core.space import Space
from jaxopt_meta.engine.driver import SearchDriver, SearchOptions
from jaxopt_meta.study import execute, probe
from jaxopt_meta.study.fingerprint import current_programs
from jaxopt_meta.study.jobs import Job

_START_ITERATIONS = 5
_STABLE_ITERATIONS = 20  # after more, rounding alone can separate most runs
_MAX_START_FRACTION = 0.25  # of the checkpoints
_PERTURBATION = {"float64": 1e-11, "float32": 1e-6}  # of the box; it separates runs sooner than rounding does
_MAX_START_DIFFERENCE = 1e-12  # relative, for which that holds
_MAX_DEVIATING_FRACTION = 0.25  # of the runs
_MAX_POINTS = 64
_NEIGHBOUR_COUNT = 32


def repeats_runs(job: Job, stored: np.ndarray, to_the_end: bool) -> bool:
    """Whether the job's runs repeat the stored ones, within rounding.

    Args:
        job: The stored runs' batch, with one problem requested.
        stored: (runs, checkpoints), the stored history of its first runs.
        to_the_end: Compare more than the start, which also finds a change to a late phase.
    """
    history, improved = _replay(job, stored, to_the_end)
    start = _count_start_checkpoints(job, improved) - 1
    if not _starts_agree(job, history[:, start], stored[:, start], improved[:, start], start):
        return False
    if not to_the_end:
        return True
    agreeing = _find_agreeing(job, history, stored)
    is_close = np.allclose(history[:, start], stored[:, start], rtol=_MAX_START_DIFFERENCE, atol=0)
    if agreeing.all() or not is_close:
        return True
    # Each run counts for as long as a perturbation of the search leaves it unchanged.
    perturbed, _ = _replay(_perturb_bounds(job), stored, to_the_end)
    is_stable = np.logical_and.accumulate(_find_agreeing(job, history, perturbed), axis=1)
    deviating_count = (is_stable & ~agreeing).any(axis=1).sum()
    allowed_count = max(
        _MAX_DEVIATING_FRACTION * len(stored), min(1, len(stored) - 1)
    )  # rounding can flip a comparison
    return bool(deviating_count <= allowed_count)


def reproduces_values(problem: Problem, points: np.ndarray, history: np.ndarray, dtype: str) -> bool:
    """Whether a compiled objective gives most runs' stored final values at their (runs, dim) best `points`.

    A search often ends at a cusp or at the edge of a penalty, where rounding decides the value. So each stored value
    is compared with the range of values within rounding of its point.
    """
    points = points[:_MAX_POINTS]
    stored = history[:_MAX_POINTS, -1]
    low, high = problem.space.box(dtype)
    offsets = np.random.default_rng(0).uniform(-1, 1, (_NEIGHBOUR_COUNT, *points.shape))
    offsets[0] = 0
    radius = probe.estimate_cancellation(1, dtype) * np.maximum(np.abs(low), np.abs(high))
    values = problem(np.clip(points + radius * offsets, low, high))
    values = np.where(np.abs(values) <= np.finfo(dtype).max, values, np.inf)
    lowest = values.min(axis=0)
    highest = values.max(axis=0)
    scale = np.abs(history[np.isfinite(history)]).max(initial=0)
    with np.errstate(invalid="ignore"):
        slack = probe.VALUE_TOLERANCE[dtype] * np.abs(stored) + probe.estimate_cancellation(scale, dtype)
        slack = slack + highest - lowest
        agreeing = (stored == highest) | (
            np.isfinite(stored) & (stored >= lowest - slack) & (stored <= highest + slack)
        )
    return bool(agreeing.mean() > 0.5)


def _replay(job: Job, stored: np.ndarray, to_the_end: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the new history, and where the stored one is better than the initial population."""
    first_row = job.wanted[0] * len(job.runs)
    rows = slice(first_row, first_row + len(stored))
    improved = None

    def needs_more(search: SearchDriver) -> bool:
        nonlocal improved
        results = search.get_results()
        if improved is None:  # the first pause follows the initial population
            initial_best = results.best[rows, None]
            improved = (stored < initial_best) & ~_find_agreeing(job, stored, initial_best)
        end_of_start = job.schedule.checkpoints[_count_start_checkpoints(job, improved) - 1]
        return to_the_end or bool(((results.evaluations < end_of_start) & (results.reached == 0))[rows].any())

    with current_programs([job.optimizer]):
        search = execute.run_search(
            [job], SearchOptions(yield_each_iteration=not (job.compiled or to_the_end)), needs_more
        )
    assert improved is not None
    return search.get_results().history[rows], improved


def _perturb_bounds(job: Job) -> Job:
    index = job.owners[job.wanted[0]]
    problem = copy.copy(job.group[index])
    bounds = np.array(problem.bounds)
    problem.space = Space(bounds + _PERTURBATION[job.protocol.dtype] * np.diff(bounds) * [1, -2])
    return dataclasses.replace(job, group=(*job.group[:index], problem, *job.group[index + 1 :]))


def _count_start_checkpoints(job: Job, improved: np.ndarray) -> int:
    """Count the checkpoints until a few iterations have passed and half the runs have beaten their initial best."""
    checkpoints = np.array(job.schedule.checkpoints)
    late_enough = checkpoints >= job.optimizer.size + _START_ITERATIONS * job.optimizer.cost
    informative = np.flatnonzero(late_enough & (improved.mean(axis=0) >= 0.5))
    limit = max(1, int(_MAX_START_FRACTION * len(checkpoints)), int(np.count_nonzero(~late_enough)) + 1)
    return min(int(informative[0]) + 1 if informative.size else limit, limit, len(checkpoints))


def _starts_agree(job: Job, values: np.ndarray, stored: np.ndarray, improved: np.ndarray, index: int) -> bool:
    agreeing = _find_agreeing(job, values, stored)
    if improved.any():  # the other runs show only the initial population
        agreeing = agreeing[improved]
    iterations = (job.schedule.checkpoints[index] - job.optimizer.size) / job.optimizer.cost
    return bool(agreeing.mean() > 0.5 if iterations <= _STABLE_ITERATIONS else agreeing.any())


def _find_agreeing(job: Job, values: np.ndarray, stored: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return (values == stored) | (np.abs(values - stored) <= _compute_tolerance(job, stored))


def _compute_tolerance(job: Job, values: np.ndarray) -> np.ndarray:
    """Return the rounding of a search's values, relative to their distance from the optimum if that is known."""
    dtype = job.protocol.dtype
    finite = np.where(np.isfinite(values), values, 0)
    errors = np.abs(finite - (job.problems[job.wanted[0]].optimum or 0))
    return probe.SEARCH_TOLERANCE[dtype] * errors + probe.estimate_cancellation(1, dtype) * np.abs(finite)
