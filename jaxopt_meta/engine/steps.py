"""The steps of the one search loop, as pure functions over a batch of runs.

They own everything that is not an algorithm's equations: the initial population, the bounds, the budget, counting,
the sign, values that are not finite, the best point so far and its history.
"""

import os
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxopt_meta.core.budget import CHECKPOINTS
from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal
from jaxopt_meta.engine.state import Batch, LoopConfig, RunState
from jaxopt_meta.errors import InvalidTypeError, InvalidValueError
from jaxopt_meta.numerics.fastmath import clip
from jaxopt_meta.numerics.indexing import argmin, put, take
from jaxopt_meta.numerics.random import Random, next_key
from jaxopt_meta.runtime.compilation import materialize

TELL_DRAW_OFFSET = 2**31  # a tell shares its key with the next ask, so it draws from the other half of the stream
_LIBRARY_DIRECTORIES = tuple(library.__path__[0] + os.sep for library in (jax, np))


class Step(NamedTuple):
    """One ask, evaluation and tell."""

    iteration: int  # from 1
    block: int
    phase_index: int


def iterate_steps(optimizer: Optimizer, first_iteration: int, stop_iteration: int) -> Iterator[Step]:
    """Yield the steps of the iterations from `first_iteration` up to, but excluding, `stop_iteration`."""
    phases = optimizer.phases()
    for iteration in range(first_iteration, stop_iteration):
        for phase_index, phase in enumerate(phases):
            if iteration % phase.every == 0:
                for block in range(phase.repeats):
                    yield Step(iteration, block, phase_index)


def count_steps_per_iteration(optimizer: Optimizer) -> float:
    """Return the mean number of steps in an iteration."""
    return sum(phase.repeats / phase.every for phase in optimizer.phases())


def sample_population(size: int, config: LoopConfig, keys: Array, starts: Array) -> tuple[RunState, Batch]:
    """Return an empty run state and the initial population: the (n, dim) `starts`, then uniform points."""
    run_count, dim = config.low.shape
    dtype = config.low.dtype
    low = config.low[:, None]
    high = config.high[:, None]
    x = low + jax.vmap(lambda key: Random(key, dtype).uniform(size, dim))(keys) * (high - low)
    x = clip(x.at[:, : len(starts)].set(starts[None]), low, high)
    zeros = jnp.zeros(run_count, jnp.int32)
    run_state = RunState(
        key=keys,
        evaluation_count=zeros,
        evaluation_limit=zeros + config.evaluations,
        target_evaluation=zeros,
        not_finite_count=zeros,
        best=x[:, 0],
        best_value=jnp.full(run_count, jnp.inf, dtype),
        checkpoint_count=zeros,
        history=jnp.full((run_count, CHECKPOINTS), jnp.inf, dtype),
    )
    return run_state, Batch(x, None, jnp.ones(run_count, dtype), jnp.zeros(1, jnp.int32))


def init(optimizer: Optimizer, config: LoopConfig, run_state: RunState, batch: Batch, values: Array) -> Any:
    """Return the optimizer's first state, from the evaluated initial population."""
    start = Population(batch.x, values)
    return _drop_weak_types(_map_runs(optimizer.init, config, run_state, batch.t, batch.block[0], start))


def restart(optimizer: Optimizer, config: LoopConfig, run_state: RunState, state: Any, host_inputs: Any) -> Any:
    """Return the first state of the stage `optimizer`, whose `restart` is decorated with `compile_restart`."""

    def restart_run(state: Any, host_inputs: Any, ctx: Context) -> Any:
        return vars(optimizer.restart)["traceable"](optimizer, state, ctx, *host_inputs)

    t = jnp.ones_like(run_state.best_value)
    return _drop_weak_types(_map_runs(restart_run, config, run_state, t, jnp.int32(0), state, host_inputs))


