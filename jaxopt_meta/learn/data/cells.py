"""What each cell holds: a number, a word or nothing."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.learn.data.grid import Grid

_MISSING = ("", "?", "na", "n/a", "n.a.", "nan", "<na>", "nat", "null", "\\n")
_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")  # of spreadsheets
# Missing among numbers, but possibly a category among words.
PLACEHOLDERS = ("-", "--", "\u2013", "\u2014", ".", "none", "unknown", "missing", "nd", "n.d.")
AMBIGUOUS_PLACEHOLDERS = ("none", "nd", "n.d.")  # among numbers, these may also mean 0
_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_WRITTEN = {
    mark: rf"^[+-]?((\d+|[1-9]\d{{0,2}}([{other} '\x{{2019}}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"
    for mark, other in (".,", ",.")
}


class Cells(NamedTuple):
    """Arrays of the grid's shape. A cell that is neither a number nor a word is missing."""

    numbers: np.ndarray  # NaN where there is none
    words: np.ndarray
    placeholders: np.ndarray  # the words that are among PLACEHOLDERS
    filled: np.ndarray  # anything is written there, if only a question mark


def interpret(grid: Grid, decimal: str | None, missing: Iterable[str], zero: Iterable[str] = ()) -> Cells:
    """`missing` and `zero` are the user's texts for a missing value and, among numbers, for 0."""
    if decimal not in (None, ".", ","):
        raise InvalidValueError(f"--decimal must be '.' or ',', not {decimal!r}.")
    markers = [marker.strip().lower() for marker in missing]
    plain = _matches(grid.cells, _PLAIN)
    if markers:
        plain &= ~_among(grid.cells, markers)
    numbers = np.full(len(plain), np.nan)
    numbers[plain] = grid.cells.filter(plain).cast(pa.float64()).to_numpy()

    # The other cells are few or repeat, except where the decimal mark is a comma. Each spelling is looked at once.
    doubtful = ~plain
    if decimal == "," or grid.separator == ";" or _matches(grid.cells.filter(doubtful), r"^\W*[\d.]*,\d").any():
        doubtful |= pc.match_substring(grid.cells, ".").to_numpy(zero_copy_only=False)
    encoded = grid.cells.filter(doubtful).dictionary_encode()
    spellings, codes = encoded.dictionary, encoded.indices.to_numpy()
    spellings = pc.replace_substring(pc.utf8_normalize(spellings, "NFKC"), "\u2212", "-")
    absent = _among(spellings, [*_MISSING, *_ERRORS, *markers])
    fits = {mark: _matches(spellings, pattern) & ~absent for mark, pattern in _WRITTEN.items()}
    if decimal is None:
        either = (fits["."] & fits[","] & _matches(spellings, "[.,]" if grid.separator == ";" else ","))[codes]
        points, commas = (fits["."] & ~fits[","]).sum(), (fits[","] & ~fits["."]).sum()
        if points == commas and either.any():
            cell = np.flatnonzero(doubtful)[either.argmax()]
            raise InvalidValueError(
                f"{grid.cells[cell].as_py()!r} in line {grid.lines[cell // grid.shape[1]]} of {grid.name} may have "
                "decimals or thousands. Give the decimal mark: --decimal . or --decimal ,"
            )
        decimal = "," if commas > points else "."
        grid.notes += ["Read commas as decimal marks."] * (decimal == ",")
    bare = pc.replace_substring_regex(spellings.filter(fits[decimal]), rf"[^\deE+{decimal}-]", "")
    values = np.full(len(spellings), np.nan)
    values[fits[decimal]] = pc.replace_substring(bare, ",", ".").cast(pa.float64()).to_numpy()
    numbers[doubtful] = values[codes]

    words, placeholders = np.isinf(numbers), np.zeros_like(plain)
    marked = [float(marker) for marker in markers if re.fullmatch(r"-?\d+(\.\d*)?", marker)]  # -999 is also -999.0
    numbers[words | np.isin(numbers, marked)] = np.nan
    words[doubtful] |= (~fits[decimal] & ~absent)[codes]
    placeholders[doubtful] = (_among(spellings, [*PLACEHOLDERS, *zero]) & ~absent)[codes]
    filled = pc.not_equal(grid.cells, "").to_numpy(zero_copy_only=False)
    return Cells(*(array.reshape(grid.shape) for array in (numbers, words, placeholders, filled)))


def is_missing_marker(text: str) -> bool:
    return text.lower() in (*_MISSING, *_ERRORS)


def fold(text: str, number: float = np.nan) -> str:
    """One spelling for a category. It depends on the cell alone, so that training and prediction agree."""
    if abs(number) < 1e15:  # longer codes lose digits as floats
        return f"{number + 0.0:.15g}"
    if len(pair := text.strip()) == 2 and pair.isalpha() and len(set(pair.lower())) == 1:
        return "".join(sorted(pair))  # a genotype: AA, Aa and aa differ
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'").split())
    return text.removesuffix(".") or text


def fold_text(text: str) -> str:
    """`fold` for a text from outside a table, such as an option or a folder's name, which may spell a number."""
    return fold(text, float(text) if re.fullmatch(r"[+-]?\d+(\.\d*)?", text) else np.nan)


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def _among(cells: pa.Array, texts: Iterable[str]) -> np.ndarray:
    return pc.is_in(pc.utf8_lower(cells), pa.array(texts, cells.type)).to_numpy(zero_copy_only=False)
