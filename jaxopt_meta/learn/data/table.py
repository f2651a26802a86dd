"""A file's rows under their column names, before any column has a role."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.learn.data import names as naming
from jaxopt_meta.learn.data.cells import AMBIGUOUS_PLACEHOLDERS, fold, fold_text, interpret, is_missing_marker
from jaxopt_meta.learn.data.grid import Grid
from jaxopt_meta.learn.data.layout import find_layout

# A number that cannot be read as it stands: with a bound, a unit, a currency, brackets or the wrong decimal mark.
_NEARLY_NUMBER = re.compile(r"[<>≤≥=~$€£( ]*[+-]?([.,]?\d[\d., ]*(e[+-]?\d+)?([^\d]{0,10}|[^\d]+/\D+\d?)|inf(inity)?)")


class Table:
    def __init__(
        self,
        grid: Grid,
        header: int | None,
        decimal: str | None,
        missing: Iterable[str],
        expected: Collection[str],
        zero: Iterable[str] = (),
    ) -> None:
        self._missing = {text.strip().lower() for text in missing}
        self._zero = {text.strip().lower() for text in zero}
        if both := self._missing & self._zero:
            raise InvalidValueError(f"{both.pop()!r} is in both --missing and --zero. Leave it out of one.")
        cells = interpret(grid, decimal, self._missing, self._zero)
        self.rows, names, titles, self.skipped = find_layout(grid, cells, header, expected)
        self.grid, self.name, self.notes = grid, grid.name, list(grid.notes)
        self.names = naming.distinct([name or f"Unnamed: {i}" for i, name in enumerate(names)])
        self.headed = not naming.NUMBERED.fullmatch(self.names[0])
        self.numbers, self.words, self.placeholders = (array[self.rows, : len(names)] for array in cells[:3])
        self.present = self.words | np.isfinite(self.numbers)
        self.textual = (self.words & ~self.placeholders).any(axis=0)
        self.textual |= self.words.any(axis=0) & np.isnan(self.numbers).all(axis=0)
        self._categories: dict[int, pd.Categorical[Any]] = {}
        self._verbatim: dict[int, set[str]] = {}
        if lines := titles + self.skipped:
            self.notes.append(
                f"Skipped as titles, units or totals: line{'s' * (len(lines) > 1)} {naming.listed(lines)}."
            )
        counts = Counter(names)
        self.repeated = {i: name for i, name in enumerate(names) if name and counts[name] > 1}
        if renamed := [self.names[i] for i, name in self.repeated.items() if self.names[i] != name]:
            self.notes.append(f"Numbered the repeats of column names: {naming.listed(renamed, 3)}.")

    def declare_categories(self, column: int, values: Collection[str]) -> None:
        """Read `column` as having the categories `values`, even those that differ only in case or look missing."""
        folded_counts = Counter(map(fold_text, set(values)))
        verbatim = {
            value
            for value in values
            if value
            and value.lower() not in self._missing
            and (is_missing_marker(value) or folded_counts[fold_text(value)] > 1)
        }
        if verbatim:
            matches = np.isin(self.text(column), list(verbatim))
            self._verbatim[column] = verbatim
            self.present[matches, column] = True
            self.words[matches, column] = True
            self.numbers[matches, column] = np.nan
            self.textual[column] = True

    def apply_declarations(self) -> None:
        """Read the nominal columns as the file declares them. Raise for a value that it does not declare."""
        for column, values in self.grid.declared_values.items():
            self.declare_categories(column, values)
            self.placeholders[np.isin(self.text(column), values), column] = False
            self.textual[column] |= (self.words[:, column] & ~self.placeholders[:, column]).any()
            is_declared = self.categories(column).isin([*values, *map(fold_text, values)])
            if (undeclared := self.present[:, column] & ~is_declared).any():
                row = undeclared.argmax()
                raise InvalidValueError(
                    f"Line {self.grid.lines[self.rows[row]]} of {self.name} has {self.text(column)[row][:40]!r}, which "
                    f"attribute {self.option(column)} does not declare. Correct it, or name that text with --missing."
                )

    @cached_property
    def plain_names(self) -> list[str]:
        return [naming.plain(name) for name in self.names]

    @cached_property
    def whole(self) -> np.ndarray:
        """(columns,) which hold whole numbers and nothing else."""
        return ~self.textual & ~(np.rint(self.numbers) != self.numbers).any(axis=0, where=~np.isnan(self.numbers))

    @cached_property
    def levels(self) -> np.ndarray:
        """(columns,) distinct values of texts and of whole numbers; 0 for other numbers."""
        ordered, levels = np.sort(self.numbers[:, self.whole], axis=0), np.zeros(len(self.names), int)
        levels[self.whole] = (np.diff(ordered, axis=0) > 0).sum(axis=0) + np.isfinite(ordered[0])
        levels[self.textual] = [len(self.categories(i).categories) for i in np.flatnonzero(self.textual).tolist()]
        return levels

    def find(self, option: str, column: str | int) -> int:
        """The column that an option names. A number is a place, counted from 1, unless a column has that name."""
        name = str(column).strip()
        if found := naming.locate([name], self.names):
            return found[name]
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        if naming.locate([name], self.grid.text(range(self.grid.shape[0]), [0]).ravel().tolist()):
            raise InvalidValueError(
                f"{option}: {name!r} is a row of {self.name}. Transpose it, so that each sample is a row."
            )
        choices = naming.listed(difflib.get_close_matches(name, self.names) or self.names, 12)
        remedy = f"Try {choices}" if self.headed else f"It has no header, so give a number from 1 to {len(self.names)}"
        raise InvalidValueError(f"{option}: {self.name} has no column {name!r}. {remedy}.")

    def option(self, column: int) -> str:
        """The column as it is typed after an option."""
        return repr(self.names[column]) if self.headed else str(column + 1)

    def text(self, column: int) -> np.ndarray:
        return self.grid.text(self.rows, [column]).ravel()

    def categories(self, column: int) -> pd.Categorical:
        if column not in self._categories:
            present = self.present[:, column]
            encoded = self.grid.take(self.rows[present], [column]).dictionary_encode()
            spelling, numbers = encoded.indices.to_numpy(), np.empty(len(encoded.dictionary))
            numbers[spelling] = self.numbers[present, column]
            verbatim = self._verbatim.get(column, ())
            folded = [
                text if text in verbatim else fold(text, number)
                for text, number in zip(encoded.dictionary.to_pylist(), numbers.tolist(), strict=True)
            ]
            order = {category: i for i, category in enumerate(sorted(set(folded)))}
            codes = np.full(len(present), -1)
            codes[present] = np.array([order[category] for category in folded], int)[spelling]
            self._categories[column] = pd.Categorical.from_codes(codes, pd.Index(list(order)))
        return self._categories[column]

    def looks_numeric(self, column: int) -> bool:
        """Whether a column with words was meant to hold numbers, going by its cells or by its distinct values."""
        values = self.categories(column)
        nearly = np.array([bool(_NEARLY_NUMBER.fullmatch(category)) for category in values.categories.tolist()])
        return bool(nearly.mean() > 0.5 or nearly[values.codes[values.codes >= 0]].mean() >= 0.5)

    def not_a_number(self, column: int, remedy: str, row: int | None = None) -> ValueError:
        if row is None:
            row = int((self.words[:, column] & ~self.placeholders[:, column]).argmax())
        return InvalidValueError(
            f"Column {self.option(column)} of {self.name} should hold numbers, but line "
            f"{self.grid.lines[self.rows[row]]} has {self.text(column)[row][:40]!r}. Correct it, or {remedy}."
        )

    def _read_numbers(self, columns: list[int], rows: np.ndarray | slice) -> np.ndarray:
        """Return the block of numbers, with 0 for the texts of --zero. Raise for a word that may be 0 or missing."""
        numbers = self.numbers[rows][:, columns]
        row_indices, column_indices = np.nonzero(self.placeholders[rows][:, columns])
        grid_rows = self.rows[rows][row_indices]
        cells = self.grid.cells.take(grid_rows * self.grid.shape[1] + np.array(columns, int)[column_indices])
        texts = pd.Index(cells.to_pylist(), dtype=str).str.lower()
        is_zero = texts.isin(self._zero)
        if (is_ambiguous := texts.isin(AMBIGUOUS_PLACEHOLDERS) & ~is_zero).any():
            first = is_ambiguous.argmax()
            raise InvalidValueError(
                f"Column {self.option(columns[column_indices[first]])} of {self.name} holds numbers, but line "
                f"{self.grid.lines[grid_rows[first]]} has {texts[first]!r}, which may mean a missing value or 0. "
                f"Pass --missing {texts[first]} or --zero {texts[first]}."
            )
        numbers[row_indices[is_zero], column_indices[is_zero]] = 0
        return numbers

    def frame(self, columns: Mapping[int, bool], rows: np.ndarray | slice = slice(None)) -> pd.DataFrame:
        """From whether each column is categorical. The numbers go in as one block, which keeps wide tables fast."""
        numeric = [i for i, categorical in columns.items() if not categorical]
        frame = pd.DataFrame(self._read_numbers(numeric, rows), columns=np.array(numeric, int), copy=False)
        if texts := {i: self.categories(i)[rows] for i, categorical in columns.items() if categorical}:
            used = {i: v if isinstance(rows, slice) else v.remove_unused_categories() for i, v in texts.items()}
            frame = pd.concat([frame, pd.DataFrame(used)], axis=1)[list(columns)]
        frame.columns = pd.Index([self.names[i] for i in columns])
        return frame
