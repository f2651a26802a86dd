"""A table as it is shown, whatever the format."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

EMPTY = "-"


class Cell(NamedTuple):
    value: Any  # None if there is none
    text: str
    bold: bool = False

    @property
    def numeric(self) -> bool:
        return not isinstance(self.value, str)


@dataclass(frozen=True)
class Table:
    name: str  # of its files and its sheet
    title: str
    frame: pd.DataFrame  # its index names the rows
    notes: list[str] = field(default_factory=list)
    bold: pd.DataFrame | None = None
    number_format: str = ".4g"
    headings: Mapping[str, str] = field(default_factory=dict)  # shown for the names of columns, which CSV files keep

    @property
    def stubs(self) -> int:
        """The columns that name the rows."""
        return self.frame.index.nlevels

    @property
    def header(self) -> list[str]:
        return [self.headings.get(name, name) for name in map(str, (*self.frame.index.names, *self.frame.columns))]

    def rows(self) -> Iterator[list[Cell]]:
        """A row's name has no text where it repeats the one above."""
        bold = np.zeros(self.frame.shape, bool) if self.bold is None else self.bold.to_numpy()
        above: tuple[Any, ...] = ()
        for index, values, marks in zip(self.frame.index, self.frame.to_numpy(object), bold, strict=True):
            names = index if isinstance(index, tuple) else (index,)
            repeats = [names[: depth + 1] == above[: depth + 1] for depth in range(len(names) - 1)] + [False]
            above = names
            stubs = [Cell(name, "" if again else str(name)) for name, again in zip(names, repeats, strict=True)]
            yield stubs + [self._cell(value, bool(mark)) for value, mark in zip(values, marks, strict=True)]

    def _cell(self, value: Any, bold: bool) -> Cell:
        if pd.isna(value):
            return Cell(None, EMPTY)
        if isinstance(value, bool | np.bool_):
            value = "yes" if value else "no"
        if isinstance(value, str):
            return Cell(value, value, bold)
        return Cell(value, format(value, "," if isinstance(value, int | np.integer) else self.number_format), bold)


def side_by_side(widths: Mapping[int, int], room: float) -> list[list[int]]:
    """The columns in parts that fit the room. One that is too wide for it stands alone."""
    parts: list[list[int]] = []
    for column in widths:
        if not parts or sum(widths[each] for each in (*parts[-1], column)) > room:
            parts.append([])
        parts[-1].append(column)
    return parts
