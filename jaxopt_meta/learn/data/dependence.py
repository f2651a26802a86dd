"""The test for dependent rows: are related rows each other's nearest neighbours, and do they share their label?

A relation says which rows may belong together: those with an equal value, or those that are close in time. If a
nearest-neighbour classifier loses accuracy once related rows are hidden from it, a random split inflates the scores.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammainc

_MAX_QUERIES = 400
_MIN_QUERIES = 64
_MAX_DISTANCES = 10_000_000
_MIN_CLOSENESS = 0.2
_MIN_OPTIMISM = 0.1
_MIN_Z_SCORE = 3.0
_SIGNIFICANCE = 1e-3
_PURE_AGREEMENT = 0.9


class Dependence(NamedTuple):
    """Evidence from the rows that have a related row. The first three fields are 0 by chance and 1 at most."""

    closeness: float = 0.0  # how often the nearest neighbour is a related row
    agreement: float = 0.0  # how often a related row has the same label
    optimism: float = 0.0  # the nearest neighbour's accuracy minus that of the nearest unrelated row
    optimism_z_score: float = 0.0
    is_close: bool = False  # the nearest neighbour is related at least twice as often as by chance, and significantly

    @property
    def is_pure(self) -> bool:
        return self.agreement >= _PURE_AGREEMENT

    @property
    def is_optimistic(self) -> bool:
        return self.optimism >= _MIN_OPTIMISM and self.optimism_z_score >= _MIN_Z_SCORE

    @property
    def is_strongly_optimistic(self) -> bool:
        """The bar for a relation that independent rows can show too, as subtypes of a class or sorted rows do."""
        return self.optimism >= 0.35 and self.optimism_z_score >= 4

    @property
    def leaks(self) -> bool:
        return self.is_close and self.closeness >= _MIN_CLOSENESS and self.is_optimistic


class NeighbourIndex:
    """Squared distances from a fixed sample of query rows to all rows. The cost is linear in the size of `x`."""

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        """`x` is (rows, columns), standardised and finite, and `y` holds each row's class index."""
        rng = np.random.default_rng(0)
        query_count = np.clip(_MAX_DISTANCES // len(y), _MIN_QUERIES, _MAX_QUERIES)
        self.y = y
        self.queries = rng.permutation(len(y))[:query_count]
        self._x = x
        self.distances = self._compute_distances(x)  # (queries, rows)
        self.distances += 1e-4 * rng.random(len(y), np.float32)  # so that the file's order does not break ties
        self.exclude_groups(np.arange(len(y)))

    def exclude_groups(self, groups: np.ndarray) -> None:
        """Stop counting rows of one group as neighbours, since no split separates them."""
        self.distances[self.relate_equal(groups)] = np.inf
        self.nearest = self.distances.argmin(axis=1)
        # The queries of one group are one observation.
        self._query_weight = len(np.unique(groups[self.queries])) / len(self.queries)

    def relate_equal(self, codes: np.ndarray) -> np.ndarray:
        """Return the (queries, rows) relation of equal `codes`. A negative code is related to nothing."""
        query_codes = codes[self.queries, None]
        return (query_codes == codes) & (query_codes >= 0)

    def measure_dependence(
        self,
        related: np.ndarray,
        excluded_columns: np.ndarray | None = None,
        control: np.ndarray | None = None,
        test_count: int = 1,
        max_class_fraction: float = 0.4,
    ) -> Dependence:
        """Measure the (queries, rows) relation `related`.

        Args:
            related: which rows each query may belong with.
            excluded_columns: the mask of the columns of `x` that define the relation, and so are no evidence for it.
            control: a relation that would hold as often as `related` if the rows only varied smoothly.
            test_count: the number of relations that are tested, for Bonferroni's correction.
            max_class_fraction: a query is skipped if it is related to more of its class, since hiding those rows
                would leave little to learn the class from.
        """
        distances = self.distances
        if excluded_columns is not None and excluded_columns.any():
            distances = distances - self._compute_distances(self._x[:, excluded_columns])
        allowed = np.isfinite(distances)
        related = related & allowed
        classes = np.eye(self.y.max() + 1, dtype=np.float32)[self.y]
        related_counts = related @ classes  # (queries, classes)
        allowed_counts = allowed @ classes
        labels = self.y[self.queries]
        class_fractions = (related_counts / allowed_counts.clip(1))[np.arange(len(labels)), labels]
        (tested,) = np.nonzero(related.any(axis=1) & (class_fractions < max_class_fraction))
        if not len(tested):
            return Dependence()

        nearest = distances.argmin(axis=1)[tested]
        nearest_unrelated = np.where(related, np.inf, distances).argmin(axis=1)[tested]
        labels = labels[tested]
        hit_rate = float(related[tested, nearest].mean())
        # Given the neighbour's class, since rows of one class are close without depending on each other.
        chance_rate = float((related_counts / allowed_counts.clip(1))[tested, self.y[nearest]].mean())
        if control is not None:
            size_ratio = related[tested].sum() / max(1, control[tested].sum())
            chance_rate = max(chance_rate, min(1.0, float(size_ratio * control[tested, nearest].mean())))
        # Two rows that are each other's nearest neighbour are one observation.
        observations = self._query_weight * len(tested) / (1 + len(self.queries) / len(self.y))
        p_value = gammainc(hit_rate * observations, chance_rate * observations) if hit_rate else 1.0

        agreement = (related_counts[tested, labels] / related_counts[tested].sum(1)).mean()
        chance_error = 1 - classes.mean(0)[labels].mean()
        gains = (self.y[nearest] == labels).astype(int) - (self.y[nearest_unrelated] == labels)
        return Dependence(
            closeness=(hit_rate - chance_rate) / max(1 - chance_rate, 1e-9),
            agreement=float(1 - (1 - agreement) / chance_error),
            optimism=float(gains.mean() / chance_error),
            optimism_z_score=float(gains.sum() * np.sqrt(self._query_weight / (np.count_nonzero(gains) or 1))),
            is_close=bool(hit_rate >= 2 * chance_rate and p_value * test_count < _SIGNIFICANCE),
        )

    def _compute_distances(self, x: np.ndarray) -> np.ndarray:
        norms = np.square(x).sum(axis=1)
        distances = -2 * x[self.queries] @ x.T
        distances += norms
        distances += norms[self.queries, None]
        return distances
