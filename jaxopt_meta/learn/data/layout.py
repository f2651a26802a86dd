"""Where the table is in a grid: its header, its rows, and the titles and totals around them."""

import re
import statistics
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from jaxopt_meta.errors import InvalidValueError, counted
from jaxopt_meta.learn.data import names as naming
from jaxopt_meta.learn.data.cells import Cells
from jaxopt_meta.learn.data.grid import Grid

_TOP = 50  # rows among which the header is sought
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average|median|sd|std)\W*", re.IGNORECASE)


class Layout(NamedTuple):
    rows: np.ndarray  # of the grid, that hold data
    names: list[str]  # "" for a column without one
    titles: list[int]  # lines above a header
    skipped: list[int]  # other lines that are neither empty nor data


def find_layout(grid: Grid, cells: Cells, header: int | None, expected: Collection[str]) -> Layout:
    """`expected` holds names that the caller looks for, which show the header where the values cannot."""
    rows = np.flatnonzero(cells.filled.any(axis=1))
    if not len(rows):
        raise InvalidValueError(f"{grid.name} has no rows of data. Check that it was saved completely.")
    if grid.names is not None:
        _check_lengths(grid, cells, rows, len(grid.names))
        return Layout(np.arange(grid.shape[0]), grid.names, [], [])

    late = rows[len(rows) // 2 :]  # surely data, but for a total
    words = cells.words & ~cells.placeholders
    numeric = np.isfinite(cells.numbers[late]).sum(axis=0) > words[late].sum(axis=0)
    if header is None or header == 0:
        start, headed = _find_start(grid, cells, rows, numeric, expected, decided=header == 0)
    elif isinstance(header, int) and 0 < header <= grid.lines[rows[-1]]:
        start, headed = int(np.searchsorted(grid.lines[rows], header)), True
    else:
        raise InvalidValueError(f"--header must be the number of a line of {grid.name}, or 0 for none, not {header!r}.")
    above, body, every = rows[:start], rows[start + headed :], np.arange(grid.shape[1])

    def is_remark(row: int) -> bool:
        """Units or a footnote: words where numbers belong, or one field on its own."""
        alone = grid.lengths[row] == 1 < grid.lengths[rows[start]] and words[row, 0]
        misplaced = words[row, numeric].any() and cells.words[row, numeric].sum() >= min(2, cells.filled[row].sum())
        return bool(alone or (misplaced and np.isnan(cells.numbers[row]).all()))

    def is_summary(row: int) -> bool:
        column = cells.filled[row].argmax()
        text = grid.text([row], [column]).item()
        return bool(_SUMMARY.fullmatch(text)) and (grid.text(body, [column]) == text).sum() == 1

    first, end = int(headed and len(body) > 1 and is_remark(body[0])), len(body)
    while end > first + 1 and (is_remark(body[end - 1]) or is_summary(body[end - 1])):
        end -= 1
    skipped, body = [*([] if headed else above), *body[:first], *body[end:]], body[first:end]
    if not len(body):
        raise InvalidValueError(f"{grid.name} has a header but no rows of data. If that line is data, set --header 0.")

    usual = body[grid.lengths[body] == statistics.mode(grid.lengths[body].tolist())]
    width = int(every[cells.filled[usual].any(axis=0)][-1]) + 1
    if headed:
        names = [" ".join(name.split()) for name in grid.text([rows[start]], every)[0, : grid.lengths[rows[start]]]]
        if len(names) == width - 1 and len(usual) == len(body) == len(set(grid.text(body, [0]).ravel())) > 2:
            names = ["", *names]  # R gives its row names no header
        while len(names) > width and not names[-1]:
            names.pop()
    else:
        names = naming.numbered(width)
    _check_lengths(grid, cells, body, len(names))
    return Layout(body, names, grid.lines[above].tolist() * headed, grid.lines[skipped].tolist())


def _find_start(
    grid: Grid, cells: Cells, rows: np.ndarray, numeric: np.ndarray, expected: Collection[str], decided: bool
) -> tuple[int, bool]:
    """The table's first row, and whether it is a header. A cell is a name if it is unlike its column."""
    width = grid.shape[1]
    columns = np.unique(np.r_[: min(width, 100), max(width - 100, 0) : width])
    text, top = grid.text(rows[:1000], columns), np.ix_(rows[:_TOP], columns)
    numeric, numbers, words = numeric[columns], cells.numbers[top], cells.words[top] & ~cells.placeholders[top]
    seen = np.array([list(map(Counter(column).get, column)) for column in text.T]).T  # how often each cell occurs
    categorical = ~numeric & ((seen > 1).mean(axis=0) > 0.5)
    recurs = (words & ~numeric & (seen[:_TOP] > 1)).sum(axis=1)
    like = (np.isfinite(numbers) & numeric).sum(axis=1) + recurs
    unlike = (words & (numeric | (categorical & (seen[:_TOP] == 1)))).sum(axis=1)

    filled = cells.filled[top].sum(axis=1)
    typical = np.median(filled[len(filled) // 2 :])
    data = (like > unlike) & (filled > 0.75 * typical)
    # A title fills few cells. A row of data with gaps still has as many fields as the others.
    gappy = (like > 0) & (unlike == 0) & (grid.lengths[rows[:_TOP]] == grid.lengths[rows[-1]])
    candidates = np.flatnonzero((2 * filled > typical) | data)
    start = int(min([candidates[0], *np.flatnonzero(gappy)[:1]]))
    if decided:
        return start, False
    candidates = candidates[candidates <= (data.argmax() if data.any() else _TOP)]
    known = {naming.plain(name) for name in expected if not name.isdigit()} - {""}
    for row in candidates.tolist():
        if known and known <= {naming.plain(cell) for cell in grid.text([rows[row]], range(width))[0]}:
            return row, True
    best = int(candidates[unlike[candidates].argmax()])
    if unlike[best] > like[best]:
        return best, True

    row = int(candidates[-1] if data.any() else start)
    values = numbers[row][np.isfinite(numbers[row])]
    if any(naming.LABEL.fullmatch(name) or naming.ID.fullmatch(name) for name in map(naming.plain, text[row])):
        return row, True
    if not like[row] and not len(values):
        return row, not (expected and all(map(naming.NUMBERED.fullmatch, expected)))
    if len(values) > 3 and values[0] == 0 and (np.diff(values[:100]) == 1).all():
        return row, True  # the default names of pandas
    if unlike[row] and not recurs[row] and not any(map(naming.NUMBERED.fullmatch, expected)):
        line = grid.lines[rows[row]]
        raise InvalidValueError(
            f"Line {line} of {grid.name} may be a header or data: it has numbers, but also "
            f"{text[row][words[row]][0]!r}. Set --header {line}, or --header 0 for none."
        )
    return start, False


def _check_lengths(grid: Grid, cells: Cells, rows: np.ndarray, width: int) -> None:
    """A row with too few or too many fields may have its values in the wrong columns."""
    wrong = rows[(grid.lengths[rows] < width) | cells.filled[rows, width:].any(axis=1)]
    if len(wrong):
        raise InvalidValueError(
            f"Line {grid.lines[wrong[0]]} of {grid.name} has {counted(grid.lengths[wrong[0]], 'field')}, "
            f"not {width:,}. Correct that line, and put quotes around cells that hold the separator."
        )
