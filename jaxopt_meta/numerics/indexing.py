"""Ordering and indexing, in the forms that XLA runs fast on a CPU. Values must hold no NaN."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxopt_meta.runtime.compilation import materialize
from jaxopt_meta.runtime.devices import on_cpu

# Comparing all pairs beats XLA's sort up to about these lengths.
_MAX_CPU_PAIRWISE_LENGTH = 768
_MAX_ACCELERATOR_PAIRWISE_LENGTH = 128
_CHUNK = 32  # XLA would store all pairs before a longer sum


def argmin(values: Array) -> Array:
    """Index of the first lowest value along the last axis."""
    count = values.shape[-1]
    lowest = values.min(axis=-1, keepdims=True)
    return jnp.where(values == lowest, jnp.arange(count, dtype=jnp.int32), count - 1).min(axis=-1)


def ranks(values: Array) -> Array:
    """The place of each of (n,) floats in a stable ascending sort, from 0."""
    if not _pairwise(len(values)):
        return _inverse(argsort(values))
    keys = _ordered_integers(values)
    index = jnp.arange(len(keys), dtype=keys.dtype)
    return _count(keys, lambda other, place: other < keys + (place < index).astype(keys.dtype))


def argsort(values: Array) -> Array:
    """The indices that sort (n,) floats, stably."""
    return _inverse(ranks(values)) if _pairwise(len(values)) else jnp.argsort(values, dtype=jnp.int32)


def count_below(ascending: Array, limits: Array, or_equal: bool) -> Array:
    """For each of the limits, how many of (n,) ascending floats are below it."""
    if not _pairwise(len(ascending)):
        return jnp.searchsorted(ascending, limits, side="right" if or_equal else "left", method="scan_unrolled")
    keys = _ordered_integers(limits.ravel()) + int(or_equal)
    return _count(_ordered_integers(ascending), lambda other, _: other < keys).reshape(limits.shape)


def take(x: Array, rows: ArrayLike) -> Array:
    """x[rows], for indices that are known to be in range and not negative."""
    return jnp.asarray(x).at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def take_by_column(x: Array, rows: Array) -> Array:
    """x[rows[i, j], j], likewise."""
    return materialize(take(x.ravel(), rows * x.shape[1] + jnp.arange(x.shape[1], dtype=rows.dtype)[None]))


def put(x: Array, rows: Array, values: Array) -> Array:
    """x with x[rows] replaced, for indices that are not negative. Those past the end are dropped."""
    return jnp.asarray(x).at[rows].set(values, mode="drop", wrap_negative_indices=False)


def _inverse(permutation: Array) -> Array:
    index = jnp.arange(len(permutation), dtype=jnp.int32)
    return put(index, permutation, index)


def _pairwise(length: int) -> bool:
    return length <= (_MAX_CPU_PAIRWISE_LENGTH if on_cpu() else _MAX_ACCELERATOR_PAIRWISE_LENGTH)


def _ordered_integers(values: Array) -> Array:
    """Integers in the order of the floats, so that one comparison can settle both the order and a tie."""
    integer = jnp.iinfo(f"int{8 * values.dtype.itemsize}")
    bits = jax.lax.bitcast_convert_type(values, integer.dtype)
    return materialize(jnp.where(bits < 0, integer.min - bits, bits))


def _count(keys: Array, test: Callable[[Array, Array], Array]) -> Array:
    """The sum over all keys of test(key, place), which takes columns and returns a row for each."""
    if not on_cpu():  # one fused reduction
        return test(keys[:, None], jnp.arange(len(keys), dtype=keys.dtype)[:, None]).sum(0, dtype=jnp.int32)
    chunks = -(-len(keys) // _CHUNK)
    width = -(-len(keys) // chunks)
    padded = jnp.pad(keys, (0, chunks * width - len(keys)), constant_values=jnp.iinfo(keys.dtype).max)
    parts = padded.reshape(chunks, width, 1), jnp.arange(chunks * width, dtype=keys.dtype).reshape(chunks, width, 1)

    def add(total: Array, part: tuple[Array, Array]) -> tuple[Array, None]:
        return total + test(*part).sum(0, dtype=keys.dtype), None

    zeros = jnp.zeros(jax.eval_shape(test, parts[0][0], parts[1][0]).shape[1:], keys.dtype)
    return materialize(jax.lax.scan(add, zeros, parts, unroll=chunks <= 2)[0].astype(jnp.int32))
