"""Calling an optimizer's methods as plain Python, run by run, on NumPy arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal
from jaxopt_meta.engine import steps
from jaxopt_meta.engine.state import Batch, LoopConfig, RunState
from jaxopt_meta.runtime import devices


def init(optimizer: Optimizer, config: LoopConfig, run_state: RunState, batch: Batch, values: Any) -> list[Any]:
    config, run_state, batch, values = jax.device_get((config, run_state, batch, values))
    return [
        optimizer.init(_copy_trial(batch, values, run), _build_context(config, run_state, batch.t, 0, run))
        for run in range(len(values))
    ]


def ask(
    optimizer: Optimizer, step: steps.Step, config: LoopConfig, run_state: RunState, states: Sequence[Any]
) -> tuple[Proposal, np.ndarray]:
    """Return the runs' stacked proposals, with a list of states, and their t. A finished run is not asked."""
    config, run_state = jax.device_get((config, run_state))
    phase = optimizer.phases()[step.phase_index]
    t = steps.compute_t(optimizer, config, run_state, step.iteration, np)
    x = np.repeat(config.low[:, None], phase.rows, axis=1)
    mask = np.zeros((len(states), phase.rows), bool)
    states = list(states)
    for run in _list_active_runs(optimizer, run_state, states):
        context = _build_context(config, run_state, t, np.int32(step.block), run, draw_offset=0)
        proposal = Proposal(*phase.ask(states[run], context))
        steps.check_proposal_shape(optimizer, np.shape(proposal.x), x.shape[1:])
        x[run] = proposal.x
        states[run] = proposal.state
        mask[run] = True if proposal.mask is None else proposal.mask
    return Proposal(x, states, mask), t


def tell(
    optimizer: Optimizer,
    phase_index: int,
    config: LoopConfig,
    run_state: RunState,
    states: Sequence[Any],
    batch: Batch,
    values: Any,
) -> list[Any]:
    config, run_state, batch, values = jax.device_get((config, run_state, batch, values))
    method = optimizer.phases()[phase_index].tell
    states = list(states)
    for run in _list_active_runs(optimizer, run_state, states):
        context = _build_context(config, run_state, batch.t, batch.block[0], run)
        states[run] = method(states[run], _copy_trial(batch, values, run), context)
    return states


def restart(optimizer: Optimizer, config: LoopConfig, run_state: RunState, state: Any) -> Any:
    """Return the first state of a stage, from the last state of the previous stage."""
    if optimizer.host:
        return map_runs(optimizer.restart, optimizer, config, run_state, state, range(len(state)))
    device_fields = {name: getattr(state, name) for name in getattr(optimizer.restart, "device_fields", ())}
    if device_fields:
        state = state._replace(**dict.fromkeys(device_fields))
    states = map_runs(optimizer.restart, optimizer, config, run_state, state, range(len(run_state.key)))
    state = devices.shard_arrays(jax.tree.map(lambda old, *new: np.array(new, old.dtype), state, *states))
    return state._replace(**device_fields) if device_fields else state


def map_runs(
    method: Callable[..., Any],
    optimizer: Optimizer,
    config: LoopConfig,
    run_state: RunState,
    state: Any,
    runs: Any,
) -> list[Any]:
    """Return `method(state, context)` for each of `runs`, between two iterations."""
    leaves, structure = ([], None) if optimizer.host else jax.tree.flatten(jax.device_get(state))
    results = []
    for run, context in zip(runs, build_contexts(config, run_state, runs), strict=True):
        one_state = state[run] if structure is None else jax.tree.unflatten(structure, [leaf[run] for leaf in leaves])
        results.append(method(one_state, context))
    return results


def build_contexts(config: LoopConfig, run_state: RunState, runs: Any) -> list[Context]:
    """Return the contexts of `runs` between two iterations, in NumPy."""
    config, run_state = jax.tree.map(_read_array, (config, run_state))
    t = np.ones_like(run_state.best_value)
    return [_build_context(config, run_state, t, 0, run) for run in runs]


def _read_array(array: Any) -> np.ndarray:
    """Return zeros for the placeholders of `compilation.intercept_calls`."""
    return np.zeros(array.shape, array.dtype) if isinstance(array, jax.ShapeDtypeStruct) else np.asarray(array)


def list_waiting(states: Sequence[Any]) -> np.ndarray:
    """Return whether each run of a staged host optimizer waits for the next stage."""
    return np.array([state.waiting for state in states], bool)


def _list_active_runs(optimizer: Optimizer, run_state: RunState, states: Sequence[Any]) -> np.ndarray:
    is_active = run_state.evaluation_count < run_state.evaluation_limit
    return np.flatnonzero(is_active & ~list_waiting(states) if optimizer.staged else is_active)


def _copy_trial(batch: Batch, values: np.ndarray, run: Any) -> Population:
    return Population(batch.x[run].copy(), values[run].copy())  # the optimizer may write to these


def _build_context(
    config: LoopConfig, run_state: RunState, t: Any, block: Any, run: Any, draw_offset: int = steps.TELL_DRAW_OFFSET
) -> Context:
    fields = [field[run] for field in steps.get_per_run_fields(config, run_state, t)]
    return steps.build_context(config, block, draw_offset, fields)
