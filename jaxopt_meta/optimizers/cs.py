import jax.numpy as jnp

from jaxopt_meta.core.optimizer import Context, Optimizer, Phase, Population, Proposal
from jaxopt_meta.numerics.indexing import take
from jaxopt_meta.optimizers.operators import keep_no_worse, permutation


class CS(Optimizer):
    """Cuckoo Search.

    Yang and Deb (2009), doi 10.1109/NABIC.2009.5393690; follows Yang's code.

    Two phases, each kept if no worse, with b the best point, L a Levy step, p and q from two permutations of the
    nests, and one u for all::

        flight      x + step L normal (x - b)
        discovery   x + u (p - q), leaving each coordinate alone with probability pa

    Departure: nests start at their true values, where the code starts them at 1e10.
    """

    pa: float = 0.25
    step: float = 0.01

    default_population = 25
    shares = ("pa",)

    @property
    def cost(self) -> int:
        return 2 * self.size

    def phases(self) -> tuple[Phase, ...]:
        return Phase(self._fly, self.tell, self.size), Phase(self._discover, self.tell, self.size)

    def _fly(self, state: Population, ctx: Context) -> Proposal:
        x = state.x
        return Proposal(x + self.step * ctx.random.levy(*x.shape) * ctx.random.normal(*x.shape) * (x - ctx.best), state)

    def _discover(self, state: Population, ctx: Context) -> Proposal:
        x = state.x
        difference = take(x, permutation(self.size, ctx)) - take(x, permutation(self.size, ctx))
        return Proposal(
            jnp.where(ctx.random.uniform(*x.shape) > self.pa, x + ctx.random.uniform() * difference, x), state
        )

    def tell(self, state: Population, trial: Population, ctx: Context) -> Population:
        return keep_no_worse(state, trial)
