"""Where the values of a batch of candidates come from."""

import functools
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxopt_meta.core.objective import Objective
from jaxopt_meta.engine.objective_group import ObjectiveGroup, group_objectives
from jaxopt_meta.engine.state import Batch, RunState
from jaxopt_meta.engine.tiling import AcceleratorTiling, CpuTiling, PackedBatch, TileBuffer, Tiling
from jaxopt_meta.runtime import devices
from jaxopt_meta.runtime.compilation import jit_with_options

# Objectives per program on a CPU. Each call pays for the size of its program, and small ones compile in parallel.
_BUNDLE_SIZE = 10


class EvaluationRequest(NamedTuple):
    """The points of a batch that count, run after run: none is masked or past the budget."""

    points: np.ndarray  # (n, dim)
    runs: np.ndarray  # (n,)


class EvaluationResponse(NamedTuple):
    values: np.ndarray  # (n,)
    evaluated: np.ndarray | bool = True  # a run may leave out its last points


Evaluation = Generator[EvaluationRequest, EvaluationResponse, tuple[Batch, Any]]


class Evaluator:
    """Gets the values from outside, by yielding a request."""

    tiling = Tiling()

    def evaluate(self, run_state: RunState, batch: Batch, packed: PackedBatch) -> Evaluation:
        """Return the batch, with any rows that were left out masked, and the values for `tiling.unpack`."""
        x = np.asarray(batch.x)
        remaining = np.asarray(run_state.evaluation_limit) - np.asarray(run_state.evaluation_count)
        if batch.row_numbers is None:
            row_numbers = np.arange(1, x.shape[1] + 1, dtype=np.int32)[None]
        else:
            row_numbers = np.asarray(batch.row_numbers)
        is_live = (row_numbers > 0) & (row_numbers <= remaining[:, None])
        values = np.zeros(x.shape[:2], x.dtype)
        if is_live.any():
            indices = np.nonzero(is_live)
            response = yield EvaluationRequest(x[indices], indices[0])
            with np.errstate(over="ignore"):  # too large for float32 counts as not finite
                values[indices] = response.values
            is_live[indices] = response.evaluated
        return batch._replace(row_numbers=row_numbers * is_live), values


class CompiledEvaluator(Evaluator):
    """Computes the values of many problems on the device.

    The stepwise engine calls `evaluate`, whose programs all optimizers share. The fused engine traces `group` into its
    own program.
    """

    _bundles: dict[int, tuple[Objective, ...]]  # by the index of their first objective
    _values: Array  # (capacity, width)

    def __init__(
        self, objectives: Sequence[Objective], problem_indices: Sequence[int], dim: int, dtype: str, tile: Any
    ) -> None:
        """Serve a batch of the objectives at `problem_indices`.

        Args:
            objectives: The problems that are compiled together. An accelerator's batch holds all of them.
            problem_indices: The batch's problems, in the order of its runs.
            dim: The number of coordinates.
            dtype: The float type.
            tile: The capacity and the width of the tiles on each device, or None if `evaluate` is never called.
        """
        self._objectives = tuple(objectives)
        self._problem_indices = problem_indices
        self._dim = dim
        self._dtype = dtype
        self.has_tiles = tile is not None
        if tile and devices.on_cpu():
            self._prepare_cpu_tiles(*tile)
        elif tile:
            self.tiling = AcceleratorTiling(len(problem_indices), tile[1])

    @functools.cached_property
    def group(self) -> ObjectiveGroup:
        objectives = [self._objectives[index] for index in self._problem_indices]
        return devices.replicate_arrays(group_objectives(objectives, self._dim, self._dtype, not devices.on_cpu()))

    def evaluate(self, run_state: RunState, batch: Batch, packed: PackedBatch) -> Evaluation:
        yield from ()
        if packed.buffer is None:
            return batch, [_evaluate_group(self.group, tile) for tile in packed.tiles]
        for first_index, bundle in self._bundles.items():
            self._values = _evaluate_bundle(bundle, first_index, packed.buffer, self._values)
        return batch, self._values

    def _prepare_cpu_tiles(self, capacity: int, width: int) -> None:
        capacity += 1  # XLA transposes slowly into a whole array, and fast into a part of one
        device_count = devices.get_device_count()
        problem_indices = devices.shard_arrays(np.tile(np.array(self._problem_indices, np.int32), device_count))
        self.tiling = CpuTiling(problem_indices, capacity, width)
        self._values = devices.shard_arrays(np.zeros((device_count * capacity, width), self._dtype))
        first_indices = sorted({index - index % _BUNDLE_SIZE for index in self._problem_indices})
        bundles = {first: self._objectives[first : first + _BUNDLE_SIZE] for first in first_indices}
        self._bundles = devices.replicate_arrays(bundles)


@jit_with_options()
def _evaluate_group(group: ObjectiveGroup, tile: Array) -> Array:
    return group(tile)


@jit_with_options(static=("first_index",), donate=("values",))
def _evaluate_bundle(objectives: tuple[Objective, ...], first_index: int, tiles: TileBuffer, values: Array) -> Array:
    """Fill in the (capacity, width) values of the objectives from `first_index` on, one tile after another."""

    def evaluate_tile(objective: Objective, tile_index: Array) -> Array:
        return objective(tiles.points[tile_index])

    branches = [functools.partial(evaluate_tile, objective) for objective in objectives]
    branch_indices = tiles.problem_indices - first_index
    is_in_bundle = (branch_indices >= 0) & (branch_indices < len(objectives))
    order = jnp.argsort(~is_in_bundle)

    def store_tile(step: Array, values: Array) -> Array:
        tile_index = order[step]
        tile_values = jax.lax.switch(branch_indices[tile_index], branches, tile_index)
        return jax.lax.dynamic_update_index_in_dim(values, tile_values, tile_index, 0)

    return jax.lax.fori_loop(0, is_in_bundle.sum(), store_tile, values)
