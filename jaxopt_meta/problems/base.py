"""The base functions of CEC2017 and CEC2022, as the organisers' code computes them.

Each takes z, already shifted, shrunk and rotated, and its number of coordinates n. Coordinates lie on the first axis
because a CPU vectorises along the last. There are two forms:

- z is (n, points) and n an int. The result is (points,).
- z is (rows, vectors, points) and n a (vectors, 1) array of z's dtype. A vector shorter than `rows` is padded with its
  last coordinate. The result is (vectors, points), so one accelerator kernel serves vectors of several lengths.
"""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxopt_meta.numerics.fastmath import cos, cos_turns, integer_power, power, sin, sin_squared_pi
from jaxopt_meta.numerics.reductions import Length, reduce_rows, sum_rows
from jaxopt_meta.runtime.compilation import materialize

Base = Callable[[Array, Length], Array]


def cigar(z: Array, n: Length) -> Array:
    return _sum_weighted_squares(z, n, np.where(_index(z) == 1, 1.0, 1e6))


def discus(z: Array, n: Length) -> Array:
    return _sum_weighted_squares(z, n, np.where(_index(z) == 1, 1e6, 1.0))


def elliptic(z: Array, n: Length) -> Array:
    return _sum_weighted_squares(z, n, 10 ** (6 * (np.minimum(_index(z), n) - 1) / (n - 1)))


def powers(z: Array, n: Length) -> Array:
    return _sum_materialized(integer_power(jnp.abs(z), _index(z)), n)


def zakharov(z: Array, n: Length) -> Array:
    squares, t = reduce_rows(n, sums=[z**2, _like(z, 0.5 * _index(z)) * z])
    return squares + t**2 + t**4


def rosenbrock(z: Array, n: Length) -> Array:
    return sum_rows(_valley(z[:-1] + 1, z[1:] + 1), n - 1)


def rastrigin(z: Array, n: Length) -> Array:
    return _sum_materialized(z**2 + 20 * sin_squared_pi(z), n)  # 10 - 10 cos(2 pi z)


def levy17(z: Array, n: Length) -> Array:
    return _levy(1 + (z - 1) / 4, n)


def levy22(z: Array, n: Length) -> Array:
    return _levy(1 + z / 4, n)


def schwefel(z: Array, n: Length) -> Array:
    u = z + 420.9687462275036
    size = jnp.abs(u)
    outside = size > 500
    folded = jnp.where(outside, 500 - (size - 500 * jnp.floor(size / 500)), size)
    wave = jnp.where(u < 0, -folded, folded) * sin(jnp.sqrt(jnp.abs(folded)))
    penalty = jnp.where(outside, (size - 500) ** 2 * _per_row(1e-4 / n), 0)
    return _sum_materialized(418.9828872724338 - wave + penalty, n)


def ackley(z: Array, n: Length) -> Array:
    squares, cosines = reduce_rows(n, sums=[z**2, materialize(cos_turns(z))])
    return math.e - 20 * jnp.exp(-0.2 * jnp.sqrt(squares / n)) - jnp.exp(cosines / n) + 20


def weierstrass(z: Array, n: Length) -> Array:
    # cos(2 pi 3^k (z + 1/2)) - cos(pi 3^k) = 2 sin^2(pi 3^k z), since 3^k is odd.
    k = np.arange(21.0).reshape(-1, *[1] * z.ndim)
    return sum_rows(_sum_materialized(_like(z, 2 * 0.5**k) * sin_squared_pi(_like(z, 3**k) * z[None]), len(k)), n)


def griewank(z: Array, n: Length) -> Array:
    squares, cosines = reduce_rows(n, sums=[z**2], products=[materialize(cos(z * _like(z, _index(z) ** -0.5)))])
    return 1 + squares / 4000 - cosines


def katsuura(z: Array, n: Length) -> Array:
    scale = 2 ** np.arange(1.0, 33).reshape(-1, *[1] * z.ndim)
    stretched = _like(z, scale) * z[None]
    roughness = _sum_materialized(jnp.abs(stretched - jnp.rint(stretched)) * _like(z, 1 / scale), len(scale))
    (product,) = reduce_rows(n, products=[1 + _like(z, _index(z)) * roughness])
    c = 10 / n**2
    return c * power(product, 10 / n**1.2) - c


def happycat(z: Array, n: Length) -> Array:
    q, s = reduce_rows(n, sums=[(z - 1) ** 2, z - 1])
    return jnp.sqrt(jnp.sqrt(jnp.abs(q - n))) + (q / 2 + s) / n + 0.5


