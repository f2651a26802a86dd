"""What the differential evolutions whose population shrinks linearly have in common."""

import dataclasses
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Context, Optimizer, Phase
from jaxopt_meta.optimizers.indexed import IndexedPopulation
from jaxopt_meta.runtime.compilation import materialize

LAST_SIZE = 4
_NARROWING = 3  # how much narrower each stage's arrays are
_NARROWEST = 12  # a further stage would save less time than it takes to compile


class Shrinking(Optimizer):
    """Keeps its live individuals in the first rows, and masks the rest.

    Masked rows still cost arithmetic, so each time two thirds of them have died the search goes on with narrower
    arrays, as a new stage.
    """

    _stage: int = 0

    least_population = LAST_SIZE

    @property
    def staged(self) -> bool:
        return True

    @property
    def width(self) -> int:
        """The rows of this stage's arrays."""
        return -(-self.size // _NARROWING**self._stage)

    @property
    def footprint(self) -> int:
        return 2 * self.size // _NARROWING  # most generations come after the first stage

    def successor(self) -> Self:
        return dataclasses.replace(self, _stage=self._stage + 1)

    def list_stages(self, dim: int, evaluations: int) -> list[Self]:
        stages = [self]
        while stages[-1].successor().width >= _NARROWEST:
            stages.append(stages[-1].successor())
        return stages

    def phases(self) -> tuple[Phase, ...]:
        return (Phase(self.ask, self.tell, self.width),)

    def members(self, state: Any, ctx: Context) -> Any:
        return state[0].storage[state[0].slots[: state.live]]

    def rows(self) -> Array:
        return jnp.arange(self.width, dtype=jnp.int32)

    def without_dead(self, members: IndexedPopulation, live: Array) -> IndexedPopulation:
        return members._replace(f=jnp.where(self.rows() < live, members.f, jnp.inf))

    def planned_size(self, ctx: Context) -> Array:
        """The size for the evaluations spent, before rounding."""
        return self.size + (LAST_SIZE - self.size) * share_spent(ctx)

    def outgrown(self, live: Array) -> Array:
        """Whether the next stage's arrays would hold the live rows."""
        narrower = -(-self.width // _NARROWING)
        return (live <= narrower) & (narrower >= _NARROWEST)


def share_spent(ctx: Context) -> Array:
    return ctx.spent.astype(ctx.t.dtype) / ctx.budget.astype(ctx.t.dtype)


def gain_weights(success: Array, before: Array, after: Array) -> Array:
    """Each success's gain, scaled to at most 1. A gain from a value that was not finite weighs nothing."""
    gains = jnp.where(success & (before < jnp.inf), before - after, 0)
    return materialize(jnp.where(gains > 0, gains / gains.max(), 0))


def lehmer_mean(values: Array, weights: Array, otherwise: float) -> Array:
    total = (weights * values).sum()
    return jnp.where(total > 0, (weights * values**2).sum() / total, otherwise)
