"""A kernel support vector machine that makes all of a task's fits from one kernel matrix."""

from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxopt_meta.learn.classifiers import smo
from jaxopt_meta.learn.classifiers.calls import over, score_each
from jaxopt_meta.learn.classifiers.gram import Table, gram
from jaxopt_meta.learn.classifiers.task import Answers, Task
from jaxopt_meta.learn.padding import padded

KERNELS = ("rbf", "linear", "poly", "sigmoid")
WALKOVER = 10.0  # the decision value against a class that a fit never saw
_LARGEST = 1e30  # for a decision value: float32 can still add many of them

Names = str | Sequence[str] | np.ndarray


class SVM:
    """scikit-learn's SVC, of degree 3 and with coef0 = 0, for many subsets of a task's columns.

    `kernel`, `C` and `gamma` are single values or one for each subset. A gamma of NaN is 1 / the subset's size.
    A fit is cut short after `smo.most_steps`, and `unconverged` counts the fits in which any pair of classes was.
    """

    def __init__(self, task: Task) -> None:
        self._task, self._table = task, Table(task.x)
        self._pairs = first, second = np.triu_indices(task.classes, 1)
        members = task.y == np.arange(task.classes)[:, None]  # (classes, rows)
        weights = (task.counts * task.class_weights[task.y]).astype(np.float32)  # (fits, rows)
        self._present = weights @ members.T > 0  # (fits, classes)
        signs = members[first].astype(np.float32) - members[second]  # (pairs, rows)
        rows = self._table.rows
        fitting = padded(weights, len(weights), rows), padded(signs, len(signs), rows)
        self._shared = self._table.values, *jax.device_put(fitting)

    def __call__(
        self, masks: np.ndarray, kernel: Names = "rbf", C: ArrayLike = 1.0, gamma: ArrayLike = np.nan
    ) -> Answers:
        """Classify by libsvm's votes. A class's evidence is its smallest decision value against the others."""
        shape = len(masks), *self._task.queries.shape
        predicted, evidence = np.empty(shape, np.int32), np.empty((*shape, self._task.classes), np.float32)
        unconverged = np.empty(len(masks), np.int32)
        for subset, (decisions, cut_short) in enumerate(self._fit(masks, kernel, C, gamma)):
            predicted[subset], evidence[subset] = self._vote(decisions)
            unconverged[subset] = cut_short
        return Answers(predicted, evidence, unconverged)

    def decisions(
        self, masks: np.ndarray, kernel: Names = "rbf", C: ArrayLike = 1.0, gamma: ArrayLike = np.nan
    ) -> np.ndarray:
        """(subsets, fits, m, pairs), for the pairs (0, 1), (0, 2), ..., (1, 2), ...: positive for the first class."""
        return _finite(np.stack([decisions for decisions, _ in self._fit(masks, kernel, C, gamma)]))

    def _fit(
        self, masks: np.ndarray, kernel: Names, C: ArrayLike, gamma: ArrayLike
    ) -> Iterator[tuple[np.ndarray, int]]:
        """Each subset's (fits, m, pairs) decision values, infinite for a walkover, and its fits cut short."""
        masks, (_, weights, signs) = self._table.check(masks), self._shared
        settings = zip(masks, *_settings(len(masks), kernel, C, gamma), strict=True)
        subsets = ((*self._table.choose(mask), *own) for mask, *own in settings)
        floats = self._table.rows * (4 * self._table.rows + 16 * len(weights) * len(signs))
        first, second = (self._present[:, None, side] for side in self._pairs)  # (fits, 1, pairs)
        played, walkovers = first & second, np.where(first, np.float32(np.inf), np.float32(-np.inf))
        fits = np.arange(len(weights))[:, None]
        for values, cut_short in score_each(_decide, None, self._shared, subsets, floats):
            yield np.where(played, values[fits, :, self._task.queries], walkovers), cut_short.any(axis=1).sum()

    def _vote(self, decisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shape = self._task.classes, *decisions.shape[:2]
        votes, evidence = np.zeros(shape, np.int32), np.full(shape, np.inf, np.float32)
        for first, second, values in zip(*self._pairs, decisions.transpose(2, 0, 1), strict=True):
            votes[first] += values > 0
            votes[second] += values <= 0
            evidence[first] = np.minimum(evidence[first], values)
            evidence[second] = np.minimum(evidence[second], -values)
        return votes.argmax(axis=0), _finite(evidence).transpose(1, 2, 0)


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isinf(values), np.sign(values) * WALKOVER, values)


def _settings(subsets: int, kernel: Names, C: ArrayLike, gamma: ArrayLike) -> list[np.ndarray]:
    """The kernel's number, C and gamma, each of the shape (subsets,)."""
    names, C, gamma = np.ravel(kernel).tolist(), np.asarray(C, np.float32), np.asarray(gamma, np.float32)
    if unknown := [name for name in names if name not in KERNELS]:
        raise ValueError(f"kernel must be one of {', '.join(KERNELS)}, not {unknown[0]!r}.")
    if not (np.isfinite(C) & (C > 0)).all() or (np.isinf(gamma) | (gamma < 0)).any():
        raise ValueError("C must be finite and above zero, and gamma finite and not below zero, or NaN.")
    numbers = np.array([KERNELS.index(name) for name in names], np.int32)
    return [np.broadcast_to(values, subsets) for values in (numbers, C, gamma)]


def _decide(
    _: None, shared: tuple[Array, ...], blocks: Array, size: Array, number: Array, C: Array, gamma: Array
) -> tuple[Array, Array]:
    """The (fits, pairs, rows) decision values of one subset, and which of the (fits, pairs) were cut short."""
    values, weights, signs = shared
    gamma = jnp.where(jnp.isnan(gamma), 1 / jnp.maximum(size, 1), gamma)
    kernel = _kernel(gram(values, blocks, size), number, gamma)
    diagonal = jnp.diagonal(kernel)
    boxes = (C * weights[:, None] * signs).reshape(-1, len(kernel))
    decisions, cut_short = over(lambda own: smo.solve(kernel, diagonal, own), boxes)
    decisions = jnp.nan_to_num(decisions).clip(-_LARGEST, _LARGEST)
    return decisions.reshape(len(weights), len(signs), len(kernel)), cut_short.reshape(len(weights), len(signs))


def _kernel(products: Array, number: Array, gamma: Array) -> Array:
    norms = jnp.diagonal(products)
    # The coefficients sum to zero, so the RBF kernel may lose its 1, which at a small gamma would take all the digits.
    # The cube must fit in float32. Long before the cap, no coefficient reaches its box and gamma changes nothing.
    forms = {
        "rbf": lambda: jnp.expm1(gamma * jnp.minimum(2 * products - (norms + norms[:, None]), 0)),
        "linear": lambda: products,
        "poly": lambda: (jnp.minimum(gamma, 1e8 / norms.max()) * products) ** 3,
        "sigmoid": lambda: jnp.tanh(gamma * products),
    }
    return jax.lax.switch(number, [forms[name] for name in KERNELS])
