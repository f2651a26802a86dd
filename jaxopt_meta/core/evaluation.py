"""Evaluating one compiled objective on any number of points."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxopt_meta.core.objective import Objective
from jaxopt_meta.runtime.compilation import jit_with_options, materialize
from jaxopt_meta.runtime.devices import on_cpu
from jaxopt_meta.runtime.options import UNOPTIMIZED_OPTIONS

_SMALL_WIDTHS = (8, 64)  # points per call, below a whole tile
_ACCELERATOR_WIDTH = 4096
_TILES_PER_CALL = 32


def best_width(dim: int, points: int) -> int:
    """Points per tile on a CPU, for batches of about `points`: enough to hide a tile's fixed cost, in whole vectors."""
    count = -(-points // max(64, 3000 // dim))
    return 4 * -(-points // (4 * count))


def evaluate_points(objective: Objective, x: np.ndarray) -> np.ndarray:
    """Return the values of any number of (points, dim) points, from a handful of compiled shapes."""
    point_count, dim = x.shape
    width = best_width(dim, 2**31) if on_cpu() else _ACCELERATOR_WIDTH
    if point_count == 0:
        return np.empty(0)
    if point_count <= width:
        small_widths = (size for size in _SMALL_WIDTHS if point_count <= size < width)
        columns = np.empty((dim, next(small_widths, width)))
        columns[:, :point_count] = x.T
        columns[:, point_count:] = columns[:, :1]
        return np.array(_evaluate_columns(objective, columns))[:point_count]
    values = np.empty(point_count)
    for start in range(0, point_count, _TILES_PER_CALL * width):
        part = x[start : start + _TILES_PER_CALL * width]
        tile_count = -(-len(part) // width)
        padded = _allocate_aligned(_TILES_PER_CALL * width, dim)
        padded[: len(part)] = part
        padded[len(part) : tile_count * width] = part[-1]
        result = _evaluate_tiles(objective, padded.reshape(-1, width, dim), np.int32(tile_count))
        values[start : start + len(part)] = np.asarray(result).ravel()[: len(part)]
    return values


def as_columns(x: Array) -> Array:
    """Return x.T, moved in memory. XLA would otherwise read x with a stride in every loop."""
    return materialize(x.T.ravel()).reshape(x.shape[::-1])


# (objective, columns) -> values, for one call on few points.
evaluate_unoptimized = jit_with_options(cpu=UNOPTIMIZED_OPTIONS)(Objective.__call__)


@jit_with_options()
def _evaluate_columns(objective: Objective, columns: Array) -> Array:
    return objective(columns)


@jit_with_options()
def _evaluate_tiles(objective: Objective, x: Array, tile_count: Array) -> Array:
    def evaluate_tile(index: Array, values: Array) -> Array:
        return jax.lax.dynamic_update_index_in_dim(values, objective(as_columns(x[index])), index, 0)

    return jax.lax.fori_loop(0, tile_count, evaluate_tile, jnp.zeros(x.shape[:2], x.dtype))


def _allocate_aligned(row_count: int, dim: int) -> np.ndarray:
    """Return an empty float64 array on a 64-byte boundary, which JAX takes without a copy."""
    raw = np.empty(row_count * dim + 8)
    return raw[-raw.ctypes.data % 64 // 8 :][: row_count * dim].reshape(row_count, dim)