def hgbat(z: Array, n: Length) -> Array:
    q, s = reduce_rows(n, sums=[(z - 1) ** 2, z - 1])
    return jnp.sqrt(jnp.abs((q - s) * (q + s))) + (q / 2 + s) / n + 0.5


def grierosen(z: Array, n: Length) -> Array:
    t = _valley(z + 1, _rotate_rows(z, n) + 1)
    return _sum_materialized(t**2 / 4000 - cos(t) + 1, n)


def schaffer6(z: Array, n: Length) -> Array:
    square = z**2 + _rotate_rows(z, n) ** 2
    return _sum_materialized(0.5 + (sin_squared_pi(jnp.sqrt(square) / math.pi) - 0.5) / (1 + 0.001 * square) ** 2, n)


def schaffer7(z: Array, n: Length) -> Array:
    s = jnp.sqrt(z[:-1] ** 2 + z[1:] ** 2)
    terms = jnp.sqrt(s) * (1 + sin_squared_pi(50 / math.pi * power(s, 0.2)))
    return (_sum_materialized(terms, n - 1) / (n - 1)) ** 2


def lunacek(z: Array, n: Length) -> Array:
    """z interleaves the mirrored and doubled point v with its rotation, so n is twice the number of coordinates."""
    dim = n // 2
    v = z[0::2]
    s = 1 - 1 / (2 * (dim + 20) ** 0.5 - 8.2)
    mu = -((5.25 / s) ** 0.5)
    terms = [v**2, (v + 2.5 - _per_row(mu)) ** 2, materialize(sin_squared_pi(z[1::2]))]
    near_funnel, far_funnel, ripples = reduce_rows(dim, sums=terms)
    return jnp.minimum(near_funnel, dim + s * far_funnel) + 20 * ripples


# What the point is multiplied by before a base function sees it, where that is not 1.
SHRINK_RATES: dict[Base, float] = {
    rosenbrock: 0.02048,
    rastrigin: 0.0512,
    schwefel: 10,
    weierstrass: 0.005,
    griewank: 6,
    katsuura: 0.05,
    happycat: 0.05,
    hgbat: 0.05,
    grierosen: 0.05,
    lunacek: 0.1,
}

# Their usual names, where these differ from the functions' own.
TITLES: dict[Base, str] = {
    cigar: "Bent Cigar",
    powers: "Sum of Different Powers",
    levy17: "Levy",
    levy22: "Levy",
    happycat: "HappyCat",
    hgbat: "HGBat",
    grierosen: "Griewank-Rosenbrock",
    schaffer6: "Expanded Schaffer F6",
    schaffer7: "Schaffer F7",
    lunacek: "Lunacek Bi-Rastrigin",
}


def _sum_materialized(terms: Array, n: Length) -> Array:
    """Sum terms that take long to compute. Fused into the sum, they would not be vectorised on a CPU."""
    return sum_rows(materialize(terms), n)


def _sum_weighted_squares(z: Array, n: Length, weights: np.ndarray) -> Array:
    return sum_rows(_like(z, weights) * z**2, n)


def _rotate_rows(z: Array, n: Length) -> Array:
    """Return each coordinate's successor. That of the last is the first."""
    if isinstance(n, int):
        return materialize(jnp.roll(z, -1, axis=0))
    return jnp.where(_index(z) < n, jnp.pad(z[1:], ((0, 1), (0, 0), (0, 0))), z[:1])


def _index(z: Array) -> np.ndarray:
    """Return the row numbers, from 1, shaped to broadcast against z."""
    return np.arange(1, len(z) + 1).reshape(-1, *[1] * (z.ndim - 1))


def _per_row(constant: Any) -> Any:
    """Give a constant that depends on n the rank of z."""
    return constant[None] if np.ndim(constant) else constant


def _like(z: Array, constants: np.ndarray) -> np.ndarray:
    return constants.astype(z.dtype)


def _valley(a: Array, b: Array) -> Array:
    return 100 * (a**2 - b) ** 2 + (a - 1) ** 2


def _levy(w: Array, n: Length) -> Array:
    body = (w[:-1] - 1) ** 2 * (1 + 10 * sin_squared_pi(w[:-1] + 1 / math.pi))
    return sin_squared_pi(w[0]) + _sum_materialized(body, n - 1) + (w[-1] - 1) ** 2 * (1 + sin_squared_pi(2 * w[-1]))
