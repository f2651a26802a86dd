import jax
import jax.numpy as jnp
import numpy as np

from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal
from jaxopt_meta.numerics.indexing import argsort, count_below, take, take_by_column
from jaxopt_meta.numerics.random import sign
from jaxopt_meta.runtime.compilation import materialize


class MVO(Optimizer):
    """Multi-Verse Optimizer.

    Mirjalili, Mirjalili and Hatamlou (2015), doi 10.1007/s00521-015-1870-7; follows the first author's code.

    The first row becomes the best of the iteration. In row i, each coordinate is copied from a donor with probability
    f_(i) / |f|, the i-th lowest value over the norm of all. Then, with a probability that rises from 0.2 to 1, it
    passes through a wormhole to near the best point b::

        b +- (1 - (t/T)^(1/exponent)) (a point of the box)

    Every move is kept. The code's roulette wheel for the donor always picks the best unless values differ in sign.
    """

    exponent: float = 6.0  # p

    start_is_an_iteration = True
    positives = ("exponent",)

    def ask(self, state: Population, ctx: Context) -> Proposal:
        order = argsort(state.f)
        f = take(state.f, order)
        largest = jnp.where(f < jnp.inf, jnp.abs(f), 0).max()
        f = materialize(jnp.where(largest > 0, jnp.minimum(f / largest, 1), 0))  # so that it can be squared
        rate = f / jnp.sqrt(jnp.maximum((f**2).sum(), 1))
        exchange, spin, tunnel, side, reach = ctx.random.uniform(5, *state.x.shape)

        wheel = -jnp.cumsum(f)
        place = count_below(jax.lax.cummax(wheel), spin * wheel[-1], or_equal=True)
        ordered = materialize(take(state.x, order))
        donor = take_by_column(ordered, jnp.where(place < self.size, place, 0))
        wormhole = ctx.best + sign(side) * (1 - ctx.progress ** (1 / self.exponent)) * ctx.in_box(reach)
        y = jnp.where(tunnel < 0.2 + 0.8 * ctx.progress, wormhole, jnp.where(exchange < rate[:, None], donor, state.x))
        return Proposal(jnp.where(np.arange(self.size)[:, None] == 0, ordered[0], y), state)

    def tell(self, state: Population, trial: Population, ctx: Context) -> Population:
        return trial
