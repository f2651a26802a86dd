"""The CSV text of every table that the package writes."""

import re
from typing import Any

import pandas as pd

# Spreadsheets evaluate a cell that starts with one of these characters, unless it is a number or a lone sign.
_FORMULA = re.compile(r"\s*[=+\-@]")
_INERT = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)?")


def format_csv(table: pd.DataFrame, *, index: bool = False, header: bool = True) -> str:
    """Return `table` as CSV at full precision, with an apostrophe before any text that reads as a formula."""
    if index:
        table = table.reset_index(allow_duplicates=True, names=[name or "" for name in table.index.names])
    escaped = table.set_axis(range(table.shape[1]), axis=1)
    for column_index, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            column = escaped[column_index]
            replacements = {text: _escape_cell(text) for text in column.unique() if isinstance(text, str)}
            if any(text != replacement for text, replacement in replacements.items()):
                escaped[column_index] = pd.Series(
                    [replacements.get(cell, cell) for cell in column], column.index, object
                )
    names = [_escape_cell(name) for name in table.columns]
    return escaped.to_csv(index=False, header=names if header else False, lineterminator="\n")


def _escape_cell(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    text = re.sub(r"\r\n?", "\n", cell)  # the csv module would leave a carriage return unquoted, which ends the row
    return f"'{text}" if _FORMULA.match(text) and not _INERT.fullmatch(text) else text
