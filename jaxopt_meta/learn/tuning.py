"""Searching a model's settings on validation rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from jaxopt_meta.core import space as dimensions
from jaxopt_meta.core.space import Float, Int
from jaxopt_meta.errors import InvalidValueError, real_number, unknown
from jaxopt_meta.learn import exhibits, metrics, spaces
from jaxopt_meta.learn.classifiers.svm import SVM
from jaxopt_meta.learn.data import splits
from jaxopt_meta.learn.data.dataset import Labelled
from jaxopt_meta.learn.data.prepare import Preparation
from jaxopt_meta.learn.method import NO_SEARCH, UNTUNED, Attempt, Choice, Entry, Known, Method, Progress
from jaxopt_meta.learn.model import Examples, Model, take
from jaxopt_meta.learn.models.network import Network, Weights
from jaxopt_meta.learn.models.recurrent import Recurrent
from jaxopt_meta.learn.models.trained import NETWORKS
from jaxopt_meta.learn.models.trainer import Settings, Trainer
from jaxopt_meta.learn.search import Searcher, search, settings_objective
from jaxopt_meta.learn.validation import Validation, sample, svm_costs

MODELS = ("bilstm", "lstm", "gru", "dbn", "mlp", "cnn", "svm")
LAYOUTS = ("step", "sequence")
MOST_STEPS = 1000
SVM_FOLDS = 10
_NETWORK: spaces.Space = {
    "units": Int(32, 256),
    "epochs": Int(10, 200),
    "batch_size": Int(32, 256),
    "learning_rate": Float(1e-4, 3e-2, log=True),
    "dropout": Float(0, 0.5),
    "solver": dimensions.Choice(["adam"]),
}


@dataclass(frozen=True)
class Tuning(Method):
    model: str = "bilstm"
    space: Mapping[str, Any] = field(default_factory=dict)  # changes to the model's own
    layout: str = "step"
    metric: str = "accuracy"
    class_weight: Any = None
    validation_size: float = 0.25  # of the training rows
    on_test_rows: bool = False  # the papers' protocol: the test rows are the validation rows

    command = "tune"
    searches_all_rows = False

    def __post_init__(self) -> None:
        vars(self).update(model=str(self.model).lower(), layout=str(self.layout).lower())
        vars(self).update(metric=metrics.searchable(self.metric))
        if self.layout not in LAYOUTS:
            raise InvalidValueError(unknown("layout", self.layout, LAYOUTS))
        if not 0 < real_number("validation_size", self.validation_size) < 1:
            raise InvalidValueError(f"validation_size must be between 0 and 1, not {self.validation_size}.")
        vars(self).update(space=spaces.changed(self.own_space(), self.space, self.model))
        if self.model == "cnn" and 0 in spaces.values_of(self.space["filters"]):
            raise InvalidValueError("A CNN needs at least one filter.")

    @property
    def name(self) -> str:
        return self.model

    @property
    def baseline(self) -> str:
        return "logistic regression"

    @property
    def in_sequence(self) -> bool:
        return self.layout == "sequence" and issubclass(NETWORKS.get(self.model, Network), Recurrent)

    def encode_cost_settings(self) -> dict[str, Any]:
        return {"metric": self.metric, "class_weight": self.class_weight}

    def encode_model_settings(self) -> dict[str, Any]:
        return {
            **spaces.sort_settings(self.space),
            "model": self.model,
            "layout": self.layout,
            "validation_size": self.validation_size,
            "on_test_rows": self.on_test_rows,
        }

    def own_space(self) -> spaces.Space:
        if self.model not in MODELS:
            raise InvalidValueError(unknown("model for a table", self.model, MODELS))
        if self.in_sequence:  # each step costs as much as a whole row does otherwise
            return _NETWORK | {"units": Int(16, 96), "epochs": Int(10, 60), "filters": Int(0, 0)}
        return {"svm": spaces.SVM, "cnn": _NETWORK | {"units": Int(16, 128), "filters": Int(4, 32)}}.get(
            self.model, _NETWORK
        )

    def untuned(self, columns: int) -> dict[str, Any]:
        usual = Settings(filters=16)._asdict() | {"kernel": "rbf", "C": 1.0, "gamma": 1 / columns}
        return spaces.nearest(dict(self.space), usual)

    def prepare(self, examples: Examples) -> Preparation | None:
        return Preparation.fit(examples)

    def network(self, inputs: tuple[int, ...], classes: int) -> tuple[Network, Weights]:
        """The network for rows of this shape, and those of its starting weights that are given."""
        kind = NETWORKS[self.model]
        if self.in_sequence and inputs[0] > MOST_STEPS:
            raise InvalidValueError(
                f"{inputs[0]:,} columns exceed the {MOST_STEPS:,} steps of a sequence. Use the layout 'step'."
            )
        return kind(
            (*inputs, 1) if self.in_sequence else (1, *inputs) if issubclass(kind, Recurrent) else inputs, classes
        ), {}

    def attempt(self, data: Labelled, examples: Examples, split: splits.Split, seed: int) -> Attempt:
        return (_TuningSVM if self.model == "svm" else TuningNetwork)(self, data, examples, split, seed)

    def describe(self, data: Any) -> list[str]:
        rows = f"a held-out {self.validation_size:.0%} of the training rows"
        rows = (
            "the test rows"
            if self.on_test_rows
            else f"{SVM_FOLDS} folds of the training rows"
            if self.model == "svm"
            else rows
        )
        layout = ", with one value at each step," * self.in_sequence
        return [
            f"{self.model}{layout} is tuned for {self.metric.replace('_', ' ')} on {rows}, "
            f"over {spaces.spelled(self.space)}."
        ]

    def exhibits(self, attempt: Attempt, settings: dict[str, Any], final: Model) -> dict[str, Any]:
        return {"densities": exhibits.densities(attempt.examples, attempt.data)}


class _Tuning(Attempt):
    method: Tuning

    def costs(self, candidates: list[dict[str, Any]]) -> Iterator[tuple[int, float]]:
        raise NotImplementedError

    @cached_property
    def preparation(self) -> Preparation | None:
        return self.method.prepare(take(self.examples, self.split.train))

    def prepared(self, preparation: Preparation | None, rows: np.ndarray) -> np.ndarray:
        return preparation(take(self.examples, rows)) if preparation else take(self.examples, rows)

    def search(self, searcher: Searcher, known: Known, progress: Progress) -> Choice:
        objective = settings_objective({**self.method.space, **searcher.space}, self.costs)
        return Choice(*search(objective, searcher, self.seed, known, progress))

    def baselines(self) -> Iterator[Entry]:
        columns = self.prepared(self.preparation, self.split.train[:1]).size
        untuned = self.method.untuned(columns)
        yield Entry(UNTUNED, self.method.name, self.fit(untuned))
        if self.preparation:
            logistic = Model(self.data.classes, self.preparation, self.refitted("logistic", {}, self.preparation))
            yield Entry(NO_SEARCH, self.method.baseline, logistic)
        yield from super().baselines()


class TuningNetwork(_Tuning):
    @cached_property
    def trainer(self) -> Trainer:
        """Of the search."""
        train, held = self.split
        if not self.method.on_test_rows:
            inner = splits.hold_out(
                self.y, self.groups(train), self.method.validation_size, [self.seed, 1], self.get_times(train)
            )
            train, held = train[inner.train], train[inner.test]
        preparation, y = self.method.prepare(take(self.examples, train)), self.data.y[held]
        judge = lambda logits: metrics.cost(self.method.metric, y, logits, self.by_class)  # noqa: E731
        return self._trainer(preparation, train, validation=self.prepared(preparation, held), judge=judge)

    def costs(self, candidates: list[dict[str, Any]]) -> Iterator[tuple[int, float]]:
        return self.trainer.scores([Settings(**each) for each in candidates])

    def fit(self, settings: dict[str, Any]) -> Model:
        trained = self._trainer(self.preparation, self.split.train).fit(Settings(**settings))
        if not all(np.isfinite(weight).all() for weight in trained.weights.values()):
            raise InvalidValueError(f"Training diverged with {settings}. Search lower learning rates.")
        return Model(self.data.classes, self.preparation, trained, settings)

    def _trainer(self, preparation: Preparation | None, rows: np.ndarray, **judging: Any) -> Trainer:
        x, solvers = self.prepared(preparation, rows), spaces.values_of(self.method.space["solver"])
        network, given = self.method.network(x.shape[1:], len(self.data.classes))
        targets = np.diag(self.by_class)[self.data.y[rows]]
        return Trainer(network, x, targets, self.seed, given=given, solvers=solvers, **judging)


class _TuningSVM(_Tuning):
    @cached_property
    def _validation(self) -> tuple[Validation, SVM]:
        rows = self.split.train[sample(self.y, self.seed)]
        validation = Validation(
            self.data.y[rows], self.groups(rows), self.by_class, SVM_FOLDS, 0, self.seed, self.get_times(rows)
        )
        return validation, SVM(validation.task(self.prepared(self.preparation, rows)))

    def costs(self, candidates: list[dict[str, Any]]) -> Iterator[tuple[int, float]]:
        assert self.preparation
        return svm_costs(*self._validation, len(self.preparation.owners), self.method.metric, candidates)

    def search(self, searcher: Searcher, known: Known, progress: Progress) -> Choice:
        self._validation[0].unconverged = 0
        return super().search(searcher, known, progress)._replace(unconverged=self._validation[0].unconverged)

    def fit(self, settings: dict[str, Any]) -> Model:
        assert self.preparation
        return Model(self.data.classes, self.preparation, self.refitted("svm", settings, self.preparation), settings)
