"""From results to a report's files. Each kind of results imports its own part, so only a study waits for JAX."""

import dataclasses
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import jinja2

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.learn.store import is_assessment, load_assessment
from jaxopt_meta.report import images, latex
from jaxopt_meta.report.document import Contents, Picture
from jaxopt_meta.report.markdown import markdown
from jaxopt_meta.report.table import Table
from jaxopt_meta.report.workbook import workbook
from jaxopt_meta.study import files
from jaxopt_meta.study.csv_text import format_csv

if TYPE_CHECKING:
    from jaxopt_meta.study.tables import Study

Source: TypeAlias = "Study | str | PathLike[str]"


def write_report(
    study: Source,
    out: str | PathLike[str] | None = None,
    *,
    control: str | None = None,
    statistics: Sequence[str] | None = None,
    errors: bool | None = None,
) -> Path:
    """Write a study's tables, figures and report.html, and return the page's path. It runs no search.

    Args:
        study: A `Study`, or the folder of one, of a `tune` or of a `select`.
        out: The folder to write to; by default the study's.
        control: The optimizer that the others are tested against; by default the first.
        statistics: Some of best, worst, median, mean and std. The default is best, mean and std, or all if official.
        errors: Whether the main table subtracts the optima. The default is to do so if the study is official.
    """
    directory = out
    if directory is None:
        directory = study if isinstance(study, str | PathLike) else study.directory
    if directory is None:
        raise InvalidValueError("This study was not stored, so give `out`, the directory for the report.")
    return write(contents_of(study, control, statistics, errors), Path(directory))


def contents_of(source: Source, control: str | None, statistics: Sequence[str] | None, errors: bool | None) -> Contents:
    if isinstance(source, str | PathLike) and is_assessment(source):
        from jaxopt_meta.report.learning import contents as learning

        if (control, statistics, errors) != (None, None, None):
            raise InvalidValueError(
                f"control, statistics and errors are for a study, which {source} is not. Leave them out."
            )
        return learning.contents(load_assessment(source))

    from jaxopt_meta.report.contents import contents
    from jaxopt_meta.study.store import load_study

    return contents(load_study(source) if isinstance(source, str | PathLike) else source, control, statistics, errors)


def write(report: Contents, out: Path) -> Path:
    items, notice = [item for section in report.sections for item in section.items], [*filter(None, [report.notice])]
    tables = [dataclasses.replace(item, notes=notice + item.notes) for item in items if isinstance(item, Table)]
    pictures = [item for item in items if isinstance(item, Picture)]
    _prepare(out / "tables", [table.name for table in tables], (".csv", ".tex"))
    _prepare(out / "figures", [picture.name for picture in pictures], (".png", ".pdf"))
    fragments = list(map(latex.fragment, tables))
    for table, fragment in zip(tables, fragments, strict=True):
        frame = table.frame.assign(notice=report.notice) if report.notice else table.frame
        files.write(out / "tables" / f"{table.name}.csv", format_csv(frame, index=True).encode())
        files.write(out / "tables" / f"{table.name}.tex", fragment.encode())
    files.write(out / "tables.tex", latex.document(fragments).encode())
    files.write(out / "tables.md", "\n".join(map(markdown, tables)).encode())
    files.write(out / "tables.xlsx", workbook(tables))
    drawn = images.save(pictures, report.notice, out / "figures")
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    files.write(out / "report.html", templates.get_template("page.html").render(report=report, images=drawn).encode())
    return out / "report.html"


def _prepare(folder: Path, names: list[str], suffixes: tuple[str, ...]) -> None:
    """Remove what the last report wrote and this one will not, so that no paper goes on using an outdated file."""
    folder.mkdir(parents=True, exist_ok=True)
    listing = folder / ".written"
    outdated = set(listing.read_bytes().decode().splitlines() if listing.exists() else ()) - set(names)
    for path in list(folder.iterdir()):
        if path.stem in outdated and path.suffix in suffixes:
            path.unlink()
    files.write(listing, "\n".join(names).encode())
