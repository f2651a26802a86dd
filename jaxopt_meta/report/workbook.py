"""Tables as a spreadsheet, with numbers as numbers and users' text as text."""

import io
import math
from collections.abc import Iterable

from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter
from openpyxl.workbook.child import INVALID_TITLE_REGEX

from jaxopt_meta.report.table import Cell, Table

_LONGEST_NAME = 31  # of a sheet that Excel opens


def workbook(tables: Iterable[Table]) -> bytes:
    """A sheet for each table, with its title and notes below it."""
    book, bold = Workbook(), Font(bold=True)
    del book[book.sheetnames[0]]
    for table in tables:
        sheet = book.create_sheet(_sheet_name(table.name, book.sheetnames))
        rows = [[Cell(name, name, True) for name in table.header], *table.rows()]
        for column, cells in enumerate(zip(*rows, strict=True), 1):
            sheet.column_dimensions[get_column_letter(column)].width = min(
                70, 3 + max(len(each.text) for each in cells)
            )
        rows += [[], *([Cell(text, text)] for text in (table.title, *table.notes))]
        for row, entries in enumerate(rows, 1):
            for column, entry in enumerate(entries, 1):
                if entry.value is None:
                    continue
                cell = sheet.cell(row, column)
                if entry.numeric and math.isfinite(entry.value):
                    cell.value = entry.value
                    if "E" in entry.text:
                        cell.number_format = "0.0000E+00"
                else:
                    cell.value = ILLEGAL_CHARACTERS_RE.sub(" ", str(entry.value))
                    cell.data_type, cell.quotePrefix = "s", True  # not a formula, even after an edit
                if entry.bold:
                    cell.font = bold
        sheet.freeze_panes = f"{get_column_letter(table.stubs + 1)}2"
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def _sheet_name(name: str, taken: list[str]) -> str:
    """A table's name can hold that of a user's file. One that is cut short may end in its sheet's number."""
    short, number = INVALID_TITLE_REGEX.sub("-", name)[:_LONGEST_NAME], f"-{len(taken) + 1}"
    return short[: _LONGEST_NAME - len(number)] + number if short in taken else short
