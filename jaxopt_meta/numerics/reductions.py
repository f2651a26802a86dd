"""Sums and products over the first axis, of columns that may be padded."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Length = Any  # an int if no column is padded, or a NumPy array that broadcasts against one row

# XLA writes the operands of a joint reduction to memory first. For more rows that costs more than a second kernel.
_MAX_JOINT_ROWS = 40


def sum_rows(terms: Array, length: Length) -> Array:
    """Return the sum of the first `length` rows."""
    return reduce_rows(length, sums=[terms])[0]


def reduce_rows(length: Length, sums: Sequence[Array] = (), products: Sequence[Array] = ()) -> list[Array]:
    """Return the sum of the first `length` rows of each of `sums`, then the product of those of each of `products`.

    The arrays have one shape. With an array as `length`, short ones share a reduction, which is one GPU kernel.
    """
    sums = [_fill_padding(terms, length, 0) for terms in sums]
    products = [_fill_padding(factors, length, 1) for factors in products]
    arrays = [*sums, *products]
    if isinstance(length, int) or len(arrays) == 1 or (len(arrays[0]) > _MAX_JOINT_ROWS and arrays[0].shape[1] > 2):
        return [terms.sum(0) for terms in sums] + [factors.prod(0) for factors in products]
    identities = list(np.array([0] * len(sums) + [1] * len(products), arrays[0].dtype))
    operations = [jax.lax.add] * len(sums) + [jax.lax.mul] * len(products)

    def combine(totals: list[Array], rows: list[Array]) -> list[Array]:
        return [operation(total, row) for operation, total, row in zip(operations, totals, rows, strict=True)]

    return jax.lax.reduce(arrays, identities, combine, (0,))


def _fill_padding(array: Array, length: Length, fill: int) -> Array:
    is_padding = np.arange(len(array)).reshape(-1, *[1] * (array.ndim - 1)) >= length
    return jnp.where(is_padding, fill, array) if is_padding.any() else array
