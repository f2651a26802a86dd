"""Searching for a subset of the features, scored by a classifier inside the training rows."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from jaxopt_meta.errors import InvalidValueError, real_number, unknown, whole_number
from jaxopt_meta.learn import exhibits, metrics, spaces, subsets
from jaxopt_meta.learn.classifiers import scikit
from jaxopt_meta.learn.classifiers.neighbours import Neighbours
from jaxopt_meta.learn.classifiers.svm import SVM
from jaxopt_meta.learn.classifiers.task import Answers
from jaxopt_meta.learn.data.dataset import Labelled
from jaxopt_meta.learn.data.prepare import Preparation
from jaxopt_meta.learn.data.splits import Split
from jaxopt_meta.learn.method import ALL_FEATURES, FILTER, Attempt, Choice, Entry, Known, Method, Progress
from jaxopt_meta.learn.model import Examples, Model, take
from jaxopt_meta.learn.parallel import workers
from jaxopt_meta.learn.search import Objective, Searcher, search, settings_objective
from jaxopt_meta.learn.validation import Validation, sample, svm_costs

WIDE = 200  # features, or more features than rows
LIST = 50  # the most features that are chosen of a wide table by default
_SYNONYMS = {"bpnn": "mlp", "dt": "tree", "rf": "forest", "gb": "boosting", "svc": "svm", "k-nn": "knn"}
_TUNING_SHARE = 0.1  # of the budget


@dataclass(frozen=True)
class Selection(Method):
    """Settings that are None depend on whether the table is wide."""

    classifier: Any = "svm"  # a name, or a scikit-learn classifier
    max_features: int | None = None
    prefilter: int | None = None  # the features that a univariate filter passes to the search; 0 for all
    metric: str | None = None
    class_weight: Any = None
    size_weight: float | None = None
    redundancy_weight: float = 0.0
    transfer: str = "threshold"
    cv: int = 10
    bootstrap: int = 0  # resamples, in place of the folds
    svm: Mapping[str, Any] = field(default_factory=dict)  # kernel, C and gamma: values, or ranges for `tune_first`
    tune_first: bool = False
    # For the papers: further classifiers to test on one optimizer's subsets, and what may see the test rows.
    others: tuple[str, ...] = ()
    others_for: str = ""
    sees_test_rows: str = ""  # "scaling" or "search"

    command = "select"
    searches_all_rows = True

    def __post_init__(self) -> None:
        if isinstance(self.classifier, str):
            vars(self).update(classifier=_SYNONYMS.get(self.classifier.lower(), self.classifier.lower()))
            if self.classifier != "mlp":
                scikit.estimator(self.classifier, {}, 0)
        vars(self).update(metric=self.metric and metrics.searchable(self.metric), transfer=str(self.transfer).lower())
        if self.transfer not in subsets.TRANSFERS:
            raise InvalidValueError(unknown("transfer function", self.transfer, subsets.TRANSFERS))
        for name, least in (("max_features", 1), ("prefilter", 0), ("cv", 2), ("bootstrap", 0)):
            if getattr(self, name) is not None:
                vars(self)[name] = whole_number(name, getattr(self, name), least)
        for name in ("size_weight", "redundancy_weight"):
            if not 0 <= real_number(name, getattr(self, name) or 0) <= 1:
                raise InvalidValueError(f"{name} must be from 0 to 1, not {getattr(self, name)}.")
        if (self.svm or self.tune_first) and self.classifier != "svm":
            raise InvalidValueError(f"The kernel, C, gamma and tuning first are for the SVM, not for {self.name}.")
        space = spaces.changed(spaces.SVM, self.svm, "svm")
        if not self.tune_first and any(len(set(spaces.values_of(space[name]))) > 1 for name in self.svm):
            raise InvalidValueError("Give the kernel, C and gamma one value each, or add --tune-first to search them.")

    @property
    def name(self) -> str:
        return self.classifier if isinstance(self.classifier, str) else type(self.classifier).__name__

    def encode_cost_settings(self) -> dict[str, Any]:
        return {
            "metric": self.metric,
            "class_weight": self.class_weight,
            "size_weight": self.size_weight,
            "redundancy_weight": self.redundancy_weight,
        }

    def encode_model_settings(self) -> dict[str, Any]:
        return {
            "classifier": self.classifier,
            "max_features": self.max_features,
            "prefilter": self.prefilter,
            "transfer": self.transfer,
            "cv": self.cv,
            "bootstrap": self.bootstrap,
            "svm": self.svm,
            "tune_first": self.tune_first,
            "others": self.others,
            "others_for": self.others_for,
            "sees_test_rows": self.sees_test_rows,
        }

    def settled(self, rows: int, features: int) -> Self:
        """With the defaults filled in. Accuracy saturates on a wide table, so that gets a filter and a smooth loss."""
        wide = features > WIDE or features > max(rows, LIST)
        most = self.max_features or (LIST if wide else None)
        metric = self.metric or ("log_loss" if wide and not self.bootstrap else "accuracy")
        usual: dict[str, Any] = {
            "prefilter": 2 * max(most or 0, LIST) * wide,
            "size_weight": 0.01 * (metric != "log_loss"),
        }
        usual = {name: value for name, value in usual.items() if getattr(self, name) is None}
        own = dataclasses.replace(self, max_features=most, metric=metric, **usual)
        if not wide or self.classifier != "svm" or self.tune_first:
            return own
        # A soft margin rewards strong features. With a hard one, any subset that separates the few rows does as well.
        soft = {"C": 1 / own.sizes(features)[0]} if self.svm.get("kernel", "linear") in ("linear", ["linear"]) else {}
        return dataclasses.replace(own, svm={"kernel": "linear"} | soft | dict(self.svm))

    def sizes(self, pool: int) -> tuple[int, int]:
        """The least and the most features of a subset. Where size costs nothing, subsets fill the cap.

        Left free, a search on few rows drifts to the handful of features that happen to fit them best.
        """
        most = min(self.max_features or pool, pool)
        return most if most < pool and not self.size_weight else 1, most

    def attempt(self, data: Labelled, examples: Examples, split: Split, seed: int) -> "Selecting":
        return Selecting(self.settled(*examples.shape), data, examples, split, seed)

    def describe(self, data: Any) -> list[str]:
        own, features = self.settled(*data.features.shape), data.features.shape[1]
        pool = f"the {own.prefilter} with the highest F" if 0 < (own.prefilter or 0) < features else f"all {features:,}"
        least, most = own.sizes(min(own.prefilter or features, features))
        size = f"{most:,}" if least == most else f"from 1 to {most:,}"
        scheme = f"{own.bootstrap} bootstrap samples" if own.bootstrap else f"{own.cv} folds"
        rows = "all rows, test rows included" if own.sees_test_rows == "search" else "the training rows"
        svm = spaces.changed(spaces.SVM, own.svm, "svm")
        kernel = spaces.spelled(svm if own.tune_first else {name: svm[name] for name in own.svm})
        return [
            f"The search picks {size} features of {pool}, for the {str(own.metric).replace('_', ' ')} of {own.name} on "
            f"{scheme} of {rows}. Size weighs {own.size_weight:g} and redundancy {own.redundancy_weight:g}.",
            *[f"The SVM {'is tuned first, over' if own.tune_first else 'has'} {kernel}."] * bool(kernel),
        ]

    def exhibits(self, attempt: Attempt, settings: dict[str, Any], final: Model) -> dict[str, Any]:
        chosen = final.settings["features"]
        return {"densities": exhibits.densities(attempt.examples[chosen], attempt.data)} | exhibits.relevance(
            attempt.examples, attempt.data, chosen
        )


def _encode_subset_key(svm: dict[str, Any], mask: np.ndarray) -> str:
    """Return the key in costs/ of the subset `mask` under the SVM settings `svm`."""
    content = np.packbits(mask).tobytes() + json.dumps(spaces.sort_settings(svm)).encode()
    return hashlib.blake2b(content, digest_size=12).hexdigest()


class Selecting(Attempt):
    method: Selection

    def search(self, searcher: Searcher, known: Known, progress: Progress) -> Choice:
        self._validation.unconverged, svm, earlier = 0, self._usual_svm, np.empty(0)
        if self.method.tune_first:
            assert isinstance(self._classifier, SVM)
            first, searcher = searcher.divided(_TUNING_SHARE)
            costs = partial(svm_costs, self._validation, self._classifier, len(self._owners), str(self.method.metric))
            objective = settings_objective(spaces.changed(spaces.SVM, self.method.svm, "svm"), costs)
            svm, earlier = search(objective, first, self.seed, known)

        rng = np.random.default_rng([self.seed, 4])
        decode = partial(
            subsets.decode, transfer=self.method.transfer, sizes=self.method.sizes(len(self._pool)), rng=rng
        )
        box = np.tile(subsets.TRANSFERS[self.method.transfer][0], (len(self._pool), 1))
        mask, history = search(
            Objective(box, decode, partial(_encode_subset_key, svm), partial(self._costs, svm)),
            searcher,
            self.seed,
            known,
            progress,
        )
        # While the SVM is tuned, all features are in use.
        history = np.concatenate([self._penalised(earlier, np.ones(len(self._pool), bool)), history])
        return Choice(svm | {"features": self._names(self._pool[mask])}, history, self._validation.unconverged)

    def fit(self, settings: dict[str, Any], classifier: str | None = None) -> Model:
        name, preparation = classifier or self.method.classifier, self._preparation.only(settings["features"])
        if name == "mlp":
            from jaxopt_meta.learn.classifiers import backpropagation  # only this one needs Flax

            x = preparation(take(self.examples, self.split.train))
            return Model(
                self.data.classes, preparation, backpropagation.trained(x, self.y, self.by_class, self.seed), settings
            )
        svm = {"gamma": 1 / len(preparation.owners)} | {key: settings[key] for key in spaces.SVM if key in settings}
        return Model(
            self.data.classes, preparation, self.refitted(name, svm if name == "svm" else {}, preparation), settings
        )

    def entries(self, optimizer: str, settings: dict[str, Any]) -> Iterator[Entry]:
        yield from self._each(optimizer, settings)
        best = self._names(self._ranking[: len(settings["features"])])
        yield Entry(f"{FILTER} for {optimizer}", self.method.name, self.fit(settings | {"features": best}))

    def baselines(self) -> Iterator[Entry]:
        yield from self._each(ALL_FEATURES, self._usual_svm | {"features": self._preparation.columns})
        yield from super().baselines()

    def _each(self, optimizer: str, settings: dict[str, Any]) -> Iterator[Entry]:
        others = self.method.others * (optimizer in (self.method.others_for, ALL_FEATURES))
        for name in (self.method.name, *others):
            yield Entry(optimizer, name, self.fit(settings, name))

    def _costs(self, svm: dict[str, Any], masks: list[np.ndarray]) -> Iterator[tuple[int, float]]:
        classifier, owners = self._classifier, self._owners  # made once, on this thread

        def answer(own: Sequence[np.ndarray]) -> Answers:
            return classifier(np.array(own)[:, owners], **svm)

        for place, cost in self._validation.costs(str(self.method.metric), answer, masks):
            yield place, self._penalised(cost, masks[place])

    def _penalised(self, cost: Any, mask: np.ndarray) -> Any:
        size, overlap = self.method.size_weight or 0, self.method.redundancy_weight
        redundancy = subsets.redundancy(self._units[mask[self._owners]]) if overlap else 0
        return (1 - size) * cost + size * np.count_nonzero(mask) / len(mask) + overlap * redundancy

    def _names(self, features: np.ndarray) -> list[str]:
        return [self._preparation.columns[feature] for feature in np.sort(features)]

    @cached_property
    def _usual_svm(self) -> dict[str, Any]:
        given = {} if self.method.tune_first else self.method.svm
        space = spaces.changed(spaces.SVM, given, "svm")
        return {name: spaces.values_of(space[name])[0] for name in given}

    @cached_property
    def _seen(self) -> np.ndarray:
        """The rows that the filter and the search may use."""
        return np.arange(len(self.data.y)) if self.method.sees_test_rows == "search" else self.split.train

    @cached_property
    def _rows(self) -> np.ndarray:
        """That score subsets."""
        return self._seen[sample(self.data.y[self._seen], self.seed)]

    @cached_property
    def _preparation(self) -> Preparation:
        return Preparation.fit(self.examples if self.method.sees_test_rows else take(self.examples, self.split.train))

    @cached_property
    def _ranking(self) -> np.ndarray:
        x = self._preparation(take(self.examples, self._seen))
        return subsets.ranking(x, self.data.y[self._seen], self._preparation.owners)

    @cached_property
    def _pool(self) -> np.ndarray:
        """The features among which the search chooses."""
        return self._ranking[: self.method.prefilter] if self.method.prefilter else np.sort(self._ranking)

    @cached_property
    def _pooled(self) -> Preparation:
        return self._preparation.only([self._preparation.columns[feature] for feature in self._pool])

    @cached_property
    def _owners(self) -> np.ndarray:
        return self._pooled.owners

    @cached_property
    def _units(self) -> np.ndarray:
        return subsets.unit_columns(self._pooled(take(self.examples, self._rows)))

    @cached_property
    def _validation(self) -> Validation:
        y, method = self.data.y[self._rows], self.method
        return Validation(
            y,
            self.groups(self._rows),
            self.by_class,
            method.cv,
            method.bootstrap,
            self.seed,
            self.get_times(self._rows),
        )

    @cached_property
    def _classifier(self) -> Callable[..., Answers]:
        task, chosen = self._validation.task(self._pooled(take(self.examples, self._rows))), self.method.classifier
        if not isinstance(chosen, str):
            return scikit.Scikit(task, chosen, workers())
        if chosen == "mlp":
            from jaxopt_meta.learn.classifiers import backpropagation

            return partial(backpropagation.answers, task, self.seed)
        compiled: Any = {"svm": SVM, "knn": Neighbours}.get(chosen)
        return compiled(task) if compiled else scikit.Scikit(task, scikit.estimator(chosen, {}, self.seed), workers())
