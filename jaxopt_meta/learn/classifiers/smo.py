"""Sequential minimal optimization with the second-order choice of pairs (Fan, Chen and Lin, JMLR 6, 2005).

With signs y, the coefficients b = y * alpha maximize y.b - b.K.b / 2, sum to zero and keep to their boxes.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxopt_meta.learn.classifiers.calls import as_one_kernel, at

TOLERANCE = 2.5e-4  # on the difference of two slopes; a quarter of libsvm's, so that most of a gap to SVC is its own
_FLAT = 1e-12  # stands for the curvature between equal rows, and for the sigmoid's negative ones
_NONE = 1 - 2**31  # with the very lowest integer, LLVM turns the maximum into a scalar loop


class _State(NamedTuple):
    coefficients: Array  # (rows,)
    slopes: Array  # (rows,) y - K.b, of rows outside the fit too, so that their decision values come free
    rising: Array  # the pair of the next step
    falling: Array  # negative if no row will do
    steps: Array


def most_steps(rows: int) -> int:
    return 10_000 + 10 * rows


def solve(kernel: Array, diagonal: Array, boxes: Array) -> tuple[Array, Array]:
    """The decision values of all rows, and whether the fit was cut short.

    `boxes` is (rows,): the bound on a row's alpha, with the sign of its class, and zero for a row outside the fit.
    """
    result = as_one_kernel(_climb, kernel, diagonal, boxes)
    coefficients, slopes, cut_short = result[0], result[1], result[2, 0] > 0
    return jnp.sign(boxes) - slopes + _intercept(coefficients, slopes, boxes), cut_short


def _climb(kernel: Array, diagonal: Array, boxes: Array) -> Array:
    lower, upper = jnp.minimum(boxes, 0), jnp.maximum(boxes, 0)

    def choose(coefficients: Array, slopes: Array, level: Array, steps: Array) -> _State:
        # Measured from the last pair's slope, the slopes that compete are small, and so compared precisely.
        i = _best(slopes - level, coefficients < upper)
        gaps = at(slopes, i) - slopes
        curvatures = jnp.maximum(at(diagonal, i) + diagonal - 2 * at(kernel, i), _FLAT)
        j = _best(gaps * gaps / curvatures, (coefficients > lower) & (gaps > TOLERANCE))
        return _State(coefficients, slopes, i, j, steps)

    def step(state: _State) -> _State:
        coefficients, slopes, i, j, steps = state
        curvature = jnp.maximum(at(diagonal, i) + at(diagonal, j) - 2 * at(at(kernel, i), j), _FLAT)
        first, second, top, bottom = at(coefficients, i), at(coefficients, j), at(upper, i), at(lower, j)
        length = jnp.minimum((at(slopes, i) - at(slopes, j)) / curvature, jnp.minimum(top - first, second - bottom))
        first = jnp.where(length < top - first, first + length, top)
        second = jnp.where(length < second - bottom, second - length, bottom)
        rows = jnp.arange(len(boxes))
        coefficients = jnp.where(rows == i, first, jnp.where(rows == j, second, coefficients))
        slopes = slopes - length * (at(kernel, i) - at(kernel, j))
        return choose(coefficients, slopes, at(slopes, i), steps + 1)

    def unsolved(state: _State) -> Array:
        return (state.rising >= 0) & (state.falling >= 0)

    start = choose(jnp.zeros_like(boxes), jnp.sign(boxes), jnp.float32(0), jnp.int32(0))
    end = jax.lax.while_loop(lambda state: unsolved(state) & (state.steps < most_steps(len(boxes))), step, start)
    return jnp.stack([end.coefficients, end.slopes, jnp.full_like(boxes, unsolved(end))])


def _best(values: Array, allowed: Array) -> Array:
    """Where the largest allowed value is, to three digits or more, or -1.

    The index rides in the last bits of the value, because a maximum of integers is the one form that is vectorized.
    """
    tail = (1 << (len(values) - 1).bit_length()) - 1
    bits = jax.lax.bitcast_convert_type(values, jnp.int32)
    ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    best = jnp.where(allowed, (ordered & ~tail) | jnp.arange(len(values)), _NONE).max()
    return jnp.where(best == _NONE, -1, best & tail)


def _intercept(coefficients: Array, slopes: Array, boxes: Array) -> Array:
    """The mean slope of the rows inside their boxes or, with none there, the middle of the range that is left."""
    slack = 1e-5 * jnp.minimum(abs(boxes), abs(coefficients).max())  # rounding must not lift a row off its bound
    rises, falls = coefficients < jnp.maximum(boxes, 0) - slack, coefficients > jnp.minimum(boxes, 0) + slack
    middle = (jnp.where(rises, slopes, -jnp.inf).max() + jnp.where(falls, slopes, jnp.inf).min()) / 2
    return jnp.where((rises & falls).any(), slopes.mean(where=rises & falls), middle)
