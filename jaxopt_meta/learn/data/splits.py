"""Splits that never divide a group: stratified, or in time order.

scikit-learn has no stratified hold-out by groups, and refuses or warns about classes smaller than the number of folds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxopt_meta.errors import InvalidValueError, real_number, whole_number
from jaxopt_meta.learn.data.dataset import Labelled


class Split(NamedTuple):
    train: np.ndarray  # rows
    test: np.ndarray


@dataclass(frozen=True)
class Plan:
    """The outer splits: in each repeat `folds` folds or, if that is 0, one hold-out."""

    test_size: float = 0.3
    folds: int = 0
    repeats: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 < real_number("test_size", self.test_size) < 1:
            raise InvalidValueError(f"test_size must be between 0 and 1, such as 0.3, not {self.test_size}.")
        whole_number("folds", self.folds or 2, 2), whole_number("repeats", self.repeats, 1)
        whole_number("seed", self.seed, 0)

    def splits(self, data: Labelled) -> list[Split]:
        if data.times is not None and self.repeats > 1:
            raise InvalidValueError("--split time gives the same split every time. Use --folds instead of --repeats.")
        seeds = [[self.seed, repeat] for repeat in range(self.repeats)]
        if self.folds:
            return [split for seed in seeds for split in folds(data.y, data.groups, self.folds, seed, data.times)]
        return [hold_out(data.y, data.groups, self.test_size, seed, data.times) for seed in seeds]

    def seed_of(self, split: int) -> int:
        return int(np.random.SeedSequence([self.seed, split]).generate_state(1)[0] >> 1)

    def describe(self, data: Labelled) -> str:
        scheme = f"{self.folds} folds" if self.folds else f"a held-out {self.test_size:.0%} of the samples"
        whole = ", with groups kept whole" * (data.groups is not None)
        if data.times is not None:
            periods = (
                f"{self.folds} consecutive periods" if self.folds else f"the last {self.test_size:.0%} of the samples"
            )
            return f"Tested on {periods}, after training on earlier samples only{whole}."
        return (
            f"Tested on {scheme}{f', {self.repeats} times' * (self.repeats > 1)}: stratified{whole}, seed {self.seed}."
        )


def owners_of(y: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Each row's group, numbered from 0. Without groups, a row is its own."""
    return np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]


def hold_out(
    y: np.ndarray, groups: np.ndarray | None, share: float, seed: Sequence[int], times: np.ndarray | None = None
) -> Split:
    """With `times`, the test rows are the latest."""
    if times is not None:
        return _split_by_time(y, groups, times, np.array([1 - share]))[-1]
    return _split(y, groups, _deal(y, groups, np.array([1 - share, share]), seed) == 1)


def folds(
    y: np.ndarray, groups: np.ndarray | None, count: int, seed: Sequence[int], times: np.ndarray | None = None
) -> list[Split]:
    """Fewer than `count`, if there are not as many rows or groups. With `times`, each trains on the rows before it."""
    if times is not None:
        return _split_by_time(y, groups, times, np.arange(1, count + 1) / (count + 1))
    parts = _deal(y, groups, np.full(count, 1 / count), seed)
    return [_split(y, groups, parts == part) for part in np.unique(parts)]


def find_resampling_units(data: Labelled) -> np.ndarray | None:
    """Return the groups that an interval resamples whole. Of a time series, those are blocks of consecutive rows."""
    if data.times is None:
        return data.groups
    blocks = np.searchsorted(np.sort(data.times), data.times) // round(np.sqrt(len(data.y)))
    if data.groups is None:
        return blocks
    first_blocks = np.full(data.groups.max() + 1, blocks.max())
    np.minimum.at(first_blocks, data.groups, blocks)
    return first_blocks[data.groups]


def _split_by_time(y: np.ndarray, groups: np.ndarray | None, times: np.ndarray, fractions: np.ndarray) -> list[Split]:
    """Return a split for the period that starts after each of the `fractions` of the rows.

    A row is not tested if its group has a training row. A period is skipped if the rows before it have one class.
    """
    starts = np.unique(np.sort(times)[np.rint(fractions * len(y)).astype(int).clip(max=len(y) - 1)])
    group_ids = owners_of(y, groups)
    splits = []
    for start, end in zip(starts, [*starts[1:], np.inf], strict=True):
        train = times < start
        test = ~train & (times < end) & ~np.isin(group_ids, group_ids[train])
        if test.any() and len(np.unique(y[train])) > 1:
            splits.append(Split(np.flatnonzero(train), np.flatnonzero(test)))
    if not splits:
        remedy = "" if groups is None else " To test on later rows of the same groups, pass --groups none."
        raise InvalidValueError(
            "--split time needs two classes among the earlier rows, and later rows of other groups, both for testing "
            f"and for the search.{remedy}"
        )
    return splits


def _deal(y: np.ndarray, groups: np.ndarray | None, shares: np.ndarray, seed: Sequence[int]) -> np.ndarray:
    """Each row's part. In random order, each group goes to the part that is furthest below its share of its classes."""
    owners = owners_of(y, groups)
    sizes = np.zeros((owners.max() + 1, y.max() + 1))
    np.add.at(sizes, (owners, y), 1)
    # Of parts that are level on a group's classes, the smallest takes it.
    stakes = sizes / sizes.sum(0).clip(1) ** 2
    stakes += 1e-6 * stakes.max(1, keepdims=True) / len(y)
    held, parts = np.zeros((len(shares), sizes.shape[1])), np.empty(len(sizes), int)
    for group in np.random.default_rng(seed).permutation(len(sizes)):
        parts[group] = part = ((held + sizes[group] / 2) @ stakes[group] / shares).argmin()
        held[part] += sizes[group]
    return parts[owners]


def _split(y: np.ndarray, groups: np.ndarray | None, test: np.ndarray) -> Split:
    if not test.any() or len(np.unique(y[~test])) < 2:
        unit = "samples" if groups is None else "groups"
        remedy = "" if groups is None else " If the rows are independent, pass --groups none."
        raise InvalidValueError(
            f"The smallest class has too few {unit} to be split for testing and then again for the search. "
            f"It needs at least three {unit}.{remedy}"
        )
    return Split(np.flatnonzero(~test), np.flatnonzero(test))
