"""Deciding how a table may be split, so that no test row has a relative or its own label in training."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxopt_meta.errors import InvalidValueError, counted, unknown
from jaxopt_meta.learn.data import copies, times
from jaxopt_meta.learn.data import groups as grouping
from jaxopt_meta.learn.data import identifiers as ids
from jaxopt_meta.learn.data.dependence import Dependence, NeighbourIndex
from jaxopt_meta.learn.data.groups import GroupKey
from jaxopt_meta.learn.data.prepare import Preparation
from jaxopt_meta.learn.data.table import Table

SPLITS = ("random", "time")
_MAX_DISTANCE_COLUMNS = 1000
_MIN_KEY_LEVELS = 4
_MIN_SERIES_CLOSENESS = 0.8
_MIN_SERIES_AGREEMENT = 0.7


class SplitOptions(NamedTuple):
    """What the user has decided. Columns are indices into the table."""

    group_column: int | None
    is_ungrouped: bool
    split: str | None
    time_column: int | None
    kept: Collection[int]
    ignored: Collection[int]


class LeakCheck:
    """Runs the checks on a table's labelled `rows`, and holds their findings.

    Attributes:
        groups: each row's group.
        times: each row's rank in time, if the table is to be split by it.
        id_columns: the features that turned out to be ids.
        notes: sentences on what was decided.
    """

    def __init__(
        self,
        table: Table,
        rows: np.ndarray,
        y: np.ndarray,
        features: pd.DataFrame,
        feature_columns: list[int],
        kinds: Mapping[int, str],
        options: SplitOptions,
    ) -> None:
        """`feature_columns` are the table's columns in `features`, and `kinds` is from `identifiers`."""
        if options.split not in (None, *SPLITS):
            raise InvalidValueError(unknown("split", str(options.split), SPLITS))
        if options.split == "random" and options.time_column is not None:
            raise InvalidValueError("--time is for --split time. Leave out one of them.")
        self._table = table
        self._rows = rows
        self._y = y
        self._feature_columns = np.array(feature_columns)
        self._kinds = kinds
        self._options = options
        self._splits_by_time = options.split == "time" or options.time_column is not None
        self._is_categorical = np.array([dtype.kind != "f" for dtype in features.dtypes])
        self._values = _encode_values(features, self._is_categorical)
        self._x, source_indices = _prepare_sample(features)
        self._source_columns = self._feature_columns[source_indices]
        self._index = NeighbourIndex(self._x, y)
        self.groups = np.arange(len(y))
        self.times: np.ndarray | None = None
        self.id_columns: list[int] = []
        self.notes: list[str] = []

    def run_checks(self, group_columns: Collection[int]) -> None:
        """Find the groups and the times, or raise. Equal values of the `group_columns` are known to belong together."""
        options = self._options
        is_automatic = options.group_column is None and not options.is_ungrouped
        for column in group_columns:
            cause = "since this id repeats" if is_automatic else "as asked"
            self._add_groups(ids.get_codes(self._table, column, self._rows), self._quote(column), cause)
        if not options.is_ungrouped:
            self._group_copies()
        if is_automatic:
            self._group_dependent_rows()
        self._check_label_copies()
        if self._splits_by_time:
            self.times = self._find_times()
        is_serial = self._check_serial_dependence(include_file_order=is_automatic)
        if is_automatic and not is_serial:  # the neighbours of a series are near copies too
            self._check_near_copies()
        if is_automatic and self.groups.max() + 1 < len(self.groups):
            self.notes.append("--groups names another column of groups, and --groups none turns them off.")

    def _quote(self, column: int) -> str:
        return repr(self._table.names[column])

    def _add_groups(self, codes: np.ndarray, description: str, cause: str) -> None:
        joined = grouping.join_groups(self.groups, codes)
        if joined.max() == self.groups.max():
            return
        if self.notes and ids.is_chained(joined, self.groups, codes):
            raise InvalidValueError(
                f"Rows of {self._table.name} with the same {description} belong together, but that chains most of its "
                "groups into one. Name the column that splits must keep whole with --groups, or pass --groups none."
            )
        self.groups = joined
        self._index.exclude_groups(joined)
        self.notes.append(f"Rows with the same {description} stay together ({joined.max() + 1:,} groups), {cause}.")

    def _group_copies(self) -> None:
        codes = copies.find_row_copies(self._values, self._index)
        copy_count = len(codes[codes >= 0]) - len(np.unique(codes[codes >= 0]))
        self._add_groups(codes, "features", f"since {counted(copy_count, 'row')} cannot be repeats by chance")

    def _group_dependent_rows(self) -> None:
        keys = list(self._list_keys())
        test_count = len(keys) + len(self._feature_columns)
        while found := grouping.find_group_key(self._index, keys, test_count):
            key, evidence = found
            keys = [other for other in keys if other is not key]
            is_id = self._is_id(key, evidence)
            if not evidence.is_pure and not key.is_id_like:
                # The months of a time series look like groups too.
                if self._check_serial_dependence(include_file_order=self._splits_by_time):
                    continue
                self._check_category(key)
            cause = "since they resemble each other and share their label"
            self._add_groups(key.codes, key.description, "since it acts as an id" if key.is_id_like else cause)
            if key.column is not None and key.column in self._feature_columns and is_id:
                self.id_columns.append(key.column)
            self._add_decimal_id(key)
        if found_pair := copies.find_constant_pair(self._values, self._y, self.groups):
            pair, codes = found_pair
            names = " and ".join(map(self._quote, self._feature_columns[list(pair)].tolist()))
            self._add_groups(codes, names, "since they coincide too often to be different patients'")
        self.id_columns += [key.column for key in keys if key.column is not None and self._is_nested_id(key)]
        for key in keys:
            if key.decimal_column is not None and np.array_equal(grouping.join_groups(key.codes), self.groups):
                self._add_decimal_id(key)

    def _add_decimal_id(self, key: GroupKey) -> None:
        """Record a column as an id if the group `key` is its integer part, and its decimals vary within groups."""
        column = key.decimal_column
        if column is None or column not in self._feature_columns or grouping.compute_collision_rate(key.codes) == 0:
            return
        if ids.get_codes(self._table, column, self._rows).max() > key.codes.max():
            self.id_columns.append(column)

    def _list_keys(self) -> Iterator[GroupKey]:
        """Yield the partitions by each column that could be an id, and by the parts of its texts."""
        table = self._table
        is_candidate = np.ones(len(self._feature_columns), bool)
        if len(is_candidate) >= copies.MAX_NARROW_COLUMNS:
            # Only the columns on which nearest neighbours agree far more often than other rows are worth a test.
            query_values = self._values[self._index.queries]
            match_rates = (query_values == self._values[self._index.nearest]).mean(axis=0)
            chance_rates = (query_values == np.roll(query_values, 1, axis=0)).mean(axis=0)
            is_candidate = match_rates >= np.maximum(0.2, 3 * chance_rates)
            is_candidate |= np.isin(self._feature_columns, np.flatnonzero(table.textual & (table.levels > 20)))
        columns = {*self._feature_columns[is_candidate].tolist(), *self._kinds, *self._options.ignored}
        for column in sorted(columns - {*self._options.kept}):
            codes = ids.get_codes(table, column, self._rows)
            if codes.max() + 1 < _MIN_KEY_LEVELS:
                continue
            kind = self._kinds.get(column)
            name = self._quote(column)
            is_ordered = not table.textual[column] and kind in (None, ids.DATES)
            yield GroupKey(name, codes, name, column, self._source_columns == column, is_ordered, kind == ids.CODE)
            if kind == ids.ID and (codes < 0).any():  # merged cells hold the id in their first row only
                filled = codes[np.maximum.accumulate(np.where(codes < 0, 0, np.arange(len(codes))))]
                yield GroupKey(f"{name}, filled down into its empty cells,", filled, name)
            units = None if table.textual[column] else ids.find_integer_part_codes(table.numbers[self._rows, column])
            if units is not None:
                mask = self._source_columns == column
                yield GroupKey(
                    f"integer part of {name}",
                    units,
                    name,
                    prepared_columns=mask,
                    is_ordered=True,
                    decimal_column=column,
                )
            if kind == ids.DATES or not (table.textual[column] or kind == ids.ID):
                continue
            values = table.categories(column)
            texts = values.categories.tolist()
            keys = list(grouping.derive_keys(name, texts, values.codes[self._rows]))
            for length in (1, 2, 3) if kind == ids.ID else ():
                prefixes = grouping.recode_values([text[:-length] for text in texts], values.codes[self._rows])
                if np.median(grouping.count_group_sizes(prefixes)) < 0.9 * 10**length:  # or else it only counts up
                    keys.append(GroupKey(f"prefix of {name}", prefixes, name))
            yield from (key._replace(prepared_columns=self._source_columns == column) for key in keys)

    def _is_id(self, key: GroupKey, evidence: Dependence) -> bool:
        """Return whether the key names its groups. Otherwise it is a measurement that is constant in each."""
        if key.column is None or key.is_id_like or self._table.textual[key.column]:
            return True
        if not self._table.whole[key.column]:
            return False
        # Equal values of a measurement such as the age leave a few gaps in its range. Ids leave none, or very many.
        density = self._compute_density(key)
        return bool(evidence.is_pure or density == 1 or density < 0.05 or grouping.is_contiguous(key.codes))

    def _compute_density(self, key: GroupKey) -> float:
        """Return the fraction of the whole numbers in the range of the key's column that occur."""
        return (key.codes.max() + 1) / (np.ptp(self._table.numbers[self._rows[key.codes >= 0], key.column]) + 1)

    def _is_nested_id(self, key: GroupKey) -> bool:
        """Return whether the key is a feature that numbers the groups or their parts, like a patient's admissions."""
        column = key.column
        if column not in self._feature_columns or not self.groups.max() <= key.codes.max() < len(key.codes) / 1.5:
            return False
        is_dense = self._table.whole[column] and self._compute_density(key) > 0.5
        is_nested = grouping.join_groups(self.groups, key.codes).max() == self.groups.max()
        return bool(is_nested and (self._table.textual[column] or is_dense))

    def _check_category(self, key: GroupKey) -> None:
        if key.column is not None and key.column in self._feature_columns and grouping.has_large_groups(key.codes):
            option = self._table.option(key.column)
            raise InvalidValueError(
                f"Rows of {self._table.name} with the same {key.description} resemble each other and tend to share "
                f"their label. If it names patients or other units, pass --groups {option}; if it is a feature, "
                f"--keep {option}."
            )

    def _check_label_copies(self) -> None:
        is_checked = ~np.isin(self._feature_columns, [*self._options.kept, *self.id_columns])
        found = copies.find_label_copies(
            self._values[:, is_checked], self._is_categorical[is_checked], self._y, self.groups
        )
        if not found:
            return
        columns = self._feature_columns[is_checked][found].tolist()
        options = ",".join(map(self._table.option, columns[:20]))
        message = (
            f"The label of {self._table.name} can be read from {'column' if len(columns) == 1 else 'columns'} "
            f"{options}, so any model would seem perfect. Pass --ignore {options}, or --keep {options} if it is a "
            "measurement that is known before the label"
        )
        if self._table.levels[columns[0]] > self._y.max() + 1:
            message += f", or --groups {self._table.option(columns[0])} if it names patients"
        raise InvalidValueError(f"{message}.")

    def _list_columns(self, *kinds: str) -> list[int]:
        return [column for column, kind in sorted(self._kinds.items()) if kind in kinds]

    def _check_serial_dependence(self, include_file_order: bool) -> bool:
        """Return whether rows depend on their neighbours in time. Raise if they do and the split was not chosen."""
        table = self._table
        dates = self._list_columns(ids.DATES) if self._options.time_column is None else [self._options.time_column]
        columns = [*dates, *times.find_timestamp_columns(table, set(self._feature_columns) - {*self._options.kept})]
        if include_file_order:
            columns += self._list_columns(ids.COUNTER)
        orders: list[tuple[int | None, np.ndarray]] = [
            (column, ranks) for column in columns for ranks in times.rank_times(table, column, self._rows)
        ]
        if include_file_order:
            orders.insert(0 if not dates else len(orders), (None, np.arange(len(self._y))))
        for column, ranks in orders:
            evidence = times.measure_serial_dependence(self._index, ranks, self._source_columns == column)
            # An order that is no date may also come from sorting by the class or by a measurement.
            is_leak = evidence.leaks and (column in dates or evidence.is_strongly_optimistic)
            if not (is_leak or self._is_smooth_series(column, ranks, evidence)):
                continue
            if self._options.split is not None or self._splits_by_time:
                return True
            description = "in the file" if column is None else f"in the order of {self._quote(column)}"
            remedy = "--split time" if column is None else f"--split time --time {table.option(column)}"
            raise InvalidValueError(
                f"Rows of {table.name} resemble their neighbours {description} and share their label, so a random "
                f"split would inflate the scores. Pass {remedy} to test on later rows, --groups COLUMN if such rows "
                "are one patient's, or --split random if they are independent."
            )
        return False

    def _is_smooth_series(self, column: int | None, ranks: np.ndarray, evidence: Dependence) -> bool:
        """Return whether nearest neighbours are close in `ranks`, which sort neither the class nor a feature."""
        if not evidence.is_close or evidence.closeness < _MIN_SERIES_CLOSENESS:
            return False
        if not evidence.is_optimistic and evidence.agreement < _MIN_SERIES_AGREEMENT:
            return False
        order = np.argsort(ranks, kind="stable")
        measurements = self._x[:, self._source_columns != column]
        return not (grouping.is_contiguous(self._y[order]) or times.has_sorted_column(measurements[order]))

    def _check_near_copies(self) -> None:
        if copies.has_near_copies(self._x[:, ~np.isin(self._source_columns, self.id_columns)], self._y, self.groups):
            raise InvalidValueError(
                f"Many rows of {self._table.name} have a near copy with the same label, as repeated visits or "
                "oversampling give, and no column says which belong together. Remove synthetic rows, name the "
                "patients' column with --groups, or pass --groups none if the rows are independent."
            )

    def _find_times(self) -> np.ndarray:
        table = self._table
        columns = [column for column in self._list_columns(ids.DATES) if column not in self._options.ignored]
        if self._options.time_column is not None:
            columns = [self._options.time_column]
        if len(columns) > 1:
            choices = ", ".join(map(table.option, columns))
            raise InvalidValueError(f"{table.name} has several columns of dates. Choose with --time from: {choices}.")
        if not columns:
            self.notes.append("The file's order is the order in time; --time names a column instead.")
            return np.arange(len(self._y))
        self.notes.append(f"{self._quote(columns[0])} gives the order in time.")
        return times.read_times(table, columns[0], self._rows)


def _encode_values(features: pd.DataFrame, is_categorical: np.ndarray) -> np.ndarray:
    """Return (rows, features) numbers, with categories as their codes and NaN for missing cells."""
    values = np.empty(features.shape)
    values[:, ~is_categorical] = features.loc[:, ~is_categorical].to_numpy(float)
    for index in np.flatnonzero(is_categorical).tolist():
        codes = features.iloc[:, index].cat.codes.to_numpy()
        values[:, index] = np.where(codes < 0, np.nan, codes)
    return values


def _prepare_sample(features: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return a sample of the columns as a model sees them, and the index of the feature that each comes from."""
    indices = np.sort(np.random.default_rng(0).permutation(features.shape[1])[:_MAX_DISTANCE_COLUMNS])
    sample = features.iloc[:, indices]
    preparation = Preparation.fit(sample)
    return preparation(sample), indices[preparation.owners]
