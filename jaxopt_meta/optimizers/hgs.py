from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal
from jaxopt_meta.runtime.compilation import materialize


class State(NamedTuple):
    members: Population
    hunger: Array
    worst_value: Array  # the highest finite one ever seen


class HGS(Optimizer):
    """Hunger Games Search.

    Yang, Chen, Heidari and Gandomi (2021), doi 10.1016/j.eswa.2021.114864; follows the authors' code.

    Hunger h is 0 at the best value and grows elsewhere. With S its sum, b the best point, r uniform per coordinate
    and E = sech(f - f(b)), every move is kept::

        P b +- 2 (1 - t/T) (2r - 1) Q |b - x|,   plus if r > E
        P = U N h / S with probability `rate`, else 1;   Q = 2U (1 - exp(-|h - S|))

    As in the code, P and Q are 1 in the first coordinate, and with probability `rate` an individual jumps instead to
    the diagonal, at its last coordinate times 1 + normal.

    Departure: b is one point, where the code draws it from all points that have tied for the best value.
    """

    rate: float = 0.03  # l
    hunger_floor: float = 100.0

    start_is_an_iteration = True
    shares = ("rate",)
    scale_invariant = False  # the source takes sech of a difference of values

    def init(self, start: Population, ctx: Context) -> State:
        return State(start, jnp.zeros_like(start.f), ctx.best_value)

    def ask(self, state: State, ctx: Context) -> Proposal:
        (x, f), best = state.members, ctx.best
        worst_value = jnp.maximum(state.worst_value, jnp.where(f < jnp.inf, f, ctx.best_value).max())
        u, jump = ctx.random.uniform(2, self.size)
        gap = f - ctx.best_value
        craving = (
            2 * u * (ctx.high - ctx.low).max() * jnp.where(f < worst_value, gap / (worst_value - ctx.best_value), 1)
        )
        craving = jnp.where(craving < self.hunger_floor, self.hunger_floor * (1 + u), craving)
        hunger = materialize(jnp.where(f == ctx.best_value, 0, state.hunger + craving))
        total = hunger.sum()
        share, appetite, calm = materialize(
            (jnp.where(total > 0, self.size * hunger / total, 0), 1 - jnp.exp(hunger - total), 1 / jnp.cosh(gap))
        )

        rare, weight, reach, r = ctx.random.uniform(4, *x.shape)
        first = np.arange(x.shape[1]) == 0
        p = jnp.where(~first & (rare < self.rate), weight * share[:, None], 1)
        q = jnp.where(first, 1, 2 * reach * appetite[:, None])
        step = 2 * (1 - ctx.progress) * (2 * r - 1) * q * jnp.abs(best - x)
        y = p * best + jnp.where(r > calm[:, None], step, -step)
        y = jnp.where(jump[:, None] < self.rate, x[:, -1:] * (1 + ctx.random.normal(self.size, 1)), y)
        return Proposal(y, State(state.members, hunger, worst_value))

    def tell(self, state: State, trial: Population, ctx: Context) -> State:
        return state._replace(members=trial)
