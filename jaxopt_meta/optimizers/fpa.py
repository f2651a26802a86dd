from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal
from jaxopt_meta.numerics.indexing import take
from jaxopt_meta.optimizers.operators import best_of, keep_no_worse


class State(NamedTuple):
    flowers: Population
    last_trial: Array
    leader: Population  # b, which moves on ties too


class FPA(Optimizer):
    """Flower Pollination Algorithm.

    Yang (2012), doi 10.1007/978-3-642-32894-7_27; follows his demo.

    With b the best point, L a Levy step, p and q two different flowers and y a flower's last trial::

        with probability `local`   y <- y + u (p - q)
        otherwise                  y <- x + step L (x - b)

    y replaces x if it is no worse. The local move starts from the last trial even if that was rejected, as in the
    code; `from_last_trial=False` starts it from x, as in the paper, which is much stronger.

    Departure: all flowers move at once.
    """

    local: float = 0.8  # p
    step: float = 0.01
    from_last_trial: bool = True

    default_population = 20
    least_population = 2
    shares = ("local",)

    def init(self, start: Population, ctx: Context) -> State:
        return State(start, start.x, Population(ctx.best, ctx.best_value))

    def ask(self, state: State, ctx: Context) -> Proposal:
        x = state.flowers.x
        coin, u = ctx.random.uniform(2, self.size, 1)
        p, q = ctx.random.distinct(2, self.size, self.size)
        near = (state.last_trial if self.from_last_trial else x) + u * (take(x, p) - take(x, q))
        far = x + self.step * ctx.random.levy(*x.shape) * (x - state.leader.x)
        return Proposal(jnp.where(coin < self.local, near, far), state)

    def tell(self, state: State, trial: Population, ctx: Context) -> State:
        return State(keep_no_worse(state.flowers, trial), trial.x, keep_no_worse(state.leader, best_of(trial)))
