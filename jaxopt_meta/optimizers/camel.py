from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context, Optimizer, Phase, Population, Proposal
from jaxopt_meta.optimizers.operators import best_of, choose, keep_no_worse, outside
from jaxopt_meta.runtime.compilation import materialize


class State(NamedTuple):
    camels: Population
    leader: Population  # b, the best that the caravan has held
    supply: Array  # s, as a share of the initial
    endurance: Array  # e, likewise
    age: Array  # k
    marked: Array  # the camels that walked, and then those that died


class Camel(Optimizer):
    """Camel Algorithm.

    Ibrahim and Ali (2016), Iraqi Journal of Electrical and Electronic Engineering 12, 167-177; follows NiaPy 2.7.1,
    whose parameters the Camel-SVM paper uses.

    Each camel has a supply s, an endurance e and an age k. With b the best point and tau a random temperature::

        s <- s (1 - burden k/T),   e <- e (1 - tau / hottest) (1 - k/T)
        y = x + (2u - 1) (1 - e) exp(1 - s) (b - x)

    A walk that leaves the box is cancelled and costs nothing; any other is kept, even if worse. A better one may find
    an oasis, which restores s and e. If f(x) < death_rate f(y), the camel restarts at random, at one more evaluation.
    That ratio makes the method sensitive to a constant added to the objective.

    Departure: under an evaluation budget T is derived from it, where NiaPy takes T as infinite.
    """

    burden: float = 0.25
    death_rate: float = 0.5
    visibility: float = 0.5
    coldest: float = -10.0
    hottest: float = 10.0

    default_population = 50
    shares = ("burden", "death_rate", "visibility")
    positives = ("hottest",)

    @property
    def name(self) -> str:
        return "ca"

    def phases(self) -> tuple[Phase, ...]:
        return Phase(self.ask, self.tell, self.size), Phase(self._replace_dead, self._regroup, self.size)

    def init(self, start: Population, ctx: Context) -> State:
        full = jnp.ones_like(start.f)
        return State(start, Population(ctx.best, ctx.best_value), full, full, 0 * full, full < 0)

    def ask(self, state: State, ctx: Context) -> Proposal:
        x, worn = state.camels.x, jnp.minimum(state.age / ctx.T, 1)
        heat, direction = ctx.random.uniform(2, self.size)
        temperature = self.coldest + heat * (self.hottest - self.coldest)
        supply = state.supply * (1 - self.burden * worn)
        endurance = state.endurance * (1 - temperature / self.hottest) * (1 - worn)
        stride = materialize((2 * direction - 1) * (1 - endurance) * jnp.exp(1 - supply))
        y = materialize(x + stride[:, None] * (state.leader.x - x))
        walks = ~outside(y, ctx).any(1)
        return Proposal(y, state._replace(supply=supply, endurance=endurance, marked=walks), walks)

    def tell(self, state: State, trial: Population, ctx: Context) -> State:
        before, camels = state.camels.f, choose(state.marked, trial, state.camels)
        dead = before < self.death_rate * camels.f
        fresh = dead | ((camels.f < before) & (ctx.random.uniform(self.size) < self.visibility))
        supply, endurance = jnp.where(fresh, 1, state.supply), jnp.where(fresh, 1, state.endurance)
        return State(camels, state.leader, supply, endurance, jnp.where(dead, 0, state.age + 1), dead)

    def _replace_dead(self, state: State, ctx: Context) -> Proposal:
        return Proposal(ctx.in_box(ctx.random.uniform(*state.camels.x.shape)), state, state.marked)

    def _regroup(self, state: State, born: Population, ctx: Context) -> State:
        camels = choose(state.marked, born, state.camels)
        return state._replace(camels=camels, leader=keep_no_worse(state.leader, best_of(camels)))
