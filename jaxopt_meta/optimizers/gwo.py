from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal
from jaxopt_meta.optimizers.operators import update_leaders, vacant_leaders


class State(NamedTuple):
    x: Array
    leaders: tuple[Population, ...]


class GWO(Optimizer):
    """Grey Wolf Optimizer.

    Mirjalili, Mirjalili and Lewis (2014), doi 10.1016/j.advengsoft.2013.12.007; follows the first author's code.

    With a = 2 (1 - t/T) and U uniform per coordinate, each wolf always moves to the mean, over three leaders b, of::

        b - a (2U - 1) |2U b - x|

    As in the code, and unlike the paper, a displaced leader is discarded, not demoted.
    """

    start_is_an_iteration = True

    def init(self, start: Population, ctx: Context) -> State:
        return State(start.x, update_leaders(vacant_leaders(3, start), start))

    def ask(self, state: State, ctx: Context) -> Proposal:
        a = 2 * (1 - ctx.elapsed)

        def follow(leader: Array) -> Array:
            step, reach = ctx.random.uniform(2, *state.x.shape)
            return leader - a * (2 * step - 1) * jnp.abs(2 * reach * leader - state.x)

        alpha, beta, delta = (follow(leader.x) for leader in state.leaders)
        return Proposal((alpha + beta + delta) / 3, state)

    def tell(self, state: State, trial: Population, ctx: Context) -> State:
        return State(trial.x, update_leaders(state.leaders, trial))
