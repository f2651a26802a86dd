"""What a report holds: findings, tables and figures, section by section."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from jaxopt_meta.errors import counted
from jaxopt_meta.optimizers import catalogue
from jaxopt_meta.optimizers.registry import REGISTRY
from jaxopt_meta.problems.cec import CECProblem
from jaxopt_meta.problems.definitions import SUITES
from jaxopt_meta.report import comparisons, remarks, samples, scores, summaries
from jaxopt_meta.report.document import Contents, Picture, filled
from jaxopt_meta.report.figures import curves, ranking, spreads, surfaces
from jaxopt_meta.report.findings import findings
from jaxopt_meta.report.table import Table
from jaxopt_meta.study.records import Key
from jaxopt_meta.study.tables import Study

_PANELS = 12  # on a sheet
_HEADINGS = {"problems": "dimension", "count": "problems", "a12": "A12", "p holm": "p, Holm", "cohens d": "Cohen's d"}
_SUITE = "{}: the organisers' technical report on single-objective bound-constrained optimization, and their code."
_METHODS = (
    "The tests are SciPy's: mannwhitneyu, wilcoxon, friedmanchisquare, permutation_test, monte_carlo_test and "
    "ttest_1samp. Rank tests of small samples with ties use the exact permutation distribution."
)


def contents(
    study: Study, control: str | None = None, statistics: Sequence[str] | None = None, errors: bool | None = None
) -> Contents:
    control, limits = samples.control_of(study, control), remarks.limits(study)
    ranks, across = comparisons.friedman(study), comparisons.signed_rank(study, control)
    per_problem = comparisons.rank_sum(study, control)
    sections: dict[str, Sequence[Table | Picture]] = {
        "Results": [*results_tables(study, statistics, errors), *_scores(study)],
        "Statistics": _statistics(study, control, ranks, across, per_problem),
        "Figures": _figures(study),
        "Cost": _costs(study),
        "Functions": [_table("functions", "The functions", summaries.functions(study), 1), *landscapes(study)],
        "Settings and versions": _settings(study),
    }
    return Contents(
        f"{counted(len(study.optimizers), 'optimizer')} on {counted(len(study.problems), 'problem')}",
        remarks.describe_runs_below_optimum(study) + findings(control, ranks, across, per_problem),
        limits,
        filled(sections),
        _references(study),
    )


def results_tables(study: Study, statistics: Sequence[str] | None, errors: bool | None) -> Iterator[Table]:
    notes = remarks.describe_runs_below_optimum(study)
    notes += [f"The lowest of each row is bold, with all that are within {remarks.describe_ties(study)} of it."]
    notes += ["One run has no STD."] * bool((study.cells["runs"] == 1).any()) + remarks.limits(study)
    for dim, table in summaries.results_by_dim(study, statistics, errors).items():
        yield dataclasses.replace(table, notes=[remarks.setting(study, dim), *notes])


def landscapes(study: Study) -> list[Picture]:
    functions = dict.fromkeys((each.suite, each.number) for each in study.problems.values())
    problems = [
        CECProblem(suite, number, SUITES[suite][number].dims[0]) for suite, number in functions if suite and number
    ]
    caption = "The functions at D = 2. Those that have no such version are cut through their shift vector at D = 10."
    return _sheets("landscapes", caption, surfaces.landscapes, problems)


def _scores(study: Study) -> Iterator[Table]:
    if suite := study.settings.official:
        frame = scores.official_score(study)
        count, full = frame.pop("count").max() if len(frame) else 0, scores.FULL[suite]
        notes = [f"Higher is better. It covers {count} of the {full} problems that the competition scored."]
        notes += ["Entries with other numbers of runs are scaled to the study's."] * (
            suite == "cec2022" and study.cells["runs"].nunique() > 1
        )
        yield _table("score", f"The {suite.upper()} score", frame, 1, notes, ".6g")


def _statistics(
    study: Study, control: str, ranks: pd.DataFrame, across: pd.DataFrame, per_problem: pd.DataFrame
) -> list[Table | Picture]:
    rule = f"Outcomes are those of {control}, two-sided at 0.05 after Holm's correction over its rivals."
    notes = [rule, f"Differences within {remarks.describe_ties(study)} count as ties.", *remarks.limits(study)]
    level = f"The counts are of problems on which the mean of {control} is lower, level and higher."
    bars = f"Mean ranks. The bars are corrected over all pairs, and the findings only over the rivals of {control}."
    pairs = comparisons.pairwise(study)
    names, wins = samples.short_names(study), comparisons.count_outcomes(study, per_problem)
    a12, d = f"A12 is the chance that a run of {control} beats one of the rival.", f"Positive t and d favour {control}."
    return [
        *[Picture("critical-difference", bars, partial(ranking.diagram, study, ranks, pairs))] * bool(len(ranks)),
        _table("friedman", "Friedman ranks", ranks, 2, ["Ranks are by mean value, and 1 is the best.", *notes[1:]]),
        _table("wins", "Wins, ties and losses by the rank-sum test", wins, 2, notes),
        _table("signed-rank", "Signed-rank test across the problems", across, 2, [level, *notes]),
        _table("rank-sum", "Rank-sum test on each problem", per_problem.replace({"problem": names}), 3, [a12, *notes]),
        _table(
            "paired-t",
            "Paired t-test and Cohen's d on each problem",
            comparisons.paired_t(study, control).replace({"problem": names}),
            3,
            [
                d,
                "Runs are paired by their numbers. Final values are seldom normal, so prefer the rank tests.",
                *notes[1:],
            ],
        ),
    ]


def _figures(study: Study) -> list[Picture]:
    keys = list(samples.entered(study))
    zero = f"Errors within {remarks.describe_ties(study)} of the optimum are drawn at 0."
    boxes = "Boxes span the quartiles and whiskers all finite values; the marker is the median."
    spans = dict.fromkeys(
        "from 1e4 down to 1e-8 on a suite's functions"
        if study.get_error_threshold(key)
        else "across the range that the runs cover on a user-defined problem"
        for key in keys
    )
    targets = f"The share of targets reached, over the problems, the runs and 61 errors {', and '.join(spans)}."
    return [
        *[Picture("ecdf", targets, partial(curves.ecdf, study))] * bool(curves.comparable(study)),
        *_sheets(
            "convergence",
            f"The median of the runs, between their quartiles. {zero}",
            partial(curves.convergence, study),
            keys,
        ),
        *_sheets("errors", f"{boxes} {zero}", partial(spreads.error_boxes, study), keys),
        *[Picture("stds", f"STDs over the problems. {boxes}", partial(spreads.std_boxes, study))]
        * (study.settings.runs > 1),
        *(exploration(study, keys) if study.settings.diversity else ()),
    ]


def exploration(study: Study, keys: list[Key]) -> list[Picture]:
    caption = "Exploration is the population's diversity in percent of the run's highest, and exploitation is the rest."
    return _sheets("exploration", caption, partial(curves.exploration, study), keys)


def _costs(study: Study) -> list[Table | Picture]:
    times = summaries.runtime(study)
    each = summaries.runtime_by_problem(study).rename(samples.short_names(study), level=0)
    batched = "Runs are made many at once, so a run alone would take longer."
    shared = "A program that optimizers share is charged to those that waited for it."
    method = (
        "T0 is a compiled scalar loop, T1 200,000 evaluations, and T2 the mean of five runs of as many, in seconds."
    )
    return [
        _table("evaluations", "Evaluations spent in a run", summaries.evaluations(study), 2),
        _table("runtime", "Runtime in seconds", times, 2, [batched, shared]),
        *[Picture("runtime", "Seconds for all runs.", partial(spreads.runtime_bars, study))] * bool(len(times)),
        Table(
            "runtime-by-problem",
            "Seconds per run",
            each,
            [batched, "Problems in one batch share its time equally."],
            None,
            ".3g",
        ),
        _table("complexity", "The competition's complexity measure", summaries.complexity(study), 2, [method]),
    ]


def _settings(study: Study) -> list[Table]:
    settings = {name: str(value) for name, value in study.settings.encode().items() if value is not None}
    return [
        _table("parameters", "The optimizers' parameters", summaries.parameters(study), 1),
        _table("settings", "Settings", pd.DataFrame(settings.items(), columns=["setting", "value"]), 1),
        *([_table("versions", "Devices and versions", study.origins, 1)] if len(study.origins) else []),
    ]


def _references(study: Study) -> list[str]:
    suites = dict.fromkeys(problem.suite for problem in study.problems.values())
    names = dict.fromkeys(
        each.algorithm for each in study.optimizers.values() if not (each.imported or each.fingerprint)
    )
    kinds = [REGISTRY[name] for name in names if name in REGISTRY]
    sources = [f"{catalogue.title(kind)}. {catalogue.source(kind)}" for kind in kinds]
    return [*(_SUITE.format(suite.upper()) for suite in suites if suite), *sources, _METHODS]


def _table(
    name: str, title: str, frame: pd.DataFrame, stubs: int, notes: Sequence[str] = (), digits: str = ".4g"
) -> Table:
    if "note" in frame and not frame["note"].any():
        frame = frame.drop(columns="note")
    frame = frame.rename(columns=lambda column: column.replace("_", " "))
    return Table(name, title, frame.set_index(list(frame.columns[:stubs])), list(notes), None, digits, _HEADINGS)


def _sheets(name: str, caption: str, draw: Callable[[list], Figure], panels: list) -> list[Picture]:
    parts = [panels[start : start + _PANELS] for start in range(0, len(panels), _PANELS)]
    return [Picture(name + f"-{n}" * (len(parts) > 1), caption, partial(draw, part)) for n, part in enumerate(parts, 1)]
