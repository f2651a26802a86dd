"""The PEAO paper's BiLSTM on WDBC and WBC: one step of all values, Adam at 0.001, population 20, 50 iterations."""

from pathlib import Path

from jaxopt_meta.core.space import Choice
from jaxopt_meta.learn.data.read import load
from jaxopt_meta.learn.search import Searcher
from jaxopt_meta.learn.tuning import Tuning
from jaxopt_meta.papers import learning, peao
from jaxopt_meta.papers.experiment import Measure, Options, Untestable
from jaxopt_meta.papers.learning import Results

_OPTIMIZERS = peao.TEN | {"BO": "bo", "RS": "random"}
_SPLITS = {"wdbc": ("wdbc", 0.2), "wdbc-70-30": ("wdbc", 0.3), "wbc": ("wbc", 0.3)}
_SPACE = {"units": (32, 256), "epochs": (50, 200), "batch_size": (32, 256), "learning_rate": 1e-3, "dropout": 0}
_GRID = {"units": [32, 64, 128, 256], "epochs": [50, 100, 150, 200], "batch_size": [32, 64, 128, 256]}
_SETTINGS = {"hidden_units": "units", "max_epochs": "epochs", "batch_size": "batch_size"}


def _run(out: Path, fair: bool, options: Options) -> Results:
    population, iterations, trials = (5, 1, 10) if options.quick else (20, 50, 50)
    space = _SPACE | ({"units": (8, 32), "epochs": (5, 16)} if options.quick else {})
    grid = {} if options.quick else {name: Choice(values) for name, values in _GRID.items()}
    searchers, equal = [], population * (1 + 3 * iterations)
    for label, spec in learning.chosen(_OPTIMIZERS, options).items():
        if label not in ("BO", "RS"):
            searchers.append(Searcher(spec, equal if fair else None, population, None if fair else iterations, label))
        elif label == "RS" or not fair:
            searchers.append(Searcher(spec, equal if fair else trials, name=label, space=grid if label == "RS" else {}))
    results, method = {}, Tuning("bilstm", space, on_test_rows=not fair)
    for name, (table, share) in [*_SPLITS.items()][:: 2 if options.quick else 1] if searchers else ():
        data = load(table, groups=None if fair else "none")
        results[name] = learning.held_out(data, [method], searchers, out / name, options, share=share, runs=1)
    return results


def _measure(results: Results, subject: str, metric: str) -> Measure | Untestable:
    table, _, who = subject.partition(": ")
    name = "untuned" if "untuned" in who else who.removesuffix("-BiLSTM"), "bilstm"
    if table not in results or name not in (assessment := results[table]).entries:
        return learning.NOT_RUN
    if metric in _SETTINGS:
        return Untestable(learning.CHANCE, assessment.entries[name][0].settings[_SETTINGS[metric]])
    note = "at 80:20, since the paper's figures cannot occur at the 70:30 that it states" * (table == "wdbc")
    if "_gap_" not in metric:
        return learning.of_samples(assessment, name, metric, note)
    if ("PEAO", "bilstm") not in assessment.entries:
        return learning.NOT_RUN
    ours, theirs = (
        learning.of_samples(assessment, (each, "bilstm"), f"{metric.partition('_')[0]}_pct")
        for each in ("PEAO", name[0])
    )
    return ours._replace(figures=lambda picks: ours.figures(picks) - theirs.figures(picks))


EXPERIMENTS = {
    "peao-bilstm": learning.experiment(
        peao.PAPER,
        (
            "In the paper, the fitness is the accuracy on the test set.",
            "PEAO and EAO get three times the evaluations of most rivals, and 60 times those of BO and RS.",
            "Its 99.12% on WDBC is 113 of 114, which is a split of 80:20. It states 70:30. Both are run here.",
            "Ours: the untuned settings. The fair protocol leaves out BO, whose model cannot take thousands of points.",
        ),
        run=_run,
        measure=_measure,
        options=("optimizers", "runs"),
    )
}
