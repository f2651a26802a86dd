"""A study's descriptive tables, as DataFrames."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxopt_meta.errors import InvalidValueError, unknown
from jaxopt_meta.report import samples
from jaxopt_meta.report.table import Table
from jaxopt_meta.study.records import Complexity
from jaxopt_meta.study.tables import Study

STATISTICS = {"best": "Best", "worst": "Worst", "median": "Median", "mean": "Mean", "std": "STD"}


def shows_errors(study: Study, errors: bool | None) -> bool:
    """Papers print values, and the competitions errors."""
    unknowns = [name for (name, _), problem in study.problems.items() if problem.optimum is None]
    if errors and unknowns:
        raise InvalidValueError(
            f"The problem {unknowns[0]} has no known optimum, so it has no errors. Show values instead."
        )
    return study.settings.official is not None if errors is None else errors


def results(study: Study, statistics: Sequence[str] | None = None, errors: bool | None = None) -> pd.DataFrame:
    """The papers' layout: a row for each problem, dim and statistic, and a column for each optimizer.

    Args:
        statistics: Some of best, worst, median, mean and std. The default is best, mean and std, or all if official.
        errors: Whether to subtract the optima. The default is to do so if the study is official.
    """
    default = list(STATISTICS) if study.settings.official else ["best", "mean", "std"]
    names = list(dict.fromkeys(name.strip().lower() for name in statistics or default))
    for name in names:
        if name not in STATISTICS:
            raise InvalidValueError(unknown("statistic", name, STATISTICS))
    summary, labels = study.summary(shows_errors(study, errors)), list(study.optimizers)
    rows = {
        (*key, STATISTICS[name]): cells.set_index("optimizer")[name].reindex(labels).to_numpy()
        for key, cells in summary.groupby(["problem", "dim"], sort=False)
        for name in names
    }
    index = pd.MultiIndex.from_tuples(list(rows), names=["problem", "dim", "statistic"])
    return pd.DataFrame(list(rows.values()), index, labels)


def lowest(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    """Where a table of `results` holds the lowest of its row, or differs from that by rounding. A lone value is not."""
    values, least = table.to_numpy(), table.min(axis=1).to_numpy()[:, None]
    # An error or an STD hides the size of the values whose rounding it inherits.
    best = study.runs.groupby(["problem", "dim"])["best"].min()
    tolerances = [
        samples.compute_tolerance(study, row[:2], [best[row[:2]], minimum]).max()
        for row, minimum in zip(table.index, least[:, 0], strict=True)
    ]
    marked = values <= least + np.array(tolerances)[:, None]
    marked &= np.isfinite(values)
    return pd.DataFrame(marked & (table.count(axis=1).to_numpy()[:, None] > 1), table.index, table.columns)


def results_by_dim(
    study: Study, statistics: Sequence[str] | None = None, errors: bool | None = None
) -> dict[int, Table]:
    """`results` as it is shown: a table for each dimension, with short names and the lowest in bold."""
    table, names, shown = results(study, statistics, errors), samples.short_names(study), {}
    dims, title = table.index.unique("dim"), "Final errors" if shows_errors(study, errors) else "Final values"
    for dim in dims:
        own = table[table.index.get_level_values("dim") == dim]
        frame = own.droplevel("dim").rename(names, level="problem")
        shown[dim] = Table("results" + f"-d{dim}" * (len(dims) > 1), title, frame, [], lowest(study, own), ".4E")
    return shown


def evaluations(study: Study) -> pd.DataFrame:
    """The evaluations that a run spent, and the population at the start."""
    spent = study.runs.groupby(["optimizer", "dim"], sort=False)["evaluations"]
    table = spent.agg(runs="count", fewest="min", mean="mean", most="max").round().astype(int)
    return pd.DataFrame(table).join(study.cells.groupby(["optimizer", "dim"])["population"].first()).reset_index()


def runtime(study: Study) -> pd.DataFrame:
    """Seconds for all runs, with compilation apart. Imported entries have no times."""
    cells = study.cells.dropna(subset="run_seconds").groupby(["optimizer", "dim"], sort=False)
    table = cells[["compile_seconds", "run_seconds"]].sum()
    spent = study.runs.groupby(["optimizer", "dim"])["evaluations"].sum().reindex(table.index)
    table["seconds_per_run"] = table["run_seconds"] / cells["runs"].sum()
    table["ns_per_evaluation"] = 1e9 * table["run_seconds"] / spent
    return table.reset_index()


def runtime_by_problem(study: Study) -> pd.DataFrame:
    """Seconds per run, without compilation. Problems that shared a batch share its time equally."""
    cells = study.cells.dropna(subset="run_seconds")
    cells = cells.assign(seconds=cells["run_seconds"] / cells["runs"])
    return cells.pivot_table("seconds", ["problem", "dim"], "optimizer", sort=False).rename_axis(columns=None)


def complexity(study: Study) -> pd.DataFrame:
    """T0, T1 and T2 in seconds, and (T2 - T1) / T0."""
    table = pd.DataFrame(study.complexity, columns=list(Complexity._fields)).rename(
        columns={f"t{i}": f"T{i}" for i in "012"}
    )
    table.insert(5, "(T2 - T1) / T0", (table["T2"] - table["T1"]) / table["T0"])
    return table


def parameters(study: Study) -> pd.DataFrame:
    rows = [
        (label, each.algorithm, ", ".join(f"{name} = {value}" for name, value in each.parameters.items()) or "imported")
        for label, each in study.optimizers.items()
    ]
    return pd.DataFrame(rows, columns=["optimizer", "algorithm", "parameters"])


def functions(study: Study) -> pd.DataFrame:
    """What each problem is, its dimensions, its box and its optimum."""
    from jaxopt_meta.problems.definitions import described

    rows = []
    for (name, dim), problem in study.problems.items():
        sides = dict.fromkeys(f"[{low:g}, {high:g}]" for low, high in problem.bounds)
        box = ", ".join(f"{key}: {kind}" for key, kind in problem.space.items())
        box = box or (next(iter(sides)) if len(sides) == 1 else "differs by coordinate")
        what = described(problem.suite, problem.number) if problem.suite and problem.number else "user-defined"
        rows.append((name, what, box, problem.optimum, str(dim)))
    table = pd.DataFrame(rows, columns=["problem", "function", "range", "optimum", "dim"]).astype(
        {"optimum": "Float64"}
    )
    return table.groupby(list(table.columns[:4]), sort=False, dropna=False)["dim"].agg(", ".join).reset_index()
