"""From an optimizer's points to subsets, and what a subset costs apart from its errors."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

# The box of each coordinate, and the chance that it selects its feature. The threshold needs no draw.
TRANSFERS: dict[str, tuple[tuple[float, float], Callable[[np.ndarray], np.ndarray] | None]] = {
    "threshold": ((0.0, 1.0), None),
    "s": ((-8.0, 8.0), expit),
    "v": ((-2.0, 2.0), lambda x: np.abs(np.tanh(x))),
}


def decode(points: np.ndarray, transfer: str, sizes: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """(points, features) masks. One whose size is out of range gets the features that pass by the widest margin."""
    chance = TRANSFERS[transfer][1]
    margins = points - 0.5 if chance is None else chance(points) - rng.random(points.shape)
    masks = margins > 0
    allowed = masks.sum(1).clip(*sizes)
    for row in np.flatnonzero(allowed != masks.sum(1)):
        masks[row] = False
        masks[row, np.argsort(-margins[row], kind="stable")[: allowed[row]]] = True
    return masks


def unit_columns(x: np.ndarray) -> np.ndarray:
    """(columns, rows), centred and of length 1."""
    centred = (x - x.mean(0)).T
    return np.ascontiguousarray(centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-30))


def redundancy(units: np.ndarray) -> float:
    """The mean squared correlation between distinct `unit_columns`, from the smaller of their two Gram matrices."""
    count = len(units)
    gram = units @ units.T if count < units.shape[1] else units.T @ units
    return float((np.square(gram, dtype=float).sum() - np.trace(gram)) / (count * (count - 1))) if count > 1 else 0.0


def f_scores(x: np.ndarray, y: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Each feature's ANOVA F, the highest of its prepared columns; -1 for a constant one."""
    from sklearn.feature_selection import f_classif

    varies, scores = np.ptp(x, axis=0) > 0, np.full(owners.max() + 1, -1.0)
    if varies.any():
        with np.errstate(divide="ignore", invalid="ignore"):  # a column that separates the classes exactly
            np.maximum.at(scores, owners[varies], np.abs(np.nan_to_num(f_classif(x[:, varies].astype(float), y)[0])))
    return scores


def ranking(x: np.ndarray, y: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The features that vary, by falling F; or the first, if none does."""
    scores = f_scores(x, y, owners)
    return np.argsort(-scores, kind="stable")[: max(1, np.count_nonzero(scores >= 0))]
