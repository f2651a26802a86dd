from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context, Optimizer, Phase, Population, Proposal
from jaxopt_meta.numerics.indexing import take
from jaxopt_meta.optimizers.operators import choose, keep_better


class Dive(NamedTuple):
    """The terms of each hawk's dive, from which a second try computes y again."""

    best: Array  # b, (dim,)
    mean: Array  # m, (dim,)
    energy: Array  # E, (n, 1)
    jump: Array  # J, (n, 1)

    def compute_target(self, x: Array) -> Array:
        """Return y, unclipped."""
        origin = jnp.where(jnp.abs(self.energy) >= 0.5, x, self.mean)
        return self.best - self.energy * jnp.abs(self.jump * self.best - origin)


class State(NamedTuple):
    hawks: Population
    dive: Dive
    diving: Array


class HHO(Optimizer):
    """Harris Hawks Optimization.

    Heidari, Mirjalili, Faris, Aljarah, Mafarja and Chen (2019), doi 10.1016/j.future.2019.02.028; follows the first
    author's code.

    With E = 2 (1 - t/T)(2u - 1), J = 2u, b the best point, m the mean and r a random hawk, a coin picks one of::

        |E| >= 1     r - u |r - 2u x|         or  b - m - u (a point of the box's diagonal)
        |E| >= 0.5   b - x - E |J b - x|      or  dive to y = b - E |J b - x|
        |E| < 0.5    b - E |b - x|            or  dive to y = b - E |J b - m|

    A dive keeps y if it is better than x, and otherwise tries y + U L with a Levy step L, at one more evaluation.
    Other moves are always kept.

    Departures: all hawks move at once, dives are clipped before they are evaluated, and f(x) is remembered where the
    code evaluates it again for each comparison.
    """

    def phases(self) -> tuple[Phase, ...]:
        return Phase(self.ask, self.tell, self.size), Phase(self._dive_again, self._land, self.size)

    def init(self, start: Population, ctx: Context) -> State:
        return at_rest(start)

    def ask(self, state: State, ctx: Context) -> Proposal:
        escape, step = ctx.random.uniform(2, self.size, 1)
        y, dive, _, diving = moves(state.hawks.x, random_energy(ctx.elapsed, escape), step, ctx)
        return Proposal(y, State(state.hawks, dive, diving))

    def tell(self, state: State, trial: Population, ctx: Context) -> State:
        return after_moves(state, trial)

    def _dive_again(self, state: State, ctx: Context) -> Proposal:
        return Proposal(second_dives(state, ctx), state, state.diving)

    def _land(self, state: State, trial: Population, ctx: Context) -> State:
        return state._replace(hawks=keep_better(state.hawks, trial))


def at_rest(hawks: Population) -> State:
    point = jnp.zeros_like(hawks.x[0])
    column = jnp.zeros_like(hawks.x[:, :1])
    return State(hawks, Dive(point, point, column, column), jnp.zeros(len(hawks.f), bool))


def random_energy(s: Array, u: Array) -> Array:
    return 2 * (1 - s) * (2 * u - 1)


def moves(x: Array, energy: Array, step: Array, ctx: Context) -> tuple[Array, Dive, Array, Array]:
    """Each hawk's move for its (n, 1) energy and exploration step, its dive, and whether it besieges or dives."""
    coin, u = ctx.random.uniform(2, len(x), 1)
    best, heads, far, soft = ctx.best, coin < 0.5, jnp.abs(energy) >= 1, jnp.abs(energy) >= 0.5
    mean, partner = x.mean(0), take(x, ctx.random.integers(len(x), len(x)))

    perch = jnp.where(heads, partner - step * jnp.abs(partner - 2 * u * x), best - mean - step * ctx.in_box(u))
    besiege = jnp.where(soft, best - x - energy * jnp.abs(2 * u * best - x), best - energy * jnp.abs(best - x))
    dive = Dive(best, mean, energy, 2 * u)
    y = jnp.where(far, perch, jnp.where(heads, besiege, dive.compute_target(x)))
    return y, dive, (~far & heads)[:, 0], (~far & ~heads)[:, 0]


def after_moves(state: State, trial: Population) -> State:
    """Keep every move but a dive that failed, which is marked for a second try."""
    failed = state.diving & (trial.f >= state.hawks.f)
    return State(choose(~failed, trial, state.hawks), state.dive, failed)


def second_dives(state: State, ctx: Context) -> Array:
    x = state.hawks.x  # a failed dive left it unchanged
    return state.dive.compute_target(x) + ctx.random.uniform(*x.shape) * ctx.random.levy(*x.shape)
