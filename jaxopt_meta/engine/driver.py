"""Running a batch of runs from start to finish."""

import math
import time
from collections.abc import Generator
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxopt_meta.core.budget import ResolvedBudget
from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.engine import host
from jaxopt_meta.engine.base import Engine, Requests
from jaxopt_meta.engine.chunks import ChunkCounter
from jaxopt_meta.engine.diversity import DiversityRecorder
from jaxopt_meta.engine.evaluators import EvaluationRequest, EvaluationResponse
from jaxopt_meta.engine.stages import begin_stage, has_compiled_restart
from jaxopt_meta.engine.state import build_loop_config
from jaxopt_meta.errors import DeviceMemoryError, InvalidValueError
from jaxopt_meta.runtime import devices
from jaxopt_meta.runtime.compilation import precision
from jaxopt_meta.runtime.interrupt import InterruptHandler

_MAX_IDLE_ITERATIONS = 10_000  # consecutive iterations that may evaluate nothing
_MAX_TRACED_ITERATIONS = 100


class SearchOptions(NamedTuple):
    """The settings of a search, apart from its budget."""

    sign: int = 1  # -1 to maximise
    target: Any = None  # a run stops at this value or a better one; a number, or one for each run
    starts: np.ndarray | None = None  # (n, dim), put into every initial population
    yield_each_iteration: bool = False
    diversity: bool = False  # whether to record it
    interrupts: InterruptHandler | None = None  # with one, Ctrl-C ends the search with its results so far

    @property
    def is_interrupted(self) -> bool:
        return self.interrupts is not None and self.interrupts.error is not None


class RunResults(NamedTuple):
    """Runs, on the first axis of each field. Values are in the user's sign."""

    x: np.ndarray
    best: np.ndarray  # infinite if no value was finite
    evaluations: np.ndarray
    not_finite: np.ndarray
    history: np.ndarray  # the best so far at each of `ResolvedBudget.checkpoints`
    reached: np.ndarray  # the evaluation that reached the target, or 0
    diversity: np.ndarray  # at the start and at each checkpoint; it has no columns unless it was recorded


class _Progress(NamedTuple):
    """What the host reads from the device between chunks."""

    counts: np.ndarray
    limits: np.ndarray
    is_waiting: np.ndarray | bool


