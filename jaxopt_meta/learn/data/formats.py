"""Delimited text, ARFF, xlsx, Parquet and DataFrames, each read into a grid."""

import csv
import io
import lzma
import re
import statistics
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from bs4.dammit import UnicodeDammit

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.learn.data.arff import read_arff
from jaxopt_meta.learn.data.grid import Grid
from jaxopt_meta.learn.data.limits import check_size
from jaxopt_meta.learn.data.unpack import ZIP, open_zip, unpack

# Tried in order, after a byte-order mark. A table has too few words for statistical detectors, which misread UTF-8.
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
# Excel's built-in East Asian and Thai date formats, which openpyxl reads as numbers.
_LOCALE_DATE_FORMATS = {*range(27, 37), *range(50, 59), *range(71, 82)}
_DAMAGE = (EOFError, OSError, SyntaxError, NotImplementedError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def read_grid(path: Path, sheet: str | int | None, encoding: str | None) -> Grid:
    name = path.name
    try:
        content = unpack(path)
        if content.startswith(ZIP):
            return _workbook(name, content, sheet)
        if sheet is not None:
            raise InvalidValueError(f"{name} is not a workbook. Leave out --sheet.")
        if content.startswith(b"PAR1") and b"\0" in content:
            return _parquet(name, content)
    except (*_DAMAGE, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InvalidValueError(
            f"Cannot read {name}: {cause.rstrip('.')}. Check the file, or save it again."
        ) from error

    content = content if len(content) > 3 else b"\n"  # the decoder logs a warning about empty text
    decoded = UnicodeDammit(content, [encoding] if encoding else [], user_encodings=_ENCODINGS)
    text = decoded.unicode_markup or ""
    if (encoding and len(decoded.tried_encodings) > 1) or text.count("\0", 0, 1000) > 2:
        raise InvalidValueError(
            f"{name} is not text in {encoding or 'UTF-8 or Windows-1252'}, nor xlsx or Parquet. "
            "Save it as CSV or xlsx, or name its encoding with --encoding."
        )
    text = text.lstrip("\ufeff").rstrip("\x1a").replace("\0", "")
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    first = next((line.strip() for line in lines if line.strip()[:1] not in ("", "%")), "")
    is_arff = first.lower().startswith(("@relation", "@attribute"))
    grid = read_arff(name, lines) if is_arff else _delimited(name, lines)
    if decoded.original_encoding in _ENCODINGS[1:] and not encoding:
        grid.notes.append(f"Read the text as {decoded.original_encoding}. If letters look wrong, set --encoding.")
    return grid


def convert_frame(frame: pd.DataFrame) -> Grid:
    """Return the grid of a DataFrame, so that its cells are interpreted like those of a file."""
    cells = frame.to_numpy(object)
    rows = (["" if missing else str(cell) for cell, missing in zip(row, pd.isna(row), strict=True)] for row in cells)
    return replace(Grid.from_rows("the DataFrame", enumerate(rows, 1)), names=list(map(str, frame.columns)))


def _split(name: str, lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    check_size(name, cells=sum(line.count(separator) + 1 for line in lines[1:] if line) * (separator != " "))
    # Strict, because a quote that is never closed would swallow the rows after it.
    trimmed = (line.strip(" ") + "\n" for line in lines)
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            if row:
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InvalidValueError(
            f"Line {line} of {name} has a stray quote or an overlong cell. Correct that line."
        ) from error


def _delimited(name: str, lines: list[str]) -> Grid:
    if declared := re.fullmatch(r'"?sep=([^"])"?[,; ]*', lines[0], re.IGNORECASE):
        separator, lines = declared[1], ["", *lines[1:]]
    else:
        sample = [re.sub(r'"[^"]*"', "x", line.strip(" ")) for line in lines[:60] if line.strip()] or [""]

        def agreement(separator: str) -> int:
            counts = [line.count(separator) for line in reversed(sample)]
            return counts.count(usual) if (usual := statistics.mode(counts)) else 0

        separator = max("\t;|,", key=agreement)  # in a tie, commas are decimal marks
        if not agreement(separator):
            separator = " " if all(" " in line for line in sample[len(sample) // 2 :]) else ","
    return replace(Grid.from_rows(name, _split(name, lines, separator)), separator=separator)


def _workbook(name: str, content: bytes, sheet: str | int | None) -> Grid:
    import openpyxl

    def read(page: Any) -> Grid:
        page.reset_dimensions()  # the stored ones are often wrong
        rows = enumerate(page.iter_rows(values_only=True), 1)
        filled = ((line, row) for line, row in rows if row.count(None) < len(row))
        grid = Grid.from_rows(name, ((line, ["" if v is None else str(v) for v in row]) for line, row in filled))
        grid.lengths[:] = grid.shape[1]  # empty cells are not stored, so no row is short
        return grid

    open_zip(name, content)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, never values
        try:
            book: Any = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        except KeyError as error:
            raise zipfile.BadZipFile("a part of the workbook is missing") from error
        locale_styles = {i for i, style in enumerate(book._cell_styles) if style.numFmtId in _LOCALE_DATE_FORMATS}
        book._date_formats = {*book._date_formats, *locale_styles}
        pages = book.worksheets
        if sheet is None:
            chosen = [page for page in pages if page.sheet_state == "visible"]
        else:
            chosen = [page for page in pages if page.title.casefold() == str(sheet).casefold()]
            chosen = chosen or [page for number, page in enumerate(pages, 1) if str(number) == str(sheet)]
        grids = {page.title: read(page) for page in chosen}
    tables = [title for title, grid in grids.items() if min(grid.shape) > 1] or list(grids)[:1]
    if len(tables) != 1:
        cause = "several sheets with tables" if tables else f"no sheet {sheet!r}"
        titles = ", ".join(map(repr, tables or [page.title for page in pages]))
        raise InvalidValueError(f"{name} has {cause}. Choose with --sheet from: {titles}.")
    return replace(grids[tables[0]], notes=[f"Read the sheet {tables[0]!r}."] * (len(pages) > 1))


def _parquet(name: str, content: bytes) -> Grid:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(pa.BufferReader(content))
    about = file.metadata
    size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
    check_size(name, size=size, cells=about.num_rows * about.num_columns)
    table = file.read(use_threads=False)
    rows, width = table.shape
    if nested := [field.name for field in table.schema if pa.types.is_nested(field.type)]:
        raise InvalidValueError(f"Column {nested[0]!r} of {name} holds lists or records. Save one value per cell.")
    chunks = [chunk.cast(pa.large_string()) for column in table.columns for chunk in column.chunks]
    cells = pa.chunked_array(chunks, pa.large_string()).combine_chunks()
    cells = cells.take(np.arange(rows * width).reshape(width, rows).T.ravel()).fill_null("")
    nominal = frozenset(i for i, field in enumerate(table.schema) if pa.types.is_dictionary(field.type))
    lines = np.arange(1, rows + 1)
    return Grid(name, pc.utf8_trim_whitespace(cells), lines, np.full(rows, width), table.column_names, nominal)
