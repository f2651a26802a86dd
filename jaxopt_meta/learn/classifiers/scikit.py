"""scikit-learn's classifiers: for scoring subsets on all cores, and as final models."""

import functools
import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import all_estimators
from sklearn.utils.validation import has_fit_parameter

from jaxopt_meta.errors import InvalidValueError, unknown
from jaxopt_meta.learn.classifiers.task import Answers, Task
from jaxopt_meta.learn.data.splits import Split

# By short name: the module and the class, and parameters that differ from its defaults.
KNOWN: dict[str, tuple[str, str, dict[str, Any]]] = {
    "svm": ("svm", "SVC", {"max_iter": 1_000_000}),
    "knn": ("neighbors", "KNeighborsClassifier", {}),
    "tree": ("tree", "DecisionTreeClassifier", {}),
    "boosting": ("ensemble", "GradientBoostingClassifier", {"max_features": "sqrt"}),
    "forest": ("ensemble", "RandomForestClassifier", {}),
    "logistic": ("linear_model", "LogisticRegression", {"max_iter": 1000}),
    "majority": ("dummy", "DummyClassifier", {}),
}
_ABSENT = -30.0  # the logit of a class that a fit never saw, and of a probability of 0
_DOUBT = 0.01  # added to probabilities in a search, so that one certain mistake does not outweigh all other rows
_CALIBRATING_ROWS = 2000  # enough for one number; each further fold would cost a whole fit


def estimator(name: str, parameters: dict[str, Any], seed: int) -> Any:
    """From a short name, or that of any classifier class in scikit-learn."""
    if name in KNOWN:
        module, kind, usual = KNOWN[name]
        made = getattr(__import__(f"sklearn.{module}", fromlist=[kind]), kind)(**usual | parameters)
    else:
        classes = {title.lower(): each for title, each in all_estimators("classifier")}
        if name not in classes:
            raise InvalidValueError(
                unknown("classifier", name, [*KNOWN, "mlp"])[:-1] + ", or a class such as GaussianNB."
            )
        try:
            made = classes[name](**parameters)
        except TypeError as error:
            raise InvalidValueError(f"{name} needs arguments. Pass an instance of it to FeatureSelector.") from error
    return made.set_params(random_state=seed) if "random_state" in made.get_params() else made


def _fit(template: Any, x: np.ndarray, y: np.ndarray, by_class: np.ndarray) -> tuple[Any, np.ndarray, bool]:
    """The fitted copy, what its logits still need for the class weights, and whether it was cut short."""
    own, weighs = clone(template), has_fit_parameter(template, "sample_weight") and np.ptp(by_class) > 0
    if len(np.unique(y)) == 1:
        own = estimator("majority", {}, 0)
    elif getattr(own, "n_neighbors", 0) > len(y):
        own.set_params(n_neighbors=len(y))
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", ConvergenceWarning)
        try:
            own.fit(x, y, **({"sample_weight": by_class[y]} if weighs else {}))
        except ValueError as error:
            raise InvalidValueError(
                f"{type(own).__name__} cannot be fitted to these standardised features: {error}"
            ) from error
    return own, np.log(by_class) * (not weighs), any(each.category is ConvergenceWarning for each in raised)


def _logits(fitted: Any, shift: np.ndarray, x: np.ndarray, doubt: float = 0.0) -> np.ndarray:
    logits = np.full((len(x), len(shift)), _ABSENT)
    if hasattr(fitted, "predict_proba"):
        own = np.log(np.nan_to_num(fitted.predict_proba(x)).clip(np.exp(_ABSENT)) + doubt)
    else:
        own = fitted.decision_function(x)
    logits[:, fitted.classes_] = own if own.ndim == 2 else np.stack([-own, own], axis=1)
    return logits + shift


class Scikit:
    """Scores subsets in worker processes, since most of a small fit is Python."""

    def __init__(self, task: Task, template: Any, workers: int) -> None:
        from loky import get_reusable_executor

        # loky keeps a pool for each thread, so calls from short-lived threads would each start their own.
        alone = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
        self._spread = map if workers == 1 else get_reusable_executor(workers, env=alone).map
        self._task, self._template = task, template

    def __call__(self, masks: np.ndarray) -> Answers:
        tasks = (self._task._replace(x=self._task.x[:, mask]) for mask in masks)
        try:
            results = list(self._spread(functools.partial(_answer, self._template), tasks))
        except ValueError as error:
            raise InvalidValueError(
                str(error)
            ) from error  # raised here, so that the command knows it for a user's mistake
        evidence, cut_short = map(np.array, zip(*results, strict=True))
        return Answers(evidence.argmax(-1), evidence, cut_short)


def _answer(template: Any, task: Task) -> tuple[np.ndarray, int]:
    rows = task.training_rows
    fits = [_fit(template, task.x[own], task.y[own], task.class_weights) for own in rows]
    logits = [_logits(*fit[:2], task.x[asked], _DOUBT) for fit, asked in zip(fits, task.queries, strict=True)]
    return np.array(logits), sum(fit[2] for fit in fits)


@dataclass(frozen=True, eq=False)
class Refitted:
    """A classifier that is stored as its name and its training rows, and fitted when it is first used."""

    name: str
    parameters: dict[str, Any]
    seed: int
    x: np.ndarray
    y: np.ndarray
    by_class: np.ndarray  # weights
    sharpness: float = 1.0  # multiplies the logits

    @functools.cached_property
    def _fitted(self) -> tuple[Any, np.ndarray]:
        return _fit(estimator(self.name, self.parameters, self.seed), self.x, self.y, self.by_class)[:2]

    def probabilities(self, x: np.ndarray) -> np.ndarray:
        return softmax(self.sharpness * _logits(*self._fitted, x), axis=1)

    @property
    def gives_probabilities(self) -> bool:
        return hasattr(estimator(self.name, self.parameters, self.seed), "predict_proba")

    def calibrated(self, folds: list[Split]) -> Self:
        """With the sharpness that suits the decision values of held-out rows. That changes no prediction."""
        folds = folds[: 1 + np.searchsorted(np.cumsum([len(fold.test) for fold in folds]), _CALIBRATING_ROWS)]
        fits = ((replace(self, x=self.x[train], y=self.y[train])._fitted, test) for train, test in folds)
        logits = np.concatenate([_logits(*fitted, self.x[test]) for fitted, test in fits])
        y, classes = np.concatenate([self.y[fold.test] for fold in folds]), len(self.by_class)
        # Platt's soft targets keep the sharpness finite when no row is wrong.
        targets = (len(y) * np.eye(classes)[y] + 1) / (len(y) + classes) * (logits > _ABSENT / 2)
        best = minimize_scalar(lambda s: -(targets * log_softmax(np.exp(s) * logits, axis=1)).sum(), bounds=(-7, 7))
        return replace(self, sharpness=float(np.exp(best.x)))

    def encode(self) -> dict[str, Any]:
        """Return the `classifier` entry of model.npz."""
        return {
            "name": self.name,
            "parameters": self.parameters,
            "seed": self.seed,
            "x": self.x,
            "y": self.y,
            "by_class": self.by_class,
            "sharpness": self.sharpness,
        }

    @classmethod
    def decode(cls, stored: dict[str, Any]) -> Self:
        return cls(
            name=stored["name"],
            parameters=stored["parameters"],
            seed=stored["seed"],
            x=stored["x"],
            y=stored["y"],
            by_class=stored["by_class"],
            sharpness=stored["sharpness"],
        )
