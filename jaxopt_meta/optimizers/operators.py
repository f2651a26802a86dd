"""Steps that several optimizers share."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxopt_meta.core.optimizer import Context, Population
from jaxopt_meta.numerics.indexing import argmin, argsort, count_below, put, ranks, take
from jaxopt_meta.runtime.compilation import materialize


def choose(accept: Array, trial: Population, current: Population) -> Population:
    """The trial's rows where `accept` holds, and the current rows elsewhere."""
    return Population(jnp.where(accept[..., None], trial.x, current.x), jnp.where(accept, trial.f, current.f))


def keep_better(current: Population, trial: Population) -> Population:
    """Row by row, the trial if it is strictly better."""
    return choose(trial.f < current.f, trial, current)


def scatter_rows(current: Population, rows: Array, trial: Population, accept: Array) -> Population:
    """Replace row `rows[i]` with the trial's row i where `accept[i]` holds. No other row is read or written."""
    rows = jnp.where(accept, rows, len(current.f))
    return Population(put(current.x, rows, trial.x), put(current.f, rows, trial.f))


def select(population: Population, rows: Array) -> Population:
    return Population(take(population.x, rows), take(population.f, rows))


def best_of(population: Population) -> Population:
    """The first best individual, as a (dim,) point and a scalar."""
    return Population(take(population.x, argmin(population.f)), population.f.min())


def in_groups(population: Population, groups: int) -> Population:
    """Equal groups of consecutive rows, on a new first axis."""
    return Population(population.x.reshape(groups, -1, population.x.shape[1]), population.f.reshape(groups, -1))


def group_bests(population: Population, groups: int) -> Population:
    return jax.vmap(best_of)(in_groups(population, groups))


def vacant_leaders(count: int, like: Population) -> tuple[Population, ...]:
    """Leaders at the origin that any finite value displaces."""
    return (Population(jnp.zeros_like(like.x[0]), jnp.full_like(like.f[0], jnp.inf)),) * count


def update_leaders(leaders: tuple[Population, ...], batch: Population) -> tuple[Population, ...]:
    """The leader rule in the GWO and AVOA programs, which discard a displaced leader rather than demote it.

    They visit the values in order, and a value contends for a place only if it is above every earlier place's holder
    at that moment. Running minima give the same result without the loop.
    """
    updated, contending = [], batch.f
    for leader in leaders:
        updated.append(keep_better(leader, best_of(Population(batch.x, contending))))
        holder = jnp.minimum(jax.lax.cummin(contending), leader.f)
        contending = jnp.where(contending > holder, contending, jnp.inf)
    return tuple(updated)


@dataclass(frozen=True)
class Blocks:
    """A population that moves in consecutive blocks, each seeing what the earlier ones did.

    Blocks differ in size by at most one. All are read at the widest size, with a mask on the spare row.
    """

    size: int
    wanted: int

    @property
    def count(self) -> int:
        return min(self.wanted, self.size)

    @property
    def width(self) -> int:
        return -(-self.size // self.count)

    def rows(self, block: Array) -> Array:
        return self._start(block) + jnp.arange(self.width, dtype=jnp.int32)

    def mask(self, block: Array) -> Array | None:
        return None if self.size % self.count == 0 else self.rows(block) < self._start(block + 1)

    def read(self, population: Population, block: Array) -> Population:
        part = partial(jax.lax.dynamic_slice_in_dim, start_index=self._start(block), allow_negative_indices=False)
        return materialize(Population(*(part(array, slice_size=self.width) for array in population)))

    def write(self, population: Population, block: Array, rows: Population) -> Population:
        update = partial(jax.lax.dynamic_update_slice_in_dim, axis=0, allow_negative_indices=False)
        return Population(
            *(update(old, new, self._start(block)) for old, new in zip(population, materialize(rows), strict=True))
        )

    def _start(self, block: Array) -> Array:
        return block * self.size // self.count


def keep_no_worse(current: Population, trial: Population) -> Population:
    """Row by row, the trial unless it is worse."""
    return choose(trial.f <= current.f, trial, current)


def by_value(population: Population) -> Population:
    """Best first, and ties in their order."""
    return select(population, argsort(population.f))


class MergePlan(NamedTuple):
    """The row indices of a merge of newcomers into a sorted population."""

    newcomer_ranks: Array  # among the newcomers
    new_rows: Array  # of each newcomer; past the end if it does not enter
    newcomer_sources: Array  # for each merged row, its newcomer or -1
    member_sources: Array  # for each of the other merged rows, its old row

    def apply(self, members: Array, newcomers: Array) -> Array:
        """Return the merged rows of one field."""
        is_new = (self.newcomer_sources >= 0).reshape(-1, *[1] * (members.ndim - 1))
        entering = take(newcomers, jnp.maximum(self.newcomer_sources, 0))
        return jnp.where(is_new, entering, take(members, self.member_sources))


def plan_merge(ascending: Array, newcomer_values: Array, newcomers_win_ties: bool) -> MergePlan:
    newcomer_ranks = ranks(newcomer_values)
    new_rows = newcomer_ranks + count_below(ascending, newcomer_values, or_equal=not newcomers_win_ties)
    rows = jnp.arange(len(ascending), dtype=jnp.int32)
    newcomer_sources = put(jnp.full_like(rows, -1), new_rows, jnp.arange(len(new_rows), dtype=jnp.int32))
    member_sources = materialize(jnp.maximum(rows - jnp.cumsum(newcomer_sources >= 0, dtype=jnp.int32), 0))
    return MergePlan(newcomer_ranks, new_rows, newcomer_sources, member_sources)


def merge(ranked: Population, newcomers: Population, newcomers_win_ties: bool = False) -> Population:
    """The best of both, in order and as many as `ranked`, which must be in order already."""
    plan = plan_merge(ranked.f, newcomers.f, newcomers_win_ties)
    return Population(plan.apply(ranked.x, newcomers.x), plan.apply(ranked.f, newcomers.f))


def permutation(count: int, ctx: Context) -> Array:
    return ranks(ctx.random.uniform(count))


def some_coordinates(rate: ArrayLike, shape: tuple[int, ...], ctx: Context) -> Array:
    """An (n, dim) mask that holds with probability `rate`, and at one random coordinate of each row."""
    forced = ctx.random.integers(shape[1], shape[0], 1) == jnp.arange(shape[1], dtype=jnp.int32)
    return forced | (ctx.random.uniform(*shape) < rate)


def outside(x: Array, ctx: Context) -> Array:
    return ~((ctx.low <= x) & (x <= ctx.high))


def redraw_outside(x: Array, ctx: Context) -> Array:
    """x, with each coordinate that left the box drawn anew over its range."""
    return jnp.where(outside(x, ctx), ctx.in_box(ctx.random.uniform(*x.shape)), x)


def round_down(x: ArrayLike) -> Array:
    """The floor, as int32. A quotient that should be whole counts as whole, though XLA may leave it a hair below."""
    return jnp.floor(jnp.asarray(x) + 1e-9).astype(jnp.int32)


def round_half_up(x: ArrayLike) -> Array:
    """As MATLAB and C round. `jnp.round` sends halves to the even neighbour."""
    return round_down(jnp.asarray(x) + 0.5)


def skip(index: Array, *taken: Array) -> Array:
    """The index-th whole number that is not among one or two different `taken` ones."""
    for step in taken if len(taken) == 1 else (jnp.minimum(*taken), jnp.maximum(*taken)):
        index = index + (index >= step).astype(index.dtype)
    return index
