"""An experiment's claims with their verdicts, and its report on both protocols."""

from importlib import resources
from typing import Any

import pandas as pd

from jaxopt_meta.papers.experiment import Experiment
from jaxopt_meta.papers.verdicts import RULE, judge
from jaxopt_meta.report.document import Contents, Section
from jaxopt_meta.report.table import Table

QUICK = "A shortened run (--quick). It reproduces nothing and gives no verdicts."
_FAIR = "The columns that start with fair are under the fair protocol, and the others under the paper's."
_COLUMNS = ["subject", "metric", "paper", "measured", "verdict", "low", "high", "fair_measured", "fair_verdict", "note"]
_SHARED = "Functions"  # the section that is the same under both protocols


def claims_table(claims: pd.DataFrame) -> Table:
    """With the claims' notes numbered below it."""
    marks = {note: f"({number})" for number, note in enumerate(filter(None, claims["note"].unique()), 1)}
    frame = claims.assign(note=claims["note"].replace(marks)).set_index(["subject", "metric"])
    notes = [RULE, _FAIR, *(f"{mark} {note[0].upper()}{note[1:]}." for note, mark in marks.items())]
    shown = frame if marks else frame.drop(columns="note")
    return Table("claims", "The paper's claims", shown, notes, None, ".6g", {c: c.replace("_", ", ") for c in _COLUMNS})


def judged(name: str, experiment: Experiment, results: dict[str, Any], quick: bool) -> pd.DataFrame:
    with resources.files(__package__).joinpath("claims.csv").open() as file:
        stated = pd.read_csv(file, dtype=str)
    rows = []
    for subject, metric, paper in stated[stated["experiment"] == name].iloc[:, 1:].itertuples(index=False):
        measures = [experiment.measure(each, subject, metric) for each in results.values()]
        own, fair = (judge(paper, measures[place]) for place in (0, -1))
        words = ["none: a quick run" if quick else verdict.words for verdict in (own, fair)]
        both = own.measured, words[0], own.low, own.high, fair.measured, words[1]
        rows.append((subject, metric, paper, *both, measures[0].note))
    return pd.DataFrame(rows, columns=_COLUMNS)


def contents(
    title: str, experiment: Experiment, results: dict[str, Any], claims: pd.DataFrame, quick: bool
) -> Contents:
    reports = {each: experiment.report(own) for each, own in results.items()}
    titles = {"paper": "the paper's protocol", "fair": experiment.fair or "equal evaluations"}
    findings, sections = list[str](), list[tuple[int, Section]]()
    for each, report in reports.items():
        verdicts = claims["verdict" if each == "paper" else "fair_verdict"]
        tally = f"{(verdicts == 'reproduced').sum()} of the paper's {len(claims)} claims are reproduced."
        tally += f" {(verdicts == 'not testable').sum()} are not testable." * bool((verdicts == "not testable").any())
        findings += [f"{titles[each].capitalize()}: {line}" for line in [tally] * (not quick) + report.findings]
        for place, section in enumerate(report.sections):
            if section.title != _SHARED or each == "fair":
                sections.append((place, section if section.title == _SHARED else section.prefixed(each, titles[each])))
    gaps = experiment.gaps(*results.values()) if all(results.values()) and experiment.fair else []
    return Contents(
        title,
        findings,
        list(dict.fromkeys([*experiment.flaws, *(line for report in reports.values() for line in report.limits)])),
        [
            Section("Claims", [claims_table(claims), *gaps]),
            *(section for _, section in sorted(sections, key=lambda pair: pair[0])),
        ],
        list(dict.fromkeys([f"{experiment.paper}.", *reports["fair"].references])),
        f"{QUICK * quick} {reports['fair'].notice}".strip(),
    )
