import dataclasses
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context, Population, Proposal
from jaxopt_meta.core.stages import compile_restart, exempt_from_freeze
from jaxopt_meta.numerics.fastmath import sin_quarter
from jaxopt_meta.numerics.indexing import argsort, put, take
from jaxopt_meta.optimizers.indexed import IndexedPopulation
from jaxopt_meta.optimizers.operators import (
    by_value,
    round_half_up,
    skip,
    some_coordinates,
)
from jaxopt_meta.optimizers.shrinking import LAST_SIZE, Shrinking, gain_weights, lehmer_mean
from jaxopt_meta.runtime.compilation import materialize


class State(NamedTuple):
    members: IndexedPopulation  # best first, with +inf in the dead rows
    live: Array
    archive: Array
    archived: Array
    memory: Array  # (2, cells): the centres of F and of CR, which is negative once terminal
    cell: Array  # the next to write
    drawn: Array  # (2, rows): the F and CR of the batch that is out
    waiting: Array


class LSHADE(Shrinking):
    """L-SHADE, the winner of CEC2014.

    Tanabe and Fukunaga (2014), IEEE CEC; follows release 1.0.1 of their code, with the competition's settings.

    With p among the best `elite` share, q another member and r a member or an archived parent, the mutant is::

        x + F (p - x) + F (q - r)

    Binomial crossover follows, and a coordinate that leaves the box goes halfway to the bound. F (Cauchy) and CR
    (normal) are drawn around a memory of the values that succeeded. The population falls linearly to 4 over the budget.
    """

    elite: float = 0.11  # p
    cells: int = 6  # H
    archive_percent: int = 260  # of the population

    population_rule = "18*dim"
    shares = ("elite",)
    positives = ("cells",)

    def for_dim(self, dim: int) -> Self:
        return dataclasses.replace(self, population=self.population or 18 * dim)

    def init(self, start: Population, ctx: Context) -> State:
        dtype, zero = start.x.dtype, jnp.int32(0)
        archive = jnp.zeros((self._capacity(self.width) + 1, start.x.shape[1]), dtype)
        memory = jnp.array(self._first_memory(), dtype)[:, None] * jnp.ones((1, self.cells), dtype)
        drawn = jnp.zeros((2, self.width), dtype)
        members = IndexedPopulation.from_population(by_value(start))
        return State(members, zero + self.size, archive, zero, memory, zero, drawn, jnp.bool_(False))

    @compile_restart()
    def restart(self, state: State, ctx: Context) -> State:
        members = state.members.truncate(self.width)
        archive, drawn = state.archive[: self._capacity(self.width) + 1], state.drawn[:, : self.width]
        return state._replace(members=members, archive=archive, drawn=drawn, waiting=self.outgrown(state.live))

    def ask(self, state: State, ctx: Context) -> Proposal:
        members = state.members
        x = materialize(members.x)
        own = self.rows()
        live = state.live
        scale, rate = drawn = materialize(jnp.stack(self._draw(state.memory, ctx)))
        leader = self._leaders(live, ctx)
        first = skip(ctx.random.integers(live - 1, self.width), own)
        second = skip(ctx.random.integers(live + state.archived - 2, self.width), own, first)
        leader, first, second = materialize((leader, first, second))
        old = take(state.archive, jnp.maximum(second - live, 0))
        other = jnp.where((second < live)[:, None], members.take_points(jnp.minimum(second, live - 1)), old)

        step = self._greed(ctx) * (members.take_points(leader) - x) + members.take_points(first) - other
        mutant = x + scale[:, None] * step
        y = jnp.where(some_coordinates(rate[:, None], x.shape, ctx), mutant, x)
        return Proposal(self.repair(y, x, ctx), state._replace(drawn=drawn), own < live)

    @exempt_from_freeze("members", "archive")
    def tell(self, state: State, trial: Population, ctx: Context) -> State:
        members, own = state.members, self.rows()
        success = materialize(trial.f < members.f)
        weights = gain_weights(success, members.f, trial.f)
        means = jnp.stack([lehmer_mean(values, weights, -1) for values in state.drawn])
        learns = weights.max() > 0
        written = learns & (jnp.arange(self.cells, dtype=jnp.int32) == state.cell)
        memory = jnp.where(written[None], self._remember(state.memory, means[:, None]), state.memory)

        # Beaten parents fill the archive and then overwrite random rows. The last to reach a row wins it.
        capacity, place = self._capacity(state.live), state.archived + jnp.cumsum(success, dtype=jnp.int32) - 1
        place = jnp.where(place < capacity, place, ctx.random.integers(capacity, self.width))
        winner = jnp.full(len(state.archive), -1, jnp.int32).at[place].max(jnp.where(success, own, -1), mode="drop")
        archive_rows = jnp.where(take(winner, jnp.maximum(place, 0)) == own, place, len(state.archive))
        archive = put(state.archive, put(own, members.slots, archive_rows), members.storage)

        members = members.replace_rows(own, trial, (own < state.live) & (trial.f <= members.f) & ~state.waiting)
        members = members.reorder(argsort(members.f))
        live = jnp.maximum(round_half_up(self.planned_size(ctx)), LAST_SIZE)
        return State(
            members=self.without_dead(members, live),
            live=live,
            archive=archive,
            archived=jnp.minimum(state.archived + success.sum(dtype=jnp.int32), self._capacity(live)),
            memory=memory,
            cell=(state.cell + learns.astype(jnp.int32)) % self.cells,
            drawn=state.drawn,
            waiting=self.outgrown(live),
        )

    def repair(self, y: Array, x: Array, ctx: Context) -> Array:
        """Bring the trials y of the parents x back into the box."""
        return jnp.where(y < ctx.low, (ctx.low + x) / 2, jnp.where(y > ctx.high, (ctx.high + x) / 2, y))

    def _capacity(self, live: Any) -> Any:
        return live * self.archive_percent // 100

    # The rest is where jSO differs.

    def _first_memory(self) -> tuple[float, float]:
        return 0.5, 0.5

    def _draw(self, memory: Array, ctx: Context) -> tuple[Array, Array]:
        """F and CR for each row."""
        cell = ctx.random.integers(self.cells, self.width)
        # A Cauchy draw is the tangent of a uniform angle, and is positive above this one (in turns).
        lowest = take(materialize(jnp.arctan(-10 * memory[0]) / (2 * jnp.pi)), cell)
        angle = lowest + (0.25 - lowest) * ctx.random.uniform(self.width)
        scale = take(memory[0], cell) + 0.1 * sin_quarter(angle) / sin_quarter(0.25 - jnp.abs(angle))
        centre = take(memory[1], cell)
        rate = jnp.where(centre < 0, 0, jnp.clip(centre + 0.1 * ctx.random.normal(self.width), 0, 1))
        return jnp.clip(scale, 0, 1), rate

    def _leaders(self, live: Array, ctx: Context) -> Array:
        return ctx.random.integers(jnp.maximum(round_half_up(self.elite * live.astype(ctx.t.dtype)), 2), self.width)

    def _greed(self, ctx: Context) -> Array | float:
        """What multiplies F in the step towards p."""
        return 1.0

    def _remember(self, old: Array, mean: Array) -> Array:
        return mean
