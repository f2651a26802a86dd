"""Imputation, encoding and scaling, fitted on training rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

_MOST_CATEGORIES = 100  # of one column; rarer ones are encoded like those that training never saw
_FARTHEST = 1e6  # standard deviations, so that float32 can square a value


@dataclass(frozen=True, eq=False)
class Preparation:
    """Numbers become z-scores, with the median for a missing one. Categories become one column each, of 0 and 1."""

    columns: list[str]
    categories: dict[str, list[str]]  # by column; the first is the commonest, and stands for a missing one
    numbers: np.ndarray  # (3, columns): median, mean and scale, which are unused for categories
    basis: np.ndarray | None = None  # (prepared columns, components), if the result is projected

    @classmethod
    def fit(cls, frame: pd.DataFrame) -> Self:
        numeric = np.array([dtype.kind == "f" for dtype in frame.dtypes])
        x = frame.loc[:, numeric].to_numpy(float, copy=True)
        missing = np.isnan(x)
        x[:, missing.all(0)] = 0
        median = np.median(x, axis=0)
        median[np.isnan(median)] = np.nanmedian(x[:, np.isnan(median)], axis=0) if missing.any() else []
        x = np.where(missing, median, x)
        numbers, constant = np.ones((3, frame.shape[1])), np.ptp(x, axis=0) == 0
        numbers[:, numeric] = median, np.where(constant, median, x.mean(0)), np.where(constant, 1, x.std(0))
        counts = {
            name: pd.Series(_texts(frame[name].dropna(), "")).value_counts().sort_index()
            for name in frame.columns[~numeric]
        }
        commonest = {name: list(own.nlargest(_MOST_CATEGORIES).index) or [""] for name, own in counts.items()}
        return cls(list(frame.columns), commonest, numbers)

    def encode(self) -> dict[str, Any]:
        """Return the `preparation` entry of model.npz."""
        return {"columns": self.columns, "categories": self.categories, "numbers": self.numbers, "basis": self.basis}

    @classmethod
    def decode(cls, stored: dict[str, Any]) -> Self:
        return cls(
            columns=stored["columns"], categories=stored["categories"], numbers=stored["numbers"], basis=stored["basis"]
        )

    @property
    def owners(self) -> np.ndarray:
        """The column from which each prepared one comes."""
        return np.repeat(np.arange(len(self.columns)), [len(self.categories.get(name, " ")) for name in self.columns])

    def __call__(self, frame: pd.DataFrame) -> np.ndarray:
        """(rows, prepared columns) in float32, from a table that has these columns."""
        numeric, owners = ~pd.Index(self.columns).isin(list(self.categories)), self.owners
        prepared = np.empty((len(frame), len(owners)), np.float32)
        x, (median, mean, scale) = frame[pd.Index(self.columns)[numeric]].to_numpy(float), self.numbers[:, numeric]
        prepared[:, numeric[owners]] = ((np.where(np.isnan(x), median, x) - mean) / scale).clip(-_FARTHEST, _FARTHEST)
        for place in np.flatnonzero(~numeric):
            column, known = frame[self.columns[place]], self.categories[self.columns[place]]
            texts = _texts(column, known[0])
            prepared[:, owners == place] = texts[:, None] == np.array(known, object)
        return prepared if self.basis is None else prepared @ self.basis

    def reduced(self, frame: pd.DataFrame, components: int) -> Self:
        """With a projection onto the first principal components of these rows, scaled to a mean variance of 1."""
        from sklearn.utils.extmath import randomized_svd

        # Centred rows span one dimension fewer than their number. A further axis would be arbitrary, and never trained.
        spread, axes = randomized_svd(self(frame), min(components, len(frame) - 1), n_iter=2, random_state=0)[1:]
        return replace(self, basis=axes.T / np.float32(np.sqrt((spread**2).mean() / len(frame)) or 1))

    def only(self, names: list[str]) -> Self:
        categories = {name: self.categories[name] for name in names if name in self.categories}
        return type(self)(names, categories, self.numbers[:, pd.Index(self.columns).get_indexer(pd.Index(names))])


def _texts(column: pd.Series, missing: str) -> np.ndarray:
    """A category is the same text whether it comes as 1 or, beside a missing cell, as 1.0."""
    codes, values = pd.factorize(column)
    texts = [f"{value:.15g}" if isinstance(value, float) else str(value) for value in values.tolist()]
    return np.array([*texts, missing], object)[codes]
