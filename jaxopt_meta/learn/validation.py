"""Scoring candidates inside a training set, by k-fold cross-validation or the .632+ bootstrap."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.learn import metrics
from jaxopt_meta.learn.classifiers.svm import SVM
from jaxopt_meta.learn.classifiers.task import Answers, Task
from jaxopt_meta.learn.data import splits
from jaxopt_meta.learn.parallel import as_they_end, workers

MOST_ROWS, _LEAST_OF_A_CLASS = 4000, 20
_MOST_ANSWERS = 2_000_000  # numbers in one call, which bounds its memory and the wait after an interrupt


def sample(y: np.ndarray, seed: int) -> np.ndarray:
    """The rows that score candidates: all, or a stratified sample of many. A kernel matrix grows with their square."""
    if len(y) <= MOST_ROWS:
        return np.arange(len(y))
    rng, share = np.random.default_rng([seed, 5]), MOST_ROWS / len(y)
    by_class = (rng.permutation(np.flatnonzero(y == each)) for each in np.unique(y))
    return np.sort(np.concatenate([own[: max(_LEAST_OF_A_CLASS, round(share * len(own)))] for own in by_class]))


class Validation:
    """`resamples` bootstrap samples of whole groups, or else `folds` stratified folds: the same for all candidates."""

    def __init__(
        self,
        y: np.ndarray,
        groups: np.ndarray | None,
        by_class: np.ndarray,
        folds: int,
        resamples: int,
        seed: int,
        times: np.ndarray | None = None,
    ) -> None:
        if resamples and times is not None:
            raise InvalidValueError("--bootstrap trains on later rows, so it cannot follow --split time. Use --cv.")
        self._y, self._by_class, self._bootstrap, self.unconverged = y, by_class, resamples > 0, 0
        if resamples:
            owners = splits.owners_of(y, groups)
            count = owners.max() + 1
            drawn = np.random.default_rng([seed, 2]).multinomial(count, np.full(count, 1 / count), resamples)
            self._counts = np.vstack([drawn[:, owners], np.ones(len(y), int)])  # the last fit is on all rows
            self._queries = np.broadcast_to(np.arange(len(y)), self._counts.shape)
            self._counted = self._counts == 0
        else:
            parts = splits.folds(y, groups, folds, [seed, 2], times)
            tests = [split.test for split in parts]
            longest = max(map(len, tests))
            self._counts = np.array([np.isin(np.arange(len(y)), split.train) for split in parts], int)
            self._queries = np.array([np.resize(test, longest) for test in tests])
            self._counted = np.array([np.arange(longest) < len(test) for test in tests])

    def task(self, x: np.ndarray) -> Task:
        return Task(x, self._y, len(self._by_class), self._counts, self._queries, self._by_class)

    def costs(
        self, metric: str, answer: Callable[[Sequence[Any]], Answers], candidates: Sequence[Any]
    ) -> Iterator[tuple[int, float]]:
        """Each candidate's place and its cost, with the population divided over the cores."""
        size = max(1, min(-(-len(candidates) // workers()), _MOST_ANSWERS // self._queries.size // len(self._by_class)))

        def part(start: int, _: Any) -> tuple[int, np.ndarray, int]:
            answers = answer(candidates[start : start + size])
            return start, self._cost(metric, answers), answers.unconverged.sum()

        for start, costs, unconverged in as_they_end(part, range(0, len(candidates), size)):
            self.unconverged += int(unconverged)
            yield from enumerate(costs.tolist(), start)

    def _cost(self, metric: str, answers: Answers) -> np.ndarray:
        y, logits, predicted = (
            self._y[self._queries[self._counted]],
            answers.evidence[:, self._counted],
            answers.predicted[:, self._counted],
        )
        if not (self._bootstrap and metric == "accuracy"):
            return metrics.cost(metric, y, logits, self._by_class, predicted=predicted)
        error = error_632_plus(
            self._y, answers.predicted[:, :-1], self._counted[:-1], answers.predicted[:, -1], self._by_class
        )
        return metrics.tie_broken(error, metrics.cost("log_loss", y, logits, self._by_class))


def svm_costs(
    validation: Validation, svm: SVM, columns: int, metric: str, candidates: list[dict[str, Any]]
) -> Iterator[tuple[int, float]]:
    """Of kernels and their settings, on all columns."""

    def answer(own: Sequence[dict[str, Any]]) -> Any:
        return svm(np.ones((len(own), columns), bool), **{name: [each[name] for each in own] for name in own[0]})

    return validation.costs(metric, answer, candidates)


def error_632_plus(
    y: np.ndarray, predicted: np.ndarray, left_out: np.ndarray, apparent: np.ndarray, by_class: np.ndarray
) -> np.ndarray:
    """Efron and Tibshirani's estimate (1997) of the error rate.

    From each resample's (..., resamples, rows) predictions, the (resamples, rows) that it left out, and the (..., rows)
    predictions of a fit on all rows.
    """
    weights, times = by_class[y] / by_class[y].sum(), left_out.sum(0)
    training = (apparent != y) @ weights
    by_row = ((predicted != y) & left_out).sum(-2) / times.clip(1)
    held_out = by_row @ weights / (weights @ (times > 0))
    chance = 1 - np.bincount(y, weights, len(by_class))[apparent].mean(-1)  # if labels were unrelated to features
    held_out = np.minimum(held_out, chance)
    overfit = np.divide(held_out - training, chance - training, out=np.zeros_like(chance), where=held_out > training)
    share = 0.632 / (1 - 0.368 * overfit)
    return (1 - share) * training + share * held_out
