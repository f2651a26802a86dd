"""The diversity of the runs' populations, at the start and at each checkpoint."""

import math

import numpy as np

from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.engine import host
from jaxopt_meta.engine.state import LoopConfig, RunState


class DiversityRecorder:
    """Records the mean distance of a coordinate from its median in the population (the PEAO paper's Eqs 10 and 11).

    It is measured after the iteration that passes a checkpoint. It stays NaN at the checkpoints that a run does not
    reach, and for an optimizer without a population.
    """

    def __init__(self, checkpoints: tuple[int, ...], run_count: int) -> None:
        self._due_counts = np.array([0, *checkpoints, np.inf])
        self._recorded_counts = np.zeros(run_count, int)
        self.values = np.full((run_count, 1 + len(checkpoints)), np.nan)

    def record(self, optimizer: Optimizer, config: LoopConfig, run_state: RunState, state: object) -> None:
        passed_counts = np.searchsorted(self._due_counts, np.asarray(run_state.evaluation_count), side="right")
        runs = np.flatnonzero(passed_counts > self._recorded_counts)
        if not len(runs):
            return
        populations = host.map_runs(optimizer.members, optimizer, config, run_state, state, runs)
        for run, x in zip(runs, populations, strict=True):
            if x is not None:
                columns = slice(self._recorded_counts[run], passed_counts[run])
                self.values[run, columns] = np.abs(x - np.median(x, axis=0)).mean()
        self._recorded_counts = passed_counts

    def count_iterations_until_due(self, counts: np.ndarray, limits: np.ndarray, max_per_iteration: int) -> int:
        """Return how many iterations may run before the next measurement, given the runs' evaluation counts."""
        remaining = (self._due_counts[self._recorded_counts] - counts)[counts < limits]
        return math.ceil(remaining.min() / max_per_iteration)
