import jax.numpy as jnp

from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal
from jaxopt_meta.numerics.indexing import take
from jaxopt_meta.optimizers.operators import keep_no_worse, redraw_outside, some_coordinates


class DE(Optimizer):
    """Differential Evolution, rand/1/bin.

    Storn and Price (1997), doi 10.1023/A:1008202821328; follows SciPy's rand1bin with deferred updating.

    With p, q and r three different other individuals, the trial takes::

        p + mutation (q - r)

    at one random coordinate and at each other with probability `crossover`, and x elsewhere. A coordinate that leaves
    the box is redrawn. The trial replaces x if it is no worse.
    """

    mutation: float = 0.5  # F
    crossover: float = 0.9  # CR

    default_population = 50
    least_population = 4
    shares = ("crossover",)

    def ask(self, state: Population, ctx: Context) -> Proposal:
        x, own = state.x, jnp.arange(self.size, dtype=jnp.int32)
        p, q, r = (take(x, rows) for rows in ctx.random.distinct(3, self.size, self.size, excluding=own))
        y = jnp.where(some_coordinates(self.crossover, x.shape, ctx), p + self.mutation * (q - r), x)
        return Proposal(redraw_outside(y, ctx), state)

    def tell(self, state: Population, trial: Population, ctx: Context) -> Population:
        return keep_no_worse(state, trial)