class SearchDriver:
    """Runs one search per (2, dim) pair of bounds and (2,) key, in the bounds' dtype.

    Create it inside `precision(dtype)`, and call `resume` until it has `finished`.

    Attributes:
        finished: Whether every run has spent its budget or reached its target.
        is_compiled: Whether the next call of `resume` is known to compile nothing.
        fraction_done: Of the budget.
    """

    def __init__(
        self,
        engine: Engine,
        optimizer: Optimizer,
        budget: ResolvedBudget,
        bounds: np.ndarray,
        keys: np.ndarray,
        options: SearchOptions,
    ) -> None:
        self.engine = engine
        self._optimizer = optimizer
        self._budget = budget
        self._bounds = bounds
        self._keys = keys
        self._options = options
        self._config = build_loop_config(budget, optimizer.widest, bounds, options.sign, options.target)
        self._diversity = DiversityRecorder(budget.checkpoints, len(keys)) if options.diversity else None
        self._generator = self._run()
        self.finished = False
        self.is_compiled = False
        self.fraction_done = 0.0

    def resume(self, response: EvaluationResponse | None = None) -> EvaluationRequest | None:
        """Continue to the next pause, or to the next request, whose response the following call must pass."""
        try:
            with precision(self._bounds.dtype.name):
                return self._generator.send(response)
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise DeviceMemoryError(
                f"The device ran out of memory in a batch of {len(self._keys):,} runs of {self._optimizer.name} with "
                f"population={self._optimizer.size:,} at dim={self._bounds.shape[2]:,}. Stop other processes that "
                "use the device and repeat the command, or lower the population or the runs."
            ) from error

    def get_results(self) -> RunResults:
        """Return the runs so far."""
        run_state = jax.device_get(self.engine.run_state)
        sign = self._options.sign
        checkpoint_count = len(self._budget.checkpoints)
        is_passed = np.arange(checkpoint_count) < run_state.checkpoint_count[:, None]
        history = np.where(is_passed, run_state.history[:, :checkpoint_count], run_state.best_value[:, None])
        return RunResults(
            x=run_state.best.astype(np.float64),
            best=sign * run_state.best_value.astype(np.float64),
            evaluations=run_state.evaluation_count.astype(np.int64),
            not_finite=run_state.not_finite_count.astype(np.int64),
            history=sign * history.astype(np.float64),
            reached=run_state.target_evaluation.astype(np.int64),
            diversity=self._diversity.values if self._diversity else np.empty((len(history), 0)),
        )

    def trace_stages(self) -> Generator[Optimizer, None, None]:
        """Call each program of the search, in place of running it, and yield each stage after its programs.

        Use it inside `compilation.intercept_calls`. It stops before a stage whose `restart` runs on the host.
        """
        list(self._start())
        stages = self._optimizer.list_stages(self._bounds.shape[2], self._budget.evaluations)
        for stage_index, optimizer in enumerate(stages):
            if stage_index and not has_compiled_restart(optimizer):
                return
            if stage_index:
                self._begin_stage(optimizer, stage_index)
            period = min(math.lcm(*(phase.every for phase in optimizer.phases())), _MAX_TRACED_ITERATIONS)
            list(self.engine.advance(optimizer, self._config, 1, 1 + period))
            yield optimizer

    def _run(self) -> Generator[EvaluationRequest | None, Any, None]:
        yield from self._start()
        optimizer = self._optimizer
        stage_index = 0
        while True:
            yield from self._run_stage(optimizer)
            stage_index += 1
            optimizer = optimizer.successor()
            self._begin_stage(optimizer, stage_index)

    def _start(self) -> Requests:
        starts = np.empty((0, self._bounds.shape[2])) if self._options.starts is None else self._options.starts
        device_starts = devices.replicate_arrays(starts.astype(self._bounds.dtype))
        return self.engine.start(self._optimizer, self._config, devices.shard_arrays(self._keys), device_starts)

    def _begin_stage(self, optimizer: Optimizer, stage_index: int) -> None:
        engine = self.engine
        engine.run_state, engine.optimizer_state = begin_stage(
            optimizer, stage_index, self._config, self._keys, engine.run_state, engine.optimizer_state
        )

    def _run_stage(self, optimizer: Optimizer) -> Generator[EvaluationRequest | None, Any, None]:
        """Pause after each read from the device. Return once every run has finished or waits for the next stage."""
        engine = self.engine
        if self._options.yield_each_iteration:
            chunks = ChunkCounter(1, can_grow=False)
        else:  # iterations past the end of a stage are wasted, unless the engine notices it
            can_grow = engine.stops_when_idle or not optimizer.staged
            chunks = ChunkCounter(engine.get_chunk_iterations(optimizer), can_grow)
        iteration = 0
        last_active_iteration = 0
        progress = self._read_progress(optimizer)
        while True:
            if self._diversity:
                self._diversity.record(optimizer, self._config, engine.run_state, engine.optimizer_state)
            remaining_iterations = self._update_status(optimizer, progress, iteration)
            is_stage_over = optimizer.staged and (progress.is_waiting | (progress.counts == progress.limits)).all()
            self.is_compiled = iteration > 0 and not is_stage_over
            yield None
            if is_stage_over:
                return

            iteration_count = self._choose_iteration_count(optimizer, progress, chunks, remaining_iterations)
            start_time = time.monotonic()
            yield from engine.advance(optimizer, self._config, iteration + 1, iteration + 1 + iteration_count)
            iteration += iteration_count
            previous_total = progress.counts.sum()
            progress = self._read_progress(optimizer)
            chunks.update(time.monotonic() - start_time)
            if progress.counts.sum() > previous_total:
                last_active_iteration = iteration
            elif self._budget.by_evaluations and iteration - last_active_iteration > _MAX_IDLE_ITERATIONS:
                raise InvalidValueError(
                    f"{optimizer.name} requested no evaluations in {_MAX_IDLE_ITERATIONS:,} consecutive iterations. "
                    "Pass iterations= instead of evaluations=."
                )

    def _read_progress(self, optimizer: Optimizer) -> _Progress:
        run_state = self.engine.run_state
        state = self.engine.optimizer_state
        is_waiting = optimizer.staged and (host.list_waiting(state) if optimizer.host else state.waiting)
        return _Progress(*jax.device_get((run_state.evaluation_count, run_state.evaluation_limit, is_waiting)))

    def _update_status(self, optimizer: Optimizer, progress: _Progress, iteration: int) -> int:
        """Set `finished` and `fraction_done`, and return the iterations that are needed even if every row counts."""
        remaining_evaluations = progress.limits - progress.counts
        if self._budget.by_evaluations:
            remaining_iterations = math.ceil(remaining_evaluations.max() / _count_rows_per_iteration(optimizer))
            self.fraction_done = 1 - remaining_evaluations.mean() / self._budget.evaluations
        else:
            remaining_iterations = self._budget.iterations - iteration if remaining_evaluations.any() else 0
            self.fraction_done = iteration / max(1, self._budget.iterations)
        self.finished = not remaining_iterations
        return remaining_iterations

    def _choose_iteration_count(
        self, optimizer: Optimizer, progress: _Progress, chunks: ChunkCounter, remaining_iterations: int
    ) -> int:
        if self._budget.by_evaluations and self.engine.has_fixed_chunks:  # a finished run ignores further iterations
            remaining_iterations += -remaining_iterations % chunks.chunk_iterations
        iteration_count = min(remaining_iterations, chunks.iteration_count)
        if self._diversity:
            max_rows = _count_rows_per_iteration(optimizer)
            until_due = self._diversity.count_iterations_until_due(progress.counts, progress.limits, max_rows)
            iteration_count = min(iteration_count, until_due)
        return iteration_count


def _count_rows_per_iteration(optimizer: Optimizer) -> int:
    """Return the most evaluations that one iteration can spend."""
    return sum(phase.rows * phase.repeats for phase in optimizer.phases())
