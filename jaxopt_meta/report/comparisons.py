"""Statistical comparisons of a study's optimizers, as DataFrames.

The control is the first optimizer unless named. An outcome is the control's: win, tie or loss at 0.05 after Holm's
correction. A figure that does not exist is left empty, with the reason under `note`.
"""

import itertools
import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from jaxopt_meta.report import samples, significance
from jaxopt_meta.report.significance import ALPHA, Test
from jaxopt_meta.study.tables import Study

TOO_FEW_RUNS = "too few runs ever to be significant"
TOO_FEW_PROBLEMS = "too few problems differ ever to be significant"
_VERDICT = ["p", "p_holm", "outcome", "note"]


def rank_sum(study: Study, control: str | None = None) -> pd.DataFrame:
    """Wilcoxon's rank-sum test on each problem, corrected over that problem's rivals, with the effect size A12."""
    rows = []
    for key, pairs in _pairs(study, control).items():
        tests = [significance.rank_sum(ours.to_numpy(), theirs.to_numpy()) for ours, theirs in pairs.values()]
        verdicts = _verdicts(tests, TOO_FEW_RUNS)
        rows += [
            (*key, rival, test.share, *verdict) for rival, test, verdict in zip(pairs, tests, verdicts, strict=True)
        ]
    return pd.DataFrame(rows, columns=["problem", "dim", "optimizer", "a12", *_VERDICT])


def paired_t(study: Study, control: str | None = None) -> pd.DataFrame:
    """The paired t-test on each problem, pairing runs by number, and Cohen's d. Positive favours the control."""
    rows: list[dict[str, Any]] = []
    for (name, dim), pairs in _pairs(study, control).items():
        tested: list[dict[str, Any]] = []
        for rival, (ours, theirs) in pairs.items():
            row: dict[str, Any] = {"problem": name, "dim": dim, "optimizer": rival, "note": ""}
            rows.append(row)
            a, b = (sample.to_numpy() for sample in ours.align(theirs, join="inner"))
            if len(a) < 2:
                row["note"] = "needs two runs of each"
            elif not np.isfinite([*ours, *theirs]).all():
                row["note"] = "a run found no finite value"
            else:
                row["t"], row["p"] = significance.paired_t(a, b)
                row["cohens_d"] = significance.cohens_d(ours.to_numpy(), theirs.to_numpy())
                row["note"] = "all pairs differ alike, so p is the sign test's" * np.isinf(row["t"]).item()
                tested.append(row)
        for row, adjusted in zip(tested, significance.holm([row["p"] for row in tested]), strict=True):
            row["p_holm"] = adjusted
    numbers = ["t", "p", "p_holm", "cohens_d"]
    table = pd.DataFrame(rows, columns=["problem", "dim", "optimizer", *numbers, "note"])
    return table.astype(dict.fromkeys(numbers, "Float64"))


def signed_rank(study: Study, control: str | None = None) -> pd.DataFrame:
    """Wilcoxon's signed-rank test on the problems' means, corrected over the rivals, and counts of lower means."""
    control, rows = samples.control_of(study, control), []
    for group, means in samples.means(study).items():
        pairs = {
            rival: means[[control, rival]].dropna().to_numpy().T
            for rival in means
            if control in means and rival != control
        }
        pairs = {rival: pair for rival, pair in pairs.items() if pair.size}
        verdicts = _verdicts([significance.signed_rank(*pair) for pair in pairs.values()], TOO_FEW_PROBLEMS)
        for (rival, (a, b)), verdict in zip(pairs.items(), verdicts, strict=True):
            rows.append((group, rival, (a < b).sum(), (a == b).sum(), (a > b).sum(), *verdict))
    return pd.DataFrame(rows, columns=["problems", "optimizer", "lower", "level", "higher", *_VERDICT])


def wins(study: Study, control: str | None = None) -> pd.DataFrame:
    """On how many problems the control wins, ties and loses against each rival, by `rank_sum`."""
    return count_outcomes(study, rank_sum(study, control))


def count_outcomes(study: Study, tests: pd.DataFrame) -> pd.DataFrame:
    """`wins`, from a table of `rank_sum` that is at hand."""
    rows = []
    for group, keys in samples.groups(study).items():
        own = tests[[key in keys for key in zip(tests["problem"], tests["dim"], strict=True)]] if len(tests) else tests
        for rival, outcomes in own.groupby("optimizer", sort=False)["outcome"]:
            rows.append((group, rival, *((outcomes == outcome).sum() for outcome in ("win", "tie", "loss"))))
    return pd.DataFrame(rows, columns=["problems", "optimizer", "wins", "ties", "losses"])


def friedman(study: Study) -> pd.DataFrame:
    """Mean ranks by the problems' means, lowest first, over the `count` problems that all have, and Friedman's p."""
    rows = []
    for group, table in samples.means(study).items():
        means = table.dropna()
        if len(means) and means.shape[1] > 1:
            ranks = stats.rankdata(means, axis=1)
            # At best, every problem on which they differ puts them in the same order.
            least = math.exp(math.lgamma(means.shape[1] + 1) * min(0, 1 - (np.ptp(ranks, axis=1) > 0).sum()))
            p, note = significance.friedman(ranks), TOO_FEW_PROBLEMS * (least >= ALPHA)
            ranked = pd.Series(ranks.mean(axis=0), means.columns).sort_values(kind="stable")
            rows += [(group, label, rank, len(means), p, note) for label, rank in ranked.items()]
    return pd.DataFrame(rows, columns=["problems", "optimizer", "mean_rank", "count", "p", "note"])


def pairwise(study: Study) -> pd.DataFrame:
    """The signed-rank test of every pair, over the problems that all have, corrected over the pairs."""
    rows = []
    for group, table in samples.means(study).items():
        means = table.dropna()
        pairs = list(itertools.combinations(means, 2)) if len(means) else []
        tests = [significance.signed_rank(means[a].to_numpy(), means[b].to_numpy()) for a, b in pairs]
        rows += [
            (group, *pair, *verdict) for pair, verdict in zip(pairs, _verdicts(tests, TOO_FEW_PROBLEMS), strict=True)
        ]
    return pd.DataFrame(rows, columns=["problems", "optimizer", "rival", *_VERDICT])


def _pairs(study: Study, control: str | None) -> dict[tuple[str, int], dict[str, tuple[pd.Series, pd.Series]]]:
    """The control's runs and each rival's on every problem, with ties merged."""
    control, found = samples.control_of(study, control), {}

    def merge_ties(key: tuple[str, int], ours: pd.Series, theirs: pd.Series) -> tuple[pd.Series, pd.Series]:
        both = samples.merge_ties(study, key, np.concatenate([ours, theirs]))
        return pd.Series(both[: len(ours)], ours.index), pd.Series(both[len(ours) :], theirs.index)

    for key, cells in samples.by_problem(study).items():
        if control in cells:
            found[key] = {rival: merge_ties(key, cells[control], cells[rival]) for rival in cells if rival != control}
    return found


def _verdicts(tests: list[Test], too_small: str) -> list[tuple[float, float, str, str]]:
    adjusted, least = significance.holm([test.p for test in tests]), significance.holm([test.least_p for test in tests])
    return [
        (test.p, p, "tie" if p >= ALPHA else "win" if test.share > 0.5 else "loss", too_small * bool(best >= ALPHA))
        for test, p, best in zip(tests, adjusted, least, strict=True)
    ]
