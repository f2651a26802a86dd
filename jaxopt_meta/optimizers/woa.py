import jax.numpy as jnp

from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal
from jaxopt_meta.numerics.fastmath import cos_turns
from jaxopt_meta.numerics.indexing import take_by_column
from jaxopt_meta.runtime.compilation import materialize


class WOA(Optimizer):
    """Whale Optimization Algorithm.

    Mirjalili and Lewis (2016), doi 10.1016/j.advengsoft.2016.01.008; follows the first author's code.

    Each whale draws scalars A = 2 (1 - t/T)(2u - 1), C = 2u and l = 1 - (2 + t/T) u. With b the best point, a coin
    picks one move, which is always kept::

        g - A |C g - x|,   g = b if |A| < 1, else a random whale drawn anew for each coordinate
        b + |b - x| exp(spiral l) cos(2 pi l)

    Departure: all whales move at once, so g never comes from one that has already moved.
    """

    spiral: float = 1.0

    start_is_an_iteration = True

    def ask(self, state: Population, ctx: Context) -> Proposal:
        x, best = state.x, ctx.best
        n, dim = x.shape
        coin, u, v = ctx.random.uniform(3, n, 1)
        step, turn = 2 * (1 - ctx.elapsed) * (2 * u - 1), 1 - (2 + ctx.elapsed) * u  # A, l; a whale uses only one
        stranger = take_by_column(x, ctx.random.integers(n, n, dim))
        guide = jnp.where(jnp.abs(step) < 1, best, stranger)
        encircle = guide - step * jnp.abs(2 * v * guide - x)
        spiral = best + jnp.abs(best - x) * materialize(jnp.exp(self.spiral * turn) * cos_turns(turn))
        return Proposal(jnp.where(coin < 0.5, encircle, spiral), state)

    def tell(self, state: Population, trial: Population, ctx: Context) -> Population:
        return trial
