"""The tables of an assessment."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from jaxopt_meta.learn import metrics
from jaxopt_meta.learn.assessment import Assessment, Name
from jaxopt_meta.report import significance
from jaxopt_meta.report.table import Table

TITLES = {"f1": "F1", "auc": "AUC", "mcc": "MCC", "mse": "MSE"}
_NAMES = ["optimizer", "model"]


def title(metric: str) -> str:
    return TITLES.get(metric, metric.replace("_", " ").capitalize())


def spell_metric(metric: str) -> str:
    """Return the metric's name inside a sentence."""
    return TITLES.get(metric, metric.replace("_", " "))


def get_unit(metric: str) -> tuple[int, str]:
    """Return the factor by which a metric is shown, and its unit."""
    return (1, "") if metric in ("mcc", "log_loss") else (100, "%")


def format_score(metric: str, value: float) -> str:
    factor, unit = get_unit(metric)
    return f"{factor * value:.{1 if unit else 3}f}"


def spaced(frame: pd.DataFrame) -> dict[str, str]:
    """Headings without underscores."""
    return {name: name.replace("_", " ") for name in frame.columns}


def label(assessment: Assessment, name: Name) -> str:
    """As short as tells it from the others."""
    optimizer, model = name
    several = len({model for optimizer, model in assessment.entries if optimizer != "none"}) > 1
    return model if optimizer == "none" else f"{optimizer}, {model}" if several else optimizer


def scores(assessment: Assessment) -> Table:
    summary = assessment.summary.set_index([*_NAMES, "metric"])
    cells = []
    for (_, _, metric), values in zip(summary.index, summary.to_numpy(), strict=True):
        mean, low, high = (format_score(metric, value) for value in values)
        cells.append(f"{mean} ({low}{'-' if get_unit(metric)[1] else ' to '}{high})")
    texts = pd.Series(cells, summary.index).where(summary["mean"].notna())
    frame = pd.DataFrame(texts.unstack()).reindex(list(assessment.entries))
    frame = frame[assessment.summarised_metrics].rename(columns=title)
    units = "In %" if get_unit(assessment.metric)[1] else f"In %, except for {spell_metric(assessment.metric)}"
    if assessment.command == "select":
        frame["Features"] = assessment.metrics.groupby(_NAMES)["features"].mean().replace(0, np.nan)
    classes = assessment.classes
    notes = [
        f"{assessment.methods[0]} {units}, as means over the splits, with 95% intervals for the choice of "
        "test samples.",
        f"The positive class is {classes[1]}; recall is sensitivity."
        if len(classes) == 2
        else "Classes count equally.",
    ]
    return Table("scores", f"Test scores on {assessment.name}", frame.rename_axis(columns=None), notes, None, ".5g")


def spreads(assessment: Assessment) -> Table:
    grouped = assessment.metrics.groupby(_NAMES, sort=False)
    names = dict.fromkeys([assessment.metric, *metrics.ALL])
    means = [{title(name): float(assessment.mean(entry, name)) for name in names} for entry in assessment.entries]
    frame = pd.DataFrame(means, pd.MultiIndex.from_tuples(assessment.entries, names=_NAMES))
    frame.insert(1, "Its STD", grouped[assessment.metric].std())
    frame["Splits"] = grouped.size()
    notes = ["As fractions. MSE is that of the probabilities, which of two classes is the Brier score."]
    return Table("means", "Means over the splits", frame, notes)


def brief(chosen: dict[str, Any]) -> dict[str, Any]:
    """A search's settings, with the number of its features for their names."""
    return {name: len(value) if name == "features" else value for name, value in chosen.items()}


def settings(assessment: Assessment) -> Table:
    rows = []
    for outcome in itertools.chain(*assessment.searched.values()):
        own = brief(outcome.settings) | {
            "cost": outcome.cost,
            "evaluations": outcome.evaluations,
            "seconds": outcome.seconds,
        }
        rows.append({"optimizer": outcome.optimizer, "model": outcome.model, "split": outcome.split} | own)
    notes = [
        "The cost is what the search minimised, on rows that guided it, so it is no estimate of the error. Seconds "
        "include compilation, and a candidate that an earlier optimizer met on the same split is not scored again."
    ]
    frame = pd.DataFrame(rows, dtype=object).set_index([*_NAMES, "split"])
    return Table("settings", "What each search chose", frame, notes, headings=spaced(frame))


