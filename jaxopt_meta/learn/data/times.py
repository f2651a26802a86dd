"""The order of a table's rows in time."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.learn.data.dependence import Dependence, NeighbourIndex
from jaxopt_meta.learn.data.table import Table

_WINDOW_FRACTIONS = (0.04, 0.08)  # of the rows, on either side
_TIMESTAMP_RANGES = ((30_000, 55_000), (5e8, 2.5e9), (5e11, 2.5e12))  # days, seconds and milliseconds
_MAX_TIMESTAMP_COLUMNS = 5
YEAR_FIRST = re.compile(
    r"((?:19|20)\d\d)[_年년] ?(0?[1-9]|1[0-2])[_月월] ?([0-3]?\d)(?!\d)[日일]?"
)  # pandas lacks these
_COLON_BEFORE_TIME = re.compile(r"(?<=\d{4}):(?=\d\d:)")  # as in SAS's 31JAN2024:08:30:00
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)([ T,].*)?")


def find_timestamp_columns(table: Table, columns: Collection[int]) -> list[int]:
    """Return those of `columns` whose whole numbers all lie in the range of day numbers or of Unix times."""
    found = np.zeros(len(table.names), bool)
    for low, high in _TIMESTAMP_RANGES:
        found |= ((table.numbers >= low) & (table.numbers <= high)).all(axis=0, where=table.present)
    found &= table.whole & (table.levels > 20)
    return [column for column in np.flatnonzero(found).tolist() if column in columns][:_MAX_TIMESTAMP_COLUMNS]


def rank_times(table: Table, column: int, rows: np.ndarray) -> list[np.ndarray]:
    """Return the ranks in time of `rows` (-1 if unknown) under each reading of `column`: 01/02/2024 has two."""
    if not table.textual[column]:
        return [pd.factorize(table.numbers[rows, column], sort=True)[0]]
    codes, texts = pd.factorize(table.text(column)[rows])
    readings = []
    for spellings in dict.fromkeys(tuple(_spell_iso(text, day_first) for text in texts) for day_first in (False, True)):
        times = pd.to_datetime(pd.Series(spellings), errors="coerce", utc=True, format="mixed")
        readings.append(pd.factorize(times, sort=True)[0][codes])
    unknown_counts = [np.count_nonzero(ranks < 0) for ranks in readings]
    best = [ranks for ranks, count in zip(readings, unknown_counts, strict=True) if count == min(unknown_counts)]
    return best[:1] if np.array_equal(best[0], best[-1]) else best


def _spell_iso(text: str, day_first: bool) -> str:
    """Put the year first in a date of three numbers. Return an empty string if the month would exceed 12."""
    text = _COLON_BEFORE_TIME.sub(" ", YEAR_FIRST.sub(r"\1-\2-\3", text))
    match = _YEAR_LAST.fullmatch(text)
    if not match:
        return text
    day, month = map(int, match.group(1, 2) if day_first else match.group(2, 1))
    year = int(match[3])
    if year < 100:
        year += 1900 if year >= 69 else 2000  # as in POSIX
    return f"{year}-{month:02}-{day:02}{match[4] or ''}" if month <= 12 else ""


def read_times(table: Table, column: int, rows: np.ndarray) -> np.ndarray:
    """Return the rank in time of each of `rows`. Raise if `column` leaves one in doubt."""
    readings = rank_times(table, column, rows)
    if len(readings) > 1:
        readings = [ranks for ranks in readings if (np.diff(ranks) >= 0).all() or (np.diff(ranks) <= 0).all()]
    if len(readings) != 1:
        raise InvalidValueError(
            f"The dates in column {table.option(column)} of {table.name} may start with the day or with the month. "
            "Write them as 2024-01-31."
        )
    if (readings[0] < 0).any():
        row = rows[readings[0].argmin()]
        raise InvalidValueError(
            f"--split time needs a time for every row, but line {table.grid.lines[table.rows[row]]} of {table.name} "
            f"has {table.text(column)[row]!r} in column {table.option(column)}. Correct it, or change --time."
        )
    return readings[0]


def has_sorted_column(x: np.ndarray) -> bool:
    """Return whether a column of `x` changes mostly in one direction, as a sort key does."""
    steps = np.diff(x, axis=0)
    increase_counts = (steps > 0).sum(axis=0)
    decrease_counts = (steps < 0).sum(axis=0)
    reversal_counts = np.minimum(increase_counts, decrease_counts)
    return bool((np.maximum(increase_counts, decrease_counts) > 3 * (reversal_counts + 1)).any())


def measure_serial_dependence(index: NeighbourIndex, ranks: np.ndarray, excluded_columns: np.ndarray) -> Dependence:
    """Measure whether rows depend on those that are close to them in the order `ranks`.

    `excluded_columns` masks the columns of `index` that hold the time itself.
    """
    positions = pd.Series(ranks).where(ranks >= 0).rank().to_numpy(np.float32)
    lags = np.abs(positions[index.queries, None] - positions)
    windows = (max(2.0, fraction * len(ranks)) for fraction in _WINDOW_FRACTIONS)
    results = (index.measure_dependence(lags <= window, excluded_columns) for window in windows)
    return max(results, key=lambda evidence: (evidence.leaks, evidence.optimism))
