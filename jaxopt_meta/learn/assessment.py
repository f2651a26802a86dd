"""The results of a `tune` or a `select`: predictions for rows that no search saw, and tables made from them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from jaxopt_meta.learn import metrics
from jaxopt_meta.learn.data.splits import owners_of

Name = tuple[str, str]  # optimizer, model
_RESAMPLES = 1000


@dataclass(frozen=True, eq=False)
class Outcome:
    """One model on one split."""

    optimizer: str
    model: str
    split: int  # from 1
    rows: np.ndarray  # the test rows
    probabilities: np.ndarray  # (test rows, classes)
    settings: dict[str, Any] = field(default_factory=dict)
    history: np.ndarray = field(default_factory=lambda: np.empty(0))  # the lowest cost after each evaluation
    seconds: float = np.nan  # of the search
    unconverged: int = 0

    @property
    def evaluations(self) -> int:
        """0 unless it comes from a search."""
        return len(self.history)

    @property
    def cost(self) -> float:
        return float(self.history[-1])


@dataclass(frozen=True, eq=False)
class Assessment:
    command: str  # tune or select
    name: str  # of the data
    classes: list[str]
    y: np.ndarray
    groups: np.ndarray | None
    notes: list[str]  # on the data
    methods: list[str]  # sentences on the splits and the searches
    credit: str
    notice: str  # stands on every output
    features: int  # of the table; 0 for images
    outcomes: list[Outcome]
    samples: dict[str, Any] = field(default_factory=dict)  # columns that name the rows
    final: dict[str, Any] = field(default_factory=dict)  # the saved model's optimizer, model and settings
    exhibits: dict[str, Any] = field(default_factory=dict)
    metric: str = "accuracy"  # that the user chose; summaries and tests lead with it

    @property
    def summarised_metrics(self) -> list[str]:
        return list(dict.fromkeys([self.metric, *metrics.SIX]))

    @cached_property
    def entries(self) -> dict[Name, list[Outcome]]:
        """The searched models first, each with its splits in order."""
        entries: dict[Name, list[Outcome]] = {}
        for outcome in sorted(
            self.outcomes, key=lambda each: (not each.evaluations, each.optimizer == "none", each.split)
        ):
            own = entries.setdefault((outcome.optimizer, outcome.model), [])
            own += [outcome] * all(other.split != outcome.split for other in own)  # models share some baselines
        return entries

    @property
    def searched(self) -> dict[Name, list[Outcome]]:
        return {name: own for name, own in self.entries.items() if own[0].evaluations}

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """One row for each model and split, as in metrics.csv."""
        rows = []
        for outcome in (each for own in self.entries.values() for each in own):
            row: dict[str, Any] = {"optimizer": outcome.optimizer, "model": outcome.model, "split": outcome.split}
            row |= {
                name: float(metrics.measure(name, self.y[outcome.rows], outcome.probabilities)) for name in metrics.ALL
            }
            row |= {"test_rows": len(outcome.rows)}
            if self.command == "select":
                row["features"] = len(outcome.settings.get("features", ()))
            if outcome.evaluations:
                row |= {"evaluations": outcome.evaluations, "cost": outcome.cost, "seconds": outcome.seconds}
            rows.append(row)
        frame = pd.DataFrame(rows)
        return frame.astype({"evaluations": "Int64"}) if "evaluations" in frame else frame

    @cached_property
    def summary(self) -> pd.DataFrame:
        """By optimizer, model and metric: the mean over the splits, and its 95% interval from `low` to `high`.

        The interval resamples rows, or groups, with all their predictions, so repeated splits do not narrow it falsely.
        It is at least as wide as Wilson's, since a bootstrap sees no doubt in a perfect score.
        """
        owners = owners_of(self.y, self.groups)
        resamples = int(np.clip(2e6 // len(self.y), 200, _RESAMPLES))
        weights = np.random.default_rng(0).poisson(1, (resamples, owners.max() + 1)).astype(np.int8)[:, owners]
        rows = []
        for entry in self.entries:
            for name in self.summarised_metrics:
                mean, means = self.mean(entry, name), self.mean(entry, name, weights)
                ends = [] if np.isnan(means).all() else [*np.nanquantile(means, [0.025, 0.975])]
                if not np.isnan(mean) and (count := self._evidence(entry, name, owners)):
                    lowest = -1 if name == "mcc" else 0  # the range is mapped to that of a proportion
                    successes = round(float(mean - lowest) / (1 - lowest) * count)
                    interval = binomtest(successes, count).proportion_ci(method="wilson")
                    ends += [lowest + (1 - lowest) * end for end in interval]
                rows.append((*entry, name, float(mean), min([mean, *ends]), max([mean, *ends])))
        return pd.DataFrame(rows, columns=["optimizer", "model", "metric", "mean", "low", "high"])

    @cached_property
    def pooled(self) -> bool:
        """Whether some split tests no sample of a class, so that its own scores would mislead."""
        return any(len(np.unique(self.y[each.rows])) < len(self.classes) for each in self.outcomes)

    def together(self, entry: Name) -> tuple[np.ndarray, np.ndarray]:
        """The test rows of all its splits, and their probabilities."""
        own = self.entries[entry]
        return np.concatenate([each.rows for each in own]), np.concatenate([each.probabilities for each in own])

    def mean(self, entry: Name, metric: str, weights: np.ndarray | None = None) -> np.ndarray:
        """Over the splits, or of all their test samples together if `pooled`. The weights are (..., rows)."""
        parts = [self.together(entry)] if self.pooled else [(o.rows, o.probabilities) for o in self.entries[entry]]
        values = [
            metrics.measure(metric, self.y[rows], own, 1.0 if weights is None else weights[..., rows])
            for rows, own in parts
        ]
        return metrics.defined_mean(np.stack(values, -1))

    def predictions(self) -> pd.DataFrame:
        parts = []
        for each in (outcome for own in self.searched.values() for outcome in own):
            names: dict[str, Any] = {"optimizer": each.optimizer, "model": each.model, "split": each.split}
            names |= {name: np.asarray(column)[each.rows] for name, column in self.samples.items()}
            classes = {"true": self.y[each.rows], "predicted": each.probabilities.argmax(1)}
            chances = {f"p({name})": column for name, column in zip(self.classes, each.probabilities.T, strict=True)}
            parts.append(
                pd.DataFrame(names | {key: np.array(self.classes)[at] for key, at in classes.items()} | chances)
            )
        return pd.concat(parts)

    def frequencies(self, name: Name) -> pd.DataFrame:
        """Each feature that the final model has or a split chose: how often, and whether it is in the final model."""
        own, final = self.entries[name], self.final.get("settings", {}).get("features", [])
        times = pd.Series([feature for each in own for feature in each.settings["features"]]).value_counts(sort=False)
        times = times.reindex(list(dict.fromkeys([*final, *times.index])), fill_value=0)
        frame = pd.DataFrame({"times_chosen": times, "frequency": times / len(own), "final": times.index.isin(final)})
        return frame.sort_values("times_chosen", ascending=False, kind="stable").rename_axis("feature").reset_index()

    def _evidence(self, entry: Name, metric: str, owners: np.ndarray) -> int:
        """The distinct samples, or groups, on which a score rests. 0 if Wilson's interval does not apply."""
        constant = not any(np.ptp(each.probabilities, axis=0).any() for each in self.entries[entry])
        if metric == "log_loss" or (
            constant and metric in ("recall", "specificity", "auc", "balanced_accuracy", "mcc")
        ):
            return 0
        rows, probabilities = self.together(entry)
        classes = probabilities.argmax(1) if metric == "precision" else self.y[rows]
        counts = np.array([len(np.unique(owners[rows[classes == each]])) for each in range(len(self.classes))])
        everyone = len(np.unique(owners[rows]))
        if metric == "accuracy":
            return everyone
        if len(counts) > 2 or metric in (
            "balanced_accuracy",
            "mcc",
        ):  # as many as would give a mean over the classes the same variance
            return min(everyone, round(np.count_nonzero(counts) ** 2 / (1 / counts[counts > 0]).sum()))
        return int({"precision": counts[1], "recall": counts[1], "specificity": counts[0]}.get(metric, counts.min()))
