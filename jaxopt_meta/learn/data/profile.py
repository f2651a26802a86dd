"""What each column looked like in training, and the check of new rows against that."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.learn.data.copies import count_levels
from jaxopt_meta.learn.data.names import listed
from jaxopt_meta.learn.data.prepare import Preparation

_MIN_JUDGED_ROWS = 20  # fewer cannot show that a whole column has changed
_MAX_Z_SCORE = 3.0
_MAX_RATIO = 2.0
_MIN_EXCESS = 0.25  # of the rows, over the fraction in training


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    """Each array has an entry for each column of a `Preparation`, and NaN where it is unknown or does not apply."""

    missing_fraction: np.ndarray
    unseen_fraction: np.ndarray  # expected among new values; of categories, and of numbers with two values
    minimum: np.ndarray
    maximum: np.ndarray
    lower_quartile: np.ndarray  # the lowest of the classes'
    upper_quartile: np.ndarray  # the highest of the classes'

    @classmethod
    def fit(cls, frame: pd.DataFrame, y: np.ndarray, preparation: Preparation) -> Self:
        frame = frame[preparation.columns]
        values = _get_numbers(frame, preparation)
        unseen_fraction = np.where(count_levels(values) == 2, 0.0, np.nan)
        for name, known in preparation.categories.items():
            counts = frame[name].value_counts()
            is_rare = (counts == 1) | ~counts.index.isin(known)  # Good and Turing's estimate
            unseen_fraction[frame.columns.get_loc(name)] = counts[is_rare].sum() / max(1, counts.sum())
        quartiles = np.array([_compute_quartiles(values[y == label]) for label in np.unique(y)])
        return cls(
            missing_fraction=frame.isna().to_numpy().mean(axis=0),
            unseen_fraction=unseen_fraction,
            minimum=np.fmin.reduce(values),
            maximum=np.fmax.reduce(values),
            lower_quartile=np.fmin.reduce(quartiles[:, 0]),
            upper_quartile=np.fmax.reduce(quartiles[:, 1]),
        )

    @classmethod
    def create_unknown(cls, column_count: int) -> Self:
        """Return the profile of a model that was saved without one."""
        return cls(*np.full((6, column_count), np.nan))

    def encode(self) -> dict[str, Any]:
        """Return the `profile` entry of model.npz."""
        return {
            "missing_fraction": self.missing_fraction,
            "unseen_fraction": self.unseen_fraction,
            "minimum": self.minimum,
            "maximum": self.maximum,
            "lower_quartile": self.lower_quartile,
            "upper_quartile": self.upper_quartile,
        }

    @classmethod
    def decode(cls, stored: dict[str, Any]) -> Self:
        return cls(
            missing_fraction=stored["missing_fraction"],
            unseen_fraction=stored["unseen_fraction"],
            minimum=stored["minimum"],
            maximum=stored["maximum"],
            lower_quartile=stored["lower_quartile"],
            upper_quartile=stored["upper_quartile"],
        )


class ColumnCheck:
    """Compares the cells of `frame`, which has the columns of `preparation`, with those of the training rows."""

    def __init__(self, frame: pd.DataFrame, preparation: Preparation, profile: ColumnProfile) -> None:
        self._frame = frame
        self._preparation = preparation
        self._profile = profile
        self._values = values = _get_numbers(frame, preparation)
        self._is_missing = frame.isna().to_numpy()
        self._present_counts = (~self._is_missing).sum(axis=0).clip(1)

        is_binary = np.isfinite(profile.unseen_fraction)
        self._is_unseen = is_binary & np.isfinite(values) & (values != profile.minimum) & (values != profile.maximum)
        for name, known in preparation.categories.items():
            self._is_unseen[:, frame.columns.get_loc(name)] = frame[name].notna() & ~frame[name].isin(known)

        _, mean, scale = preparation.numbers
        is_inside = (values >= profile.minimum) & (values <= profile.maximum)
        is_far = np.abs(values - mean) > _MAX_Z_SCORE * scale
        is_far |= (values < profile.minimum / _MAX_RATIO) & (profile.minimum > 0)
        self._is_out_of_range = is_far & ~is_inside & ~self._is_unseen
        self._is_rescaled = self._find_rescaled_columns()

        missing_fraction = self._is_missing.mean(axis=0)
        usual_fraction = np.nan_to_num(profile.missing_fraction)
        self._is_emptied = missing_fraction > np.maximum((1 + usual_fraction) / 2, usual_fraction + _MIN_EXCESS)

    def refuse_changed_columns(self, accepted: Collection[str]) -> None:
        """Raise for columns, other than the `accepted` ones, that are mostly empty, unseen or on another scale."""
        if len(self._frame) < _MIN_JUDGED_ROWS:
            return
        is_checked = ~self._frame.columns.isin(accepted)
        is_off_scale = self._is_rescaled | (self._is_out_of_range.sum(axis=0) > self._present_counts / 2)
        # Among hundreds of columns, another cohort moves a few that far. A change of units moves many, or one further.
        if len(is_off_scale) >= 100 and is_off_scale.mean() < 0.05:
            _, mean, scale = self._preparation.numbers
            is_off_scale &= (np.abs(self._values - mean) > 10 * _MAX_Z_SCORE * scale).mean(axis=0) > 0.5
        findings = (
            (self._is_emptied, self._describe_missing),
            (self._find_recoded_columns(), self._describe_unseen),
            (is_off_scale, self._describe_scale),
        )
        for is_changed, describe in findings:
            if columns := np.flatnonzero(is_changed & is_checked).tolist():
                name, *others = self._frame.columns[columns]
                message = f"Column {name!r} {describe(columns[0])}."
                if others:
                    message += f" So {'does' if len(others) == 1 else 'do'} {listed(others)}."
                option = "all" if others else repr(name)
                raise InvalidValueError(f"{message} Correct the file, or pass --keep {option} to predict regardless.")

    def describe_odd_rows(self) -> list[str]:
        """Return what is odd about each row, or an empty string."""
        lacks_most = self._is_missing.mean(axis=1, keepdims=True) > 0.5
        is_unexpected = self._is_emptied | (self._profile.missing_fraction == 0) | lacks_most
        findings = {
            "missing": self._is_missing & is_unexpected,
            "unseen value": self._is_unseen,
            "out of range": self._is_out_of_range | (self._is_rescaled & ~self._is_missing),
        }
        descriptions: list[list[str]] = [[] for _ in range(len(self._frame))]
        for finding, cells in findings.items():
            # Of thousands of columns, a few are extreme in every row.
            for row in np.flatnonzero(cells.sum(axis=1) > cells.shape[1] // 100):
                descriptions[row].append(f"{finding}: {listed(self._frame.columns[cells[row]], 3)}")
        return ["; ".join(parts) for parts in descriptions]

    def _find_rescaled_columns(self) -> np.ndarray:
        """Return the columns whose quartiles or spread show other units, although their values may be in range."""
        profile = self._profile
        lower, upper = _compute_quartiles(self._values)
        is_apart = (upper * _MAX_RATIO < profile.lower_quartile) | (lower > _MAX_RATIO * profile.upper_quartile)
        is_apart &= (profile.minimum >= 0) & (profile.lower_quartile > 0)
        spread = np.fmax.reduce(self._values) - np.fmin.reduce(self._values)
        training_spread = np.fmin(profile.upper_quartile - profile.lower_quartile, self._preparation.numbers[2])
        is_rescaled = (is_apart & (len(self._frame) >= _MIN_JUDGED_ROWS)) | (spread < training_spread / 10)
        return is_rescaled & (count_levels(self._values) >= 5)

    def _find_recoded_columns(self) -> np.ndarray:
        """Return the columns in which most rows are unseen, or many rows and half of the distinct values."""
        unseen_fraction = self._is_unseen.sum(axis=0) / self._present_counts
        is_recoded = unseen_fraction > np.nan_to_num(self._profile.unseen_fraction) + _MIN_EXCESS
        for column in np.flatnonzero(is_recoded & (unseen_fraction <= 0.5)).tolist():
            values = self._frame.iloc[:, column]
            is_recoded[column] = values.nunique() == 2
        return is_recoded

    def _describe_missing(self, column: int) -> str:
        return (
            f"lacks a value in {self._is_missing[:, column].sum():,} of {len(self._frame):,} rows, unlike in training"
        )

    def _describe_unseen(self, column: int) -> str:
        values = self._frame.iloc[:, column]
        bounds = [self._profile.minimum[column].item(), self._profile.maximum[column].item()]
        known = self._preparation.categories.get(str(values.name), bounds)
        unseen = values[self._is_unseen[:, column]].drop_duplicates().tolist()
        return f"holds {listed(unseen, 3)}, where training had {listed(known, 3)}"

    def _describe_scale(self, column: int) -> str:
        low, high = np.nanquantile(self._values[:, column], [0.25, 0.75])
        _, mean, scale = self._preparation.numbers[:, column]
        return (
            f"lies on another scale: half of its values are from {low:.3g} to {high:.3g}, and training had a mean of "
            f"{mean:.3g} with a standard deviation of {scale:.3g}"
        )


def _get_numbers(frame: pd.DataFrame, preparation: Preparation) -> np.ndarray:
    """Return (rows, columns) values, with NaN throughout the categorical columns."""
    is_numeric = ~frame.columns.isin(list(preparation.categories))
    values = np.full(frame.shape, np.nan)
    values[:, is_numeric] = frame.loc[:, is_numeric].to_numpy(float)
    return values


def _compute_quartiles(values: np.ndarray) -> np.ndarray:
    """Return the (2, columns) lower and upper quartiles without NaN. NumPy's nanquantile loops over the columns."""
    last_indices = (np.isfinite(values).sum(axis=0) - 1).clip(0)
    indices = np.rint(np.outer([0.25, 0.75], last_indices)).astype(int)
    return np.take_along_axis(np.sort(values, axis=0), indices, axis=0)