def by_split(assessment: Assessment) -> pd.DataFrame:
    """The chosen metric, with a column for each optimizer and model."""
    return assessment.metrics.pivot(index="split", columns=_NAMES, values=assessment.metric)[list(assessment.entries)]


def by_optimizer(assessment: Assessment) -> pd.DataFrame:
    """The searches' values of the chosen metric, with a row for each model and split."""
    searched = assessment.metrics.dropna(subset="evaluations")
    values = searched.pivot(index=["model", "split"], columns="optimizer", values=assessment.metric)
    return values[searched["optimizer"].unique()].round(12)


def paired(assessment: Assessment) -> Table:
    """Each model under the first optimizer, against the other models, itself under the others, and the baselines."""
    values, searched, rows = by_split(assessment), list(assessment.searched), []
    tested = np.mean([len(outcome.rows) for outcome in assessment.outcomes])
    factor, _ = get_unit(assessment.metric)
    losses = factor * (values if assessment.metric == "log_loss" else 1 - values)  # lower is better
    for own in (name for name in searched if name[0] == searched[0][0]):
        others = [name for name in searched[searched.index(own) + 1 :] if name[0] == own[0]]
        for rival in others + [
            name for name in assessment.entries if name != own and (name[1] == own[1] or name[0] == "none")
        ]:
            ours, theirs = losses[[own, rival]].dropna().to_numpy().round(9).T
            if len(ours) < 2:
                continue
            test = significance.paired(ours, theirs)
            shrunk = test.t / np.sqrt(1 + len(ours) * tested / (len(assessment.y) - tested))
            p = max(test.p_t, 2 * stats.t.sf(abs(shrunk), len(ours) - 1))
            names = label(assessment, own), label(assessment, rival)
            rows.append((*names, test.gain, p, test.p_t, test.p_wilcoxon, test.cohens_d))
    frame = pd.DataFrame(rows, columns=["model", "against", "points", "p", "p, plain t", "p, Wilcoxon", "Cohen's d"])
    frame.insert(4, "p, Holm", significance.holm(frame["p"]))
    notes = [
        "Points are the mean gain over the rival. Splits share training samples, so p is that of Nadeau and Bengio's "
        "corrected t test, and Holm's correction applies to it. The plain t and Wilcoxon tests, which papers often "
        "give, take the splits as independent and overstate the evidence. All are two-sided."
    ]
    name = f"tests-{assessment.metric.replace('_', '-')}"
    heading = f"Paired tests of {spell_metric(assessment.metric)}"
    return Table(name, heading, frame.set_index(["model", "against"]), notes, None, ".3g")


def ranks(assessment: Assessment) -> Table:
    """The optimizers' mean ranks."""
    ranked = by_optimizer(assessment).dropna().rank(axis=1, ascending=assessment.metric == "log_loss")
    p = significance.friedman(ranked.to_numpy())
    note = (
        f"By {spell_metric(assessment.metric)}, over models and splits; 1 is best. "
        f"Friedman's p is {p:.2g}, if splits are independent."
    )
    return Table("ranks", "Mean ranks", ranked.mean().to_frame("Mean rank"), [note])


def stability(assessment: Assessment) -> Table:
    """How alike the subsets of different splits are."""
    rows = {}
    for name, own in assessment.searched.items():
        sets = [set(outcome.settings["features"]) for outcome in own]
        if len(sets) < 2:
            continue
        shares, kept = assessment.frequencies(name)["frequency"], np.mean(list(map(len, sets))) / assessment.features
        variance = (shares * (1 - shares)).sum() * len(sets) / (len(sets) - 1) / assessment.features
        rows[label(assessment, name)] = {
            "Stability": 1 - variance / (kept * (1 - kept)) if kept < 1 else np.nan,
            "Jaccard": np.mean([len(a & b) / len(a | b) for a, b in itertools.combinations(sets, 2)]),
            "In every split": len(set.intersection(*sets)),
            "In any": len(set.union(*sets)),
        }
    frame = pd.DataFrame.from_dict(rows, orient="index").rename_axis("optimizer")
    note = "Stability is Nogueira's index: 1 if all splits chose alike, and 0 for random subsets of the same size."
    return Table("stability", "Stability of the chosen features", frame, [note], None, ".3g")
