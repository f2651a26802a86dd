"""The steps and the objectives in one program, which runs many iterations without Python."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.engine import steps
from jaxopt_meta.engine.base import Carry, Engine, Requests
from jaxopt_meta.engine.chunks import MIN_CHUNK_STEPS
from jaxopt_meta.engine.evaluators import CompiledEvaluator
from jaxopt_meta.engine.objective_group import ObjectiveGroup
from jaxopt_meta.engine.state import Batch, LoopConfig
from jaxopt_meta.engine.stepwise import StepwiseEngine
from jaxopt_meta.numerics.fastmath import clip
from jaxopt_meta.runtime import devices
from jaxopt_meta.runtime.compilation import Program, jit_with_options
from jaxopt_meta.runtime.options import FAST_COMPILE_OPTIONS, UNOPTIMIZED_OPTIONS


class FusedEngine(Engine):
    """On an accelerator, a chunk is a loop of about `chunk_steps` steps with no condition that the host has to read.

    With `chunk_steps=None` it can pause after any iteration, and the host reads the same loop's condition every step.
    On a CPU, conditions cost nothing, so one call runs all iterations and stops once no run is active.
    """

    def __init__(self, evaluator: CompiledEvaluator, chunk_steps: int | None, prefer_fast_compile: bool) -> None:
        self._evaluator = evaluator
        self._chunk_steps = chunk_steps
        self._prefer_fast_compile = prefer_fast_compile
        self.stops_when_idle = devices.on_cpu()
        self.has_fixed_chunks = chunk_steps is not None and not devices.on_cpu()

    def start(self, optimizer: Optimizer, config: LoopConfig, keys: Array, starts: Array) -> Requests:
        if self._evaluator.has_tiles:  # all optimizers then share one program for their initial populations
            engine = StepwiseEngine(self._evaluator, prefer_fast_compile=True)
            yield from engine.start(optimizer, config, keys, starts)
            self.run_state = engine.run_state
            self.optimizer_state = engine.optimizer_state
        else:
            self.run_state, self.optimizer_state = _start(optimizer, self._evaluator.group, config, keys, starts)

    def advance(self, optimizer: Optimizer, config: LoopConfig, first_iteration: int, stop_iteration: int) -> Requests:
        yield from ()
        if devices.on_cpu():
            bounds = np.array([first_iteration, stop_iteration], np.int32)
            self._call(self._choose_cpu_program(optimizer), optimizer, config, bounds)
            return
        iteration_count = self.get_chunk_iterations(optimizer)
        length = sum(phase.repeats * -(-iteration_count // phase.every) for phase in optimizer.phases())
        for start in range(first_iteration, stop_iteration, iteration_count):
            chunk = list(steps.iterate_steps(optimizer, start, min(start + iteration_count, stop_iteration)))
            step_count = None if self.has_fixed_chunks else np.int32(len(chunk))
            chunk += [steps.Step(start, 0, phase_index=len(optimizer.phases()))] * (length - len(chunk))
            self._call(_run_chunk, optimizer, config, np.array(chunk, np.int32), step_count)

    def get_chunk_iterations(self, optimizer: Optimizer) -> int:
        if devices.on_cpu():
            return 1
        return math.ceil((self._chunk_steps or MIN_CHUNK_STEPS) / steps.count_steps_per_iteration(optimizer))

    def _choose_cpu_program(self, optimizer: Optimizer) -> Program[Carry]:
        if not self._prefer_fast_compile:
            return _run_loop_optimized
        # The narrow stages of a shrinking population spend a tenth of the budget.
        is_narrowed = optimizer.staged and all(phase.rows < optimizer.size for phase in optimizer.phases())
        return _run_loop_unoptimized if is_narrowed else _run_loop_fast_compile

    def _call(self, program: Program[Carry], optimizer: Optimizer, config: LoopConfig, *schedule: Any) -> None:
        carry = (self.run_state, self.optimizer_state)
        self.run_state, self.optimizer_state = program(optimizer, self._evaluator.group, config, carry, *schedule)


@jit_with_options(cpu=UNOPTIMIZED_OPTIONS)
def _start(optimizer: Optimizer, group: ObjectiveGroup, config: LoopConfig, keys: Array, starts: Array) -> Carry:
    run_state, batch = steps.sample_population(optimizer.size, config, keys, starts)
    run_state, values = steps.record_evaluations(config, run_state, batch, group(batch.x))
    return run_state, steps.init(optimizer, config, run_state, batch, values)


def _run_loop(optimizer: Optimizer, group: ObjectiveGroup, config: LoopConfig, carry: Carry, bounds: Array) -> Carry:
    """Run the iterations from bounds[0] up to bounds[1], or until no run is active."""

    def run_step(phase_index: int, iteration: Array, block: Array, carry: Carry) -> Carry:
        state, batch = steps.ask(optimizer, phase_index, config, *carry, jnp.array([iteration, block], jnp.int32))
        run_state, values = steps.record_evaluations(config, carry[0], batch, group(batch.x))
        return run_state, steps.tell(optimizer, phase_index, config, run_state, state, batch, values)

    def run_iteration(loop_state: tuple[Array, Carry]) -> tuple[Array, Carry]:
        iteration, carry = loop_state
        for index, phase in enumerate(optimizer.phases()):
            repeats = phase.repeats if phase.every == 1 else jnp.where(iteration % phase.every == 0, phase.repeats, 0)
            carry = jax.lax.fori_loop(0, repeats, functools.partial(run_step, index, iteration), carry)
        return iteration + 1, carry

    def should_continue(loop_state: tuple[Array, Carry]) -> Array:
        iteration, (run_state, state) = loop_state
        is_active = run_state.evaluation_count < run_state.evaluation_limit
        if optimizer.staged:
            is_active &= ~state.waiting
        return (iteration < bounds[1]) & is_active.any()

    return jax.lax.while_loop(should_continue, run_iteration, (bounds[0], carry))[1]


_run_loop_optimized = jit_with_options(donate=("carry",))(_run_loop)
_run_loop_fast_compile = jit_with_options(donate=("carry",), cpu=FAST_COMPILE_OPTIONS)(_run_loop)
_run_loop_unoptimized = jit_with_options(donate=("carry",), cpu=UNOPTIMIZED_OPTIONS)(_run_loop)


@jit_with_options(donate=("carry",))
def _run_chunk(
    optimizer: Optimizer,
    group: ObjectiveGroup,
    config: LoopConfig,
    carry: Carry,
    chunk: Array,
    step_count: Array | None,
) -> Carry:
    """Run the first `step_count` rows of `chunk`, or all. Each row is a `Step`; too high a phase index marks padding.

    A branch would make the host read its condition, and one loop per phase would compile the objectives once each. So
    every step computes the ask and the tell of all phases around one evaluation, and selects its own phase's results.
    """
    phases = optimizer.phases()
    # Otherwise padding only follows the search's last step, and restoring the optimizer's state would only cost time.
    has_inner_padding = any(phase.every > 1 for phase in phases)

    def run_step(step_index: Array, carry: Carry) -> Carry:
        step = chunk[step_index]
        phase_index = step[2]
        proposals = [steps.ask(optimizer, index, config, *carry, step) for index in range(len(phases))]
        states, batches = zip(*proposals, strict=True)
        batch = _select(phase_index, _pad_to_equal_rows(batches, config))
        run_state, values = steps.record_evaluations(config, carry[0], batch, _evaluate_group(group, batch.x))
        new_states = []
        for index, (phase, state) in enumerate(zip(phases, states, strict=True)):
            trial = batch._replace(x=batch.x[:, : phase.rows])
            new_states.append(steps.tell(optimizer, index, config, run_state, state, trial, values[:, : phase.rows]))
        if has_inner_padding:
            new_states.append(carry[1])
        return _select(phase_index, [run_state] * len(phases) + [carry[0]]), _select(phase_index, new_states)

    return jax.lax.fori_loop(0, len(chunk) if step_count is None else step_count, run_step, carry)


@jax.jit  # optimizers whose batches have one shape then share the trace
def _evaluate_group(group: ObjectiveGroup, x: Array) -> Array:
    return group(x)


def _select(index: Array, options: Sequence[Any]) -> Any:
    """Return the pytree options[index], or the last option if `index` is past the end."""

    def select_leaf(*leaves: Array) -> Array:
        selected = leaves[-1]
        for position in reversed(range(len(leaves) - 1)):
            if leaves[position] is not leaves[position + 1]:
                selected = jnp.where(index <= position, leaves[position], selected)
        return selected

    return jax.tree.map(select_leaf, *options)


def _pad_to_equal_rows(batches: Sequence[Batch], config: LoopConfig) -> Sequence[Batch]:
    """Give all batches the rows of the largest. The added rows are masked, and inside the bounds."""
    row_count = max(batch.x.shape[1] for batch in batches)
    if all(batch.x.shape[1] == row_count and batch.row_numbers is None for batch in batches):
        return batches
    padded = []
    for batch in batches:
        padding = ((0, 0), (0, row_count - batch.x.shape[1]))
        row_numbers = jnp.pad(jnp.broadcast_to(steps.get_row_numbers(batch), batch.x.shape[:2]), padding)
        x = batch.x
        if x.shape[1] < row_count:
            x = clip(jnp.pad(x, (*padding, (0, 0))), config.low[:, None], config.high[:, None])
        padded.append(batch._replace(x=x, row_numbers=row_numbers))
    return padded
