"""Cells as text, which every format is turned into, so that all are interpreted alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxopt_meta.learn.data.limits import check_size

_BATCH = 100_000  # cells held as Python strings at once, which take ten times the memory


@dataclass(eq=False)
class Grid:
    """One flat Arrow array holds all cells, so the work does not depend on whether a table is wide or long."""

    name: str
    cells: pa.Array  # (rows * width,) row after row, trimmed; "" where empty
    lines: np.ndarray  # (rows,) the row's number in the file, from 1
    lengths: np.ndarray  # (rows,) fields before padding
    names: list[str] | None = None  # where the format declares them
    nominal: frozenset[int] = frozenset()  # columns that the format declares categorical
    declared_values: dict[int, list[str]] = field(default_factory=dict)  # of those, where the format lists them
    date_columns: frozenset[int] = frozenset()  # that the format declares
    label_last: bool = False  # by the format's convention
    separator: str = ""
    notes: list[str] = field(default_factory=list)

    @classmethod
    def from_rows(cls, name: str, rows: Iterable[tuple[int, Sequence[str]]]) -> Self:
        """From each row's number and fields."""
        lines, lengths, chunks, width = [], [], [], 0
        batch: list[str] = []
        for line, row in rows:
            lines.append(line)
            lengths.append(len(row))
            batch += row
            width = max(width, len(row))
            check_size(name, cells=(len(lines) - 1) * width)
            if len(batch) > _BATCH:
                chunks.append(pa.array(batch, pa.string()))
                batch = []
        cells, counts = pa.concat_arrays([*chunks, pa.array([*batch, ""], pa.string())]), np.array(lengths, np.int32)
        if (counts != width).any():
            within = np.arange(width) < counts[:, None]
            cells = cells.take(np.where(within.ravel(), within.cumsum(dtype=np.int32) - 1, len(cells) - 1))
        return cls(name, pc.utf8_trim_whitespace(cells[: len(lines) * width]), np.array(lines), counts)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.lines), len(self.cells) // max(len(self.lines), 1)

    def take(self, rows: Sequence[int] | np.ndarray, columns: Sequence[int] | np.ndarray) -> pa.Array:
        """A block of cells, row after row."""
        return self.cells.take(np.add.outer(np.asarray(rows, int) * self.shape[1], np.asarray(columns, int)).ravel())

    def text(self, rows: Sequence[int] | np.ndarray, columns: Sequence[int] | np.ndarray) -> np.ndarray:
        return self.take(rows, columns).to_numpy(zero_copy_only=False).reshape(len(rows), len(columns))
