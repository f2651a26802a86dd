"""An objective in the form that programs take: a formula that keys their compilation, and arrays that do not."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.extend.core import jaxpr_as_fun

from jaxopt_meta.errors import InvalidValueError


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Objective:
    formula: Callable[..., Array] = field(metadata={"static": True})  # (columns, *data) -> values; equal if alike
    data: tuple[Any, ...] = ()

    def __call__(self, columns: Array) -> Array:
        """(dim, points) -> (points,)."""
        return self.formula(columns, *self.data)


@dataclass(frozen=True)
class TracedFormula:
    """A traced function of one point. Two are equal if their programs' digests are."""

    digest: object
    jaxpr: Any = field(compare=False)

    def __call__(self, columns: Array, *data: Any) -> Array:
        values = jax.vmap(lambda x: jaxpr_as_fun(self.jaxpr)(*data, x)[0], in_axes=1)(columns)
        return values.ravel().astype(columns.dtype)


def as_value(value: Any) -> float:
    return float(value) if isinstance(value, (float, numbers.Real)) else as_values(value, 1)[0]


def as_values(values: Any, count: int) -> np.ndarray:
    """What an objective returned for `count` points, as (count,) float64. Masked values become NaN."""
    array = np.asarray(_fill_masked(values))
    if array.dtype.kind not in "fiub" or array.size != count:
        wanted = "one real number for a point" if count == 1 else f"{count} real numbers for {count} points"
        found = f"{array.dtype} of shape {array.shape}" if array.ndim else repr(values)
        raise InvalidValueError(f"The objective must return {wanted}, not {found}.")
    return array.astype(np.float64).ravel()


def _fill_masked(values: Any) -> Any:
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, values.data)
    if isinstance(values, list | tuple):
        return [value if isinstance(value, float) else _fill_masked(value) for value in values]
    return values
