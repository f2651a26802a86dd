import dataclasses
import math
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context, Population, Proposal
from jaxopt_meta.core.stages import compile_restart, exempt_from_freeze
from jaxopt_meta.numerics.indexing import put, ranks, take
from jaxopt_meta.optimizers.indexed import IndexedPopulation
from jaxopt_meta.optimizers.operators import (
    by_value,
    redraw_outside,
    round_down,
    skip,
    some_coordinates,
)
from jaxopt_meta.optimizers.shrinking import LAST_SIZE, Shrinking, gain_weights, lehmer_mean
from jaxopt_meta.runtime.compilation import materialize

_CELLS = 5


class State(NamedTuple):
    newest: IndexedPopulation  # X, a ring, with +inf in the dead rows
    order: Array  # X's rows, best first
    top: IndexedPopulation  # T, best first
    live: Array
    pointer: Array
    memory: Array  # the centres of CR
    cell: Array  # the next to write
    success_rate: Array
    # Of the batch that is out:
    base_values: Array
    realised_rates: Array
    waiting: Array


class LSRTDE(Shrinking):
    """L-SRTDE, the winner of CEC2024.

    Stanovov and Semenkin (2024), IEEE CEC; written from the mathematics of their program.

    It keeps the newest successes X and the best points T. With SR the last success rate, c a random row of X, p among
    the best 0.7 exp(-7 SR) of T, q from X by rank and r from T, the mutant is::

        c + F (p - c) + F (q - r),   F near 0.4 + 0.25 tanh(5 SR)

    Binomial crossover follows, with CR drawn around a memory of realised rates, and a coordinate that leaves the box is
    redrawn. A trial that is no worse than c overwrites the oldest row of X. Both populations fall linearly to 4.

    Departure: all trials of a generation are built from X as it began, where the program updates X after each.
    """

    population_rule = "20*dim"

    def for_dim(self, dim: int) -> Self:
        return dataclasses.replace(self, population=self.population or 20 * dim)

    def init(self, start: Population, ctx: Context) -> State:
        best_first = IndexedPopulation.from_population(by_value(start))
        zero = jnp.int32(0)
        ones = jnp.ones(_CELLS, start.f.dtype)
        blank = start.f
        live, waiting = zero + self.size, jnp.bool_(False)
        return State(best_first, self.rows(), best_first, live, zero, ones, zero, ones[0] / 2, blank, blank, waiting)

    @compile_restart()
    def restart(self, state: State, ctx: Context) -> State:
        return state._replace(
            newest=state.newest.truncate(self.width),
            order=state.order[: self.width],
            top=state.top.truncate(self.width),
            base_values=state.base_values[: self.width],
            realised_rates=state.realised_rates[: self.width],
            waiting=self.outgrown(state.live),
        )

    def ask(self, state: State, ctx: Context) -> Proposal:
        live, size, n = state.live, state.live.astype(ctx.t.dtype), self.width
        scale_noise, rate_noise = ctx.random.normal(2, n, 1)
        scale = jnp.clip(0.4 + 0.25 * jnp.tanh(5 * state.success_rate) + 0.02 * scale_noise, 0, 1)
        rate = take(state.memory, ctx.random.integers(_CELLS, n, 1)) + 0.05 * rate_noise

        base = ctx.random.integers(live, n)
        elite = jnp.maximum((0.7 * size * jnp.exp(-7 * state.success_rate)).astype(jnp.int32), 2)
        leader = skip(ctx.random.integers(elite - (base < elite).astype(jnp.int32), n), base)
        draws = ctx.random.uniform(4, n).astype(jnp.float32)
        rank = -size.astype(jnp.float32) / 3 * jnp.log(1 - draws * (1 - math.exp(-3)))  # weights exp(-3 rank / n)
        first, *redraws = take(state.order, jnp.minimum(materialize(rank).astype(jnp.int32), live - 1))
        for redraw in redraws:
            first = jnp.where(first == leader, redraw, first)
        second = skip(ctx.random.integers(live - 2, n), leader, first)
        scale, rate, base, leader, first, second = materialize((scale, rate, base, leader, first, second))

        newest = state.newest
        top = state.top
        x = newest.take_points(base)
        mutant = x + scale * (top.take_points(leader) - x + newest.take_points(first) - top.take_points(second))
        crossed = some_coordinates(rate, x.shape, ctx)
        state = state._replace(base_values=take(state.newest.f, base), realised_rates=crossed.astype(x.dtype).mean(1))
        return Proposal(redraw_outside(jnp.where(crossed, mutant, x), ctx), state, self.rows() < live)

    @exempt_from_freeze("newest", "top")
    def tell(self, state: State, trial: Population, ctx: Context) -> State:
        own = self.rows()
        success = materialize((own < state.live) & (trial.f <= state.base_values) & ~state.waiting)
        count = success.sum(dtype=jnp.int32)
        mean = lehmer_mean(state.realised_rates, gain_weights(success, state.base_values, trial.f), 1)
        written = (count > 0) & (jnp.arange(_CELLS, dtype=jnp.int32) == state.cell)

        place = (state.pointer + jnp.cumsum(success, dtype=jnp.int32) - 1) % state.live
        newest = state.newest.replace_rows(place, trial, success)

        live = jnp.maximum(round_down(self.planned_size(ctx)), LAST_SIZE)
        rank = ranks(newest.f)
        place = jnp.where(rank < live, jnp.cumsum(rank < live, dtype=jnp.int32) - 1, rank)  # survivors keep their order
        newest = newest.reorder(put(own, place, own))
        top = state.top.merge(Population(trial.x, jnp.where(success, trial.f, jnp.inf)))
        return state._replace(
            newest=self.without_dead(newest, live),
            order=put(own, rank, place),
            top=self.without_dead(top, live),
            live=live,
            pointer=(state.pointer + count) % state.live % live,
            memory=jnp.where(written, (state.memory + mean) / 2, state.memory),
            cell=(state.cell + jnp.minimum(count, 1)) % _CELLS,
            success_rate=count.astype(mean.dtype) / state.live.astype(mean.dtype),
            waiting=self.outgrown(live),
        )
