import jax.numpy as jnp
import numpy as np

from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal
from jaxopt_meta.numerics.fastmath import elementwise
from jaxopt_meta.numerics.random import sign
from jaxopt_meta.optimizers.operators import best_of, keep_better, round_half_up
from jaxopt_meta.runtime.compilation import materialize

_EPSILON = 2.0**-52


class FLA(Optimizer):
    """Fick's Law Algorithm.

    Hashim, Mostafa, Hussien, Mirjalili and Sallam (2023), doi 10.1016/j.knosys.2022.110146; follows the authors' code.

    Two fixed halves have bests e and means m; b is the best point, rho(c) = |c - x| and tau = sqrt(sinh(t/T)).
    While tau < 0.9, one half donates to the other (the receiver r), with delta = exp(-2 (2 tau - u))::

        the donor's first 10-20%   e_r +- delta U (J e_r - x),   J = -D (m_r - m_donor) / rho(e_r)
        its others, by coordinate  e_donor (0.8), x + delta (a point of the box) (0.1), or x (0.1)
        the receiver               e_r + delta (a point of the box's diagonal)

    After that, with e and m those of x's half::

        tau <= 1   e +- U exp(D (e - m) / (tau rho(e))) exp(-f(e) / f(x)) e_1
        tau > 1    b +- U exp(+-D (mean - m_1) / (tau rho(b))) exp(-f(b) / f(x)) b

    A move is kept if it is strictly better. The code's oddities stay: e_1 and m_1 serve both halves, and the second
    half shares one U at the end. The ratio of values makes FLA sensitive to a constant added to the objective.

    Departures: the initial population is evaluated once, not twice. A move that overflows is replaced by x.
    """

    diffusion: float = 0.01  # D

    least_population = 2
    scale_invariant = False  # the source adds an absolute epsilon to f

    def ask(self, state: Population, ctx: Context) -> Proposal:
        x, f = state
        n, dim = x.shape
        half = (n + 1) // 2
        in_first = np.arange(n)[:, None] < half
        first, second = best_of(Population(x[:half], f[:half])), best_of(Population(x[half:], f[half:]))
        first_mean, second_mean = x[:half].mean(0), x[half:].mean(0)
        own_best = jnp.where(in_first, first.x, second.x)
        tau = jnp.sqrt(jnp.sinh(ctx.progress))
        early, late = tau < 0.9, tau > 1

        shared = ctx.random.uniform(4)
        side, diagonal = ctx.random.uniform(2, n, 1)
        u, choice = ctx.random.uniform(2, n, dim)
        first_donates = 2 * tau < shared[0] + shared[1]
        receiver = jnp.where(first_donates, second.x, first.x)
        guide = jnp.where(early, receiver, jnp.where(late, ctx.best, own_best))
        distance = materialize(jnp.sqrt(((guide - x + _EPSILON) ** 2).sum(1, keepdims=True)))  # rho

        delta = jnp.exp(-2 * (2 * tau - shared[2]))
        flux = -self.diffusion * jnp.where(first_donates, 1, -1) * (second_mean - first_mean) * (1 / distance)  # J
        travelling = round_half_up(jnp.where(first_donates, half, n - half) * (0.1 + 0.1 * shared[3]))
        travels = (np.arange(n)[:, None] - np.where(in_first, 0, half)).astype(np.int32) < travelling
        stays = jnp.where(choice < 0.8, own_best, jnp.where(choice < 0.9, x + delta * ctx.in_box(u), x))
        donated = jnp.where(travels, receiver + sign(side) * delta * u * (flux * receiver - x), stays)
        diffused = jnp.where(in_first == first_donates, donated, receiver + delta * ctx.in_box(diagonal))

        lead = (second_mean - first_mean) * ((n - half) / n)  # of the overall mean over the first half's
        gradient = jnp.where(
            late, jnp.where(in_first, lead, -lead), own_best - jnp.where(in_first, first_mean, second_mean)
        )
        guide_value = jnp.where(late, ctx.best_value, jnp.where(in_first, first.f, second.f))
        motion = materialize(sign(side) * jnp.exp(-guide_value / (f[:, None] + _EPSILON)))
        spread = jnp.where(late & ~in_first, u[half - 1], u) * elementwise(
            jnp.exp, gradient * materialize(self.diffusion / (tau * distance))
        )
        settled = guide + spread * motion * jnp.where(late, ctx.best, first.x)

        y = materialize(jnp.where(early, diffused, settled))
        return Proposal(jnp.where(jnp.isfinite(y).all(1, keepdims=True), y, x), state)

    def tell(self, state: Population, trial: Population, ctx: Context) -> Population:
        return keep_better(state, trial)
