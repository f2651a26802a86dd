"""The three forms of a CEC function (simple, hybrid, composition), and their evaluation.

Every form comes down to base functions of linear maps of x - o. Shrink rates, shuffles, signs and the reference
code's misread slices are all folded into those maps beforehand.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxopt_meta.numerics.reductions import reduce_rows
from jaxopt_meta.problems import base, sparse
from jaxopt_meta.runtime.compilation import materialize


class Tables(NamedTuple):
    """One component's share of the organisers' tables."""

    shift: np.ndarray  # (dim,)
    matrix: np.ndarray  # (dim, dim)
    shuffle: np.ndarray | None  # (dim,), counted from 1


class Term(NamedTuple):
    """function(matrix @ (x - o))."""

    function: base.Base
    matrix: np.ndarray  # (rows, dim)


@dataclass(frozen=True)
class Simple:
    function: base.Base
    rotated: bool = True

    def terms(self, tables: Tables) -> list[Term]:
        rate = base.SHRINK_RATES.get(self.function, 1)
        if self.function is base.lunacek:
            mirror = np.diag(_mirror(tables.shift) * rate)
            return [Term(base.lunacek, _interleave(mirror, tables.matrix @ mirror))]
        return [Term(self.function, rate * (tables.matrix if self.rotated else np.eye(len(tables.shift))))]


@dataclass(frozen=True)
class Hybrid:
    tenths: tuple[int, ...]  # each group's share of the coordinates
    functions: tuple[base.Base, ...]

    def terms(self, tables: Tables) -> list[Term]:
        assert tables.shuffle is not None
        shuffled = tables.matrix[tables.shuffle - 1]
        groups = np.split(shuffled, np.cumsum(self.tenths[:-1]) * len(shuffled) // 10)
        terms = []
        for function, group in zip(self.functions, groups, strict=True):
            if function is base.schaffer7:  # the reference reads the start of the vector, not this group
                group = shuffled[: len(group)]
            if function is base.lunacek:  # and takes these signs from the start of the shift
                group = np.repeat(_mirror(tables.shift[: len(group)])[:, None] * group, 2, axis=0)
            terms.append(Term(function, base.SHRINK_RATES.get(function, 1) * group))
        return terms


@dataclass(frozen=True)
class Composition:
    components: tuple[Simple | Hybrid, ...]
    sigmas: tuple[float, ...]  # how far each component reaches
    scales: tuple[float, ...]  # lambda
    biases: tuple[float, ...]


Form = Simple | Hybrid | Composition


def terms_of(form: Form, tables: Sequence[Tables]) -> list[list[Term]]:
    """Those of each component."""
    components = form.components if isinstance(form, Composition) else (form,)
    return [component.terms(table) for component, table in zip(components, tables, strict=True)]


def evaluate(form: Form, tables: Sequence[Tables], columns: Array) -> Array:
    """The values of (dim, points) points, without the function's optimum."""
    terms = terms_of(form, tables)
    offsets = materialize(columns[None] - np.array([table.shift[:, None] for table in tables], columns.dtype))
    mapped = materialize(sparse.product(np.array([np.vstack([term.matrix for term in own]) for own in terms]), offsets))
    values = []
    for z, own in zip(mapped, terms, strict=True):
        ends = np.cumsum([len(term.matrix) for term in own])
        parts = [f(z[end - len(matrix) : end], len(matrix)) for (f, matrix), end in zip(own, ends, strict=True)]
        values.append(functools.reduce(jnp.add, parts))
    if not isinstance(form, Composition):
        return values[0]
    distances = materialize((offsets**2).sum(1))
    stacked_values = materialize(jnp.stack(materialize(values)))
    return blend_components([form], stacked_values[:, None], distances[:, None], len(columns))[0]


def blend_components(compositions: Sequence[Composition], values: Array, distances: Array, dim: int) -> Array:
    """Weigh each component's values by the nearness of its centre.

    Args:
        compositions: The functions.
        values: (components, compositions, points). A composition with fewer components is padded.
        distances: The squared distances of the points from the centres, in the same shape.
        dim: The number of coordinates.

    Returns:
        The (compositions, points) values.
    """

    def tabulate(parameters: list[tuple[float, ...]]) -> np.ndarray:
        padded = [np.pad(row, (0, len(values) - len(row)), mode="edge") for row in parameters]
        return np.array(padded, values.dtype).T[:, :, None]

    counts = np.array([[len(form.components)] for form in compositions], values.dtype)
    decay = -0.5 / (dim * tabulate([form.sigmas for form in compositions]) ** 2)
    scales = tabulate([form.scales for form in compositions])
    heights = scales * values + tabulate([form.biases for form in compositions])
    at_centre = 1e99 if values.dtype == jnp.float64 else 1e25
    weights = materialize(jnp.where(distances == 0, at_centre, jnp.exp(decay * distances) / jnp.sqrt(distances)))
    total, weighted, unweighted = reduce_rows(counts, sums=[weights, weights * heights, heights])
    return jnp.where(total == 0, unweighted / counts, weighted / total)  # far away, all weights underflow


def _mirror(shift: np.ndarray) -> np.ndarray:
    return np.where(shift < 0, -2.0, 2.0)


def _interleave(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.stack([first, second], axis=1).reshape(-1, first.shape[1])
