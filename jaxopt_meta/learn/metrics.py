"""Classification metrics for many sets of predictions at once: epochs, subsets or bootstrap samples.

They are scikit-learn's, which takes one set a call. Of two classes the second is positive, and more are averaged
(macro) over those that occur. A metric that the rows leave undefined is NaN, but a class that occurs and is never
predicted has a precision of 0.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import log_softmax

from jaxopt_meta.errors import InvalidValueError, real_number, unknown

SIX = ("accuracy", "precision", "recall", "specificity", "f1", "auc")
ALL = (*SIX, "balanced_accuracy", "mcc", "mse", "log_loss")
SEARCHABLE = ("accuracy", "balanced_accuracy", "f1", "auc", "mcc", "log_loss")
_TIE_BREAK = 1e-6  # the most that the loss adds to a cost


def searchable(metric: str) -> str:
    name = str(metric).lower().replace("-", "_")
    name = {"roc_auc": "auc", "loss": "log_loss", "balanced": "balanced_accuracy"}.get(name, name)
    if name not in SEARCHABLE:
        raise InvalidValueError(unknown("metric", str(metric), SEARCHABLE))
    return name


def class_weights(rule: str | Mapping[int, float] | None, y: np.ndarray, classes: int) -> np.ndarray:
    """(classes,) weights that average 1 over the rows, from None, "balanced" or a weight by class number."""
    if isinstance(rule, Mapping):
        weights = np.array([real_number("A class weight", rule.get(number, 1)) for number in range(classes)])
    elif str(rule).lower() in ("none", "balanced"):
        weights = np.bincount(y, minlength=classes).clip(1) ** -float(str(rule).lower() == "balanced")
    else:
        raise InvalidValueError(unknown("class weight", str(rule), ("balanced", "none")))
    if weights.min() <= 0:
        raise InvalidValueError("Class weights must be above 0.")
    return weights / weights[y].mean()


def confusion(y: np.ndarray, predicted: np.ndarray, classes: int, weights: Any = 1.0) -> np.ndarray:
    """(..., true, predicted) counts, from (rows,) y, and (..., rows) predictions and weights."""
    cells, weights = np.broadcast_arrays(y * classes + predicted, weights)
    sets = cells.shape[:-1]
    firsts = classes**2 * np.arange(math.prod(sets)).reshape(*sets, 1)
    counts = np.bincount((firsts + cells).ravel(), weights.ravel(), classes**2 * firsts.size)
    return counts.reshape(*sets, classes, classes)


def measure(
    name: str, y: np.ndarray, probabilities: np.ndarray, weights: Any = 1.0, predicted: np.ndarray | None = None
) -> np.ndarray:
    """A metric of (..., rows, classes) probabilities. Each row counts by its (..., rows) weight.

    Only one of the two may have leading axes.
    """
    classes, weights = probabilities.shape[-1], weights * np.ones(len(y))
    true = np.arange(classes) == y[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        if name in ("log_loss", "mse"):
            squares = ((probabilities - true) ** 2).sum(-1) / 2  # of two classes, the Brier score
            losses = squares if name == "mse" else -np.log(probabilities[..., true].clip(np.finfo(float).eps))
            return (losses * weights).sum(-1) / weights.sum(-1)
        if name == "auc":
            areas = [_area(true[:, c], probabilities[..., c], weights) for c in range(classes == 2, classes)]
            return defined_mean(np.stack(areas, -1))
        counts = confusion(y, probabilities.argmax(-1) if predicted is None else predicted, classes, weights)
        return _from_counts(name, counts)


def cost(
    metric: str,
    y: np.ndarray,
    logits: np.ndarray,
    by_class: np.ndarray,
    predicted: np.ndarray | None = None,
) -> np.ndarray:
    """What a search minimises: the loss, or 1 - metric with ties broken by the loss. Divergence is infinite."""
    finite = np.isfinite(logits).all(axis=(-2, -1))
    # With the classes before the rows, since NumPy is slow to reduce a short last axis.
    logs = log_softmax(np.where(finite[..., None, None], logits, 0).swapaxes(-2, -1).astype(float, order="C"), axis=-2)
    weights, own = by_class[y], logs.reshape(*finite.shape, -1).take(y * len(y) + np.arange(len(y)), axis=-1)
    value = loss = -(own * weights).sum(-1) / weights.sum(-1)
    if metric != "log_loss":
        # Accuracy follows the class weights, or the search would undo them. The other metrics weigh classes themselves.
        score = measure(metric, y, np.exp(logs).swapaxes(-2, -1), weights if metric == "accuracy" else 1.0, predicted)
        value = tie_broken(1 - np.nan_to_num(score), loss)
    return np.where(finite, value, np.inf)


def tie_broken(error: np.ndarray, loss: np.ndarray) -> np.ndarray:
    return error + _TIE_BREAK * (1 - 1 / (1 + loss))


def _from_counts(name: str, counts: np.ndarray) -> np.ndarray:
    hits, true, called = np.diagonal(counts, axis1=-2, axis2=-1), counts.sum(-1), counts.sum(-2)
    total = true.sum(-1)
    if name == "accuracy":
        return hits.sum(-1) / total
    if name == "balanced_accuracy":
        return defined_mean(hits / true)
    if name == "mcc":
        spread = (total**2 - (true**2).sum(-1)) * (total**2 - (called**2).sum(-1))
        return np.where(spread > 0, (hits.sum(-1) * total - (true * called).sum(-1)) / np.sqrt(spread), 0)
    by_class = {
        "precision": np.where(called > 0, hits / called, np.where(true > 0, 0, np.nan)),
        "recall": hits / true,
        "specificity": 1 - (called - hits) / (total[..., None] - true),
        "f1": 2 * hits / (true + called),
    }[name]
    return by_class[..., 1] if counts.shape[-1] == 2 else defined_mean(np.where(true > 0, by_class, np.nan))


def _area(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Under the ROC curve. Ranking tied positives first and then last gives each tie half."""
    wins = 0
    for tie in (positive, ~positive):
        order = np.lexsort((np.broadcast_to(tie, scores.shape), scores))
        own, ranked = positive[order], weights.take(order, axis=-1)
        wins += np.einsum("...r,...r,...r->...", own, ranked, np.cumsum(~own * ranked, -1))
    return wins / (2 * (weights @ positive) * (weights @ ~positive))


def defined_mean(values: np.ndarray) -> np.ndarray:
    """Over the last axis, of the values that are not NaN."""
    count = (~np.isnan(values)).sum(-1)
    return np.nansum(values, -1) / np.where(count, count, np.nan)
