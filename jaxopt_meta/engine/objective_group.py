"""Several objectives of one dimension as one traceable function."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jax import Array

from jaxopt_meta.core.evaluation import as_columns
from jaxopt_meta.core.objective import Objective


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ObjectiveGroup:
    parts: tuple[Objective, ...]  # each maps (problems, points, dim) to (problems, points), for consecutive problems
    part_sizes: tuple[int, ...] = field(metadata={"static": True})

    @property
    def problem_count(self) -> int:
        return sum(self.part_sizes)

    def __call__(self, x: Array) -> Array:
        """Map (runs, rows, dim) to (runs, rows). The runs are divided evenly, in order, among the problems."""
        points = x.reshape(self.problem_count, -1, x.shape[2])
        ends = itertools.accumulate(self.part_sizes)
        values = [
            part(points[end - size : end]) for part, size, end in zip(self.parts, self.part_sizes, ends, strict=True)
        ]
        return jnp.concatenate(values).reshape(x.shape[:2])


def is_combinable(objective: Objective) -> bool:
    """Return whether the formula's class has a static method `combine(formulas, dim, dtype) -> Objective`."""
    return hasattr(objective.formula, "combine")


def group_objectives(objectives: Sequence[Objective], dim: int, dtype: str, combine: bool) -> ObjectiveGroup:
    """Return the objectives as a group. With `combine`, consecutive formulas of one suite share their kernels."""
    parts = []
    part_sizes = []
    for combine_formulas, members in itertools.groupby(objectives, lambda item: getattr(item.formula, "combine", None)):
        alike = list(members)
        if combine and combine_formulas:
            parts.append(combine_formulas([objective.formula for objective in alike], dim, dtype))
            part_sizes.append(len(alike))
        else:
            parts += [Objective(_evaluate_single, (objective,)) for objective in alike]
            part_sizes += [1] * len(alike)
    return ObjectiveGroup(tuple(parts), tuple(part_sizes))


def _evaluate_single(x: Array, objective: Objective) -> Array:
    return objective(as_columns(x[0]))[None]
