from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context, Optimizer, Phase, Population, Proposal
from jaxopt_meta.numerics.fastmath import cos, elementwise, power, sin
from jaxopt_meta.numerics.indexing import take
from jaxopt_meta.optimizers.operators import keep_better, some_coordinates
from jaxopt_meta.runtime.compilation import materialize

_OMEGA = 0.396402  # Eq 6 for the exponent 1.5


class State(NamedTuple):
    eagles: Population
    stalled: Array  # iterations since the best value fell
    record: Array  # the best value when the iteration began


class EPO(Optimizer):
    """Eagle Prey Optimization.

    Dhamercherla, Edla and Dara (2025), doi 10.3389/fgene.2025.1528810. No authors' code is known, so gaps are filled
    from its evident parents, Bald Eagle Search and the Aquila Optimizer.

    Three greedy stages, with g the best point, m the mean, beta uniform per eagle, W falling from 0.9 to 0.4, L the
    paper's one-sided flight and (X, Y) a point of a spiral::

        1  g + alpha beta (m - x)
        2  t <= 2T/3:  W g + m - beta g                      or  g L + x_k + (Y - X) beta
           later:      0.1 (g - m) - 0.2 (beta (m - x) + x)  or  q g - 2 (beta x + W L - beta)
                       where q = t^((2 beta - 1) / (1 - T)^2)
        3  a normal mutation that narrows over time, at a rate that rises while the search stalls

    Departures: the order of the stages, the switch at 2T/3 and every formula of stage 3 are reconstructed.
    `mutation=False` leaves the paper's own moves, which pull towards the origin and are about as good as random search
    on a shifted sphere.
    """

    mutation: bool = True
    alpha: float = 0.9
    turns: float = 10.0  # a
    cycles: float = 1.5  # SC
    first_weight: float = 0.9
    last_weight: float = 0.4

    default_population = 100
    caveat = "is a reconstruction"
    positives = ("turns", "first_weight")

    @property
    def cost(self) -> int:
        return len(self.phases()) * self.size

    def phases(self) -> tuple[Phase, ...]:
        stages = Phase(self._choose_region, self.tell, self.size), Phase(self._hunt, self.tell, self.size)
        return (*stages, Phase(self._mutate, self._close, self.size)) if self.mutation else stages

    def init(self, start: Population, ctx: Context) -> State:
        return State(start, jnp.zeros_like(ctx.t), ctx.best_value)

    def _choose_region(self, state: State, ctx: Context) -> Proposal:
        x = state.eagles.x
        return Proposal(ctx.best + self.alpha * ctx.random.uniform(self.size, 1) * (x.mean(0) - x), state)

    def _hunt(self, state: State, ctx: Context) -> Proposal:
        x, best, weight = state.eagles.x, ctx.best, self._weight(ctx)
        mean = x.mean(0)
        beta, coin, angle, reach = ctx.random.uniform(4, self.size, 1)
        flight = 0.01 * _OMEGA * elementwise(lambda u, v: u * power(v, -2 / 3), *ctx.random.uniform(2, *x.shape))
        theta = self.turns * jnp.pi * angle
        across, along = materialize([(theta + self.cycles * reach) * wave(theta) for wave in (sin, cos)])
        spiral = along / jnp.abs(along).max() - across / jnp.abs(across).max()
        quality = materialize(power(ctx.t, (2 * beta - 1) / jnp.maximum(ctx.T - 1, 1) ** 2))

        soar = weight * best + mean - beta * best
        glide = best * flight + take(x, ctx.random.integers(self.size, self.size)) + spiral * beta
        descend = 0.1 * (best - mean) - 0.2 * (beta * (mean - x) + x)
        grab = quality * best - 2 * beta * x - 2 * weight * flight + 2 * beta
        early, late = jnp.where(coin < 0.5, soar, glide), jnp.where(coin < 0.5, descend, grab)
        return Proposal(jnp.where(3 * ctx.t <= 2 * ctx.T, early, late), state)

    def _mutate(self, state: State, ctx: Context) -> Proposal:
        x = state.eagles.x
        rate = (1 + 0.2 * jnp.minimum(state.stalled, 10)) * self._weight(ctx) / self.first_weight / x.shape[1]
        step = 0.1 * (ctx.high - ctx.low) * (1 - ctx.elapsed) ** 2 * ctx.random.normal(*x.shape)
        return Proposal(jnp.where(some_coordinates(jnp.minimum(rate, 0.5), x.shape, ctx), x + step, x), state)

    def tell(self, state: State, trial: Population, ctx: Context) -> State:
        return state._replace(eagles=keep_better(state.eagles, trial))

    def _close(self, state: State, trial: Population, ctx: Context) -> State:
        stalled = jnp.where(ctx.best_value < state.record, 0, state.stalled + 1)
        return State(keep_better(state.eagles, trial), stalled, ctx.best_value)

    def _weight(self, ctx: Context) -> Array:
        return self.first_weight - (self.first_weight - self.last_weight) * ctx.progress
