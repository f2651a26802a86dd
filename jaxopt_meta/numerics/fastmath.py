"""Stand-ins for the element-wise jnp functions that XLA does not vectorise on a CPU."""

import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxopt_meta.runtime.compilation import materialize
from jaxopt_meta.runtime.devices import on_cpu

# Chebyshev fits of sin(2 pi t) / t as a polynomial in t^2 on |t| <= 1/4, highest power first.
# They leave errors of 7e-9 and 2e-16 in the sine.
_SINE_32 = (39.7598270853191, -76.58117264427872, 81.60247636892518, -41.34168061334652, 6.283185280154407)
_SINE_64 = (
    -0.6925067010720717,
    3.817365633469135,
    -15.09450614073429,
    42.05868995395094,
    -76.70585968962867,
    81.60524927557977,
    -41.341702240398284,
    6.283185307179585,
)


def elementwise(function: Callable[..., Array], *arrays: Array) -> Array:
    """function(*arrays) in a flat loop of its own, for arrays of one shape.

    A long formula fused into a loop over (n, dim) is not vectorised when dim is as short as 10.
    """
    if not on_cpu():  # the reshapes would split the formula into several kernels
        return function(*arrays)
    return materialize(function(*(materialize(array).ravel() for array in arrays))).reshape(arrays[0].shape)


def polynomial(coefficients: Sequence[float], x: Array) -> Array:
    """With the highest power first, by Horner's rule."""
    total = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


def sin_quarter(turns: Array) -> Array:
    """sin(2 pi turns), for |turns| <= 1/4."""
    return turns * polynomial(_SINE_64 if turns.dtype == jnp.float64 else _SINE_32, turns * turns)


def sin_turns(turns: Array) -> Array:
    """sin(2 pi turns), with full relative accuracy near zero."""
    rest = turns - jnp.rint(turns)
    rest = jnp.where(rest > 0.25, 0.5 - rest, jnp.where(rest < -0.25, -0.5 - rest, rest))
    return sin_quarter(rest)


def cos_turns(turns: Array) -> Array:
    """cos(2 pi turns), and exactly 1 at whole turns."""
    return 1 - 2 * sin_squared_pi(turns)


def sin_squared_pi(x: Array) -> Array:
    """sin(pi x) squared."""
    return jnp.square(sin_quarter(0.5 * (x - jnp.rint(x))))


def sin(x: Array) -> Array:
    """The sine, to an absolute error of a few units in the last place of `x`."""
    return sin_turns(x * (0.5 / math.pi))


def cos(x: Array) -> Array:
    """The cosine, to an absolute error of a few units in the last place of max(1, |x|)."""
    return cos_turns(x * (0.5 / math.pi))


def log(x: Array) -> Array:
    """The logarithm of finite x >= 0. In float64, that of 0 is about -709."""
    if x.dtype != jnp.float64:
        return jnp.log(x)
    # x = 2^exponent m with m between sqrt(1/2) and sqrt(2), where the series of 2 artanh(s) converges fast.
    bits = jax.lax.bitcast_convert_type(x, jnp.int64)
    exponent = (bits - np.float64(math.sqrt(0.5)).view(np.int64)) >> 52
    mantissa = jax.lax.bitcast_convert_type(bits - (exponent << 52), jnp.float64)
    s = (mantissa - 1) / (mantissa + 1)
    series = polynomial([2 / k for k in range(19, 0, -2)], s * s)
    return exponent.astype(jnp.int32).astype(x.dtype) * math.log(2) + s * series


def power(base: Array, exponent: ArrayLike) -> Array:
    """base ** exponent, for finite base > 0."""
    return jnp.exp(exponent * log(base))


def inverse_cube_root(x: Array) -> Array:
    """x ** (-1/3) for positive float32, to 3e-7: a first guess from the exponent's bits, then Newton's method."""
    third = (jax.lax.bitcast_convert_type(x, jnp.int32).astype(jnp.float32) * (1 / 3)).astype(jnp.int32)
    y = jax.lax.bitcast_convert_type(0x54A2328A - third, jnp.float32)
    for _ in range(2):
        error = 1 - (x * y) * (y * y)
        y = y + y * error * (1 / 3 + 2 / 9 * error)
    return y


def integer_power(base: Array, exponents: np.ndarray) -> Array:
    """base ** exponents by repeated squaring, for fixed whole exponents >= 1."""
    result = jnp.ones_like(base)
    for bit in range(int(exponents.max()).bit_length()):
        result = jnp.where((exponents >> bit) & 1 == 1, result * base, result)
        base = base * base
    return result


def clip(x: Array, low: ArrayLike, high: ArrayLike) -> Array:
    """Clip to [low, high]. NaN becomes `low`, so the result is always inside."""
    x = jnp.where(x > low, x, low)
    return jnp.where(x < high, x, high)
