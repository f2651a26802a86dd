"""The rules of the CEC2017 and CEC2022 competitions."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

FLOOR = 1e-8  # a smaller error counts as 0, and ends the run


class Competition(NamedTuple):
    runs: int
    budgets: dict[int, int]  # MaxFES, by dimension
    checkpoints: Callable[[int, int], tuple[int, ...]]  # from the dimension and MaxFES
    solved: float  # what its result files hold in place of an error below the floor
    has_feterm: bool  # whether they end with a row of the evaluations at which the runs stopped
    # For the complexity measure:
    loop_length: int
    timed_function: int
    timed_dims: tuple[int, ...]


def _percentages(dim: int, budget: int) -> tuple[int, ...]:
    return tuple(budget * percent // 100 for percent in (1, 2, 3, 5, *range(10, 101, 10)))


def _powers(dim: int, budget: int) -> tuple[int, ...]:
    return tuple(math.floor(dim ** (k / 5 - 3) * budget + 1e-6) for k in range(16))  # some are whole but for rounding


COMPETITIONS = {
    "cec2017": Competition(
        51, {dim: 10_000 * dim for dim in (10, 30, 50, 100)}, _percentages, 0.0, False, 1_000_000, 18, (10, 30, 50)
    ),
    "cec2022": Competition(30, {10: 200_000, 20: 1_000_000}, _powers, FLOOR, True, 200_000, 1, (10, 20)),
}


def target(optimum: float) -> float:
    """The highest value whose error is below the floor."""
    value = optimum + FLOOR
    return value if value - optimum < FLOOR else math.nextafter(value, -math.inf)


def floored(values: np.ndarray, optimum: float) -> np.ndarray:
    return np.where(values - optimum < FLOOR, optimum, values)
