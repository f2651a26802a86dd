from typing import NamedTuple

import jax.numpy as jnp

from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal
from jaxopt_meta.numerics.fastmath import cos_turns
from jaxopt_meta.numerics.indexing import take
from jaxopt_meta.optimizers.operators import by_value, merge, round_half_up
from jaxopt_meta.runtime.compilation import materialize


class State(NamedTuple):
    moths: Population
    flames: Population  # best first


class MFO(Optimizer):
    """Moth-Flame Optimization.

    Mirjalili (2015), doi 10.1016/j.knosys.2015.07.006; follows the author's code.

    The flames are the best N points seen. With n = round(N - t (N - 1) / T) and l = 1 - (2 + t/T) U per coordinate,
    moth i always moves to::

        flame[min(i, n)] + |flame[i] - x| exp(spiral l) cos(2 pi l)

    As in the code, the flames lag one batch behind the moths.

    Departure: the result covers the last batch too, which the code's return value misses.
    """

    spiral: float = 1.0

    start_is_an_iteration = True

    def init(self, start: Population, ctx: Context) -> State:
        return State(start, by_value(start))

    def ask(self, state: State, ctx: Context) -> Proposal:
        x, flames = state.moths.x, state.flames.x
        burning = round_half_up(self.size - ctx.t * (self.size - 1) / ctx.T)
        centre = take(flames, jnp.minimum(jnp.arange(self.size, dtype=jnp.int32), burning - 1))
        turn = 1 - (2 + ctx.progress) * ctx.random.uniform(x.size)
        spiral = materialize(jnp.exp(self.spiral * turn) * cos_turns(turn)).reshape(x.shape)
        return Proposal(centre + jnp.abs(flames - x) * spiral, state)

    def tell(self, state: State, trial: Population, ctx: Context) -> State:
        return State(trial, merge(state.flames, state.moths, newcomers_win_ties=True))
