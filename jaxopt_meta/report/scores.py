"""The two competitions' scores. Higher is better."""

import itertools

import numpy as np
import pandas as pd
from scipy import stats

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.report import samples, ties
from jaxopt_meta.study.official.rules import FLOOR
from jaxopt_meta.study.tables import Study

_WEIGHTS = {10: 0.1, 30: 0.2, 50: 0.3, 100: 0.4}
FULL = {"cec2017": 4 * 29, "cec2022": 2 * 12}  # problems in a whole entry


def official_score(study: Study) -> pd.DataFrame:
    """The score of the study's competition, best first, over the `count` problems that all its optimizers have."""
    if study.settings.official is None:
        raise InvalidValueError("The competitions' scores need a study that was run under the official rules.")
    runs = study.runs[study.runs["problem"] != "cec2017-f2"]
    runs = runs[runs.groupby(["problem", "dim"])["optimizer"].transform("nunique") == len(samples.labels(study))]
    if runs.empty:
        return pd.DataFrame(columns=["optimizer", "score", "count"])
    table = _cec2017(runs) if study.settings.official == "cec2017" else _cec2022(runs, study.settings.runs)
    table["count"] = runs.groupby(["problem", "dim"]).ngroups
    return table.sort_values("score", ascending=False, kind="stable").reset_index()


def _cec2017(runs: pd.DataFrame) -> pd.DataFrame:
    """Up to 50 for the weighted sum of mean errors, and 50 for that of their ranks."""
    errors = runs.pivot_table("error", ["problem", "dim"], "optimizer", sort=False)
    ranks = stats.rankdata([ties.merge_ties(row, FLOOR) for row in errors.to_numpy()], axis=1)
    weights = errors.index.get_level_values("dim").map(_WEIGHTS).to_numpy(float)
    table = pd.DataFrame({"error_sum": weights @ errors.to_numpy(), "rank_sum": weights @ ranks}, errors.columns)
    return table.assign(score=50 * (table.min() / table).mask(table == table.min(), 1).sum(axis=1))


def _cec2022(runs: pd.DataFrame, count: int) -> pd.DataFrame:
    """The rivals' runs that each run beats, as if all had `count`: solved ones by FEterm, the rest by error."""
    pooled = runs.assign(order=np.where(runs["error"] == 0, -1 / runs["evaluations"], runs["error"]))
    points = pd.Series(0.0, pd.Index(runs["optimizer"].unique(), name="optimizer"))
    for _, problem in pooled.groupby(["problem", "dim"]):
        orders = {str(label): own.to_numpy() for label, own in problem.groupby("optimizer")["order"]}
        for label, rival in itertools.permutations(orders, 2):
            ours, theirs = orders[label], orders[rival]
            beaten = stats.rankdata([*theirs, *ours])[: len(theirs)].sum() - len(theirs) * (len(theirs) + 1) / 2
            points[label] += beaten * count**2 / (len(ours) * len(theirs))
    return points.to_frame("score")
