"""A population that is reordered through an index, so that a step writes only the points that changed."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.optimizer import Population
from jaxopt_meta.numerics.indexing import put, take
from jaxopt_meta.optimizers.operators import plan_merge
from jaxopt_meta.runtime.compilation import materialize


class IndexedPopulation(NamedTuple):
    """Member i has the point `storage[slots[i]]` and the value `f[i]`."""

    storage: Array
    slots: Array
    f: Array

    @classmethod
    def from_population(cls, population: Population) -> Self:
        return cls(population.x, jnp.arange(len(population.f), dtype=jnp.int32), population.f)

    @property
    def x(self) -> Array:
        """The members' points, in order."""
        return take(self.storage, self.slots)

    def take_points(self, rows: Array) -> Array:
        """Return `x[rows]`."""
        return take(self.storage, materialize(take(self.slots, rows)))

    def reorder(self, rows: Array) -> Self:
        """Return the members in the order of the permutation `rows`."""
        return self._replace(slots=take(self.slots, rows), f=take(self.f, rows))

    def truncate(self, row_count: int) -> Self:
        """Return the first `row_count` members, with storage of that size."""
        return self.from_population(Population(take(self.storage, self.slots[:row_count]), self.f[:row_count]))

    def replace_rows(self, rows: Array, trial: Population, accept: Array) -> Self:
        """Replace member `rows[i]` with row i of `trial` where `accept[i]` holds. Those `rows` must be distinct."""
        storage = put(self.storage, jnp.where(accept, take(self.slots, rows), len(self.f)), trial.x)
        return self._replace(storage=storage, f=put(self.f, jnp.where(accept, rows, len(self.f)), trial.f))

    def merge(self, newcomers: Population) -> Self:
        """Return the result of `operators.merge`, for at most as many `newcomers` as members."""
        size = len(self.f)
        plan = plan_merge(self.f, newcomers.f, newcomers_win_ties=False)
        # If k newcomers enter, they are the best k, and they take the slots of the worst k members.
        new_slots = jnp.where(plan.new_rows < size, take(self.slots, size - 1 - plan.newcomer_ranks), size)
        return self._replace(
            storage=put(self.storage, new_slots, newcomers.x),
            slots=plan.apply(self.slots, new_slots),
            f=plan.apply(self.f, newcomers.f),
        )