def ask(
    optimizer: Optimizer, phase_index: int, config: LoopConfig, run_state: RunState, state: Any, position: Array
) -> tuple[Any, Batch]:
    """Return the next state and the candidates of a phase. `position` starts with the iteration and the block."""
    phase = optimizer.phases()[phase_index]
    t = materialize(compute_t(optimizer, config, run_state, position[0], jnp))
    proposal = Proposal(*_map_runs(phase.ask, config, run_state, t, position[1], state, draw_offset=0))
    check_proposal_shape(optimizer, proposal.x.shape[1:], (phase.rows, config.low.shape[1]))
    if optimizer.staged:
        mask = jnp.ones(proposal.x.shape[:2], bool) if proposal.mask is None else proposal.mask
        new_state = _freeze_waiting_runs(phase.ask, state, proposal.state)
        proposal = Proposal(proposal.x, new_state, mask & ~state.waiting[:, None])
    return proposal.state, clip_proposal(config, run_state, proposal, t, position[1])


def compute_t(optimizer: Optimizer, config: LoopConfig, run_state: RunState, iteration: Any, xp: Any) -> Any:
    """Return each run's `Context.t`, computed with the module `xp`: jnp or np."""
    by_evaluations = (run_state.evaluation_count - optimizer.size) // optimizer.cost + 1
    t = xp.where(config.by_evaluations, by_evaluations, iteration)
    return xp.minimum(t, config.horizon).astype(config.low.dtype)


def check_proposal_shape(optimizer: Optimizer, shape: tuple[int, ...], declared: tuple[int, ...]) -> None:
    if shape != declared:
        raise InvalidValueError(
            f"{optimizer.name} asked for candidates of shape {shape}, but its phase declares {declared}."
        )


def clip_proposal(config: LoopConfig, run_state: RunState, proposal: Proposal, t: Array, block: Array) -> Batch:
    """Clip the runs' stacked proposals to the bounds, and number their live rows."""
    x = clip(proposal.x.astype(config.low.dtype), config.low[:, None], config.high[:, None])
    row_numbers = None
    if proposal.mask is not None:
        mask = materialize(proposal.mask & (run_state.evaluation_count < run_state.evaluation_limit)[:, None])
        row_numbers = jnp.where(mask, jnp.cumsum(mask, axis=1, dtype=jnp.int32), 0)
    return materialize(Batch(x, row_numbers, t, block[None]))


def get_row_numbers(batch: Batch) -> Array:
    """Return `batch.row_numbers`, or (1, rows) consecutive numbers if all rows are live."""
    if batch.row_numbers is None:
        return jnp.arange(1, batch.x.shape[1] + 1, dtype=jnp.int32)[None]
    return batch.row_numbers


def record_evaluations(config: LoopConfig, run_state: RunState, batch: Batch, values: Array) -> tuple[RunState, Array]:
    """Count a batch's (runs, rows) values, in row order and up to the budget.

    Returns:
        The new run state, and the values as optimizers see them: times the sign, and +inf where a row was not counted
        or its value is not finite.
    """
    row_numbers = get_row_numbers(batch)
    evaluation_numbers = run_state.evaluation_count[:, None] + row_numbers
    is_counted = (row_numbers > 0) & (evaluation_numbers <= run_state.evaluation_limit[:, None])
    is_finite = jnp.abs(values) < jnp.inf
    values = materialize(jnp.where(is_counted & is_finite, config.sign * values, jnp.inf))
    evaluation_count = jnp.minimum(run_state.evaluation_count + row_numbers.max(axis=1), run_state.evaluation_limit)

    # Writing early does no harm: a checkpoint's column is written again until the count has passed it.
    columns = run_state.checkpoint_count[:, None] + config.checkpoint_window[None]
    checkpoints = take(config.checkpoints, columns)
    is_before = evaluation_numbers[:, None] <= checkpoints[:, :, None]
    best_so_far = jnp.minimum(jnp.where(is_before, values[:, None], jnp.inf).min(axis=2), run_state.best_value[:, None])
    passed_count = (checkpoints <= evaluation_count[:, None]).sum(axis=1, dtype=jnp.int32)

    lowest = values.min(axis=1)
    evaluation_limit = run_state.evaluation_limit
    target_evaluation = run_state.target_evaluation
    if config.target is not None:
        first = jnp.where(values <= config.target[:, None], evaluation_numbers, evaluation_count[:, None]).min(axis=1)
        evaluation_limit = jnp.where(lowest <= config.target, evaluation_count, evaluation_limit)
        target_evaluation = jnp.where(lowest <= config.target, first, target_evaluation)
    is_better = lowest < run_state.best_value
    return RunState(
        key=jax.vmap(next_key)(run_state.key),
        evaluation_count=evaluation_count,
        evaluation_limit=evaluation_limit,
        target_evaluation=target_evaluation,
        not_finite_count=run_state.not_finite_count + (is_counted & ~is_finite).sum(axis=1, dtype=jnp.int32),
        best=jnp.where(is_better[:, None], jax.vmap(take)(batch.x, argmin(values)), run_state.best),
        best_value=jnp.where(is_better, lowest, run_state.best_value),
        checkpoint_count=run_state.checkpoint_count + passed_count,
        history=jax.vmap(put)(run_state.history, columns, best_so_far),
    ), values


