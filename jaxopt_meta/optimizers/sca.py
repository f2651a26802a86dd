import jax.numpy as jnp

from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal
from jaxopt_meta.numerics.fastmath import sin_turns


class SCA(Optimizer):
    """Sine Cosine Algorithm.

    Mirjalili (2016), doi 10.1016/j.knosys.2015.12.022; follows the author's code.

    With b the best point and U uniform per coordinate, every move is kept::

        x + amplitude (1 - t/T) sin(2 pi U) |2U b - x|

    The code tosses a coin between sine and cosine. Over a whole turn they have the same law, so the coin is left out.
    """

    amplitude: float = 2.0

    start_is_an_iteration = True

    def ask(self, state: Population, ctx: Context) -> Proposal:
        angle, reach = ctx.random.uniform(2, *state.x.shape)
        size = self.amplitude * (1 - (ctx.t + 1) / ctx.T)  # the code's first move is its iteration 2
        return Proposal(state.x + size * sin_turns(angle) * jnp.abs(2 * reach * ctx.best - state.x), state)

    def tell(self, state: Population, trial: Population, ctx: Context) -> Population:
        return trial
