"""Tables as plain text."""

import math
import textwrap

from jaxopt_meta.report.table import Table, side_by_side


def plain(table: Table, width: int | None = None) -> str:
    cells = [table.header, *([cell.text for cell in row] for row in table.rows())]
    sizes = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rows = [
        [" ".join(map(str.ljust, row[: table.stubs], sizes)), *(f" {text}" for text in row[table.stubs :])]
        for row in cells
    ]
    parts = [wrapped([table.title], width), *blocks(rows, width), wrapped(table.notes, width)]
    return "\n\n".join(parts).rstrip()


def wrapped(lines: list[str], width: int | None) -> str:
    return "\n".join(textwrap.fill(line, width or len(line)) for line in lines)


def blocks(rows: list[list[str]], width: int | None) -> list[str]:
    """Columns that do not fit in `width` characters go on in a block below, beside the first again."""
    stub, *sizes = (max(map(len, column)) for column in zip(*rows, strict=True))
    groups = side_by_side({column: 1 + size for column, size in enumerate(sizes)}, (width or math.inf) - stub)
    return [
        "\n".join(
            " ".join([head.ljust(stub), *(cells[c].rjust(sizes[c]) for c in group)]).rstrip() for head, *cells in rows
        )
        for group in groups
    ]
