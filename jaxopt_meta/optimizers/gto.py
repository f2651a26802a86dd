import jax.numpy as jnp

from jaxopt_meta.core.optimizer import Context, Optimizer, Phase, Population, Proposal
from jaxopt_meta.numerics.fastmath import sin_turns
from jaxopt_meta.optimizers.operators import keep_better
from jaxopt_meta.runtime.compilation import materialize


class GTO(Optimizer):
    """Giant Trevally Optimizer.

    Sadeeq and Abdulazeez (2022), doi 10.1109/ACCESS.2022.3223388. The authors' code is not at hand; this follows
    mealpy 3.0.3's conversion of their release 1.0.2. The paper's tables came from an earlier release that spends
    about 2N^2 evaluations an iteration.

    Three greedy phases, with b the best point, m the mean, L a Levy step and w = sin(2 pi u)::

        search   u b + levy_scale (a point of the box's diagonal) L
        area     m + u (area b - x)
        attack   w f(x) x + sum|b - x| sin(1.3296 w degrees) + 2 u (1 - t/T)

    All three pull towards the origin, so the method is weak on shifted problems.

    Departure: m is computed once per phase, not after each acceptance.
    """

    area: float = 0.4  # A
    levy_scale: float = 0.006965745  # mealpy's; the textbook has 0.01

    caveat = "rests on a second-hand copy of the authors' code"
    scale_invariant = False  # the source multiplies a step by f

    @property
    def cost(self) -> int:
        return 3 * self.size

    def phases(self) -> tuple[Phase, ...]:
        return tuple(Phase(ask, self.tell, self.size) for ask in (self._search, self._choose_area, self._attack))

    def _search(self, state: Population, ctx: Context) -> Proposal:
        u, v = ctx.random.uniform(2, self.size, 1)
        return Proposal(u * ctx.best + self.levy_scale * ctx.in_box(v) * ctx.random.levy(*state.x.shape), state)

    def _choose_area(self, state: Population, ctx: Context) -> Proposal:
        return Proposal(state.x.mean(0) + ctx.random.uniform(self.size, 1) * (self.area * ctx.best - state.x), state)

    def _attack(self, state: Population, ctx: Context) -> Proposal:
        wave = sin_turns(ctx.random.uniform(self.size))
        distortion = jnp.abs(ctx.best - state.x).sum(1) * sin_turns(1.3296 * wave / 360)
        scale, offset = materialize((wave * state.f, distortion + 2 * ctx.random.uniform() * (1 - ctx.progress)))
        return Proposal(scale[:, None] * state.x + offset[:, None], state)

    def tell(self, state: Population, trial: Population, ctx: Context) -> Population:
        return keep_better(state, trial)
