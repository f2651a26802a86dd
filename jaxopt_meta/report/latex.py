"""Tables as booktabs LaTeX for pdflatex."""

import re
import unicodedata
from collections.abc import Iterable

from jaxopt_meta.report.table import Cell, Table, side_by_side

_PREAMBLE = r"""% Run pdflatex twice: the first pass only measures the columns.
\documentclass{article}
\usepackage[T1]{fontenc}
\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}
\usepackage[a4paper,landscape,margin=15mm]{geometry}
\usepackage{array,booktabs,longtable}
\begin{document}
"""
_LINE = 165  # characters across a page; columns past it go on in a further table
_WRAPPED = 60  # characters in a column of text
_ESCAPES = {char: f"\\{char}" for char in "&%$#_{}"} | {char: f"{{{char}}}" for char in "[]*,!?"}
_ESCAPES |= {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
}
_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
_LATIN = re.compile("[ -~\u00c0-\u0125\u0128-\u0137\u0139-\u013e\u0141-\u0148\u014a-\u0165\u0168-\u017e]")
_GREEK_CAPITALS = ("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Upsilon", "Phi", "Psi", "Omega")


def document(fragments: Iterable[str]) -> str:
    return _PREAMBLE + "\n".join(fragments) + "\\end{document}\n"


def fragment(table: Table) -> str:
    """Needs the packages array, booktabs and longtable."""
    rows = [[Cell(name, name) for name in table.header], *table.rows()]
    widths = [max(len(cell.text) for cell in column) for column in zip(*rows, strict=True)]
    taken = {column: min(width, _WRAPPED) + 2 for column, width in enumerate(widths)}
    stubs = list(range(table.stubs))
    room = _LINE - sum(taken.pop(column) for column in stubs)
    parts = side_by_side(taken, room)
    return "".join(_longtable(table, n, len(parts), rows, widths, stubs + part) for n, part in enumerate(parts, 1))


def escape(text: str) -> str:
    """Characters that pdflatex's fonts lack appear as their code points."""
    return re.sub(r"(?<=-)(?=-)", "{}", "".join(map(_character, text))).replace("{,} ", ", ")


def _character(char: str) -> str:
    if _LATIN.match(char):
        return _ESCAPES.get(char, char)
    if greek := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(char, "")):
        name = greek[2].replace("LAMDA", "LAMBDA").title()
        if "\u03b1" <= char <= "\u03c9" and name != "Omicron":
            return f"\\ensuremath{{\\{name.lower()}}}"
        if name in _GREEK_CAPITALS:
            return f"\\ensuremath{{\\{name}}}"
    return " " if char.isspace() else f"{{[U+{ord(char):04X}]}}"


def _longtable(
    table: Table, part: int, parts: int, rows: list[list[Cell]], widths: list[int], columns: list[int]
) -> str:
    def line(row: list[Cell]) -> str:
        return " & ".join(f"\\textbf{{{escape(row[i].text)}}}" if row[i].bold else escape(row[i].text) for i in columns)

    def alignment(i: int) -> str:
        if widths[i] > _WRAPPED:
            return r">{\raggedright\arraybackslash}p{90mm}"
        return "r" if i >= table.stubs and all(row[i].numeric for row in rows[1:]) else "l"

    title = table.title + f" ({part} of {parts})" * (parts > 1)
    label = "tab:" + re.sub(r"[^A-Za-z0-9]+", "-", table.name) + f":{part}" * (part > 1)
    head = f"\\toprule\n{line(rows[0])} \\\\\n\\midrule"
    body = []
    grouped = 1 < max(map(len, "".join("x" if row[0].text else " " for row in rows[1:]).split("x"))) + 1 <= 12
    for row, following in zip(rows[1:], [*rows[2:], None], strict=True):  # a group stays on one page
        goes_on = following is not None and not following[0].text
        body.append(
            line(row) + (r" \\*" if goes_on and grouped else r" \\" + r"\addlinespace" * (grouped and bool(following)))
        )
    lines = [
        r"{\footnotesize\setlength{\tabcolsep}{4pt}\setlength{\LTcapwidth}{\textwidth}",
        f"\\begin{{longtable}}{{{''.join(map(alignment, columns))}}}",
        f"\\caption{{{escape(' '.join([f'{title}.', *table.notes]))}}}\\label{{{label}}} \\\\",
        f"{head}\n\\endfirsthead\n{head}\n\\endhead\n\\bottomrule\n\\endfoot",
        *body,
        "\\end{longtable}}\n",
    ]
    return "\n".join(lines)
