"""Columns that say which row this is, and nothing about it."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxopt_meta.learn.data import groups as grouping
from jaxopt_meta.learn.data import names as naming
from jaxopt_meta.learn.data.table import Table
from jaxopt_meta.learn.data.times import YEAR_FIRST

ID, COUNTER, TEXT, DATES = "an id", "a row number", "names or free text", "dates or times"
CODE = "a code"  # looks like an id but has many rows for each value: a category, unless its rows depend on each other
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE_FORMATS = (
    r"\d{4}(?P<year_first>[-/.])\d\d?(?P=year_first)\d\d?",
    r"\d\d?(?P<year_last>[-/.])\d\d?(?P=year_last)\d\d(\d\d)?",
    YEAR_FIRST.pattern,
    r"\d\d?[ -][a-z]{3,9}[ -]\d{2,4}",
    r"[a-z]{3,9} \d\d?, \d{4}",
    rf"\d\d?(st|nd|rd|th)?[-/. ]*{_MONTH}[-/, ]*\d\d(\d\d)?",
    rf"{_MONTH}[-/ ]\d\d?(st|nd|rd|th)?[-/, ]+\d{{4}}",
    rf"\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?",
)
_DATE = re.compile(
    rf"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?({'|'.join(_DATE_FORMATS)})(([ t:]|, )\d.*)?"
    r"|\d\d?:\d\d:\d\d|(19|20)\d\d-(0\d|1[0-2])"
)
_CODE = re.compile(r"(\D+)\d{3,}")
_NUMBER_PADDING = re.compile(r"(?<=[^\W\d_])[\s_.:#/-]*0*(?=\d)")  # between a letter and a number


def identifiers(table: Table) -> dict[int, str]:
    """The kind of each column that is no measurement. One with decimals is a measurement, whatever its name."""
    rows, levels, found = len(table.rows), table.levels, {}
    many = levels > min(10, rows // 2)
    is_large = table.whole & (np.fmin.reduce(table.numbers) > 5000)
    for i in np.flatnonzero(levels).tolist():
        name = table.plain_names[i]
        if _names_patients(table, i):
            found[i] = ID
        elif naming.ID.fullmatch(name) or (many[i] and naming.MAYBE_ID.fullmatch(name)):
            found[i] = ID if _has_id_sizes(table, i, is_named=True) else CODE
        elif (naming.INDEX.fullmatch(name) or not name) and (
            levels[i] == rows if i and not name.startswith("index level") else many[i]
        ):
            found[i] = COUNTER
        elif i in table.grid.date_columns or (is_large[i] and _holds_day_numbers(table, i)):
            found[i] = DATES
        elif table.textual[i] and (kind := _kind_of_text(table, i)):
            found[i] = kind

    # Without a telling name, whole numbers must stand out: measurements and genes can all differ, too.
    unique = np.flatnonzero(table.whole & (levels == rows))
    spans = np.ptp(table.numbers[:, unique], axis=0) + 1
    counters = unique[spans == rows].tolist() * (rows >= 10)
    first = int(table.present.any(axis=0).argmax())
    if first in unique and (steps := np.diff(table.numbers[:, first])).min(initial=1) > 0:
        counters += [first] * bool((rows >= 4 and steps.max() == 1) or (rows >= 20 and steps.mean() < 3))
    record_numbers = [i for i in long_numbers(table) if i == first or _repeats_exactly(table.numbers[:, i])]
    return dict.fromkeys(record_numbers, ID) | dict.fromkeys(counters, COUNTER) | found


def get_codes(table: Table, column: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Return the rank of each row's value in `column`, or -1 for a missing one. P007, P-007 and P7 are one value."""
    if not table.textual[column] and not (np.abs(table.numbers[rows, column]) >= 1e15).any():
        return pd.factorize(table.numbers[rows, column], sort=True)[0]
    values = table.categories(column)
    texts = [_NUMBER_PADDING.sub("", text) for text in values.categories.tolist()]
    return grouping.recode_values(texts, values.codes[rows])


def find_integer_part_codes(numbers: np.ndarray) -> np.ndarray | None:
    """Return the ranks of the integer parts of `numbers` if they may mean patient.visit, like 12.1 and 12.2."""
    hundredths = np.round(100 * numbers[np.isfinite(numbers)], 6)
    if (hundredths % 1).any() or not (hundredths % 100).all():
        return None
    return pd.factorize(np.floor(numbers), sort=True)[0]


