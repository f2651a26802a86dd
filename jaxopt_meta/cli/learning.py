"""The commands that tune models, select features and predict."""

import shlex
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer
from typer import Argument, Option

from jaxopt_meta.cli import arguments, output, process
from jaxopt_meta.cli import options as o
from jaxopt_meta.errors import InvalidValueError

if TYPE_CHECKING:
    from jaxopt_meta.learn.data.dataset import Labelled
    from jaxopt_meta.learn.data.splits import Plan
    from jaxopt_meta.learn.search import Searcher

_LISTS = ("ignore", "categorical", "keep", "missing", "zero")


def tune(
    data: Annotated[str, Argument(help="A table, a bundled one (wdbc, wbc, ljubljana, srbct), or images.")],
    model: Annotated[
        str | None,
        o.text(
            "One or more of bilstm, lstm, gru, dbn, mlp, cnn and svm; for images, of mobilenet_v2, resnet50, vgg16, "
            "inception_v3 and cnn.  [default: the first]"
        ),
    ] = None,
    optimizers: o.Optimizers = "peao",
    evaluations: o.Evaluations = 100,
    population: o.Population = None,
    metric: Annotated[str, Option(help="accuracy, balanced_accuracy, f1, auc, mcc or log_loss.")] = "accuracy",
    class_weight: o.ClassWeight = None,
    test_size: Annotated[
        float | None, Option(help="The share of samples held out for testing.  [default: 0.3]")
    ] = None,
    folds: Annotated[int | None, Option(help="Test on this many folds instead.")] = None,
    repeats: o.Repeats = 1,
    validation_size: Annotated[float, Option(help="The share of the rest that scores candidates.")] = 0.25,
    seed: int = 0,
    out: o.Out = None,
    layout: Annotated[str, Option(help="step: a row is one step. sequence: one value at each step.")] = "step",
    *,
    network: o.Network,
    svm: o.SVM,
    columns: o.Columns,
    labels: o.Labels,
    dialect: o.Dialect,
    images: o.Images,
    backbone: o.Backbone,
) -> None:
    """Search a model's settings, test it on samples that the search never saw, and save it."""
    with output.stoppable(), output.mistakes():
        process.configure()

        from jaxopt_meta.learn.data.read import load
        from jaxopt_meta.learn.data.splits import Plan
        from jaxopt_meta.learn.image_tuning import ImageTuning, holds_images
        from jaxopt_meta.learn.images.read import load_images
        from jaxopt_meta.learn.tuning import Tuning

        plan, names = _plan(Plan(0.3, 0, repeats, seed), test_size, folds), arguments.words(model or "")
        if of_images := images.patches or holds_images(Path(data), names):
            _refuse(o.given(columns, dialect), "tables", data)
        else:
            _refuse(o.given(images, backbone), "images", data)
        common: dict[str, Any] = {"layout": layout, "metric": metric, "class_weight": class_weight} | o.given(backbone)
        kind, ranges = ImageTuning if of_images else Tuning, _ranges(network, svm)
        methods = [kind(name, validation_size=validation_size, **common) for name in names or [kind.model]]
        # Each model takes the ranges that it has. The first refuses those that none has.
        spare = ranges.keys() - {name for method in methods for name in method.space}
        methods = [
            replace(each, space={n: r for n, r in ranges.items() if n in each.space or n in spare}) for each in methods
        ]
        searchers, reading = _searchers(optimizers, evaluations, population), _reading(labels, columns, dialect, images)
        samples = load_images(data, seed=seed, **reading) if of_images else load(data, **reading)
        _assess(samples, methods, searchers, plan, out)


def select(
    data: Annotated[str, Argument(help="A table, or a bundled one: wdbc, wbc, ljubljana, srbct.")],
    classifier: Annotated[
        str, Option(help="svm, knn, mlp, tree, boosting, forest, logistic, or a class of scikit-learn; or several.")
    ] = "svm",
    optimizers: o.Optimizers = "epo",
    evaluations: o.Evaluations = 2000,
    population: o.Population = None,
    max_features: Annotated[int | None, Option(help="A hard cap.  [default: 50 for a wide table]")] = None,
    prefilter: Annotated[
        int | None, Option(help="Features that an F test passes on; 0 for all.  [default: twice the cap if wide]")
    ] = None,
    metric: Annotated[str | None, o.text("As for tune.  [default: log_loss if wide, or else accuracy]")] = None,
    class_weight: o.ClassWeight = None,
    size_weight: Annotated[float | None, Option(help="Of the share kept.  [default: 0.01; 0 with log_loss]")] = None,
    redundancy_weight: Annotated[float, Option(help="Of the mean squared correlation.")] = 0.0,
    transfer: Annotated[str, Option(help="threshold, or s or v for a transfer function.")] = "threshold",
    cv: Annotated[int, Option(help="The inner folds, on which subsets are scored.")] = 10,
    bootstrap: Annotated[int, Option(help="Resamples of the .632+ bootstrap instead.", show_default=False)] = 0,
    tune_first: Annotated[bool, Option("--tune-first", help="Tune the SVM, select, and refit.")] = False,
    *,
    svm: o.SVM,
    folds: Annotated[int | None, Option(help="Outer folds, in each of which it selects anew.  [default: 5]")] = None,
    test_size: Annotated[float | None, Option(help="Hold out this share instead.")] = None,
    repeats: o.Repeats = 1,
    seed: int = 0,
    out: o.Out = None,
    columns: o.Columns,
    labels: o.Labels,
    dialect: o.Dialect,
) -> None:
    """Select features, test the selection on samples that it never saw, and save the model."""
    with output.stoppable(), output.mistakes():
        process.configure()

        from jaxopt_meta.learn.data.read import load
        from jaxopt_meta.learn.data.splits import Plan
        from jaxopt_meta.learn.selection import Selection

        plan, names = _plan(Plan(0.3, 5, repeats, seed), test_size, folds), arguments.words(classifier)
        for_svm: dict[str, Any] = {"svm": _ranges(svm), "tune_first": tune_first}
        methods = [  # without an SVM among them, the first refuses its options
            Selection(
                name,
                max_features=max_features,
                prefilter=prefilter,
                metric=metric,
                class_weight=class_weight,
                size_weight=size_weight,
                redundancy_weight=redundancy_weight,
                transfer=transfer,
                cv=cv,
                bootstrap=bootstrap,
                **for_svm if name == "svm" or "svm" not in names else {},
            )
            for name in names
        ]
        searchers = _searchers(optimizers, evaluations, population)
        _assess(load(data, **_reading(labels, columns, dialect)), methods, searchers, plan, out)


