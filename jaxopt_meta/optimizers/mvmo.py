import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal
from jaxopt_meta.numerics.fastmath import elementwise, log
from jaxopt_meta.numerics.indexing import argsort, put, ranks, take
from jaxopt_meta.optimizers.operators import round_half_up
from jaxopt_meta.runtime.compilation import materialize

_SLOTS = 5


class State(NamedTuple):
    storage: Array  # (5 n, dim): the particles' best points in the unit cube
    slots: Array  # (5, n): each particle's rows of `storage`, best first
    values: Array  # (5, n): of those points
    shape: Array  # s, (n, dim)
    second_shape: Array  # d
    pending: Array  # the unit points of the batch that is out


class MVMO(Optimizer):
    """Mean-Variance Mapping Optimization, in its swarm form.

    Rueda and Erlich (2013), doi 10.1109/CEC.2013.6557761; follows their CEC2013 entry.

    Each particle keeps its five best points. A good particle starts from its best; the others from a cross of three
    good ones. A few coordinates are then redrawn through a map that gathers them near the archive's mean c, the more
    tightly the smaller its variance v, with s1 and s2 growing from -ln v::

        c (1 - exp(-u s1)) + (1 - c) exp(-(1 - u) s2) + u c exp(-s1) - (1 - u) (1 - c) exp(-s2)

    Departures: the entry's local search is left out, so its published scores do not apply. All particles move at once,
    which converges somewhat more slowly than the authors' one at a time.
    """

    population_rule = "15*dim"
    least_population = 13
    start_is_an_iteration = True

    def for_dim(self, dim: int) -> Self:
        return dataclasses.replace(self, population=self.population or 15 * dim)

    def init(self, start: Population, ctx: Context) -> State:
        z = ctx.in_unit_cube(start.x)
        slots = jnp.arange(_SLOTS * self.size, dtype=jnp.int32).reshape(_SLOTS, self.size)
        values = jnp.tile(start.f, (_SLOTS, 1))
        return State(jnp.tile(z, (_SLOTS, 1)), slots, values, jnp.zeros_like(z), jnp.ones_like(z), z)

    def members(self, state: State, ctx: Context) -> Array:
        return ctx.in_box(state.storage[state.slots[0]])

    def ask(self, state: State, ctx: Context) -> Proposal:
        points = materialize([take(state.storage, slots) for slots in state.slots])
        mean = elementwise(lambda *points: _distinct_mean(points, points), *points)
        variance = elementwise(lambda m, *points: _distinct_mean(points, [(p - m) ** 2 for p in points]), mean, *points)
        least = 1.1e-100 if mean.dtype == jnp.float64 else 0
        shape = elementwise(lambda v, old: jnp.where(v > least, -log(v), old), variance, state.shape)
        parent, centre = self._parents(Population(points[0], state.values[0]), mean, ctx)

        u, growth, spread, coin = ctx.random.uniform(4, *parent.shape)
        picked, factor = self._picked(parent.shape[1], ctx), 1 + 0.1 * growth
        second = jnp.where(shape > state.second_shape, state.second_shape * factor, state.second_shape / factor)
        second = jnp.where(picked & (shape > 0), second, state.second_shape)
        scale = (1 + 19 * ctx.elapsed**2) * (1 + spread)
        left, right = scale * jnp.where(coin < 0.5, shape, second), scale * jnp.where(coin < 0.5, second, shape)
        z = jnp.where(picked, jnp.where(shape > 0, elementwise(_mapping, u, centre, left, right), u), parent)
        z = materialize(jnp.clip(z, 0, 1))
        return Proposal(ctx.in_box(z), state._replace(shape=shape, second_shape=second, pending=z))

    def tell(self, state: State, trial: Population, ctx: Context) -> State:
        is_better = trial.f < state.values
        worst_slots = state.slots[-1]  # a point that enters the archive takes this slot

        def insert(old: Array, new: Array) -> Array:
            shifted = jnp.where(is_better[:-1], old[:-1], new)
            return jnp.where(is_better, jnp.concatenate([new[None], shifted]), old)

        return state._replace(
            storage=put(state.storage, jnp.where(is_better[-1], worst_slots, len(state.storage)), state.pending),
            slots=insert(state.slots, worst_slots),
            values=insert(state.values, trial.f),
        )

    def _parents(self, bests: Population, mean: Array, ctx: Context) -> tuple[Array, Array]:
        """The point that each particle starts from, and the centre of its map."""
        rank, good = ranks(bests.f), round_half_up(self.size * (0.7 - 0.5 * ctx.elapsed))
        order, lag = argsort(bests.f), (1 - 0.99 * ctx.elapsed**2) / 2
        base = take(bests.x, take(order, 1 + ctx.random.integers(good - 2, self.size)))
        direction = take(bests.x, order[0]) - take(bests.x, take(order, good - 1))
        cross = base + 2 * (ctx.random.uniform(self.size, 1) - lag) * direction
        # Redrawing until a coordinate is inside comes to a uniform draw on the part of the segment that is.
        start, end = (jnp.clip(base + 2 * (tip - lag) * direction, 0, 1) for tip in (0, 1))
        cross = jnp.where((cross < 0) | (cross > 1), start + ctx.random.uniform(*base.shape) * (end - start), cross)
        own = ((rank < good) | (ctx.t == 1))[:, None]
        cross = materialize(cross)
        return jnp.where(own, bests.x, cross), jnp.where(own, mean, cross)

    def _picked(self, dim: int, ctx: Context) -> Array:
        """One coordinate in turn, and others at random, the first and last at half weight."""
        most = (dim + 1) // 2 + 1
        count = round_half_up(
            1 + ctx.random.uniform() * (round_half_up(most - ctx.elapsed * (most - 1)) - 1).astype(ctx.t.dtype)
        )
        column, u = jnp.arange(dim, dtype=jnp.int32), ctx.random.uniform(self.size, dim)
        keys = jnp.where((column == 0) | (column == dim - 1), u**2, u)  # u^(1/weight): the highest are drawn first
        keys = jnp.where(column == -ctx.t.astype(jnp.int32) % dim, 2, keys)
        return jax.vmap(ranks)(-keys) < count


def _distinct_mean(points: Sequence[Array], values: Sequence[Array]) -> Array:
    """The mean of the values, leaving out each whose point repeats an earlier one in that coordinate."""
    total, count = values[0], jnp.ones_like(values[0])
    for index in range(1, len(points)):
        gap = functools.reduce(jnp.minimum, [jnp.abs(points[index] - earlier) for earlier in points[:index]])
        total, count = total + jnp.where(gap > 0, values[index], 0), count + jnp.sign(gap)
    return total / count


def _mapping(u: Array, c: Array, s1: Array, s2: Array) -> Array:
    def decay(x: Array) -> Array:  # it only scales a random step, so seven digits are plenty
        return jnp.exp(-x.astype(jnp.float32)).astype(x.dtype)

    return c + c * (u * decay(s1) - decay(u * s1)) + (1 - c) * (decay((1 - u) * s2) - (1 - u) * decay(s2))
