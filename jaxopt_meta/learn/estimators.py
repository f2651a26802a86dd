"""Tuning and selection as scikit-learn estimators."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, assert_all_finite, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data
from threadpoolctl import threadpool_limits

from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.learn import metrics
from jaxopt_meta.learn.data.attributes import decode_attributes
from jaxopt_meta.learn.data.cells import fold_text
from jaxopt_meta.learn.data.dataset import Labelled
from jaxopt_meta.learn.data.labels import find_positive
from jaxopt_meta.learn.data.splits import Split
from jaxopt_meta.learn.method import Attempt, Method
from jaxopt_meta.learn.search import Searcher
from jaxopt_meta.learn.selection import Selection
from jaxopt_meta.learn.tuning import Tuning


class _Searching(BaseEstimator):
    optimizer: str | Optimizer
    evaluations: int
    population: int | None
    class_weight: Any
    metric: Any
    pos_label: Any
    random_state: Any

    def _method(self, class_weight: Any) -> Method:
        raise NotImplementedError

    def _search(self, X: Any, y: Any, groups: Any) -> tuple[Attempt, dict[str, Any]]:
        if y is None:
            raise InvalidValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        frame, labels = self._frame(X, reset=True), column_or_1d(y, warn=True)
        check_consistent_length(frame, labels, groups)
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InvalidValueError("y has only one class. At least two are needed.")
        attributes = decode_attributes(X, y)
        # Of two classes, the search takes the second as positive.
        self._class_order = np.arange(len(self.classes_))
        if self._find_positive_index(codes, attributes.positive_class) == 0:
            self._class_order = self._class_order[::-1]
        classes = self.classes_[self._class_order].tolist()
        rule = self.class_weight
        if isinstance(rule, Mapping):
            if unknown := set(rule) - set(self.classes_.tolist()):
                raise InvalidValueError(f"class_weight names {unknown}, and the classes are {self.classes_.tolist()}.")
            rule = {number: rule.get(name, 1) for number, name in enumerate(classes)}
        group_codes = (
            attributes.groups if groups is None else pd.factorize(np.asarray(groups), use_na_sentinel=False)[0]
        )
        data = Labelled(
            name="",
            classes=tuple(map(str, classes)),
            y=self._class_order[codes],
            groups=group_codes,
            times=attributes.times,
        )
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        attempt = self._method(rule).attempt(data, frame, Split(np.arange(len(codes)), np.arange(0)), seed)
        with threadpool_limits(1):
            choice = attempt.search(Searcher(self.optimizer, self.evaluations, self.population), {}, lambda share: None)
        self.history_ = choice.history
        return attempt, choice.settings

    def _find_positive_index(self, codes: np.ndarray, table_positive: str | None) -> int | None:
        """Return the index in `classes_` of the positive class, or None if the metric has none."""
        classes = self.classes_.tolist()
        if self.pos_label is not None and (len(classes) != 2 or self.pos_label not in classes):
            raise InvalidValueError(f"pos_label={self.pos_label!r} must be one of two classes, and y has {classes}.")
        if len(classes) != 2 or not self.metric or metrics.searchable(self.metric) != "f1":
            return None
        for positive in (self.pos_label, table_positive):
            if positive in classes:
                return classes.index(positive)
        names = {fold_text(str(label)): str(label) for label in classes}
        return find_positive(names, np.bincount(codes), None)[0] if len(names) == 2 else None

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """With columns named by their places. A DataFrame's columns that are not numbers are categories."""
        if reset:
            kinds = X.infer_objects().dtypes if isinstance(X, pd.DataFrame) else ()
            self._categorical = [place for place, dtype in enumerate(kinds) if dtype.kind not in "fiub"]
        checks: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
        if not self._categorical:
            return pd.DataFrame(validate_data(self, X, reset=reset, **checks)).rename(columns=str)
        given = pd.DataFrame(validate_data(self, X, reset=reset, skip_check_array=True)).reset_index(drop=True)
        given.columns = pd.RangeIndex(given.shape[1])
        numeric = given.drop(columns=self._categorical)
        numbers = pd.DataFrame(check_array(numeric, **checks), columns=numeric.columns) if numeric.size else numeric
        return pd.concat([numbers, given[self._categorical].astype("category")], axis=1)[given.columns].rename(
            columns=str
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags


class TunedClassifier(ClassifierMixin, _Searching):
    """A classifier whose settings are searched on part of the training rows, and which is then fitted on all of them.

    It imputes, encodes and scales its input itself.

    Args:
        model: "bilstm", "lstm", "gru", "dbn", "mlp", "cnn" or "svm".
        optimizer: A name, a name with parameters, or an instance.
        evaluations: The candidates to score.
        population: By default it follows the budget.
        space: Changes to the model's search space: by setting, a value, a (low, high) tuple or a list of values.
        layout: How a recurrent model reads a row: "step" for all at once, or "sequence" for one value at each step.
        metric: "accuracy", "balanced_accuracy", "f1", "auc", "mcc" or "log_loss".
        pos_label: The positive class of two, for "f1". By default it is the one that `read_table` chooses.
        class_weight: None, "balanced", or a dict by class.
        validation_size: The share of the rows on which a network's candidates are scored.

    Attributes:
        best_params_: The chosen settings.
        history_: The lowest cost so far after each evaluation: 1 - metric, or the loss.
    """

    def __init__(
        self,
        model: str = "bilstm",
        optimizer: str | Optimizer = "peao",
        evaluations: int = 100,
        *,
        population: int | None = None,
        space: Mapping[str, Any] | None = None,
        layout: str = "step",
        metric: str = "accuracy",
        pos_label: Any = None,
        class_weight: Any = None,
        validation_size: float = 0.25,
        random_state: Any = 0,
    ) -> None:
        self.model, self.optimizer, self.evaluations, self.population = model, optimizer, evaluations, population
        self.space, self.layout, self.metric, self.class_weight = space, layout, metric, class_weight
        self.validation_size, self.random_state = validation_size, random_state
        self.pos_label = pos_label

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rows that share one of the `groups` are never on both sides of a validation split.

        Without `groups`, rows from `read_table` keep the groups that it found.
        """
        attempt, self.best_params_ = self._search(X, y, groups)
        self.model_ = attempt.fit(self.best_params_)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "model_")
        return self.model_.probabilities(self._frame(X, reset=False))[:, self._class_order]

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _method(self, class_weight: Any) -> Method:
        return Tuning(self.model, self.space or {}, self.layout, self.metric, class_weight, self.validation_size)


class FeatureSelector(SelectorMixin, _Searching):
    """Keeps the columns that a search finds best for a classifier. To test them, put it in a Pipeline.

    Args:
        classifier: "svm", "knn", "mlp", "tree", "boosting", "forest", "logistic", or any scikit-learn classifier.
        optimizer: A name, a name with parameters, or an instance.
        evaluations: The subsets to score.
        population: By default it follows the budget.
        max_features: A hard cap. The default is 50 for a wide table, and otherwise none.
        prefilter: The features that an F test passes to the search; 0 for all. For a wide table it is twice the cap.
        cv: The folds on which subsets are scored.
        bootstrap: Resamples for the .632+ bootstrap, in place of the folds.
        metric: As for `TunedClassifier`. The default is "log_loss" for a wide table, and otherwise "accuracy".
        pos_label: As for `TunedClassifier`.
        class_weight: None, "balanced", or a dict by class.
        size_weight: Of the share of features kept. The default is 0.01, or 0 with "log_loss".
        redundancy_weight: Of their mean squared correlation.
        transfer: "threshold", or "s" or "v" for a transfer function.
        svm: A dict of the SVM's kernel, C and gamma.
        tune_first: Search for those three on all features first.

    Attributes:
        support_: The mask of the chosen columns.
        svm_params_: The SVM's settings that were given, assumed for a wide table, or found.
        history_: The lowest cost so far after each evaluation.
    """

    def __init__(
        self,
        classifier: Any = "svm",
        optimizer: str | Optimizer = "epo",
        evaluations: int = 2000,
        *,
        population: int | None = None,
        max_features: int | None = None,
        prefilter: int | None = None,
        cv: int = 10,
        bootstrap: int = 0,
        metric: str | None = None,
        pos_label: Any = None,
        class_weight: Any = None,
        size_weight: float | None = None,
        redundancy_weight: float = 0.0,
        transfer: str = "threshold",
        svm: Mapping[str, Any] | None = None,
        tune_first: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.classifier, self.optimizer, self.evaluations, self.population = (
            classifier,
            optimizer,
            evaluations,
            population,
        )
        self.max_features, self.prefilter, self.cv, self.bootstrap = max_features, prefilter, cv, bootstrap
        self.metric, self.class_weight, self.size_weight = metric, class_weight, size_weight
        self.redundancy_weight, self.transfer, self.svm = redundancy_weight, transfer, svm
        self.tune_first, self.random_state = tune_first, random_state
        self.pos_label = pos_label

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rows that share one of the `groups` are never on both sides of a fold.

        Without `groups`, rows from `read_table` keep the groups that it found.
        """
        self.svm_params_ = self._search(X, y, groups)[1]
        self.support_ = np.isin(np.arange(self.n_features_in_), list(map(int, self.svm_params_.pop("features"))))
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "support_")
        return self.support_

    def _method(self, class_weight: Any) -> Method:
        own = self.get_params(deep=False) | {"class_weight": class_weight, "svm": self.svm or {}}
        return Selection(**{name: own[name] for name in own.keys() & Selection.__dataclass_fields__})
