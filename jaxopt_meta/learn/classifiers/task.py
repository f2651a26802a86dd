"""What a classifier is given, and what it returns."""

from typing import NamedTuple

import numpy as np


class Task(NamedTuple):
    """One table, and the fits to make of each subset of its columns."""

    x: np.ndarray  # (rows, columns) float32, imputed and scaled
    y: np.ndarray  # (rows,) from 0 to classes - 1
    classes: int
    counts: np.ndarray  # (fits, rows), how often a row is in a fit's training set: 0, 1, or more in a bootstrap
    queries: np.ndarray  # (fits, m), the rows that each fit classifies, padded with any row
    class_weights: np.ndarray  # (classes,), all 1 unless classes are weighted

    @property
    def training_rows(self) -> list[np.ndarray]:
        """Of each fit, with repeats."""
        return [np.repeat(np.arange(len(self.y)), counts.astype(int)) for counts in self.counts]


class Answers(NamedTuple):
    predicted: np.ndarray  # (subsets, fits, m)
    evidence: np.ndarray  # (subsets, fits, m, classes) finite logits, for smooth losses and for AUC
    unconverged: np.ndarray  # (subsets,), the fits that were cut short
