"""LSTM, GRU and DBN tuned by the Sea-Horse Optimizer on WDBC at 80:20, with one value at each of 30 steps."""

from pathlib import Path
from typing import Any

from jaxopt_meta.learn.data.read import load
from jaxopt_meta.learn.search import Searcher
from jaxopt_meta.learn.tuning import Tuning
from jaxopt_meta.papers import learning
from jaxopt_meta.papers.experiment import Measure, Options
from jaxopt_meta.papers.learning import Results


def _run(out: Path, fair: bool, options: Options) -> Results:
    space: dict[str, Any] = (
        {"units": (8, 32), "epochs": (2, 8)} if options.quick else {"units": (16, 64), "epochs": (10, 40)}
    )
    space |= {"batch_size": 32, "dropout": 0}
    methods = [
        Tuning(model, space | ({} if model == "dbn" else {"filters": (4, 16)}), "sequence", on_test_rows=not fair)
        for model in ("lstm", "gru", "dbn")
    ]
    searcher = Searcher("sho", options.evaluations or (10 if options.quick else 60), name="SHO")
    runs = 1 if options.quick else 3
    return {"wdbc": learning.held_out(load("wdbc"), methods, [searcher], out / "wdbc", options, share=0.2, runs=runs)}


def _measure(results: Results, subject: str, metric: str) -> Measure:
    tuned, _, model = subject.partition(": ")[2].partition(",")[0].rpartition("-")
    note = "the paper's untuned settings are unknown, and these are ours" * (not tuned)
    return learning.of_samples(results["wdbc"], (tuned or "untuned", model.lower()), metric, note)


EXPERIMENTS = {
    "sho-networks": learning.experiment(
        "A paper on LSTM, GRU and DBN tuned by the Sea-Horse Optimizer for WDBC, whose title is not known to us",
        (
            "The paper describes no validation set, so under its protocol the search scores on the test set.",
            "Its gains are 3 to 7 of 114 samples, from one split.",
            "Ours: the budget, all ranges, the batch size, and the convolution that gives the filters a meaning.",
        ),
        run=_run,
        measure=_measure,
        options=("runs", "evaluations"),
    )
}
