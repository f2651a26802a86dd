"""The two budgets, and what they mean for one optimizer."""

from dataclasses import dataclass

import numpy as np

from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.errors import InvalidValueError, whole_number

MOST_EVALUATIONS = 2_000_000_000  # per run; counts are int32
CHECKPOINTS = 50


def checkpoints_up_to(checkpoints: np.ndarray, last: int) -> np.ndarray:
    """Those that a run of `last` evaluations passed, and its end. Under a budget in iterations it may stop early."""
    return np.minimum(checkpoints[: np.searchsorted(checkpoints, last) + 1], last)


@dataclass(frozen=True)
class ResolvedBudget:
    """One optimizer's budget for one run."""

    by_evaluations: bool
    evaluations: int  # never exceeded
    horizon: int  # T
    iterations: int  # after the initial population; under an evaluation budget, what `Optimizer.cost` implies
    expected: int  # evaluations, if iterations cost `Optimizer.cost`
    checkpoints: tuple[int, ...]  # the evaluation counts at which the best so far is kept; the last ends the run


@dataclass(frozen=True)
class Budget:
    """Evaluations or iterations per run. With neither, it is the competitions' 10,000 evaluations per coordinate."""

    evaluations: int | None = None
    iterations: int | None = None

    def __post_init__(self) -> None:
        if self.evaluations is not None and self.iterations is not None:
            raise InvalidValueError("Give evaluations or iterations as the budget, not both.")
        for name in ("evaluations", "iterations"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole_number(name, getattr(self, name), 1))

    def schedule(self, optimizer: Optimizer, dim: int) -> ResolvedBudget:
        size, head_start = optimizer.size, int(optimizer.start_is_an_iteration)
        by_evaluations = self.iterations is None or optimizer.staged
        if self.iterations is not None and not by_evaluations:
            iterations = self.iterations - head_start
            expected = size + iterations * optimizer.cost
            most = size + sum(phase.rows * phase.repeats * (iterations // phase.every) for phase in optimizer.phases())
        else:
            expected = most = self.evaluations or (size * self.iterations if self.iterations else 10_000 * dim)
            if most < size:
                raise InvalidValueError(
                    f"A budget of {most} evaluations is smaller than {optimizer.name}'s population of {size}. "
                    "Raise the budget or lower the population."
                )
            iterations = -((size - most) // optimizer.cost)
        if most > MOST_EVALUATIONS:
            raise InvalidValueError(
                f"The budget allows {most:,} evaluations in one run; the limit is {MOST_EVALUATIONS:,}."
            )
        count = min(CHECKPOINTS, most)
        checkpoints = tuple(step * most // count for step in range(1, count + 1))
        return ResolvedBudget(by_evaluations, most, max(1, iterations + head_start), iterations, expected, checkpoints)
