from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context, Optimizer, Population, Proposal
from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.numerics.indexing import ranks
from jaxopt_meta.numerics.random import sign
from jaxopt_meta.optimizers.operators import group_bests, in_groups, keep_better, round_half_up
from jaxopt_meta.runtime.compilation import materialize


class State(NamedTuple):
    gases: Population  # a redrawn row's position does not match its value
    solubility: Array  # (groups,), P K
    enthalpy: Array  # C


class HGSO(Optimizer):
    """Henry Gas Solubility Optimization.

    Hashim, Houssein, Mabrouk, Al-Atabany and Mirjalili (2019), doi 10.1016/j.future.2019.07.015. No intact copy of
    the authors' package is known; this follows an unsigned copy that is very likely theirs.

    With e the best of x's group, b the best point, and K, C and each group's P drawn once per run::

        S = P K exp(-C (exp(t/T) - 1/298.15))
        y = x +- (exp(-(f(b) + 0.05) / (f(x) + 0.05)) U (e - x) + U (S b - x))

    y replaces x if it is strictly better. Then the worst 10-20% of each group are redrawn in the box, without being
    evaluated. The ratio of values makes HGSO sensitive to a constant added to the objective.

    Departures: ordinary clipping, where the copy's rule lets points leave the box; and no overlap between the last
    two groups.
    """

    groups: int = 5

    default_population = 50
    caveat = "rests on a second-hand copy of the authors' code"
    positives = ("groups",)
    scale_invariant = False  # the source adds 0.05 to f

    def check(self) -> None:
        if self.population is not None and self.population % self.groups:
            raise InvalidValueError(
                f"HGSO's population of {self.population} must be a multiple of its {self.groups} groups."
            )

    @property
    def size(self) -> int:
        return self.groups * -(-super().size // self.groups)  # only the default is ever rounded

    def init(self, start: Population, ctx: Context) -> State:
        henry, enthalpy = ctx.random.uniform(2)
        return State(start, 100 * ctx.random.uniform(self.groups) * 0.005 * henry, 0.01 * enthalpy)

    def ask(self, state: State, ctx: Context) -> Proposal:
        x, f = in_groups(state.gases, self.groups)
        solubility = state.solubility[:, None, None] * jnp.exp(-state.enthalpy * (jnp.exp(ctx.progress) - 1 / 298.15))
        ratio = jnp.nan_to_num((ctx.best_value + 0.05) / (f[..., None] + 0.05), nan=1)  # of two infinities, say
        interaction = materialize(jnp.exp(jnp.minimum(-ratio, 60)))  # gamma; one this large already leaves the box
        u, v = ctx.random.uniform(2, *x.shape)
        leader = group_bests(state.gases, self.groups).x[:, None]
        step = interaction * u * (leader - x) + v * (solubility * ctx.best - x)
        return Proposal((x + sign(ctx.random.uniform(*f.shape, 1)) * step).reshape(state.gases.x.shape), state)

    def tell(self, state: State, trial: Population, ctx: Context) -> State:
        gases = keep_better(state.gases, trial)
        members = self.size // self.groups
        escaping = round_half_up(members * (0.1 + 0.1 * ctx.random.uniform(self.groups, 1)))
        worst = jax.vmap(ranks)(in_groups(gases, self.groups).f) >= members - escaping
        x = jnp.where(worst.reshape(-1, 1), ctx.in_box(ctx.random.uniform(*gases.x.shape)), gases.x)
        return state._replace(gases=Population(x, gases.f))
