"""Reading users' tables. Where a file can be understood in two ways, the message names the option that decides."""

import logging
import warnings
from collections.abc import Collection, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
import pandas as pd

from jaxopt_meta.errors import InvalidValueError, counted
from jaxopt_meta.learn.data import identifiers as ids
from jaxopt_meta.learn.data.attributes import encode_attributes
from jaxopt_meta.learn.data.bundled import CREDITS, bundled_path
from jaxopt_meta.learn.data.dataset import Dataset
from jaxopt_meta.learn.data.formats import convert_frame, read_grid
from jaxopt_meta.learn.data.grid import Grid
from jaxopt_meta.learn.data.labels import find_label, order_classes, read_classes
from jaxopt_meta.learn.data.leaks import LeakCheck, SplitOptions
from jaxopt_meta.learn.data.names import NUMBERED, listed, locate, numbered
from jaxopt_meta.learn.data.table import Table

Source = str | PathLike[str]
Column = str | int  # a name, or a place counted from 1
Columns = Column | Iterable[Column]
_log = logging.getLogger(__name__)


def load(
    source: Source,
    *,
    target: Column | None = None,
    ignore: Columns = (),
    groups: Column | None = None,
    positive: str | int | None = None,
    categorical: Columns = (),
    keep: Columns = (),
    split: str | None = None,
    time: Column | None = None,
    missing: str | Iterable[str] = (),
    zero: str | Iterable[str] = (),
    header: int | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
) -> Dataset:
    """A labelled table, with notes on all that was decided. `read_table` describes the arguments."""
    missing = tuple(map(str, _several(missing)))
    zero = tuple(map(str, _several(zero)))
    table = _open(source, (), missing, zero, header, decimal, sheet, encoding)
    table.apply_declarations()
    ignored = {table.find("--ignore", column) for column in _several(ignore)}
    declared = {table.find("--categorical", column) for column in _several(categorical)}
    kept = declared | {table.find("--keep", column) for column in _several(keep)}
    ungrouped = groups is not None and str(groups).lower() == "none" and groups not in table.names
    group = None if groups is None or ungrouped else table.find("--groups", groups)
    time_column = None if time is None else table.find("--time", time)

    kinds = {i: kind for i, kind in ids.identifiers(table).items() if i not in kept or kind == ids.DATES}
    dropped = {i: kind for i, kind in kinds.items() if i not in kept}
    if time_column is not None and time_column not in kept:
        dropped[time_column] = ids.DATES
    dropped |= dict.fromkeys(ignored, "ignored") | ({} if group is None else {group: "the groups"})
    label, why = find_label(table, dropped) if target is None else (table.find("--target", target), "as asked")
    if label in ignored or label == group:
        raise InvalidValueError(
            f"Column {table.option(label)} is the --target, so it cannot be in --ignore or --groups too."
        )
    classes, y = read_classes(table, label, label in declared | table.grid.nominal)
    labelled, y = y >= 0, y[y >= 0]
    dropped = dict.fromkeys(np.flatnonzero(~table.present[labelled].any(axis=0)).tolist(), "empty") | dropped
    dropped.pop(label, None)
    kinds.pop(label, None)

    rows = np.flatnonzero(labelled)
    group_columns = [] if group is None else [group]
    if groups is None:
        group_columns, crossing = ids.find_group_columns(table, kinds, rows)
        kinds |= dict.fromkeys(crossing, ids.CODE)
    codes = {i for i, kind in kinds.items() if kind == ids.CODE and dropped[i] in (ids.ID, ids.CODE)}
    dropped = {i: reason for i, reason in dropped.items() if i not in codes}
    columns = _feature_kinds(table, {label, *dropped}, declared | table.grid.nominal | codes)
    features = table.frame(columns, slice(None) if labelled.all() else labelled)

    options = SplitOptions(group, ungrouped, split and str(split).lower(), time_column, kept, ignored)
    check = LeakCheck(table, rows, y, features, list(columns), kinds, options)
    check.run_checks(group_columns)
    if check.id_columns:
        dropped |= dict.fromkeys(check.id_columns, ids.ID)
        columns = _feature_kinds(table, {label, *dropped}, declared | table.grid.nominal | codes)
        features = features.drop(columns=[table.names[i] for i in check.id_columns])

    notes = [_summary(table, features, sum(columns.values())), *table.notes, *_remarks(table, columns, kept)]
    if not labelled.all():
        notes.append(f"Dropped {counted((~labelled).sum(), 'row')} without a label.")
    for reason in dict.fromkeys(dropped.values()):
        remedy = "; --keep makes it a feature" * (reason in (ids.ID, ids.COUNTER, ids.TEXT, ids.DATES))
        notes.append(f"Dropped {listed(table.names[i] for i in dropped if dropped[i] == reason)}: {reason}{remedy}.")

    names, y, sentences = order_classes(classes, y, positive)
    notes += [f"The label is {table.names[label]!r}, {why}.", *sentences, *check.notes]

    is_grouped = group is not None or check.groups.max() + 1 < len(y)
    samples: dict[str, Any] = {"row": rows + 1}
    if (named := _ids(table, kinds | dict.fromkeys(check.id_columns, ids.ID), columns)) is not None:
        samples["id"] = named[labelled].tolist()
    return Dataset(
        samples=samples,
        missing=missing,
        zero=zero,
        name=table.name,
        classes=tuple(names),
        y=y,
        groups=check.groups if is_grouped else None,
        times=check.times,
        notes=tuple(notes),
        credit=CREDITS.get(_bundled(source), ""),
        features=features,
        target=table.names[label],
        order=tuple(table.names) if table.repeated else (),
    )


