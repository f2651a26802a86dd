import dataclasses
import math
from typing import Self

import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context
from jaxopt_meta.optimizers.lshade import LSHADE
from jaxopt_meta.optimizers.operators import (
    round_half_up,
    skip,
)
from jaxopt_meta.optimizers.shrinking import share_spent


class JSO(LSHADE):
    """jSO, the runner-up of CEC2017.

    Brest, Sepesy Maucec and Boskovic (2017), IEEE CEC; follows their code.

    L-SHADE with these changes, where s is the share of the budget spent::

        the last memory cell always gives F = CR = 0.9, and a cell is averaged with its update
        CR >= 0.7 while s < 0.25, and >= 0.6 while s < 0.5;   F <= 0.7 while s < 0.6
        the step towards p is 0.7 F while s < 0.2, 0.8 F while s < 0.4, and then 1.2 F
        the elite share falls to half, and p differs from x while s < 0.5

    Departures: the elite share is refreshed every generation, not only when the population shrinks. The population
    starts at 10 or more.
    """

    elite: float = 0.25
    cells: int = 5
    archive_percent: int = 100

    population_rule = "25*sqrt(dim)*ln(dim)"

    def for_dim(self, dim: int) -> Self:
        default = max(10, math.floor(25 * math.sqrt(dim) * math.log(dim) + 0.5))
        return dataclasses.replace(self, population=self.population or default)

    def _first_memory(self) -> tuple[float, float]:
        return 0.3, 0.8

    def _draw(self, memory: Array, ctx: Context) -> tuple[Array, Array]:
        (scale, rate), s = super()._draw(memory.at[:, -1].set(0.9), ctx), share_spent(ctx)
        floor = jnp.where(s < 0.25, 0.7, jnp.where(s < 0.5, 0.6, 0))
        return jnp.minimum(scale, jnp.where(s < 0.6, 0.7, 1)), jnp.maximum(rate, floor)

    def _leaders(self, live: Array, ctx: Context) -> Array:
        s = share_spent(ctx)
        count = jnp.maximum(round_half_up(self.elite * (1 - s / 2) * live.astype(s.dtype)), 2)
        excluded = jnp.where(s < 0.5, self.rows(), count)
        return skip(ctx.random.integers(count - (excluded < count).astype(jnp.int32), self.width), excluded)

    def _greed(self, ctx: Context) -> Array:
        s = share_spent(ctx)
        return jnp.where(s < 0.2, 0.7, jnp.where(s < 0.4, 0.8, 1.2))

    def _remember(self, old: Array, mean: Array) -> Array:
        return (old + mean) / 2
