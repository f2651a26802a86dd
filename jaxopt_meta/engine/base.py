"""The interface between the driver and the engines, which compile the same steps in different ways."""

from collections.abc import Generator
from typing import Any

from jax import Array

from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.engine.evaluators import EvaluationRequest, EvaluationResponse
from jaxopt_meta.engine.state import LoopConfig, RunState

Carry = tuple[RunState, Any]  # with the optimizer's state
Requests = Generator[EvaluationRequest, EvaluationResponse, None]  # yields only if the values come from outside


class Engine:
    """Holds a batch of runs on the device and advances it."""

    run_state: RunState
    optimizer_state: Any
    stops_when_idle = False  # whether `advance` returns early once every run has finished or is waiting
    has_fixed_chunks = False  # whether a part of a chunk takes as long as a whole one

    def start(self, optimizer: Optimizer, config: LoopConfig, keys: Array, starts: Array) -> Requests:
        """Sample and evaluate the initial populations."""
        raise NotImplementedError

    def advance(self, optimizer: Optimizer, config: LoopConfig, first_iteration: int, stop_iteration: int) -> Requests:
        """Run the iterations from `first_iteration` up to, but excluding, `stop_iteration`. They count from 1.

        Each stage starts at iteration 1, and each later call continues where the previous call stopped.
        """
        raise NotImplementedError

    def get_chunk_iterations(self, optimizer: Optimizer) -> int:
        """Return the fewest iterations that are worth a call of `advance`."""
        return 1
