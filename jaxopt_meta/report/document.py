"""A report as it is shown, whatever it is about and whatever the format."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from matplotlib.figure import Figure

from jaxopt_meta.report.table import Table


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    draw: Callable[[], Figure]


@dataclass(frozen=True)
class Section:
    title: str
    items: list[Table | Picture]

    def prefixed(self, prefix: str, title: str) -> "Section":
        """For a report that holds several."""
        items = [replace(item, name=f"{prefix}-{item.name}") for item in self.items]
        titled = [replace(i, title=f"{i.title}, {title}") if isinstance(i, Table) else i for i in items]
        return Section(f"{self.title}, {title}", titled)


@dataclass(frozen=True)
class Contents:
    title: str
    findings: list[str]
    limits: list[str]
    sections: list[Section]
    references: list[str] = field(default_factory=list)
    notice: str = ""  # stands on every table and figure
    notes: list[str] = field(default_factory=list)  # follow the limits on the page, but not in a terminal
    headline: Table | None = None  # precedes the findings in a terminal


def filled(sections: Mapping[str, Iterable[Table | Picture]]) -> list[Section]:
    """Sections by their titles, without the tables and the sections that are empty."""
    return [
        Section(title, shown)
        for title, items in sections.items()
        if (shown := [item for item in items if isinstance(item, Picture) or not item.frame.empty])
    ]
