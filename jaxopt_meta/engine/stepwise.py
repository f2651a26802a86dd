"""The steps and the objectives as separate programs, called in turn from Python.

A optimizers on F objectives then need A + F compilations, and the values can come from any evaluator.
"""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxopt_meta.core.optimizer import Optimizer, Proposal
from jaxopt_meta.engine import host, steps
from jaxopt_meta.engine.base import Carry, Engine, Requests
from jaxopt_meta.engine.evaluators import Evaluator
from jaxopt_meta.engine.state import Batch, LoopConfig, RunState
from jaxopt_meta.engine.tiling import PackedBatch, TileBuffer, Tiling
from jaxopt_meta.runtime import devices
from jaxopt_meta.runtime.compilation import Program, jit_with_options
from jaxopt_meta.runtime.options import SMALL_KERNEL_OPTIONS, UNOPTIMIZED_OPTIONS

_CHUNK_ITERATIONS = 16
_MAX_SMALL_KERNEL_POPULATION = 64  # ranking more members takes up to four times as long under SMALL_KERNEL_OPTIONS


class _EvaluatedBatch(NamedTuple):
    batch: Batch
    values: Any  # in the tiling's layout
    slots: Array | None


class StepwiseEngine(Engine):
    def __init__(self, evaluator: Evaluator, prefer_fast_compile: bool) -> None:
        self._evaluator = evaluator
        self._prefer_fast_compile = prefer_fast_compile
        self._increments: dict[tuple[int, int], Array] = {}

    def start(self, optimizer: Optimizer, config: LoopConfig, keys: Array, starts: Array) -> Requests:
        tiling = self._evaluator.tiling
        self.run_state, self._batch, self._packed = _sample_population(optimizer.size, config, tiling, keys, starts)
        evaluated = yield from self._evaluate()
        if optimizer.host:
            self.run_state, values = _record(config, tiling, self.run_state, evaluated)
            self.optimizer_state = host.init(optimizer, config, self.run_state, evaluated.batch, values)
        else:
            self.run_state, self.optimizer_state = _init(optimizer, config, tiling, self.run_state, evaluated)

    def advance(self, optimizer: Optimizer, config: LoopConfig, first_iteration: int, stop_iteration: int) -> Requests:
        ask, tell = (self._ask_on_host, self._tell_on_host) if optimizer.host else (self._ask, self._tell)
        if not optimizer.host:
            optimizer = devices.replicate_arrays(optimizer)
            # The position stays on the device, because sending it with each call slows a small study by a tenth.
            position = np.array([first_iteration, 0], np.int32)
            self._position = devices.shard_arrays(np.tile(position, devices.get_device_count()))
            self._iteration = first_iteration
        for step in steps.iterate_steps(optimizer, first_iteration, stop_iteration):
            ask(optimizer, config, step)
            tell(optimizer, config, step, (yield from self._evaluate()))

    def get_chunk_iterations(self, optimizer: Optimizer) -> int:
        return 1 if optimizer.host else _CHUNK_ITERATIONS

    def _evaluate(self) -> Any:
        batch, values = yield from self._evaluator.evaluate(self.run_state, self._batch, self._packed)
        return _EvaluatedBatch(batch, values, self._packed.slots)

    def _ask(self, optimizer: Optimizer, config: LoopConfig, step: steps.Step) -> None:
        program = _get_ask_program(self._prefer_fast_compile)
        increment = (step.iteration - self._iteration, step.block)
        if increment not in self._increments:
            self._increments[increment] = devices.replicate_arrays(np.array(increment, np.int32))
        self._iteration = step.iteration
        self.optimizer_state, self._batch, self._packed, self._position = program(
            optimizer,
            step.phase_index,
            config,
            self._evaluator.tiling,
            self.run_state,
            self.optimizer_state,
            self._packed.buffer,
            self._position,
            self._increments[increment],
        )

    def _tell(self, optimizer: Optimizer, config: LoopConfig, step: steps.Step, evaluated: _EvaluatedBatch) -> None:
        program = _get_tell_program(self._prefer_fast_compile, optimizer.size <= _MAX_SMALL_KERNEL_POPULATION)
        self.run_state, self.optimizer_state = program(
            optimizer, step.phase_index, config, self._evaluator.tiling, self.run_state, self.optimizer_state, evaluated
        )

    def _ask_on_host(self, optimizer: Optimizer, config: LoopConfig, step: steps.Step) -> None:
        proposal, t = host.ask(optimizer, step, config, self.run_state, self.optimizer_state)
        self.optimizer_state = proposal.state
        proposal = proposal._replace(state=None)
        self._batch, self._packed = _pack_proposal(
            config, self._evaluator.tiling, self.run_state, proposal, t, np.int32(step.block), self._packed.buffer
        )

    def _tell_on_host(
        self, optimizer: Optimizer, config: LoopConfig, step: steps.Step, evaluated: _EvaluatedBatch
    ) -> None:
        self.run_state, values = _record(config, self._evaluator.tiling, self.run_state, evaluated)
        self.optimizer_state = host.tell(
            optimizer, step.phase_index, config, self.run_state, self.optimizer_state, evaluated.batch, values
        )


