"""Cutting batches of candidates into tiles of one shape.

A compiled objective takes one shape only. Cutting every batch into the same tiles lets all optimizers share one
compilation. On a CPU it also keeps a tile's work inside the cache, and lets a batch skip its masked rows.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxopt_meta.engine.state import Batch
from jaxopt_meta.numerics.indexing import put, take
from jaxopt_meta.runtime.compilation import materialize


class TileBuffer(NamedTuple):
    """A CPU's tiles. The arrays have the capacity for the largest batch of a study."""

    points: Array  # (capacity, dim, width)
    problem_indices: Array  # (capacity,), the index of each tile's objective, or -1 for a tile with no live point


class PackedBatch(NamedTuple):
    buffer: TileBuffer | None = None  # the next `pack` overwrites it
    slots: Array | None = None  # (problems, points), the position of each row in its problem's tiles, if rows moved
    tiles: tuple[Array, ...] = ()  # an accelerator's, each (problems, width, dim)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Tiling:
    """The identity, for values that come from outside. The methods of all tilings are traceable."""

    def pack(self, batch: Batch, buffer: TileBuffer | None) -> PackedBatch:
        """Cut up a batch whose runs are divided evenly, in order, among the problems."""
        return PackedBatch()

    def unpack(self, values: Any, batch: Batch, slots: Array | None) -> Array:
        """Return the (runs, rows) values of a batch from those of its tiles. Masked rows get arbitrary values."""
        return values


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CpuTiling(Tiling):
    """Each tile holds `width` points of one problem."""

    problem_indices: Array  # the batch's problems, among the evaluator's objectives
    capacity: int = field(metadata={"static": True})
    width: int = field(metadata={"static": True})

    def pack(self, batch: Batch, buffer: TileBuffer | None) -> PackedBatch:
        dim = batch.x.shape[2]
        x = batch.x.reshape(len(self.problem_indices), -1, dim)
        problem_count, point_count, _ = x.shape
        tile_count = -(-point_count // self.width)  # per problem
        slot_count = tile_count * self.width
        slots = None
        live_counts = jnp.full(problem_count, point_count, jnp.int32)
        # Spare slots repeat a point, so the objective never sees anything from outside the bounds.
        if batch.row_numbers is not None:
            row_numbers = batch.row_numbers.reshape(problem_count, -1, batch.x.shape[1])
            slots, sources, live_counts = _compact_live_rows(row_numbers, slot_count)
            x = take(x.reshape(-1, dim), materialize(sources.reshape(-1, self.width)))
        else:
            x = _pad_with_first_point(x, slot_count)
        is_live = self.width * jnp.arange(tile_count)[None] < live_counts[:, None]
        problem_indices = jnp.where(is_live, self.problem_indices[:, None], -1).ravel()
        problem_indices = jnp.pad(problem_indices, (0, self.capacity - len(problem_indices)), constant_values=-1)
        points = jnp.zeros((self.capacity, dim, self.width), x.dtype) if buffer is None else buffer.points
        points = jax.lax.dynamic_update_slice(points, x.reshape(-1, self.width, dim).swapaxes(1, 2), (0, 0, 0))
        return PackedBatch(TileBuffer(points, problem_indices), slots)

    def unpack(self, values: Any, batch: Batch, slots: Array | None) -> Array:
        run_count, row_count, _ = batch.x.shape
        problem_count = len(self.problem_indices)
        point_count = run_count * row_count // problem_count
        values = values[: problem_count * -(-point_count // self.width)].reshape(problem_count, -1)
        values = values[:, :point_count] if slots is None else jnp.take_along_axis(values, slots, axis=1, mode="clip")
        return values.reshape(run_count, row_count)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class AcceleratorTiling(Tiling):
    """Each tile holds `width` points of every problem."""

    problem_count: int = field(metadata={"static": True})
    width: int = field(metadata={"static": True})

    def pack(self, batch: Batch, buffer: TileBuffer | None) -> PackedBatch:
        x = batch.x.reshape(self.problem_count, -1, batch.x.shape[2])
        tile_count = -(-x.shape[1] // self.width)
        return PackedBatch(
            tiles=tuple(jnp.split(_pad_with_first_point(x, tile_count * self.width), tile_count, axis=1))
        )

    def unpack(self, values: Any, batch: Batch, slots: Array | None) -> Array:
        run_count, row_count, _ = batch.x.shape
        point_count = run_count * row_count // self.problem_count
        return jnp.concatenate(values, axis=1)[:, :point_count].reshape(run_count, row_count)


def _compact_live_rows(row_numbers: Array, slot_count: int) -> tuple[Array, Array, Array]:
    """Move each problem's live rows to its first slots, so that its last tiles can be skipped.

    Args:
        row_numbers: (problems, runs, rows), as in `Batch`.
        slot_count: The slots of each problem.

    Returns:
        Each row's slot, each slot's row in the flattened batch, and each problem's number of live rows.
    """
    problem_count = len(row_numbers)
    run_counts = row_numbers.max(axis=2)
    run_ends = jnp.cumsum(run_counts, axis=1, dtype=jnp.int32)
    slots = jnp.where(row_numbers > 0, (run_ends - run_counts)[:, :, None] + row_numbers - 1, slot_count)
    slots = slots.reshape(problem_count, -1)
    rows = jnp.arange(slots.shape[1], dtype=jnp.int32)
    sources = jax.vmap(lambda problem_slots: put(jnp.zeros(slot_count, jnp.int32), problem_slots, rows))(slots)
    return slots, sources + len(rows) * jnp.arange(problem_count, dtype=jnp.int32)[:, None], run_ends[:, -1]


def _pad_with_first_point(x: Array, point_count: int) -> Array:
    """Extend (problems, points, dim) to `point_count` points."""
    if x.shape[1] == point_count:
        return x
    is_padding = jnp.arange(point_count)[None, :, None] >= x.shape[1]
    return jnp.where(is_padding, x[:, :1], jnp.pad(x, ((0, 0), (0, point_count - x.shape[1]), (0, 0))))