def tell(
    optimizer: Optimizer,
    phase_index: int,
    config: LoopConfig,
    run_state: RunState,
    state: Any,
    batch: Batch,
    values: Array,
) -> Any:
    """Return the optimizer's state after a phase, from the results of `record_evaluations`."""
    method = optimizer.phases()[phase_index].tell
    new_state = _map_runs(method, config, run_state, batch.t, batch.block[0], state, Population(batch.x, values))
    return _freeze_waiting_runs(method, state, new_state) if optimizer.staged else new_state


def get_per_run_fields(config: LoopConfig, run_state: RunState, t: Any) -> tuple[Any, ...]:
    """Return the `fields` of `build_context`, for all runs."""
    return run_state.key, config.low, config.high, run_state.best, run_state.best_value, run_state.evaluation_count, t


def build_context(config: LoopConfig, block: Any, draw_offset: int, fields: Any) -> Context:
    """Return the context of one run."""
    key, low, high, best, best_value, evaluation_count, t = fields
    random = Random(key, low.dtype, draw_offset)
    horizon = config.horizon.astype(low.dtype)
    return Context(random, low, high, best, best_value, t, horizon, evaluation_count, config.evaluations, block)


def _map_runs(
    method: Callable[..., Any],
    config: LoopConfig,
    run_state: RunState,
    t: Array,
    block: Array,
    *inputs: Any,
    draw_offset: int = TELL_DRAW_OFFSET,
) -> Any:
    """Return `method(*inputs, context)`, vmapped over the runs."""

    def call_method(fields: tuple[Any, ...], inputs: Any) -> Any:
        return method(*inputs, build_context(config, block, draw_offset, fields))

    try:
        return jax.vmap(call_method)(get_per_run_fields(config, run_state, t), inputs)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = next(frame for frame in reversed(frames) if not frame.filename.startswith(_LIBRARY_DIRECTORIES))
        raise InvalidTypeError(
            f"{frame.filename}, line {frame.lineno}: JAX cannot compile `{frame.line}`. Use jnp.where in place of "
            "`if` and masks, and jnp in place of NumPy and math; or set `host = True` to run plain Python."
        ) from error


def _drop_weak_types(state: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), state)


def _freeze_waiting_runs(method: Callable[..., Any], old_state: Any, new_state: Any) -> Any:
    """Return `new_state`, the result of `method`, except for the runs that were waiting for the next stage."""
    for name in getattr(method, "exempt_fields", ()):
        old_state = old_state._replace(**{name: getattr(new_state, name)})

    def select_leaf(old: Array, new: Array) -> Array:
        return old if new is old else jax.vmap(jnp.where)(old_state.waiting, old, new)

    return jax.tree.map(select_leaf, old_state, new_state)