@jit_with_options(static=("size",), cpu=UNOPTIMIZED_OPTIONS)
def _sample_population(
    size: int, config: LoopConfig, tiling: Tiling, keys: Array, starts: Array
) -> tuple[RunState, Batch, PackedBatch]:
    run_state, batch = steps.sample_population(size, config, keys, starts)
    return run_state, batch, tiling.pack(batch, None)


@jit_with_options(cpu=UNOPTIMIZED_OPTIONS)
def _init(
    optimizer: Optimizer, config: LoopConfig, tiling: Tiling, run_state: RunState, evaluated: _EvaluatedBatch
) -> Carry:
    run_state, values = _unpack_and_record(config, tiling, run_state, evaluated)
    return run_state, steps.init(optimizer, config, run_state, evaluated.batch, values)


def _ask(
    optimizer: Optimizer,
    phase_index: int,
    config: LoopConfig,
    tiling: Tiling,
    run_state: RunState,
    state: Any,
    buffer: TileBuffer | None,
    position: Array,
    increment: Array,
) -> tuple[Any, Batch, PackedBatch, Array]:
    """`position` holds the previous iteration and block, and `increment` the iterations to add and the new block."""
    position = jnp.stack([position[0] + increment[0], increment[1]])
    state, batch = steps.ask(optimizer, phase_index, config, run_state, state, position)
    return state, batch, tiling.pack(batch, buffer), position


def _tell(
    optimizer: Optimizer,
    phase_index: int,
    config: LoopConfig,
    tiling: Tiling,
    run_state: RunState,
    state: Any,
    evaluated: _EvaluatedBatch,
) -> Carry:
    run_state, values = _unpack_and_record(config, tiling, run_state, evaluated)
    return run_state, steps.tell(optimizer, phase_index, config, run_state, state, evaluated.batch, values)


@functools.cache
def _get_ask_program(prefer_fast_compile: bool) -> Program[tuple[Any, Batch, PackedBatch, Array]]:
    options = UNOPTIMIZED_OPTIONS if prefer_fast_compile else None
    return jit_with_options(static=("phase_index",), donate=("state", "buffer"), cpu=options)(_ask)


@functools.cache
def _get_tell_program(prefer_fast_compile: bool, has_small_population: bool) -> Program[Carry]:
    options = SMALL_KERNEL_OPTIONS if has_small_population else None
    if prefer_fast_compile:
        options = UNOPTIMIZED_OPTIONS
    # Donated buffers go to the outputs in order, so dropping an unused one would make XLA copy all later ones.
    donated = ("run_state", "state")
    return jit_with_options(static=("phase_index",), donate=donated, keep_unused=True, cpu=options)(_tell)


@jit_with_options(donate=("buffer",))
def _pack_proposal(
    config: LoopConfig,
    tiling: Tiling,
    run_state: RunState,
    proposal: Proposal,
    t: Array,
    block: Array,
    buffer: TileBuffer | None,
) -> tuple[Batch, PackedBatch]:
    batch = steps.clip_proposal(config, run_state, proposal, t, block)
    return batch, tiling.pack(batch, buffer)


def _unpack_and_record(
    config: LoopConfig, tiling: Tiling, run_state: RunState, evaluated: _EvaluatedBatch
) -> tuple[RunState, Array]:
    batch, values, slots = evaluated
    return steps.record_evaluations(config, run_state, batch, tiling.unpack(values, batch, slots))


_record = jit_with_options(donate=("run_state",), cpu=SMALL_KERNEL_OPTIONS)(_unpack_and_record)
