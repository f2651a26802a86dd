"""What tuning and selection each provide, so that one assessment and one report serve both."""

from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from jaxopt_meta.learn import metrics
from jaxopt_meta.learn.classifiers import scikit
from jaxopt_meta.learn.data import splits
from jaxopt_meta.learn.data.dataset import Labelled
from jaxopt_meta.learn.data.prepare import Preparation
from jaxopt_meta.learn.model import Examples, Model, take
from jaxopt_meta.learn.search import Searcher

# What baselines have in the optimizer column.
NO_SEARCH, UNTUNED, ALL_FEATURES, FILTER = "none", "untuned", "all features", "filter"
Progress = Callable[[float], None]
Known = MutableMapping[str, float]


class Choice(NamedTuple):
    """The result of a search."""

    settings: dict[str, Any]  # plain values, from which the model can be fitted
    history: np.ndarray  # the lowest cost after each evaluation
    unconverged: int = 0  # fits


class Entry(NamedTuple):
    """A model to test, with its two names in the tables."""

    optimizer: str
    model: str
    fitted: Model


@dataclass(frozen=True, eq=False)
class Attempt:
    """One method on one training set. Only the papers' protocols let it look at the test rows."""

    method: Any
    data: Labelled
    examples: Examples
    split: splits.Split
    seed: int

    def search(self, searcher: Searcher, known: Known, progress: Progress) -> Choice:
        raise NotImplementedError

    def fit(self, settings: dict[str, Any]) -> Model:
        raise NotImplementedError

    def entries(self, optimizer: str, settings: dict[str, Any]) -> Iterator[Entry]:
        """What to test of a search's result."""
        yield Entry(optimizer, self.method.name, self.fit(settings))

    def baselines(self) -> Iterator[Entry]:
        majority = scikit.Refitted("majority", {}, 0, self.y[:, None], self.y, np.ones(len(self.data.classes)))
        yield Entry(NO_SEARCH, "majority class", Model(self.data.classes, None, majority))

    @cached_property
    def y(self) -> np.ndarray:
        return self.data.y[self.split.train]

    @cached_property
    def by_class(self) -> np.ndarray:
        return metrics.class_weights(self.method.class_weight, self.y, len(self.data.classes))

    def groups(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.data.groups is None else self.data.groups[rows]

    def get_times(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.data.times is None else self.data.times[rows]

    def refitted(self, name: str, parameters: dict[str, Any], preparation: Preparation) -> scikit.Refitted:
        """One of scikit-learn's classifiers, on the training rows."""
        x = preparation(take(self.examples, self.split.train))
        classifier = scikit.Refitted(name, parameters, self.seed, x, self.y, self.by_class)
        lone = np.bincount(self.y)[self.y].min() < 2  # no fold could both train on that class and test it
        if lone or classifier.gives_probabilities:
            return classifier
        train = self.split.train
        return classifier.calibrated(splits.folds(self.y, self.groups(train), 5, [self.seed, 3], self.get_times(train)))


class Method:
    """A frozen dataclass of settings, which makes attempts."""

    command: ClassVar[str]
    searches_all_rows: ClassVar[bool]  # for the final model; otherwise it takes the settings that validated best

    @property
    def name(self) -> str:
        raise NotImplementedError

    def attempt(self, data: Labelled, examples: Examples, split: splits.Split, seed: int) -> Attempt:
        raise NotImplementedError

    def encode_cost_settings(self) -> dict[str, Any]:
        """Return the settings that define a candidate's cost, by their keys in job.npz. All models share them."""
        raise NotImplementedError

    def encode_model_settings(self) -> dict[str, Any]:
        """Return every other setting that results depend on, by its key in job.npz."""
        raise NotImplementedError

    def examples(self, data: Any, progress: Progress) -> Examples:
        return data.features

    def provenance(self, data: Any) -> dict[str, Any]:
        """The fields that a saved model needs to read new data."""
        return {"reading": {"target": data.target, "missing": data.missing, "order": data.order, "zero": data.zero}}

    def describe(self, data: Any) -> list[str]:
        """Sentences on what is searched and how."""
        raise NotImplementedError

    def exhibits(self, attempt: Attempt, settings: dict[str, Any], final: Model) -> dict[str, Any]:
        """What the report shows of the data, from the first split's attempt and its chosen settings."""
        raise NotImplementedError
