"""Printing tables, reports and mistakes."""

import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from jaxopt_meta.errors import InputError, SchedulerLostError

if TYPE_CHECKING:
    from jaxopt_meta.report.document import Contents
    from jaxopt_meta.study.tables import Study


@contextmanager
def mistakes() -> Iterator[None]:
    """Report invalid input and operating system errors by their message. Any other exception keeps its traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from error


@contextmanager
def stoppable(saved: bool = True) -> Iterator[None]:
    """After Ctrl-C or the loss of the dask scheduler, say whether the command resumes."""
    advice = "The same command resumes." if saved else "Nothing was saved. With --out, a stopped study resumes."
    try:
        yield
    except KeyboardInterrupt:
        typer.echo(f"\nStopped. {advice}", err=True)
        raise
    except SchedulerLostError as error:
        typer.echo(f"Error: {error}\n{advice}", err=True)
        raise typer.Exit(1) from error


def print_results(study: "Study") -> None:
    from jaxopt_meta.report.terminal import BEST_MARK, results_table

    table = results_table(study, terminal_width())
    typer.echo(re.sub(rf"\S+{re.escape(BEST_MARK)}", lambda cell: typer.style(cell[0], bold=True), table))


def deliver(report: "Contents", out: Path) -> None:
    """Print its gist, and write it."""
    from jaxopt_meta.report import text, write

    if report.headline:
        typer.echo(text.plain(report.headline, terminal_width()) + "\n")
    typer.echo("\n".join(filter(None, [report.notice, *report.findings, *report.limits])))
    page = write.write(report, out)
    typer.echo(f"Wrote {page}, and beside it tables.tex, tables.xlsx, tables.md, tables/ and figures/", err=True)


def terminal_width() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None
