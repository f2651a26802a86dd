import jax.numpy as jnp

from jaxopt_meta.core.optimizer import Context, Optimizer, Phase, Population, Proposal
from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.numerics.fastmath import elementwise, sin_turns
from jaxopt_meta.optimizers.operators import by_value, merge


class SHO(Optimizer):
    """Sea-Horse Optimizer.

    Zhao, Zhang, Ma and Wang (2022), doi 10.1007/s10489-022-03994-3; follows the authors' code.

    With b the best point, L a Levy step, g normal, theta = 2 pi U and a = (1 - t/T)^(2t/T)::

        move, by a coin   y = x + L ((0.05 exp(0.05 theta))^3 theta sin(theta) cos(theta) (b - x) + b)
                          y = x + 0.05 U g (x - g b)
        hunt              z = b - a U y, or with probability `failure` per coordinate  y - (1 - a) U b

    The better half of the z then breed with the worse, and the best N of the 3N/2 points go on. Positions are scaled,
    not differences, so the method pulls hard towards the origin.
    """

    failure: float = 0.1

    least_population = 2
    shares = ("failure",)

    def check(self) -> None:
        if self.size % 2:
            raise InvalidValueError(f"SHO pairs its sea horses, so its population must be even, not {self.size}.")

    @property
    def cost(self) -> int:
        return self.size * 3 // 2

    def phases(self) -> tuple[Phase, ...]:
        return Phase(self.ask, self.tell, self.size), Phase(self._breed, self._survive, self.size // 2)

    def ask(self, state: Population, ctx: Context) -> Proposal:
        x, best = state.x, ctx.best
        turn, drift, luck, reach = ctx.random.uniform(4, *x.shape)
        coil = elementwise(lambda u: 0.05**3 * jnp.exp(0.3 * jnp.pi * u) * jnp.pi * u * sin_turns(2 * u), turn)
        noise = ctx.random.normal(*x.shape)
        spiral = x + ctx.random.levy(*x.shape) * (coil * (best - x) + best)
        brownian = x + 0.05 * drift * noise * (x - noise * best)
        y = jnp.clip(jnp.where(ctx.random.uniform(self.size, 1) < 0.5, spiral, brownian), ctx.low, ctx.high)
        a = (1 - ctx.progress) ** (2 * ctx.progress)
        return Proposal(jnp.where(luck < self.failure, y - (1 - a) * reach * best, best - a * reach * y), state)

    def tell(self, state: Population, trial: Population, ctx: Context) -> Population:
        return by_value(trial)

    def _breed(self, state: Population, ctx: Context) -> Proposal:
        fathers, mothers = jnp.split(state.x, 2)
        share = ctx.random.uniform(len(fathers), 1)
        return Proposal(share * fathers + (1 - share) * mothers, state)

    def _survive(self, state: Population, children: Population, ctx: Context) -> Population:
        return merge(state, children)
