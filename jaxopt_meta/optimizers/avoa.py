from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal
from jaxopt_meta.numerics.fastmath import cos, cos_turns, elementwise, sin, sin_turns
from jaxopt_meta.optimizers.operators import update_leaders, vacant_leaders


class State(NamedTuple):
    x: Array
    leaders: tuple[Population, ...]


class AVOA(Optimizer):
    """African Vultures Optimization Algorithm.

    Abdollahzadeh, Gharehchopogh and Mirjalili (2021), doi 10.1016/j.cie.2021.107408; follows the first author's code.

    Each vulture draws a hunger F within an amplitude that shrinks over time, and a guide g from two leaders b1 and b2.
    With L a Levy step, it makes one move and always keeps it::

        |F| >= 1     `far`:     g - F |2u g - x|                  else  g - F + u (a point of the box's diagonal)
        |F| >= 0.5   `middle`:  (F + u) |2u g - x| - (g - x)      else  g - g x (u cos x + u sin x) / (2 pi)
        |F| < 0.5    `near`:    mean of b - F b x / (b - x^2)     else  g - F |g - x| L

    As in the code, a displaced first leader is discarded, not demoted.

    Departure: a coordinate that comes out as NaN takes the guide's.
    """

    far: float = 0.6
    middle: float = 0.6
    near: float = 0.4
    first_leader: float = 0.8  # the chance that b1 is the guide
    exponent: float = 2.5

    start_is_an_iteration = True
    shares = ("far", "middle", "near", "first_leader")
    positives = ("exponent",)

    def init(self, start: Population, ctx: Context) -> State:
        return State(start.x, update_leaders(vacant_leaders(2, start), start))

    def ask(self, state: State, ctx: Context) -> Proposal:
        x, (first, second), s = state.x, (leader.x for leader in state.leaders), ctx.elapsed
        n, dim = x.shape
        trend, swing = ctx.random.uniform(2)
        disturbance = sin_turns(s / 4) ** self.exponent + cos_turns(s / 4) - 1
        amplitude = (1 + 2 * trend) * (1 - s) + (4 * swing - 2) * disturbance
        appetite, follow, move, u, v = ctx.random.uniform(5, n, 1)
        hunger = amplitude * (2 * appetite - 1)  # F
        guide = jnp.where(follow < self.first_leader, first, second)

        gap = jnp.abs(2 * u * guide - x)
        explore = jnp.where(move < self.far, guide - hunger * gap, guide - hunger + u * ctx.in_box(v))
        circle = guide - guide * x * (u * elementwise(cos, x) + v * elementwise(sin, x)) / (2 * jnp.pi)
        contest = jnp.where(move < self.middle, (hunger + v) * gap - (guide - x), circle)
        gather = (first + second - hunger * x * (first / (first - x**2) + second / (second - x**2))) / 2
        siege = jnp.where(move < self.near, gather, guide - hunger * jnp.abs(guide - x) * ctx.random.levy(n, dim))
        y = jnp.where(jnp.abs(hunger) >= 1, explore, jnp.where(jnp.abs(hunger) >= 0.5, contest, siege))
        return Proposal(jnp.where(jnp.isnan(y), guide, y), state)

    def tell(self, state: State, trial: Population, ctx: Context) -> State:
        return State(trial.x, update_leaders(state.leaders, trial))
