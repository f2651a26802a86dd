"""Tables as Markdown."""

import re

from jaxopt_meta.report.table import Table


def markdown(table: Table) -> str:
    rows = list(table.rows())
    numeric = [i >= table.stubs and all(row[i].numeric for row in rows) for i in range(len(table.header))]
    lines = [list(map(_escape, table.header)), ["--:" if right else "---" for right in numeric]]
    lines += [[f"**{_escape(cell.text)}**" if cell.bold else _escape(cell.text) for cell in row] for row in rows]
    parts = [f"## {_escape(table.title)}", "\n".join(f"| {' | '.join(line)} |" for line in lines)]
    return "\n\n".join(parts + [_escape(note) for note in table.notes]) + "\n"


def _escape(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(text.split()))