@overload
def read_table(
    source: Source, *, return_groups: Literal[False] = False, **options: Any
) -> tuple[pd.DataFrame, pd.Series]: ...
@overload
def read_table(
    source: Source, *, return_groups: Literal[True], **options: Any
) -> tuple[pd.DataFrame, pd.Series, pd.Series]: ...
def read_table(source: Source, *, return_groups: bool = False, **options: Any) -> tuple[Any, ...]:
    """Read a CSV, TSV, UCI .data, xlsx, Parquet or ARFF file, plain or compressed, or a bundled table.

    Dropped rows and columns are logged as warnings, and `X.attrs["notes"]` lists all that was decided.

    Args:
        source: a path, or one of "wdbc", "wbc", "ljubljana" and "srbct".
        return_groups: also return each row's group, for a splitter such as `StratifiedGroupKFold`.
        target: the label's column. Columns are given by name, or by number from 1.
        ignore: columns to leave out.
        groups: the column of patients or other groups, which is no feature.
        positive: the positive class of two.
        categorical: columns that are categories although they hold numbers.
        keep: columns that are features although they look like ids or like the label.
        split: "time" to sort the rows by time, or "random" to declare that their order does not matter.
        time: the column that gives the order in time, if it is not the only column of dates.
        missing: further texts that mark a missing value.
        zero: texts that mean 0 among numbers, such as "none".
        header: the header's line, or 0 if there is none.
        decimal: the decimal mark, "." or ",".
        sheet: a workbook's sheet, by name or number.
        encoding: of a text file.

    Returns:
        The features, float64 or categorical with NaN for missing cells, and the labels as a categorical Series.
        Of two categories, the second is the positive class. With `return_groups`, also a Series of group numbers,
        in which an independent row is a group of its own.
    """
    data = load(source, **options)
    for note in data.notes:
        if note.startswith(("Dropped", "Skipped")):
            _log.warning("%s: %s", data.name, note)
    if data.groups is not None and not return_groups:
        _log.warning("%s: Splits must keep its groups of rows whole. Get them with return_groups=True.", data.name)
    X = data.features
    y = pd.Series(pd.Categorical.from_codes(data.y, pd.Index(data.classes)), name=data.target)
    groups = pd.Series(np.arange(len(y)) if data.groups is None else data.groups, name="group")
    attributes = encode_attributes(data)
    X.attrs = {**attributes, "notes": list(data.notes)}
    y.attrs = {**attributes}
    result: tuple[Any, ...] = (X, y, groups) if return_groups else (X, y)
    return result if data.times is None else tuple(part.take(np.argsort(data.times, kind="stable")) for part in result)


def read_features(
    source: Source | pd.DataFrame,
    columns: Mapping[str, bool],
    *,
    categories: Mapping[str, Collection[str]] | None = None,
    target: Column | None = None,
    order: Iterable[str] = (),
    missing: str | Iterable[str] = (),
    zero: str | Iterable[str] = (),
    header: int | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
) -> tuple[pd.DataFrame, pd.Series | None]:
    """Every row's values in the columns that a model needs, and its id if the file has ids.

    `columns` says whether each is categorical. `categories`, `target` and `order` are the training file's. With its
    target, a file without a header may lack that column. A line that is skipped as units or a total gives a warning.
    """
    table = _open(source, columns, missing, zero, header, decimal, sheet, encoding)
    names = table.names
    positional = NUMBERED.fullmatch(next(iter(columns), ""))
    if positional and not set(columns) <= set(names):
        names = numbered(width := int(positional[2]))
        without = [name for i, name in enumerate(names, 1) if str(target) not in (name, str(i))]
        # An empty last field may be a missing value, and then the label is still there.
        if len(table.names) < width and (without == names[:-1] or table.grid.lengths[table.rows].max() < width):
            names = without
        if len(names) != len(table.names):
            raise InvalidValueError(
                f"The model was trained on {width} columns without a header, and {table.name} has {len(table.names)}. "
                "Give the same columns in the same order, with ? for a label or value that is not known."
            )
    places = locate(columns, names)
    if absent := [name for name in columns if name not in places]:
        remedy = "Add or rename them" if table.headed else "Add a header line with the columns' names"
        raise InvalidValueError(
            f"{table.name} lacks {counted(len(absent), 'column')} of the model: {listed(absent)}. {remedy}."
        )
    shared = [table.repeated[i] for i in places.values() if i in table.repeated]
    if shared and not _in_order(order or columns, names):
        raise InvalidValueError(
            f"Several columns of {table.name} are named {shared[0]!r}, so only their order tells them apart, and the "
            "columns are in another order than in training. Restore that order."
        )
    for name, values in (categories or {}).items():
        table.declare_categories(places[name], values)
    wordy = (table.words & ~table.placeholders).any(axis=0)
    for name, categorical in columns.items():
        if wordy[places[name]] and not categorical:
            raise table.not_a_number(places[name], "name that text with --missing")
    if table.skipped:
        warnings.warn(f"These lines of {table.name} are not data: {listed(table.skipped)}.", stacklevel=2)
    features = table.frame({places[name]: categorical for name, categorical in columns.items()})
    features.columns = pd.Index(list(columns))

    return features, _ids(table, ids.identifiers(table), set(places.values()))


