from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context, Optimizer, Phase, Population, Proposal
from jaxopt_meta.numerics.fastmath import cos_turns, sin, sin_turns
from jaxopt_meta.numerics.indexing import argmin, take
from jaxopt_meta.numerics.random import sign
from jaxopt_meta.optimizers.operators import Blocks, best_of, keep_no_worse, scatter_rows
from jaxopt_meta.runtime.compilation import materialize

# fmt: off
_PALETTE = (
    0, 0.00016, 0.001572, 0.001945, 0.00235, 0.003534, 0.003891, 0.003906, 0.199219, 0.199997,
    0.247059, 0.399994, 0.401556, 0.401559, 0.498039, 0.498047, 0.499992, 0.5, 0.601556, 0.8,
    0.9, 0.996094, 0.996109, 0.996872, 0.998039, 0.998047, 0.998431, 0.999985, 0.999992, 1,
)
# fmt: on


class State(NamedTuple):
    lizards: Population  # the worst row's position does not match its value
    leader: Population  # b, which moves on ties too
    # As they stood when the iteration began:
    worst: Array
    worst_value: Array
    best_value: Array


class HLOA(Optimizer):
    """Horned Lizard Optimization Algorithm.

    Peraza-Vazquez, Pena-Delgado, Merino-Trevino, Morales-Cepeda and Sinha (2024), doi 10.1007/s10462-023-10653-7;
    follows the first author's code.

    With s = t/T, b the best point, p1..p4 different rows, c1 and c2 from a palette and h = (f_worst - f) /
    (f_worst - f(b)), each lizard tries one of::

        h <= 0.3             b + (p1 +- p2) / 2
        else, half the time  b + 2 (1 - s) c1 (sin p1 - cos p2 +- c2 cos p3 - sin p4)
        else, t odd          (k + 1e-6) b + (k - 0.009807 + 1e-6) x,   k = cos(pi s / 2)
        else, t even         b + (2u - 1) (0.5 - Cauchy) x

    A trial replaces x, and b, if it is no worse. The worst row is also overwritten with a point near b, which is
    neither clipped nor evaluated.

    Departures: the author moves one lizard at a time. Here the population moves in `blocks` batches, with one
    overwrite before each; `blocks=1` is measurably weaker. Partners are drawn evenly, where the code gives the first
    and last row half the weight.
    """

    blocks: int = 5

    least_population = 4
    positives = ("blocks",)

    def phases(self) -> tuple[Phase, ...]:
        blocks = Blocks(self.size, self.blocks)
        return (Phase(self.ask, self.tell, blocks.width, repeats=blocks.count),)

    def init(self, start: Population, ctx: Context) -> State:
        return State(start, Population(ctx.best, ctx.best_value), jnp.int32(0), ctx.best_value, ctx.best_value)

    def ask(self, state: State, ctx: Context) -> Proposal:
        blocks, best, first = Blocks(self.size, self.blocks), state.leader.x, ctx.block == 0
        worst = jnp.where(first, argmin(-state.lizards.f), state.worst)
        worst_value = jnp.where(first, state.lizards.f.max(), state.worst_value)
        best_value = jnp.where(first, state.leader.f, state.best_value)
        lizards = state.lizards._replace(
            x=state.lizards.x.at[worst].set(materialize(self._recolour(state.lizards.x, best, ctx)))
        )

        x, f = blocks.read(lizards, ctx.block)
        partners = materialize(take(lizards.x, jnp.stack(ctx.random.distinct(4, self.size, len(x)))))
        phases = jnp.array([0, 0.25, 0.25, 0], x.dtype)[:, None]
        sin1, cos2, cos3, sin4 = materialize(sin_turns(partners.reshape(4, -1) / (2 * jnp.pi) + phases)).reshape(
            partners.shape
        )
        palette = jnp.array(_PALETTE, x.dtype)
        c1, c2 = (take(palette, rows)[:, None] for rows in ctx.random.distinct(2, len(palette), len(x)))
        coin, side, stride = ctx.random.uniform(3, len(x), 1)
        k = cos_turns(ctx.progress / 4) + 1e-6

        replace = best + (partners[0] + sign(side) * partners[1]) / 2
        hide = best + 2 * (1 - ctx.progress) * c1 * (sin1 - cos2 + sign(side) * c2 * cos3 - sin4)
        shoot = k * best + (k - 0.009807) * x
        flee = best + (2 * stride - 1) * (0.5 - ctx.random.cauchy(len(x), 1)) * x
        weak = ((worst_value - f) / (worst_value - best_value) <= 0.3)[:, None]
        y = jnp.where(weak, replace, jnp.where(coin < 0.5, hide, jnp.where(ctx.t % 2 == 1, shoot, flee)))
        return Proposal(y, State(lizards, state.leader, worst, worst_value, best_value), blocks.mask(ctx.block))

    def tell(self, state: State, trial: Population, ctx: Context) -> State:
        blocks = Blocks(self.size, self.blocks)
        rows = blocks.rows(ctx.block)
        mask = blocks.mask(ctx.block)
        accept = trial.f <= take(state.lizards.f, rows)
        return state._replace(
            lizards=scatter_rows(state.lizards, rows, trial, accept if mask is None else accept & mask),
            leader=keep_no_worse(state.leader, best_of(trial)),
        )

    def _recolour(self, x: Array, best: Array, ctx: Context) -> Array:
        """The point that overwrites the worst row."""
        p1, p2, p3, p4 = (take(x, rows[0]) for rows in ctx.random.distinct(4, self.size, 1))
        draws = ctx.random.uniform(4)
        first, second = jnp.where(draws[0] < 0.5, 0.4046661 * draws[1:3], 0.544051 + (1 - 0.544051) * draws[1:3])
        return best + first * sin((p1 - p2) / 2) + sign(draws[3]) * second * sin((p3 - p4) / 2)
