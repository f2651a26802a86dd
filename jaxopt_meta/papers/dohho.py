"""Heads on four frozen backbones, tuned by DO-H-HHO and six rivals at 70:15:15, and the ablation."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxopt_meta.learn.image_tuning import ImageTuning
from jaxopt_meta.learn.images.read import load_images
from jaxopt_meta.papers import learning
from jaxopt_meta.papers.experiment import Measure, Options, Untestable, fixed
from jaxopt_meta.papers.learning import Results
from jaxopt_meta.report import significance
from jaxopt_meta.report.learning.tables import by_optimizer

_OWN = "dohho:propose_start=true"
_OPTIMIZERS = {"DO-H-HHO": _OWN, "H-HHO": "hhho", "HHO": "hho", "Optuna": "tpe", "GA": "ga", "PSO": "pso", "GWO": "gwo"}
_SWITCHES = ("step_factor", "velocity", "sine_energy", "damping", "fitness_switch", "elitism", "outer_loop")
_ABLATIONS = {"DO-H-HHO": _OWN} | {f"no {name.replace('_', ' ')}": f"{_OWN}:{name}=false" for name in _SWITCHES}
_BACKBONES = {"ResNet50": "resnet50", "VGG16": "vgg16", "InceptionV3": "inception_v3", "MobileNet": "mobilenet_v2"}
_POPULATION, _QUICK_IMAGES = 5, 300
_OTHER_TASK = "the paper's task cannot be rebuilt, since its negative class is unknown; the figure is for these images"


def _run(out: Path, fair: bool, options: Options) -> Results:
    if options.data is None:
        return {}
    data = load_images(options.data, classes=options.classes, patches=options.patches, seed=options.seed)
    if options.quick and len(data.y) > _QUICK_IMAGES:
        rows = np.sort(np.random.default_rng(options.seed).permutation(len(data.y))[:_QUICK_IMAGES])
        sample: dict[str, Any] = {"y": data.y[rows], "groups": None if data.groups is None else data.groups[rows]}
        sample["samples"] = {name: np.array(column)[rows] for name, column in data.samples.items()}
        notes = (*data.notes, f"{_QUICK_IMAGES} of them are used.")
        data = dataclasses.replace(data, items=tuple(data.items[row] for row in rows), notes=notes, **sample)
    space = {"units": (32, 64), "epochs": 4} if options.quick else {}
    methods = [
        ImageTuning(name, space, validation_size=15 / 85, weights=options.weights) for name in _BACKBONES.values()
    ]
    parts = {"backbones": (methods[-1:] if options.quick else methods, learning.chosen(_OPTIMIZERS, options))}
    parts |= {} if options.optimizers else {"ablation": (methods[-1:], _ABLATIONS)}
    evaluations, runs = (options.evaluations or 15, 2) if options.quick else (options.evaluations or 100, 5)
    results = {}
    for name, (own, optimizers) in parts.items():
        searchers = learning.searchers(optimizers, _POPULATION, evaluations)
        results[name] = learning.held_out(data, own, searchers, out / name, options, share=0.15, runs=runs)
    return results


def _measure(results: Results, subject: str, metric: str) -> Measure | Untestable:
    if not results:
        return Untestable("it needs images, through --data")
    rows = results["backbones"].metrics.dropna(subset="evaluations")
    if "friedman" in metric or "wilcoxon" in metric:
        accuracy = by_optimizer(results["backbones"])
        return (
            _statistic(accuracy[["DO-H-HHO", "H-HHO"]], subject, metric)
            if {"DO-H-HHO", "H-HHO"} <= set(accuracy)
            else learning.NOT_RUN
        )
    if "minutes" in metric or "hours" in metric:
        own = rows[rows["optimizer"] == ("Optuna" if subject == "Optuna only" else "DO-H-HHO")]
        time = own["seconds"].mean() / (60 if "minutes" in metric else 3600)
        return Untestable(
            "a time on other hardware and images; the figure is for one of our searches, without features", time
        )
    optimizer, _, backbone = subject.partition(" ")
    score = {"sensitivity": "recall"}.get(name := metric.removesuffix("_pct").removeprefix("approx_"), name)
    means = rows[rows["optimizer"] == optimizer].groupby("model")[score].mean() * (100 if "_pct" in metric else 1)
    return Untestable(_OTHER_TASK, means.get(_BACKBONES[backbone]) if backbone in _BACKBONES else means.max())


def _statistic(pair: pd.DataFrame, subject: str, metric: str) -> Measure | Untestable:
    ranks = pair.rank(axis=1, ascending=False)
    if metric == "friedman_mean_rank" and subject == "H-HHO":
        return fixed(ranks[subject].mean(), note="on any images, two methods have mean ranks from 1 to 2")
    if metric.startswith("friedman"):
        return Untestable(
            _OTHER_TASK, ranks[subject].mean() if subject in ranks else significance.friedman(ranks.to_numpy())
        )
    worst = max(significance.signed_rank(*own.to_numpy()[:5].T).p for _, own in pair.groupby("model"))
    return fixed(worst, at_most=True, note="on any images, five pairs cannot give a two-sided p below 0.0625")


EXPERIMENTS = {
    "dohho-images": learning.experiment(
        "Dynamic Optuna H-HHO on coronary angiograms, doi 10.1371/journal.pone.0353605",
        (
            "This is not the paper's own task. Its image set has no negative frames, and it names no negative class.",
            "Five pairs cannot give its Wilcoxon p below 0.05, nor two methods its mean ranks of 1.25 and 2.75.",
            "Its MobileNet falls from 97.9% to 97.69%, though every backbone is said to improve.",
            "Ours: MobileNetV2, frozen backbones with each one's own normalisation and size, the budget and the space.",
        ),
        run=_run,
        measure=_measure,
        fair="",
        options=("data", "optimizers", "runs", "evaluations", "classes", "patches", "weights"),
    )
}