def find_group_columns(table: Table, kinds: Mapping[int, str], rows: np.ndarray) -> tuple[list[int], list[int]]:
    """Return the ids that repeat in `rows`, in two lists: those that link rows, and those that are categories.

    The latter, such as a doctor's id, cut across the former and would chain most rows into one group.
    """
    groups = np.arange(len(rows))
    linking: list[int] = []
    crossing: list[int] = []
    columns = [i for i, kind in kinds.items() if kind == ID and table.levels[i] > 1]
    for column in sorted(columns, key=lambda i: (not _names_patients(table, i), -table.levels[i])):
        codes = get_codes(table, column, rows)
        joined = grouping.join_groups(groups, codes)
        if is_chained(joined, groups, codes) and not _names_patients(table, column):
            crossing.append(column)
        elif joined.max() < groups.max():
            linking.append(column)
            groups = joined
    return linking, crossing


def is_chained(joined: np.ndarray, *partitions: np.ndarray) -> bool:
    """Return whether the union `joined` has one group of most rows, which none of the `partitions` has."""
    largest = max(grouping.count_group_sizes(codes).max(initial=1) for codes in partitions)
    return bool(np.bincount(joined).max() > max(len(joined) / 2, 2 * largest))


def _names_patients(table: Table, column: int) -> bool:
    name = table.plain_names[column]
    return name == "id" or bool(table.levels[column] > 2 and naming.PATIENT.fullmatch(name))


def _has_id_sizes(table: Table, column: int, is_named: bool) -> bool:
    """Return whether a column that looks like an id is spread over the rows like one, and not like a category."""
    codes = get_codes(table, column)
    sizes = grouping.count_group_sizes(codes)
    if table.levels[column] == 1 or sizes.max(initial=1) == 1:
        return True
    if table.levels[column] < min(8, len(codes) // 2):
        return False
    has_many_values = is_named and grouping.compute_collision_rate(codes) < 1 / 35
    return bool(np.median(sizes) <= 5 or has_many_values or grouping.is_contiguous(codes))


def _holds_day_numbers(table: Table, column: int) -> bool:
    """Return whether large whole numbers are dates: 20240131, or a spreadsheet's day numbers under a date's name."""
    numbers = table.numbers[:, column]
    if naming.DATE.search(table.plain_names[column]):
        return True
    if not 19000101 <= np.nanmin(numbers) <= np.nanmax(numbers) <= 21001231:
        return False
    texts = numbers[np.isfinite(numbers)].astype(int).astype(str)
    return bool(pd.to_datetime(texts, format="%Y%m%d", errors="coerce").notna().all())


def _repeats_exactly(numbers: np.ndarray) -> bool:
    """Return whether long, unrounded numbers are equal far more often than they differ by 1, unlike measurements."""
    distinct, counts = np.unique(numbers[numbers % 10 > 0], return_counts=True)
    is_unrounded = 2 * counts.sum() > len(numbers)
    return bool(is_unrounded and (counts > 1).sum() >= 3 + 3 * (np.diff(distinct) == 1).sum())


def long_numbers(table: Table) -> list[int]:
    """Columns that look like record numbers: mostly of six digits or more, not rounded, and unlike the others."""
    columns = np.flatnonzero(table.whole & (table.levels * 5 >= len(table.rows)))
    values = table.numbers[:, columns]
    long = ((values >= 1e5).mean(axis=0) > 0.5) & ~(values < 0).any(axis=0)
    found = columns[long][(values[:, long] % 10 > 0).any(axis=0)].tolist()
    alone = len(found) <= 2 and len(columns) < 100  # in a matrix of counts, they are genes
    return [i for i in found if alone and not naming.MEASURE.search(table.plain_names[i])]


def _kind_of_text(table: Table, column: int) -> str | None:
    texts, cells = table.categories(column).categories.tolist(), table.present[:, column].sum()
    if 2 * sum(bool(_DATE.fullmatch(text)) for text in texts[:100]) > len(texts[:100]):
        return DATES
    varied = len(texts) > max(20, cells / 2) or len(texts) == cells >= 8
    if len(texts) < 8 or table.looks_numeric(column):
        return None
    if (varied or len(texts) > 20) and len({code[1] if (code := _CODE.fullmatch(t)) else t for t in texts}) == 1:
        return ID if _has_id_sizes(table, column, is_named=False) else CODE  # P001, P002, ...
    if varied:
        return ID if all(" " not in text and re.search(r"\d", text) for text in texts) else TEXT
    return None
