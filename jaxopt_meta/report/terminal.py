"""A study's main table, as `bench` prints it."""

import pandas as pd

from jaxopt_meta.report import remarks, summaries
from jaxopt_meta.report.table import EMPTY
from jaxopt_meta.report.text import blocks, wrapped
from jaxopt_meta.study.tables import Study

BEST_MARK = "*"


def results_table(study: Study, width: int | None = None) -> str:
    """Best/Mean/STD for each dimension."""
    labels, parts = list(study.optimizers), []
    for dim, table in summaries.results_by_dim(study).items():
        body = list(table.rows())
        longest = max(len(row[0].text) for row in body)
        rows = [["", *(f"{label} " for label in labels)]]
        for name, statistic, *cells in body:
            marked = (cell.text + (BEST_MARK if cell.bold else " ") for cell in cells)
            rows.append([f"{name.text:<{longest}} {statistic.text}", *marked])
        sizes, runs = (each[each["dim"] == dim].groupby("optimizer") for each in (study.cells, study.runs))
        counts = {"Population": sizes["population"].first(), "Evaluations": runs["evaluations"].mean()}
        if (sizes["runs"].min() != study.settings.runs).any():
            counts["Fewest runs"] = sizes["runs"].min()
        for stub, by_label in counts.items():
            rows.append([stub, *(f"{EMPTY if pd.isna(n) else format(n, ',.0f')} " for n in by_label.reindex(labels))])
        title = remarks.setting(study, dim) + " The table shows errors." * summaries.shows_errors(study, None)
        parts += [wrapped([title], width), *blocks(rows, width)]
    tie = remarks.describe_ties(study)
    key = f"{BEST_MARK} lowest in its row, or within {tie} of it. Evaluations are the mean per run."
    return "\n\n".join(
        [*parts, wrapped([*remarks.describe_runs_below_optimum(study), key, *remarks.limits(study)], width)]
    )
