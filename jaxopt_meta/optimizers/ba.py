from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal
from jaxopt_meta.optimizers.operators import best_of, choose, keep_no_worse
from jaxopt_meta.runtime.compilation import materialize


class State(NamedTuple):
    bats: Population
    velocity: Array
    leader: Population  # b, which moves on ties too


class BA(Optimizer):
    """Bat Algorithm.

    Yang (2010), doi 10.1007/978-3-642-12538-6_6; follows his revised demo.

    With b the best point, loudness A = decay^t and pulse rate r = 1 - exp(-pulse (t - 1))::

        v <- v + frequency u (x - b)
        y = b + 0.1 A normal with probability r, else x + v

    y replaces x with probability 1 - A if it is no worse. The walk is in absolute units, so on a wide box the method
    stalls far from the optimum.

    Departure: b is refreshed once per iteration, not after each bat, which makes this form clearly weaker.
    """

    frequency: float = 2.0
    decay: float = 0.97
    pulse: float = 0.1

    default_population = 20
    shares = ("decay",)

    def init(self, start: Population, ctx: Context) -> State:
        return State(start, jnp.zeros_like(start.x), Population(ctx.best, ctx.best_value))

    def ask(self, state: State, ctx: Context) -> Proposal:
        x, best = state.bats.x, state.leader.x
        u, coin = ctx.random.uniform(2, self.size, 1)
        velocity = materialize(state.velocity + self.frequency * u * (x - best))
        walk = best + 0.1 * self.decay**ctx.t * ctx.random.normal(*x.shape)
        y = jnp.where(coin < 1 - jnp.exp(-self.pulse * (ctx.t - 1)), walk, x + velocity)
        return Proposal(y, state._replace(velocity=velocity))

    def tell(self, state: State, trial: Population, ctx: Context) -> State:
        accept = (trial.f <= state.bats.f) & (ctx.random.uniform(self.size) > self.decay**ctx.t)
        return State(choose(accept, trial, state.bats), state.velocity, keep_no_worse(state.leader, best_of(trial)))
