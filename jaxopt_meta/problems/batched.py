"""Many CEC functions in one formula, for accelerators: one matrix product, and few calls of each base function."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxopt_meta.numerics.indexing import take
from jaxopt_meta.numerics.reductions import sum_rows
from jaxopt_meta.problems.base import Base
from jaxopt_meta.problems.forms import Composition, Form, Tables, Term, blend_components, terms_of

# Below this dimension kernel launches cost more than memory traffic, so a hybrid's short vectors are padded to `dim`
# and share the call of the full-length ones.
_MIN_SEPARATE_DIM = 50


class _Component(NamedTuple):
    form_index: int
    shift: np.ndarray
    terms: list[Term]


class _PlacedTerm(NamedTuple):
    function: Base
    rows: range  # in the stacked products


class BatchedFunctions:
    """The index tables that evaluate several functions of one dimension, each on its own points.

    Attributes:
        shifts: (blocks, dim), the o of each product M (x - o).
        matrices: (blocks, dim, dim), the M of each.
    """

    def __init__(self, forms: Sequence[Form], tables: Sequence[Sequence[Tables]]) -> None:
        self._forms = forms
        self._dim = len(tables[0][0].shift)
        components: list[_Component] = []
        self._form_components: list[range] = []
        for form_index, (form, form_tables) in enumerate(zip(forms, tables, strict=True)):
            self._form_components.append(range(len(components), len(components) + len(form_tables)))
            for terms, table in zip(terms_of(form, form_tables), form_tables, strict=True):
                components.append(_Component(form_index, table.shift, terms))

        self._terms: list[_PlacedTerm] = []
        self._component_terms = [range(0)] * len(components)
        self._component_blocks = np.zeros(len(components), np.int32)  # the first block of each
        blocks: list[tuple[_Component, np.ndarray]] = []
        for index in sorted(range(len(components)), key=lambda index: _get_sort_key(components[index])):
            component = components[index]
            self._component_terms[index] = range(len(self._terms), len(self._terms) + len(component.terms))
            self._component_blocks[index] = len(blocks)
            row = self._dim * len(blocks)
            for function, matrix in component.terms:
                self._terms.append(_PlacedTerm(function, range(row, row + len(matrix))))
                row += len(matrix)
            stacked = np.vstack([*(term.matrix for term in component.terms), np.zeros((-row % self._dim, self._dim))])
            blocks += [(component, matrix) for matrix in stacked.reshape(-1, self._dim, self._dim)]
        self._block_forms = np.array([component.form_index for component, _ in blocks], np.int32)
        self.shifts = np.array([component.shift for component, _ in blocks])
        self.matrices = np.array([matrix for _, matrix in blocks])

    def evaluate(self, x: Array, shifts: Array, matrices: Array) -> Array:
        """Map (forms, points, dim) to (forms, points) values, without the optima."""
        offsets = take(x, self._block_forms) - shifts[:, None]
        # The barrier makes one kernel write the offsets and sum their squares.
        offsets, block_distances = jax.lax.optimization_barrier((offsets, (offsets**2).sum(2)))
        z = jnp.einsum("brd,bpd->brp", matrices, offsets, precision="highest").reshape(-1, x.shape[1])
        term_values, term_rows = self._evaluate_terms(z)
        term_indices, term_counts = _pad_ranges(self._component_terms, z.dtype)
        component_values = sum_rows(take(term_values, term_rows[term_indices]), term_counts)

        value_rows = np.array([components[0] for components in self._form_components], np.int32)
        compositions = {index: form for index, form in enumerate(self._forms) if isinstance(form, Composition)}
        if not compositions:
            return take(component_values, value_rows)
        components, _ = _pad_ranges([self._form_components[index] for index in compositions], z.dtype)
        distances = take(block_distances, self._component_blocks[components])
        values = take(component_values, components)
        blended = blend_components(list(compositions.values()), values, distances, self._dim)
        value_rows[list(compositions)] = len(component_values) + np.arange(len(compositions))
        return take(jnp.concatenate([component_values, blended]), value_rows)

    def _evaluate_terms(self, z: Array) -> tuple[Array, np.ndarray]:
        """Return the terms' (terms, points) values, grouped by base function, and the row of each term among them."""
        groups: defaultdict[tuple[Base, bool], list[int]] = defaultdict(list)
        for index, term in enumerate(self._terms):
            groups[term.function, len(term.rows) < self._dim >= _MIN_SEPARATE_DIM].append(index)
        values = []
        for (function, _), indices in groups.items():
            rows, lengths = _pad_ranges([self._terms[index].rows for index in indices], z.dtype)
            values.append(function(_take_vectors(z, rows), lengths))
        order = np.concatenate(list(groups.values()))
        return jnp.concatenate(values), np.argsort(order).astype(np.int32)


def _get_sort_key(component: _Component) -> tuple[int, str]:
    """Order the components so that the full-length vectors of each base function are consecutive."""
    return len(component.terms), component.terms[0].function.__name__


def _pad_ranges(ranges: Sequence[range], dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Return the ranges as the columns of a table, each padded with its last index, and their (ranges, 1) lengths."""
    starts = np.array([indices.start for indices in ranges])
    lengths = np.array([len(indices) for indices in ranges])
    table = starts + np.minimum(np.arange(lengths.max())[:, None], lengths - 1)
    return table.astype(np.int32), lengths[:, None].astype(dtype)


def _take_vectors(z: Array, rows: np.ndarray) -> Array:
    """Return z[rows]. Consecutive vectors become a slice, which XLA fuses into more consumers than a gather."""
    first = rows[0, 0]
    if np.array_equal(rows.T.ravel(), first + np.arange(rows.size)):
        return z[first : first + rows.size].reshape(*rows.T.shape, -1).swapaxes(0, 1)
    return take(z, rows)
