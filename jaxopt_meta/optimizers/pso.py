from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal
from jaxopt_meta.optimizers.operators import keep_better
from jaxopt_meta.runtime.compilation import materialize


class State(NamedTuple):
    x: Array
    velocity: Array
    own_best: Population


class PSO(Optimizer):
    """Particle Swarm Optimization.

    Shi and Eberhart (1999), doi 10.1109/CEC.1999.785511; follows pymoo 0.6.2 with its adaptation off.

    With p a particle's own best point, b the swarm's, and an inertia w that falls linearly::

        v <- w v + c1 U (p - x) + c2 U (b - x),   x <- x + v

    Departures: papers differ on the rest. Here v starts at 0 and is limited to `speed_limit` times the box's side,
    and x is clipped without changing v.
    """

    c1: float = 2.0
    c2: float = 2.0
    first_inertia: float = 0.9
    last_inertia: float = 0.4
    speed_limit: float = 0.2

    positives = ("speed_limit",)

    def init(self, start: Population, ctx: Context) -> State:
        return State(start.x, jnp.zeros_like(start.x), start)

    def ask(self, state: State, ctx: Context) -> Proposal:
        x, limit = state.x, self.speed_limit * (ctx.high - ctx.low)
        inertia = self.first_inertia + (self.last_inertia - self.first_inertia) * (ctx.t - 1) / jnp.maximum(
            ctx.T - 1, 1
        )
        own, social = ctx.random.uniform(2, *x.shape)
        pull = self.c1 * own * (state.own_best.x - x) + self.c2 * social * (ctx.best - x)
        velocity = materialize(jnp.clip(inertia * state.velocity + pull, -limit, limit))
        return Proposal(x + velocity, state._replace(velocity=velocity))

    def tell(self, state: State, trial: Population, ctx: Context) -> State:
        return State(trial.x, state.velocity, keep_better(state.own_best, trial))
