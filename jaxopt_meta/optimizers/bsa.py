from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal
from jaxopt_meta.numerics.indexing import put, ranks, take
from jaxopt_meta.optimizers.operators import permutation, redraw_outside, scatter_rows
from jaxopt_meta.runtime.compilation import materialize


class State(NamedTuple):
    members: Population
    memory: Array
    memory_order: Array  # M is memory[memory_order]


class BSA(Optimizer):
    """Backtracking Search Optimization Algorithm.

    Civicioglu (2013), doi 10.1016/j.amc.2013.02.017; follows the author's code.

    Half the time the memory M becomes the population; then its rows are shuffled. With one normal F for everyone::

        y = x + amplitude F (M - x)

    on some coordinates: by one coin per iteration, a single one or a random share of up to `mix_rate`. A coordinate
    that leaves the box is clipped or redrawn, by a coin. y replaces x if it is strictly better.
    """

    mix_rate: float = 1.0
    amplitude: float = 3.0

    shares = ("mix_rate",)

    def init(self, start: Population, ctx: Context) -> State:
        return State(start, ctx.in_box(ctx.random.uniform(*start.x.shape)), jnp.arange(self.size, dtype=jnp.int32))

    def ask(self, state: State, ctx: Context) -> Proposal:
        x = state.members.x
        forget, mix = ctx.random.uniform(2)
        rows = jnp.arange(self.size, dtype=jnp.int32)
        memory = put(state.memory, jnp.where(forget < 0.5, rows, self.size), x)
        memory_order = materialize(take(jnp.where(forget < 0.5, rows, state.memory_order), permutation(self.size, ctx)))
        count = jnp.where(mix < 0.5, jnp.ceil(self.mix_rate * x.shape[1] * ctx.random.uniform(self.size, 1)), 1)
        order, coin = ctx.random.uniform(2, *x.shape)
        changes = jax.vmap(ranks)(order) < jnp.maximum(count, 1).astype(jnp.int32)
        y = jnp.where(changes, x + self.amplitude * ctx.random.normal() * (take(memory, memory_order) - x), x)
        return Proposal(jnp.where(coin < 0.5, y, redraw_outside(y, ctx)), State(state.members, memory, memory_order))

    def tell(self, state: State, trial: Population, ctx: Context) -> State:
        rows = jnp.arange(self.size, dtype=jnp.int32)
        return state._replace(members=scatter_rows(state.members, rows, trial, trial.f < state.members.f))