def predict(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder of a tune or a select, or its model.npz.")],
    data: Annotated[str, Argument(help="A table with the model's columns, or images.")],
    out: Annotated[Path | None, Option(help="A CSV file.  [default: standard output]")] = None,
    keep: Annotated[
        str | None, o.text("Columns to accept although unlike those in training; or all.", "COLUMNS")
    ] = None,
    *,
    dialect: o.Dialect,
    weights: o.Weights = None,
) -> None:
    """Classify new rows or images with a saved model, as CSV."""
    process.spare_the_collector()
    with output.mistakes():
        from jaxopt_meta.learn.model import load_model
        from jaxopt_meta.study import files
        from jaxopt_meta.study.csv_text import format_csv

        if out and out.exists() and Path(data).exists() and out.samefile(data):
            raise InvalidValueError(f"--out would overwrite {data}. Choose another file.")
        if out and out.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet"):
            raise InvalidValueError(
                f"predict writes CSV, which spreadsheets open. Give --out {out.with_suffix('.csv')}."
            )
        model = load_model(folder)
        if hasattr(model.classifier, "network"):
            process.configure()
        for_tables, for_images = _reading(dialect), {} if weights is None else {"weights": weights}
        if keep is not None:
            for_tables["keep"] = arguments.fields(keep)
        if model.view:
            _refuse(for_tables, "tables", data)
        else:
            _refuse(for_images, "images", data)
        with warnings.catch_warnings(record=True) as raised:
            table = model.predict(data, **for_tables, **for_images)
        for warning in raised:
            typer.echo(warning.message, err=True)
        text = format_csv(table)
        files.write(out, text.encode()) if out else sys.stdout.write(text)


def _reading(*groups: NamedTuple) -> dict[str, Any]:
    return {name: arguments.fields(value) if name in _LISTS else value for name, value in o.given(*groups).items()}


def _ranges(*groups: NamedTuple) -> dict[str, Any]:
    return {name: arguments.setting(name, text) for name, text in o.given(*groups).items()}


def _plan(usual: "Plan", test_size: float | None, folds: int | None) -> "Plan":
    if test_size is None:
        return usual if folds is None else replace(usual, folds=folds)
    if folds is not None:
        raise InvalidValueError("Give --test-size or --folds, not both.")
    return replace(usual, test_size=test_size, folds=0)


def _searchers(optimizers: str, evaluations: int, population: int | None) -> "list[Searcher]":
    from jaxopt_meta.learn.search import Searcher

    return [Searcher(each, evaluations, population) for each in arguments.optimizers(optimizers)]


def _refuse(given: dict[str, Any], kind: str, data: str) -> None:
    if given:
        raise InvalidValueError(f"--{min(given).replace('_', '-')} is for {kind}. Leave it out for {data}.")


def _assess(data: "Labelled", methods: list[Any], searchers: "list[Searcher]", plan: "Plan", out: Path | None) -> None:
    from jaxopt_meta.learn.assess import assess
    from jaxopt_meta.learn.identity import digest, encode_settings
    from jaxopt_meta.report.learning.contents import contents
    from jaxopt_meta.study.files import safe_names

    typer.echo("\n".join([*data.notes, *(line for method in methods for line in method.describe(data))]), err=True)
    if out is None and methods:  # a folder for each set of settings, so that the same command still resumes
        mark = digest(encode_settings(data, methods, searchers, plan))[:6]
        (name,) = safe_names([f"{methods[0].command}-{data.name.partition('.')[0]}-{methods[0].name}-{mark}"]).values()
        out = Path("results", name)
    assessment = assess(data, methods, searchers, plan, out, progress=True)
    output.deliver(contents(assessment), Path(out or ""))
    typer.echo(
        f"To classify new samples with the final model: jaxopt-meta predict {shlex.quote(str(out))} DATA", err=True
    )
