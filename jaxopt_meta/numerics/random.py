"""Random draws for one step of one run.

JAX's Philox generator makes a fresh 64-bit key for every step. Within the step, the i-th number is a keyed hash
of i, which costs a sixth of what Philox would. Like Philox's, the bits are the same on every device.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxopt_meta.numerics.fastmath import cos_turns, inverse_cube_root, polynomial, sin_quarter
from jaxopt_meta.runtime import devices
from jaxopt_meta.runtime.compilation import materialize

_GENERATOR = "philox4x32"
_LEVY_SCALE = 0.6965745  # Mantegna's sigma for index 1.5
# The size that |n1| / |n2|^(2/3) exceeds with probability q is (1 - q) q^(-2/3) times this polynomial in q - 1/2,
# to 6e-7 relative. Inverting the distribution so takes one uniform draw in place of two normal ones.
_LEVY_QUANTILE = (
    0.153998847,
    -0.109379849,
    0.0451927859,
    0.0876559261,
    0.0168281203,
    0.227973443,
    0.105236409,
    0.723244794,
    1.14132273,
)


def next_key(key: Array) -> Array:
    """The key that follows a (2,) uint32 key: `jax.random.fold_in(key, 0)` with the Philox generator."""
    if not devices.is_sharded():
        return jax.random.key_data(jax.random.fold_in(jax.random.wrap_key_data(key, impl=_GENERATOR), 0))
    # Before jax 0.12, its Philox does not compile for several devices. These are the ten rounds, in 16-bit products.
    x = [jnp.uint32(0)] * 4
    for _ in range(10):
        (high0, low0), (high1, low1) = _wide_product(0xD2511F53, x[0]), _wide_product(0xCD9E8D57, x[2])
        x = [high1 ^ x[1] ^ key[0], low1, high0 ^ x[3] ^ key[1], low0]
        x, key = materialize(x), key + np.array([0x9E3779B9, 0xBB67AE85], np.uint32)
    return jnp.stack(x[:2])


class Random:
    """A source of draws, each call giving fresh ones. It counts at trace time, so a step stays a pure function.

    One call for several arrays is faster than several calls: ``u, v = random.uniform(2, n, dim)``.
    Inside `jax.vmap` or `jax.lax.scan` a call is traced once and repeats its numbers, so draw beforehand or `fork`.
    """

    def __init__(self, key: Array, dtype: DTypeLike, start: int = 0) -> None:
        self._key = key
        self._dtype = dtype
        self._drawn = start

    def uniform(self, *shape: int) -> Array:
        """Uniform on the open interval (0, 1): 2^32 values in float64, 2^23 in float32."""
        return _finish(_unit(self.bits(math.prod(shape)), self._dtype), shape, self._dtype)

    def normal(self, *shape: int) -> Array:
        """Standard normal, by Box and Muller's method in float32."""
        radius, angle = (self.bits(math.prod(shape)) for _ in range(2))
        length = jnp.sqrt(-2 * jnp.log(2 * jnp.abs(_signed(radius, jnp.float32))))
        return _finish(length * cos_turns(_unit(angle, jnp.float32)), shape, self._dtype)

    def levy(self, *shape: int) -> Array:
        """Mantegna's Levy step of index 1.5: 0.6965745 n1 / |n2|^(2/3) for normal n1 and n2, with no factor 0.01."""
        signed = _signed(self.bits(math.prod(shape)), jnp.float32)
        tail = 2 * jnp.abs(signed)
        size = (1 - tail) * polynomial(_LEVY_QUANTILE, tail - 0.5) * inverse_cube_root(tail) ** 2
        return _finish(jnp.where(signed < 0, -_LEVY_SCALE, _LEVY_SCALE) * size, shape, self._dtype)

    def cauchy(self, *shape: int) -> Array:
        """Standard Cauchy."""
        turns = _signed(self.bits(math.prod(shape)), jnp.float32) / 2
        return _finish(sin_quarter(0.25 - jnp.abs(turns)) / sin_quarter(turns), shape, self._dtype)

    def integers(self, limit: ArrayLike, *shape: int) -> Array:
        """Uniform on 0 .. limit - 1. `limit` broadcasts against the shape."""
        return (self.uniform(*shape) * jnp.asarray(limit, self._dtype)).astype(jnp.int32)

    def distinct(self, count: int, limit: int, rows: int, excluding: Array | None = None) -> list[Array]:
        """`count` (rows,) arrays of indices below `limit` that differ, row by row, from each other and `excluding`."""
        taken = [] if excluding is None else [excluding]
        picks = [*taken, *self.integers(limit - len(taken) - np.arange(count)[:, None], count, rows)]
        # Each pick counts the indices that the earlier ones left, so step it over them, latest first.
        for earlier in reversed(range(len(picks))):
            for later in range(earlier + 1, len(picks)):
                picks[later] = picks[later] + (picks[later] >= picks[earlier]).astype(jnp.int32)
        return materialize(picks[len(taken) :])

    def fork(self, index: ArrayLike) -> "Random":
        """A source of its own for each value of a traced index, such as that of a loop."""
        return Random(mix(self.bits(2) + jnp.asarray(index).astype(jnp.uint32)), self._dtype)

    def numpy(self) -> np.random.Generator:
        """A fresh NumPy generator, for code that runs on the host."""
        self._drawn += 1
        return np.random.default_rng([*self._key.tolist(), self._drawn])

    def key(self) -> Array:
        """A fresh key for `jax.random`, for the distributions that are not offered here."""
        return jax.random.wrap_key_data(self.bits(2), impl=_GENERATOR)

    def bits(self, count: int) -> Array:
        """(count,) uniform uint32."""
        counter = jnp.arange(count, dtype=jnp.uint32) + np.uint32(self._drawn)
        self._drawn += count
        return mix(mix(counter + self._key[0]) ^ self._key[1])


def sign(uniform: Array) -> Array:
    """A fair -1 or +1 from a uniform draw."""
    return jnp.where(uniform < 0.5, -1, 1).astype(uniform.dtype)


def _wide_product(constant: int, x: Array) -> tuple[Array, Array]:
    """The high and the low 32 bits."""
    (a, b), (c, d) = map(np.uint32, divmod(constant, 2**16)), (x >> 16, x & 0xFFFF)
    middle = a * d + (b * d >> 16)
    return a * c + (middle >> 16) + ((b * c + (middle & 0xFFFF)) >> 16), np.uint32(constant) * x


def mix(x: Array) -> Array:
    """The 32-bit permutation lowbias32 from Chris Wellons's hash prospector."""
    x = (x ^ (x >> 16)) * np.uint32(0x7FEB352D)
    x = (x ^ (x >> 15)) * np.uint32(0x846CA68B)
    return x ^ (x >> 16)


def _signed(bits: Array, dtype: DTypeLike) -> Array:
    """Uniform on [-1/2, 1/2] and never 0, with all 32 bits of resolution next to 0."""
    return (jax.lax.bitcast_convert_type(bits, jnp.int32).astype(dtype) + 0.5) * 2.0**-32


def _unit(bits: Array, dtype: DTypeLike) -> Array:
    if dtype == jnp.float64:
        return _signed(bits, dtype) + 0.5
    return ((bits >> 9).astype(jnp.int32).astype(dtype) + 0.5) * 2.0**-23


def _finish(flat: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    return materialize(flat).reshape(shape).astype(dtype)
