"""Reading a table of numbers as competitors saved it."""

import csv
import math
import re
from pathlib import Path

import numpy as np

from jaxopt_meta.errors import InvalidValueError

_LARGEST_BYTES = 10_000_000
# Words at the start of a line, such as "Error when FEs = " or "FEterm,". Infinity and NaN are values.
_ROW_LABEL = re.compile(r'(?:"?(?!(?:inf|infinity|nan?)\b)(?:[^\W\d]|[=#])[^\s,;]*[\s,;]+)*', re.IGNORECASE)


def read_numbers(path: Path) -> np.ndarray:
    """Read a table of numbers, without its lines of text, the run numbers above it and the words before its rows."""
    if path.stat().st_size > _LARGEST_BYTES:
        raise InvalidValueError(f"{path} is over {_LARGEST_BYTES // 10**6} MB, so it is not a result file.")
    rows = {}
    has_label = {}
    for number, line in enumerate(path.read_text("utf-8-sig", errors="replace").splitlines(), 1):
        unlabelled = _ROW_LABEL.sub("", line.strip(), count=1)
        label_length = len(line.strip().removesuffix(unlabelled).split())
        if values := _parse_row(unlabelled, label_length, f"{path}, line {number}"):
            rows[number] = values
            has_label[number] = label_length > 0
    if not rows:
        raise InvalidValueError(f"{path} holds no table of numbers. Save it as plain UTF-8 text.")
    first, top = next(iter(rows.items()))
    if len(rows) > 1 and is_numbering(top):
        del rows[first]
    width = max(map(len, rows.values()))
    last = max(rows)
    if has_label[last] and len(rows[last]) == width - 1:  # "FEterm" below a column of checkpoints
        rows[last].insert(0, 0.0)
    if short := [number for number, values in rows.items() if len(values) < width]:
        raise InvalidValueError(
            f"{path}, line {short[0]}: {len(rows[short[0]])} numbers, where other lines have {width}."
        )
    return np.array(list(rows.values()))


def is_numbering(values: list[float]) -> bool:
    """Whether two or more values count from 0 or from 1."""
    return len(values) > 1 and values in (list(range(len(values))), list(range(1, len(values) + 1)))


def _parse_row(line: str, label_length: int, location: str) -> list[float]:
    """Return the numbers of a line that followed `label_length` words, or none for a line of text."""
    cells = re.split(r"\s*,\s+|\s*;\s*|\s+", line)
    cells = next(csv.reader([line.replace("\0", "")]), []) if len(cells) == 1 else cells
    cells = [cell for cell in (cell.strip('" ') for cell in cells) if cell.strip(",")]
    values = [_number(cell.rstrip(",")) for cell in cells]
    invalid = [cell for cell, value in zip(cells, values, strict=True) if not value > -math.inf]
    is_mostly_text = 2 * (len(values) - len(invalid)) <= len(values) + label_length
    if is_mostly_text and (invalid or len(values) < 3):
        return []
    if invalid:
        raise InvalidValueError(f"{location}: {invalid[0]!r} is not a finite number.")
    if (grouped := [cell for cell in cells if "," in cell.rstrip(",")]) and re.search(r"\d\.\d", line):
        raise InvalidValueError(f"{location}: {grouped[0]!r} is ambiguous. Remove thousands separators.")
    return values


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan
