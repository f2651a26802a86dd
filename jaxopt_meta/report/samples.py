"""A study's final values in the forms that tables and tests start from, and what counts as a tie."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaxopt_meta.errors import InvalidValueError, unknown
from jaxopt_meta.report import ties
from jaxopt_meta.study.records import Key
from jaxopt_meta.study.tables import Study


def entered(study: Study) -> dict[Key, list[str]]:
    """The problems that have finished runs, each with the optimizers that made them."""
    found: defaultdict[Key, list[str]] = defaultdict(list)
    for label, name, dim in study.cells[["optimizer", "problem", "dim"]].itertuples(index=False):
        found[name, dim].append(label)
    return {key: found[key] for key in study.problems if key in found}


def by_problem(study: Study, keys: Sequence[Key] | None = None) -> dict[Key, dict[str, pd.Series]]:
    """The best values by run number, for each optimizer that has any on these problems; by default on all."""
    cells, present = study.runs.set_index("run").groupby(["optimizer", "problem", "dim"])["best"], entered(study)
    return {key: {label: cells.get_group((label, *key)) for label in present[key]} for key in keys or present}


def chosen(study: Study, problems: Sequence[str | Key] | None) -> list[Key]:
    """The problems with runs among these names or (name, dim) pairs; by default all."""
    keys = list(entered(study))
    wanted = [problems] if isinstance(problems, str) else problems or keys
    for each in wanted:
        if not any(each in (key, key[0]) for key in keys):
            raise InvalidValueError(unknown("problem", str(each), dict.fromkeys(name for name, _ in keys)))
    return [key for each in wanted for key in keys if each in (key, key[0])]


def titles(study: Study, keys: Sequence[Key]) -> list[str]:
    names, several = short_names(study), len({dim for _, dim in study.problems}) > 1
    return [names[name] + f", D = {dim}" * several for name, dim in keys]


def labels(study: Study) -> list[str]:
    """The optimizers that have finished runs."""
    return list(study.cells["optimizer"].unique())


def control_of(study: Study, control: str | None) -> str:
    """The named optimizer, in any letter case, or the first."""
    known = labels(study)
    if not known:
        raise InvalidValueError("The study has no finished run yet.")
    matches = [label for label in known if control is None or label.lower() == control.lower()]
    if not matches:
        raise InvalidValueError(unknown("control", str(control), known))
    return control if control in matches else matches[0]


def groups(study: Study) -> dict[str, list[Key]]:
    """The sets of problems that are compared across. One function at two dimensions is no independent evidence."""
    keys = list(entered(study))
    dims = list(dict.fromkeys(dim for _, dim in keys))
    if len(dims) > 1 and len({name for name, _ in keys}) == len(keys):
        return {"all": keys}
    return {f"D = {dim}": [key for key in keys if key[1] == dim] for dim in dims}


def means(study: Study) -> dict[str, pd.DataFrame]:
    """Problems x optimizers for each of the `groups`, with ties merged in each row, and NaN for no run."""
    table = study.summary().pivot(index=["problem", "dim"], columns="optimizer", values="mean")[labels(study)]
    rows = [merge_ties(study, key, row) for key, row in zip(table.index, table.to_numpy(), strict=True)]
    table[:] = np.reshape(rows, table.shape)
    return {group: table.loc[keys].dropna(axis=1, how="all") for group, keys in groups(study).items()}


def short_names(study: Study) -> dict[str, str]:
    """F5 for cec2017-f5, if the study has one suite only."""
    one_suite = len({problem.suite for problem in study.problems.values()} - {None}) == 1
    names = {
        name: f"F{each.number}" if each.number and one_suite else name for (name, _), each in study.problems.items()
    }
    return names if len(set(names.values())) == len(names) else {name: name for name in names}


def compute_tolerance(study: Study, key: Key, values: ArrayLike) -> np.ndarray:
    """Return the difference from each of a problem's values that is a tie: rounding, or its suite's threshold."""
    return np.maximum(study.get_error_threshold(key), ties.compute_rounding(values, study.settings.dtype))


def merge_ties(study: Study, key: Key, values: np.ndarray) -> np.ndarray:
    return ties.merge_ties(values, compute_tolerance(study, key, values))


def find_runs_below_optimum(study: Study) -> dict[Key, pd.DataFrame]:
    """Return the rows of `study.runs` that lie below their problem's declared optimum by more than rounding."""
    found = {}
    negative = study.runs[study.runs["error"] < 0]
    for key in dict.fromkeys(zip(negative["problem"], negative["dim"], strict=True)):
        runs = negative[(negative["problem"] == key[0]) & (negative["dim"] == key[1])]
        # Terms as large as the early values can cancel at the optimum and leave their rounding.
        history = study.history(runs["optimizer"].iloc[0], *key).to_numpy()
        scale = np.abs(history[np.isfinite(history)]).max()
        if len(below := runs[runs["error"] < -compute_tolerance(study, key, scale)]):
            found[key] = below
    return found
