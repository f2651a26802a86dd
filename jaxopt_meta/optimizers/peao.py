from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context, Optimizer, Phase, Population, Proposal
from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.numerics.indexing import argmin, take
from jaxopt_meta.optimizers import enzyme
from jaxopt_meta.optimizers.operators import choose, group_bests, in_groups, select

_BEST_OF_ALL, _MEAN_OF_BESTS, _RING = range(3)


class State(NamedTuple):
    members: Population
    strategy: Array  # of the communication under way


class PEAO(Optimizer):
    """Parallel Enzyme Action Optimizer.

    "PEAO: a bio-inspired parallel optimizer with a multi-strategy communication mechanism for breast cancer
    diagnosis", Eqs 1-9. No authors' code is known.

    EAO's three trials, with Levy steps L (per coordinate) and l (per individual), and b the best of x's own group::

        y1 = (b - x) + U sin(a x)
        y2 = x + L d + a w(U) (b - x)
        y3 = x + l d + a w(u) (b - x)

    Every `period` iterations each group's worst is replaced, by one of three strategies drawn for all groups: the best
    of all, the mean of the groups' bests (one more evaluation), or the best of the previous group in a ring.

    Each group has round(population / groups) members, so 50 in four groups makes 52.

    Readings where the paper is open: the pair behind d comes from the whole population, b from the group, and the
    factor in y1 is drawn per coordinate as in EAO's code.

    The paper's ablations are PEAO-P (`communication` and `levy` off), PEAO-L (`groups=1`, `communication` off),
    PEAO-PM (`levy` off) and PEAO-PL (`communication` off).
    """

    groups: int = 2  # k
    communication: bool = True
    levy: bool = True
    period: int = 10
    concentration: float = 0.1  # c

    default_population = 50
    least_population = 2
    shares = ("concentration",)
    positives = ("groups", "period")

    def check(self) -> None:
        if self.size < 2 * self.groups:
            raise InvalidValueError(
                f"PEAO's population of {super().size} is too small for {self.groups} groups of two or more."
            )

    @property
    def size(self) -> int:
        return self.groups * ((2 * super().size + self.groups) // (2 * self.groups))

    @property
    def cost(self) -> int:
        return 3 * self.size

    def phases(self) -> tuple[Phase, ...]:
        move = Phase(self.ask, self.tell, 3 * self.size)
        return (move, Phase(self._offer, self._migrate, 1, every=self.period)) if self.communication else (move,)

    def init(self, start: Population, ctx: Context) -> State:
        return State(start, jnp.int32(0))

    def ask(self, state: State, ctx: Context) -> Proposal:
        x = state.members.x
        guide = jnp.repeat(group_bests(state.members, self.groups).x, self.size // self.groups, axis=0)
        p, q = ctx.random.distinct(2, self.size, self.size)
        return Proposal(enzyme.trials(x, guide, take(x, p) - take(x, q), self.concentration, self.levy, ctx), state)

    def tell(self, state: State, trial: Population, ctx: Context) -> State:
        return state._replace(members=enzyme.survivors(state.members, trial))

    def _offer(self, state: State, ctx: Context) -> Proposal:
        strategy = ctx.random.integers(3)
        mean = group_bests(state.members, self.groups).x.mean(0, keepdims=True)
        return Proposal(mean, state._replace(strategy=strategy), (strategy == _MEAN_OF_BESTS)[None])

    def _migrate(self, state: State, mean: Population, ctx: Context) -> State:
        bests = group_bests(state.members, self.groups)
        group = jnp.arange(self.groups, dtype=jnp.int32)
        donors = jnp.where(state.strategy == _RING, (group - 1) % self.groups, argmin(bests.f))
        migrants = choose((state.strategy == _MEAN_OF_BESTS)[None], mean, select(bests, donors))
        worst = group * (self.size // self.groups) + argmin(-in_groups(state.members, self.groups).f)
        return state._replace(members=jax.tree.map(lambda a, new: a.at[worst].set(new), state.members, migrants))
