import jax.numpy as jnp

from jaxopt_meta.core.optimizer import Context, Optimizer, Phase, Population, Proposal
from jaxopt_meta.numerics.indexing import take
from jaxopt_meta.optimizers import enzyme
from jaxopt_meta.optimizers.operators import Blocks


class EAO(Optimizer):
    """Enzyme Action Optimizer.

    Rodan, Al-Tamimi, Alnemer, Mirjalili and Tino (2025), doi 10.1007/s11227-025-07052-w; follows the authors' code.

    With a = sqrt(t/T), w(r) = c + (1 - c) r, b the best point and d the difference of two other individuals::

        y1 = (b - x) + U sin(a x)
        y2 = x + w(U) d + a w(U) (b - x)
        y3 = x + w(u) d + a w(u) (b - x)

    U is uniform per coordinate and u per individual. The best trial replaces x if it is strictly better.

    Departure: the authors move one individual at a time. Here the population moves in `blocks` batches. Five cannot
    be told from the original; `blocks=1` converges more slowly.
    """

    concentration: float = 0.1  # c
    blocks: int = 5

    default_population = 50
    least_population = 3
    shares = ("concentration",)
    positives = ("blocks",)

    @property
    def cost(self) -> int:
        return 3 * self.size

    def phases(self) -> tuple[Phase, ...]:
        blocks = Blocks(self.size, self.blocks)
        return (Phase(self.ask, self.tell, 3 * blocks.width, repeats=blocks.count),)

    def ask(self, state: Population, ctx: Context) -> Proposal:
        blocks = Blocks(self.size, self.blocks)
        p, q = ctx.random.distinct(2, self.size, blocks.width, excluding=blocks.rows(ctx.block))
        difference = take(state.x, p) - take(state.x, q)
        y = enzyme.trials(blocks.read(state, ctx.block).x, ctx.best, difference, self.concentration, False, ctx)
        mask = blocks.mask(ctx.block)
        return Proposal(y, state, None if mask is None else jnp.tile(mask, 3))

    def tell(self, state: Population, trial: Population, ctx: Context) -> Population:
        blocks = Blocks(self.size, self.blocks)
        return blocks.write(state, ctx.block, enzyme.survivors(blocks.read(state, ctx.block), trial))
