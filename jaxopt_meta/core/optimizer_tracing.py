"""Tracing an optimizer's methods on shapes alone, before a search takes memory or compiles."""

import functools
import math
import sys
import traceback
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal
from jaxopt_meta.core.tracing import TracingError, build_program, check_repeatable, trace_function
from jaxopt_meta.core.user_code import find_generators, is_builtin_class
from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.numerics.random import Random
from jaxopt_meta.runtime.compilation import precision

_LOOP_FUNCTIONS = frozenset({"scan", "while_loop", "fori_loop", "vmap_f"})  # JAX's, which trace a body once


def measure_state_bytes(optimizer: Optimizer, dim: int, dtype: str) -> int:
    """Return the size of the state that `init` returns for one run. A host optimizer's is unknown, and counts as 0."""
    return 0 if optimizer.host else _measure_state_bytes(jax.tree.structure(optimizer), dim, dtype)


def has_stable_state(optimizer: Optimizer, dim: int, dtype: str) -> bool:
    """Return whether every phase leaves the state's structure, shapes and dtypes as `init` made them."""
    if is_builtin_class(type(optimizer)):
        return True
    try:
        with precision(dtype):
            results = jax.eval_shape(_run_iteration, *_describe_arguments(jax.tree.structure(optimizer), dim, dtype))
    except Exception:  # the search raises it again, in a study as the failure of this optimizer alone
        return False
    first, *later = (jax.tree.map(lambda leaf: f"{leaf.dtype}{leaf.shape}", state) for state in results[::2])
    return all(jax.tree.flatten(state) == jax.tree.flatten(first) for state in later)


def check_traceable(optimizer: Optimizer, dim: int, dtype: str) -> None:
    """Refuse a user's compiled optimizer whose traced program would not compute what its Python code does."""
    if not optimizer.host and not is_builtin_class(type(optimizer)):
        _check_traceable(jax.tree.structure(optimizer), dim, dtype)


@functools.lru_cache(maxsize=1024)
def _measure_state_bytes(structure: Any, dim: int, dtype: str) -> int:
    try:
        with precision(dtype):
            state = jax.eval_shape(_run_init, *_describe_arguments(structure, dim, dtype))
    except OverflowError as error:
        optimizer = structure.unflatten([0.0] * structure.num_leaves)
        raise InvalidValueError(f"A size parameter of {optimizer.name} is too large for an array. Lower it.") from error
    except Exception:  # the search raises it again, in a study as the failure of this optimizer alone
        return 0
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))


@functools.lru_cache(maxsize=1024)
def _check_traceable(structure: Any, dim: int, dtype: str) -> None:
    arguments = _describe_arguments(structure, dim, dtype)
    generators = find_generators(type(arguments[0]), arguments[0])
    try:
        with precision(dtype):
            first, second = (build_program(trace_function(_run_iteration, arguments, generators)[0]) for _ in range(2))
        check_repeatable(first, second)
    except TracingError as error:
        raise InvalidValueError(
            f"Cannot compile the optimizer {arguments[0].name}: {error}. Draw from ctx.random, such as "
            "ctx.random.uniform(n, dim), and keep what changes in the state; or set `host = True` to run plain Python."
        ) from error
    except _RepeatedDrawError as error:
        raise InvalidValueError(
            f"The optimizer {arguments[0].name} draws from ctx.random inside a JAX loop or vmap, where every step "
            "would get the same numbers. Draw them all beforehand, or from ctx.random.fork(index)."
        ) from error
    except Exception:  # as in _measure_state_bytes
        return


def _describe_arguments(structure: Any, dim: int, dtype: str) -> tuple[Any, ...]:
    """Return the abstract arguments of `_run_init` and `_run_iteration`."""
    scalar = jax.ShapeDtypeStruct((), dtype, weak_type=True)
    optimizer = structure.unflatten([scalar] * structure.num_leaves)
    point = jax.ShapeDtypeStruct((dim,), dtype)
    value = jax.ShapeDtypeStruct((), dtype)
    count = jax.ShapeDtypeStruct((), np.int32)
    start = jax.ShapeDtypeStruct((optimizer.size, dim), dtype), jax.ShapeDtypeStruct((optimizer.size,), dtype)
    fields = point, point, point, value, value, value, count, count, count  # of Context, after `random`
    return optimizer, start, jax.ShapeDtypeStruct((2,), np.uint32), fields


def _run_init(optimizer: Optimizer, start: tuple[Array, Array], key: Array, fields: tuple[Array, ...]) -> Any:
    return optimizer.init(Population(*start), Context(Random(key, start[0].dtype), *fields))


def _run_iteration(optimizer: Optimizer, start: tuple[Array, Array], key: Array, fields: tuple[Array, ...]) -> Any:
    """Return every intermediate result, so that none is eliminated as dead code."""
    ctx = Context(_CheckedRandom(key, start[0].dtype), *fields)
    state = jax.tree.map(jnp.asarray, optimizer.init(Population(*start), ctx))
    results = [state]
    for phase in optimizer.phases():
        proposal = jax.tree.map(jnp.asarray, Proposal(*phase.ask(state, ctx)))
        state = phase.tell(proposal.state, Population(proposal.x, proposal.x.sum(axis=1)), ctx)
        results += [proposal, state]
    return results


class _CheckedRandom(Random):
    """Refuses a draw inside a JAX loop or `vmap` of `_run_iteration`, where every step would get the same numbers."""

    def fork(self, index: ArrayLike) -> Random:
        return Random(super().bits(2), self._dtype).fork(index)

    def bits(self, count: int) -> Array:
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if frame.f_code is _run_iteration.__code__:
                break
            if frame.f_code.co_name in _LOOP_FUNCTIONS and frame.f_globals["__name__"].startswith("jax."):
                raise _RepeatedDrawError
        return super().bits(count)


class _RepeatedDrawError(Exception):
    pass
