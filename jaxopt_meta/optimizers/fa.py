import jax
import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal
from jaxopt_meta.optimizers.operators import by_value
from jaxopt_meta.runtime.compilation import materialize


class FA(Optimizer):
    """Firefly Algorithm.

    Yang (2009), doi 10.1007/978-3-642-04944-6_14; follows the code in his 2010 book.

    Each firefly moves towards every brighter one s in turn, brightest first, with r their present distance::

        x <- x + (least + (attraction - least) exp(-absorption r^2)) (s - x) + a (U - 1/2) (the box's side)

    The noise a falls from `noise` to a 9,000th of it. Every move is kept. An iteration takes time in proportion to the
    square of the population.
    """

    noise: float = 0.5  # alpha
    attraction: float = 1.0  # beta0
    least: float = 0.2  # beta_min
    absorption: float = 1.0  # gamma

    default_population = 20
    start_is_an_iteration = True
    shares = ("least",)

    def ask(self, state: Population, ctx: Context) -> Proposal:
        swarm = by_value(state)
        targets, f = materialize((swarm.x.T, swarm.f))  # coordinates first: the loop then runs along the fireflies
        noise = (self.noise * (1e-4 / 0.9) ** ctx.progress * (ctx.high - ctx.low))[:, None]

        def approach(k: Array, x: Array) -> Array:
            distance = ((x - x[:, k, None]) ** 2).sum(0)  # firefly k has made all its own moves by now
            pull = materialize(self.least + (self.attraction - self.least) * jnp.exp(-self.absorption * distance))
            moved = x + pull[None] * (targets[:, k, None] - x) + noise * (ctx.random.fork(k).uniform(*x.shape) - 0.5)
            return jnp.where((f[k] < f)[None], moved, x)

        return Proposal(jax.lax.fori_loop(0, self.size - 1, approach, targets).T, state)

    def tell(self, state: Population, trial: Population, ctx: Context) -> Population:
        return trial
