"""Camel-SVM: tune an SVM, select features and refit, at 70:30 with ten inner folds and population 50."""

from pathlib import Path

import numpy as np
from sklearn.metrics import roc_curve

from jaxopt_meta.learn.assessment import Assessment, Outcome
from jaxopt_meta.learn.data.read import load
from jaxopt_meta.learn.selection import Selection
from jaxopt_meta.papers import learning
from jaxopt_meta.papers.experiment import Measure, Options, Untestable, fixed
from jaxopt_meta.papers.learning import Results

_COHORTS = ("morocco", "nagpur", "lagos")
_OPTIMIZERS = {"CAMEL": "ca", "DE": "de", "GWO": "gwo", "PSO": "pso", "GA": "ga"}
_GRID = {"C": np.logspace(-1, 1, 25).tolist(), "gamma": np.logspace(-3, 0, 25).tolist()}
_ASSOCIATED = ("tumor-size", "inv-nodes", "node-caps", "deg-malig", "irradiat")


def _run(out: Path, fair: bool, options: Options) -> Results:
    population, evaluations = (10, options.evaluations or 40) if options.quick else (50, options.evaluations or 1100)
    iterations = 0 if fair else max(1, evaluations // population // 2 - 1)
    searchers = learning.searchers(learning.chosen(_OPTIMIZERS, options), population, evaluations, iterations)
    method = Selection(
        "svm", prefilter=0, metric="accuracy", svm=_GRID, tune_first=True, sees_test_rows="scaling" * (not fair)
    )
    sources = {name: Path(name) for name in ("wdbc", "ljubljana")} | learning.files(options.data, _COHORTS)
    runs = 2 if options.quick else 10
    return {
        name: learning.held_out(load(source), [method], searchers, out / name, options, share=0.3, runs=runs)
        for name, source in sources.items()
    }


def _measure(results: Results, subject: str, metric: str) -> Measure | Untestable:
    table, _, who = subject.partition(": ")
    if table not in results:
        return Untestable("the cohort is not public; --data takes a folder with morocco.csv, nagpur.csv or lagos.csv")
    assessment, name = results[table], (who.removesuffix("-SVM"), "svm")
    if metric == "features_total":
        return fixed(assessment.features, note="without any id column")
    if metric.startswith("chi_square"):
        p = {row[0]: row[3] for row in assessment.exhibits["relevance"]}
        if not p.keys() >= set(_ASSOCIATED):
            return Untestable("the names of these columns are not known; see the table of univariate scores")
        return fixed(max(map(p.__getitem__, _ASSOCIATED)), at_most=True, note="the highest p of the five")
    if name not in assessment.entries:
        return learning.NOT_RUN
    outcomes = assessment.entries[name]
    if metric.startswith("svm_"):
        return Untestable(learning.CHANCE, outcomes[0].settings[metric[4:]])
    if metric.startswith("time_ns"):
        times = 1e9 * np.array([each.seconds for each in outcomes])
        return Untestable(
            "no search takes 100 ns, so the paper timed something else",
            np.std(times) if "std" in metric else times.mean(),
        )
    if metric == "features_selected":
        return learning.of_splits([len(each.settings["features"]) for each in outcomes])
    if metric == "best_fitness":
        return learning.of_splits(
            [each.cost for each in outcomes], "ours is 0.99 x error + 0.01 x the share of features"
        )
    if metric.startswith("sensitivity"):
        return learning.of_splits([_sensitivity(assessment, each) for each in outcomes])._replace(digits=3)
    return learning.of_samples(assessment, name, metric, "of the probabilities" * (metric == "mse"))


def _sensitivity(assessment: Assessment, outcome: Outcome) -> float:
    """At a specificity of 90%."""
    false, true, _ = roc_curve(assessment.y[outcome.rows] == 1, outcome.probabilities[:, 1])
    return true[false <= 0.1].max()


EXPERIMENTS = {
    "camel-svm": learning.experiment(
        "Hybrid camel model: a breakthrough in breast cancer detection",
        (
            "In the paper, scaling and imputation precede the split.",
            "Its accuracies fit single hold-outs, and its 70.9% and 57.6% are about the rates of the majority class.",
            "It gives WDBC 31 features, which probably includes the id.",
            "Its MSE of 0.57 on the Nagpur cohort contradicts an accuracy of 57.6%.",
            "Ours: the iterations, the grid of C and gamma, the weight of a subset's size, and 10 splits for its one.",
        ),
        run=_run,
        measure=_measure,
        options=("data", "optimizers", "runs", "evaluations"),
    )
}
