import jax.numpy as jnp

from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal
from jaxopt_meta.numerics.fastmath import cos_turns
from jaxopt_meta.numerics.indexing import ranks


class PO(Optimizer):
    """Parrot Optimizer.

    Lian, Hui, Ma, Zhu, Wu, Heidari, Chen and Chen (2024), doi 10.1016/j.compbiomed.2024.108064; follows version 2.0
    of the authors' code.

    With s = t/T, b the best point, m the mean, i the rank, L a Levy step, and alpha = u/5 and theta = pi u shared by
    the flock, each parrot makes one move and always keeps it::

        1/4   (x - b) L + u (1 - s)^(2s) m
        1/4   x + b L + normal (1 - s)
        1/8   x + alpha (1 - s) (x - m)
        1/8   x + alpha (1 - s) exp(-i / (u T))
        1/4   x + (u cos(pi s / 2) + cos(theta) s^(2/T)) (b - x)

    Departures: b is refreshed once per iteration, not after each parrot. Each point is evaluated once, where the code
    evaluates it twice.
    """

    def ask(self, state: Population, ctx: Context) -> Proposal:
        x, best, s = state.x, ctx.best, ctx.progress
        n, dim = x.shape
        alpha, theta = ctx.random.uniform(2)
        move, u = ctx.random.uniform(2, n, 1)
        levy, mean, rank = ctx.random.levy(n, dim), x.mean(0), ranks(state.f)[:, None].astype(x.dtype) + 1

        forage = (x - best) * levy + u * (1 - s) ** (2 * s) * mean
        stay = x + best * levy + ctx.random.normal(n, 1) * (1 - s)
        talk = x + alpha / 5 * (1 - s) * jnp.where(move < 5 / 8, x - mean, jnp.exp(-rank / (u * ctx.T)))
        flee = x + (u * cos_turns(s / 4) + cos_turns(theta / 2) * s ** (2 / ctx.T)) * (best - x)
        y = jnp.where(move < 1 / 2, jnp.where(move < 1 / 4, forage, stay), jnp.where(move < 3 / 4, talk, flee))
        return Proposal(y, state)

    def tell(self, state: Population, trial: Population, ctx: Context) -> Population:
        return trial
