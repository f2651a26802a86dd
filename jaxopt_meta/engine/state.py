"""The values that the steps of a search pass to each other. Arrays have the runs on their first axis."""

from typing import NamedTuple

import numpy as np
from jax import Array

from jaxopt_meta.core.budget import CHECKPOINTS, ResolvedBudget
from jaxopt_meta.runtime import devices


class LoopConfig(NamedTuple):
    """What stays fixed during a search."""

    low: Array  # (runs, dim)
    high: Array  # (runs, dim)
    target: Array | None  # (runs,), times the sign
    sign: Array  # -1 to maximise
    by_evaluations: Array  # whether t follows the evaluations spent
    evaluations: Array  # the budget
    horizon: Array  # T
    checkpoints: Array  # padded with counts that no run reaches
    checkpoint_window: Array  # 0, 1, ...: at least as many as the checkpoints that one batch can pass


class RunState(NamedTuple):
    """The engine's record of each run."""

    key: Array
    evaluation_count: Array
    evaluation_limit: Array  # the budget, or the count after the batch that reached the target
    target_evaluation: Array  # the evaluation that reached the target; 0 until then
    not_finite_count: Array
    best: Array
    best_value: Array
    checkpoint_count: Array  # the checkpoints passed
    history: Array


class Batch(NamedTuple):
    """Candidates on their way to the objective."""

    x: Array  # (runs, rows, dim), inside the bounds
    row_numbers: Array | None  # (runs, rows): the live rows count 1, 2, ... and the masked are 0; None if all are live
    t: Array  # (runs,)
    block: Array  # (1,)


def build_loop_config(
    budget: ResolvedBudget, max_rows: int, bounds: np.ndarray, sign: int, target: float | np.ndarray | None
) -> LoopConfig:
    """Put a search's constants on the devices in use.

    Args:
        budget: The budget of each run.
        max_rows: The most candidates in one batch of one run.
        bounds: (runs, 2, dim) lows and highs, in the search's dtype.
        sign: 1 to minimise, -1 to maximise.
        target: The value at which all runs stop, or each run's.
    """
    checkpoints = np.array(budget.checkpoints)
    max_passed = (np.searchsorted(checkpoints, checkpoints + max_rows) - np.arange(len(checkpoints))).max()
    # With only three sizes, a new budget seldom needs a new compilation.
    window_size = next(size for size in (1, 8, CHECKPOINTS) if size >= max_passed)
    padded = np.full(CHECKPOINTS + window_size, np.iinfo(np.int32).max, np.int32)
    padded[: len(checkpoints)] = checkpoints
    targets = None if target is None else np.full(len(bounds), sign * target, bounds.dtype)
    shared = (
        bounds.dtype.type(sign),
        np.bool_(budget.by_evaluations),
        np.int32(budget.evaluations),
        np.int32(budget.horizon),
        padded,
        np.arange(window_size, dtype=np.int32),
    )
    return LoopConfig(*devices.shard_arrays((bounds[:, 0], bounds[:, 1], targets)), *devices.replicate_arrays(shared))
