"""Products with the organisers' matrices, most of whose entries are zero."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxopt_meta.numerics.indexing import take
from jaxopt_meta.runtime.devices import on_cpu

_WIDEST = 24  # entries in a row; past this a dense product is faster


def product(matrices: np.ndarray, columns: Array) -> Array:
    """matrices @ columns, for fixed (k, rows, dim) matrices and (k, dim, points) columns."""
    matrices = matrices.astype(columns.dtype)
    width = np.count_nonzero(matrices, axis=2).max()
    if width > _WIDEST or not on_cpu():
        return jnp.matmul(matrices, columns, precision="highest")
    k, dim, points = columns.shape
    where = np.argsort(matrices == 0, axis=2, kind="stable")[..., :width]
    rows = take(columns.reshape(-1, points), (where + dim * np.arange(k)[:, None, None]).astype(np.int32))
    return (np.take_along_axis(matrices, where, axis=2)[..., None] * rows).sum(2)