def _in_order(wanted: Iterable[str], names: list[str]) -> bool:
    places = locate(wanted := list(wanted), names)
    return (found := [places[name] for name in wanted if name in places]) == sorted(found)


def _ids(table: Table, kinds: Mapping[int, str], features: Collection[int]) -> pd.Series | None:
    """The column that names the rows best."""
    found = [i for i in sorted(kinds) if kinds[i] in (ids.ID, ids.COUNTER) and i not in features]
    if not found:
        return None
    column = max(found, key=lambda i: (kinds[i] == ids.ID, table.levels[i]))
    return pd.Series(table.text(column), name=table.names[column], dtype=str)


def _bundled(source: Source) -> str:
    """The bundled table that is meant, if any. A user's file of the same name comes first."""
    return str(source).lower() if str(source).lower() in CREDITS and not Path(source).is_file() else ""


def _open(
    source: Source | pd.DataFrame,
    expected: Collection[str],
    missing: str | Iterable[str],
    zero: str | Iterable[str],
    header: int | None,
    decimal: str | None,
    sheet: str | int | None,
    encoding: str | None,
) -> Table:
    grid = convert_frame(source) if isinstance(source, pd.DataFrame) else _read_source(source, sheet, encoding)
    return Table(grid, header, decimal, map(str, _several(missing)), expected, map(str, _several(zero)))


def _read_source(source: Source, sheet: str | int | None, encoding: str | None) -> Grid:
    name = _bundled(source)
    path = bundled_path(name) if name else Path(source).expanduser()
    if path.is_dir() or not path.exists():
        cause = f"{source} is a folder" if path.is_dir() else f"There is no file {source}"
        raise InvalidValueError(f"{cause}. Give the path of a table, or one of: {', '.join(CREDITS)}.")
    grid = read_grid(path, sheet, encoding)
    grid.name = name or grid.name
    return grid


def _several(values: Columns) -> list[Column]:
    return [values] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)


def _feature_kinds(table: Table, others: Collection[int], declared: Collection[int]) -> dict[int, bool]:
    """Whether each feature is categorical."""
    columns = {i: i in declared or text for i, text in enumerate(table.textual.tolist()) if i not in others}
    if not columns:
        raise InvalidValueError(f"{table.name} has no features beside its label and ids. Add columns, or see --keep.")
    for i, categorical in columns.items():
        if categorical and i not in declared and table.looks_numeric(i):
            raise table.not_a_number(i, "name that text with --missing, or the column with --categorical or --ignore")
    return columns


def _summary(table: Table, features: pd.DataFrame, categorical: int) -> str:
    (rows, width), absent = features.shape, features.isna().to_numpy().sum()
    return (
        f"Read {table.name}{' (no header)' * (not table.headed)}: {counted(rows, 'row')}, {counted(width, 'feature')} "
        f"({width - categorical:,} numeric, {categorical:,} categorical), {counted(absent, 'missing cell')}."
    )


def _remarks(table: Table, columns: Mapping[int, bool], kept: Collection[int]) -> list[str]:
    """What a user should check about the features."""
    texts, blanked = [i for i in columns if columns[i]], np.flatnonzero(table.placeholders.any(axis=0)).tolist()
    remarks = {
        "Categorical features": texts,
        "Merged categories that differ only in case or spacing in": [
            i for i in texts if len(set(table.text(i)[table.present[:, i]])) > len(table.categories(i).categories)
        ],
        "Read words such as 'unknown' or '-' among numbers as missing, and those of --zero as 0, in": [
            i for i in blanked if i in columns and not columns[i]
        ],
        "Kept as features, but leave them out with --ignore if they are ids": [
            i for i in ids.long_numbers(table) if i in columns and i not in kept
        ],
    }
    return [f"{remark}: {listed(table.names[i] for i in found)}." for remark, found in remarks.items() if found]
