"""Gene selection by Eagle Prey Optimization and twelve rivals, with the paper's fitness on all genes."""

from pathlib import Path

import numpy as np
import pandas as pd

from jaxopt_meta.learn.data.read import load
from jaxopt_meta.learn.selection import Selection
from jaxopt_meta.papers import learning
from jaxopt_meta.papers.experiment import Measure, Options, Untestable, fixed
from jaxopt_meta.papers.learning import Results
from jaxopt_meta.report import significance
from jaxopt_meta.report.table import Table

_SETS = ("colon", "cns", "breast", "lung", "ovarian", "lymphoma", "mll", "srbct")
_OPTIMIZERS = {
    name.upper(): name for name in ("epo", "gto", "bsa", "hgs", "mvo", "hho", "pso", "fa", "ba", "woa", "gwo")
}
_OPTIMIZERS |= {"CSO": "cs", "FPO": "fpa"}
_SCORER, _OTHERS = "knn", ("svm", "mlp", "forest", "boosting")
_TESTED = ("accuracy", "precision", "recall", "f1")


def _run(out: Path, fair: bool, options: Options) -> Results:
    sources = learning.files(options.data, _SETS) or {"srbct": Path("srbct")}
    population, evaluations = (10, options.evaluations or 30) if options.quick else (100, options.evaluations or 1000)
    iterations = 0 if fair else max(1, evaluations // population - 1)
    searchers = learning.searchers(learning.chosen(_OPTIMIZERS, options), population, evaluations, iterations)
    runs, results = 2 if options.quick else 5, {}
    for name, source in [*sources.items()][: 1 if options.quick else None]:
        data = load(source)
        method = Selection(
            _SCORER,
            max_features=data.features.shape[1],
            prefilter=0,
            size_weight=0.1,
            redundancy_weight=0.1,
            bootstrap=20,
            others=_OTHERS,
            others_for="EPO",
            sees_test_rows="" if fair else "search",
        )
        results[name] = learning.held_out(data, [method], searchers, out / name, options, share=0.3, runs=runs)
    return results


def _scores(results: Results, metric: str) -> pd.DataFrame:
    """In %, with a row for each data set and split, and a column for each optimizer."""
    rows = pd.concat({name: each.metrics for name, each in results.items()}, names=["data"]).reset_index("data")
    table = rows.dropna(subset="evaluations").pivot(index=["data", "split"], columns="optimizer", values=metric)
    return (100 * table[[label for label in _OPTIMIZERS if label in table]]).dropna().round(9)


def _tests(results: Results, metric: str) -> pd.DataFrame:
    """The paper's tests of EPO against each rival, with the data sets' splits as pairs."""
    errors, rows = 100 - _scores(results, metric), {}
    for rival in errors.columns[1:] if "EPO" in errors and len(errors) > 1 else ():
        test = significance.paired(errors["EPO"].to_numpy(), errors[rival].to_numpy())
        rows[rival] = test.gain, test.p_t, test.p_wilcoxon, test.cohens_d
    return pd.DataFrame.from_dict(rows, orient="index", columns=["points", "paired_t", "wilcoxon", "cohens_d"])


def _measure(results: Results, subject: str, metric: str) -> Measure | Untestable:
    over = f"on {', '.join(results)}"
    if metric == "accuracy_is_higher":
        means = pd.concat([each.metrics for each in results.values()]).groupby("optimizer")["accuracy"].mean()
        if "EPO" not in means:
            return learning.NOT_RUN
        note = f"{over}, over the five classifiers: {means['EPO']:.1%} against {means['all features']:.1%}"
        return fixed(means["EPO"] > means["all features"], note=note)
    if subject == "BPNN over SVM":
        several = [each.metrics.query("optimizer == 'EPO'") for each in results.values() if len(each.classes) > 2]
        if not sum(map(len, several)):
            return Untestable("it needs EPO on a data set of several classes")
        by_model = pd.concat(several).groupby("model")["accuracy"]
        gains = 100 * (by_model.get_group("mlp").to_numpy() - by_model.get_group("svm").to_numpy())
        return learning.of_splits(gains, "on EPO's subsets of the sets with several classes")._replace(drawn=None)
    if not len(tests := _tests(results, subject.rpartition(" ")[2] if "upper_bound" in metric else "accuracy")):
        return Untestable("it needs EPO, a rival and two runs")
    if "upper_bound" in metric:
        worst = tests[metric.removesuffix("_p_upper_bound")].where(tests["points"] > 0, 1.0).max()
        return fixed(worst, at_most=True, note=f"{over}: the highest p, uncorrected, and 1 where a rival is ahead")
    scores = _scores(results, "accuracy").to_numpy()
    gains, end = scores[:, :1] - scores[:, 1:], np.min if metric.endswith("low") else np.median
    note = f"{over}: our reading is the smallest and the median gain in accuracy over a rival"
    return Measure(lambda picks: end(gains[picks].mean(1), axis=-1), len(gains), note=note)


def _tables(paper: Results, fair: Results) -> list[Table]:
    both = {
        (protocol, metric): _tests(own, metric)
        for protocol, own in (("paper", paper), ("fair", fair))
        for metric in _TESTED
    }
    tests = pd.concat(both, names=["protocol", "metric", "rival"])
    note = "EPO's gain in points, and uncorrected two-sided p, with each split of each data set as a pair."
    return learning.gaps(paper, fair) + [Table("tests", "The paper's tests", tests, [note], None, ".3g")] * bool(
        len(tests)
    )


EXPERIMENTS = {
    "epo-genes": learning.experiment(
        "Dhamercherla, Edla and Dara, Cancer classification in high dimensional microarray gene expressions by feature "
        "selection using eagle prey optimization, doi 10.3389/fgene.2025.1528810",
        (
            "The paper describes no outer split, so under its protocol the search sees the test samples.",
            "At equal iterations EPO gets three times the evaluations of most rivals.",
            "EPO is a reconstruction. Its stated moves alone are no better than random search on a shifted sphere.",
            "Ours: the iterations, 5 runs for its 100, the weights of the fitness, and k-NN inside the search. All "
            "five classifiers are tested on EPO's subsets and on all genes. Without --data only SRBCT is used.",
        ),
        run=_run,
        measure=_measure,
        gaps=_tables,
        options=("data", "optimizers", "runs", "evaluations"),
    )
}
