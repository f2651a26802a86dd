"""The commands that work on a study's folder and run no search."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import jaxopt_meta as jm
from jaxopt_meta.cli import output, process


class Format(StrEnum):
    OFFICIAL = "official"
    IOHANALYZER = "iohanalyzer"


def export(
    folder: Annotated[Path, Argument(metavar="DIR", help="A study's folder.")],
    format: Annotated[Format, Option(case_sensitive=False, help="The organisers' files, or IOHanalyzer's CSV.")],
    out: Annotated[Path | None, Option(help="[default: DIR/official or DIR/iohanalyzer.csv]")] = None,
) -> None:
    """Write a study in another program's format."""
    with output.mistakes():
        study = jm.load_study(folder)
        if format is Format.OFFICIAL:
            jm.export_official(study, out := out or folder / "official")
        else:
            jm.export_iohanalyzer(study, out := out or folder / "iohanalyzer.csv")
    typer.echo(
        f"Wrote {out}" + f", without {study.missing:,} runs that are not finished" * bool(study.missing), err=True
    )


def import_(
    folder: Annotated[Path, Argument(metavar="DIR", help="A study that was run with --official.")],
    sources: Annotated[list[Path], Argument(metavar="FILES...", help="Named like jSO_5_10.txt, or their folders.")],
    name: Annotated[str | None, Option(help="For the entry.  [default: the one that its files bear]")] = None,
    renumbered: Annotated[
        bool | None, Option("--renumbered/--not-renumbered", help="Whether CEC2017 files count 1 to 29 without F2.")
    ] = None,
) -> None:
    """Add a published entry's result files to a study, and print the table."""
    with output.mistakes():
        study, read, passed_over = jm.import_official(folder, sources, name=name, renumbered=renumbered)
    output.print_results(study)
    rest = f" {len(passed_over)} more are summaries, or for functions or dims that the study lacks." * bool(passed_over)
    typer.echo(f"Read {len(read)} result file{'s' * (len(read) > 1)}.{rest}", err=True)


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder of a bench, a tune or a select.")],
    control: Annotated[str | None, Option(help="The optimizer to test against.  [default: the first]")] = None,
    statistics: Annotated[
        str | None, Option(help="Some of best,worst,median,mean,std.  [default: best,mean,std; all if official]")
    ] = None,
    errors: Annotated[
        bool | None, Option("--errors/--values", help="Whether to subtract the optima.  [default: errors if official]")
    ] = None,
    out: Annotated[Path | None, Option(help="[default: DIR]")] = None,
) -> None:
    """Write a study's tables, statistics, figures and report.html, and print its findings."""
    process.spare_the_collector()

    from jaxopt_meta.learn.store import is_assessment
    from jaxopt_meta.report.write import contents_of

    if not is_assessment(folder):
        process.configure()  # the landscapes evaluate the functions
    with output.mistakes():
        made = contents_of(folder, control, statistics.split(",") if statistics else None, errors)
        output.deliver(made, out or folder)
