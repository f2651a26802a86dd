"""Tests on plain arrays, through SciPy. Small samples get exact p-values, which ties cannot make too small."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from jaxopt_meta.report.ties import compute_rounding, merge_ties

ALPHA = 0.05
_MOST_EXACT = 120  # runs of both samples
_MAX_EXACT_PAIRS = 500
_FEW_BLOCKS = 10


class Test(NamedTuple):
    p: float
    least_p: float  # that samples of this size can give
    share: float  # of the evidence that favours the first sample, which is lower; 0.5 is level


class Paired(NamedTuple):
    gain: float  # the mean, positive if the first sample is lower
    t: float
    p_t: float
    p_wilcoxon: float
    cohens_d: float


def holm(p: ArrayLike) -> np.ndarray:
    values = np.asarray(p, float)
    order, adjusted = np.argsort(values), np.empty(len(values))
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return adjusted.clip(max=1)


def rank_sum(ours: np.ndarray, theirs: np.ndarray) -> Test:
    """Two-sided. The share is Vargha and Delaney's A12: the chance that a run of ours beats one of theirs."""
    ranks, splits = stats.rankdata(np.concatenate([ours, theirs])), math.comb(len(ours) + len(theirs), len(ours))
    least, ties = min(1, 2 / splits), np.unique(ranks, return_counts=True)[1]
    if len(ties) == 1:
        return Test(1.0, least, 0.5)
    first, second = ranks[: len(ours)], ranks[len(ours) :]
    result, smaller = stats.mannwhitneyu(second, first), min(first, second, key=len)
    p, untied = result.pvalue, len(ranks) - ties.max()
    # With ties SciPy takes the normal approximation, which is far too small if most runs are solved.
    if len(ties) < len(ranks) <= _MOST_EXACT:
        p = _exact_with_ties(smaller, ranks)
    elif len(ties) < len(ranks) and min(untied, len(smaller)) < _MOST_EXACT / 2:
        p = _sampled_with_ties(smaller, ranks)
    return Test(max(float(p), least), least, float(result.statistic) / (len(ours) * len(theirs)))


def _exact_with_ties(own: np.ndarray, ranks: np.ndarray) -> float:
    """Twice the smaller tail of the sum of `own`, among all choices of as many of the ranks."""
    doubled = np.sort(np.rint(2 * ranks).astype(int))
    ways = np.zeros((len(own) + 1, doubled[-len(own) :].sum() + 1))  # to choose so many, with such a sum
    ways[0, 0] = 1
    for count, (rank, total) in enumerate(zip(doubled, doubled.cumsum(), strict=True), 1):
        rows, end = min(count, len(own)), min(total + 1, ways.shape[1])
        ways[1 : rows + 1, rank:end] += ways[:rows, : end - rank]
    seen = round(2 * own.sum())
    return min(1, 2 * min(ways[-1, : seen + 1].sum(), ways[-1, seen:].sum()) / ways[-1].sum())


def _sampled_with_ties(own: np.ndarray, ranks: np.ndarray) -> float:
    """The same, among seeded permutations. All that matters of one is how many of each tie it chooses."""
    (levels, ties), rng = np.unique(ranks, return_counts=True), np.random.default_rng(0)
    method: Any = "marginals" if 4 * len(levels) < len(own) else "count"  # a draw for each tie, or for each run
    return stats.monte_carlo_test(
        np.bincount(levels.searchsorted(own), minlength=len(levels)),
        lambda size: rng.multivariate_hypergeometric(ties, len(own), size[0], method=method),
        lambda chosen, axis: np.tensordot(chosen, levels, (axis, 0)),
        batch=250,
    ).pvalue


def signed_rank(ours: np.ndarray, theirs: np.ndarray) -> Test:
    """Two-sided, over pairs; equal pairs are left out. The share is that of the rank sum."""
    differ = ours != theirs
    gains = theirs[differ] - ours[differ]
    # Differences such as 0.3 - 0.2 and 0.2 - 0.1 are equal, though their floats are not.
    rounding = compute_rounding(np.maximum(np.abs(ours), np.abs(theirs))[differ])
    is_nonzero = np.abs(gains) > rounding
    gains = gains[is_nonzero]
    if len(gains) < 2:
        return Test(1.0, 1.0, float((gains > 0).sum()) if len(gains) else 0.5)
    ranks = stats.rankdata(merge_ties(np.abs(gains), rounding[is_nonzero]))
    least = 2.0 ** (1 - len(gains))
    if len(np.unique(ranks)) < len(ranks) <= _MAX_EXACT_PAIRS:
        p = _compute_signed_rank_p(ranks, ranks[gains > 0].sum())
    else:
        p = stats.wilcoxon(np.sign(gains) * ranks).pvalue
    return Test(max(float(p), least), least, float(ranks[gains > 0].sum() / ranks.sum()))


def _compute_signed_rank_p(ranks: np.ndarray, positive_sum: float) -> float:
    """Return twice the smaller tail of `positive_sum`, among all assignments of signs to the tied `ranks`."""
    doubled = np.rint(2 * ranks).astype(int)
    tail_end = round(2 * min(positive_sum, ranks.sum() - positive_sum))
    counts = np.zeros(tail_end + 1)
    counts[0] = 1
    for rank in doubled[doubled <= tail_end]:
        counts[rank:] += counts[:-rank].copy()
    return min(1, counts.sum() * 2.0 ** (1 - len(ranks)))


def friedman(ranks: np.ndarray) -> float:
    """The p-value for (problems, optimizers) ranks; by seeded permutations where the chi-square would be rough."""
    ranks = ranks[np.ptp(ranks, axis=1) > 0]
    if len(ranks) < 2:
        return 1.0
    if len(ranks) >= _FEW_BLOCKS and ranks.shape[1] > 2:
        return float(stats.friedmanchisquare(*ranks.T).pvalue)

    def spread(*columns: np.ndarray, axis: int) -> np.ndarray:
        return np.sum([column.sum(axis) ** 2 for column in columns], axis=0)

    settings = {"permutation_type": "samples", "alternative": "greater", "rng": 0}
    return float(stats.permutation_test(tuple(ranks.T), spread, **settings).pvalue)


def paired(ours: np.ndarray, theirs: np.ndarray) -> Paired:
    """The tests that papers on classifiers give, for two or more finite pairs of errors."""
    return Paired((theirs - ours).mean(), *paired_t(ours, theirs), signed_rank(ours, theirs).p, cohens_d(ours, theirs))


def paired_t(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float]:
    """t and its two-sided p for two or more finite pairs. If all differ alike, t is infinite and p the sign test's."""
    gains = theirs - ours
    gains = gains / (np.abs(gains).max() or 1)  # so that 1e200 can be squared
    if np.ptp(gains) < 1e-12:
        return (math.copysign(math.inf, gains[0]), 2.0 ** (1 - len(gains))) if gains[0] else (0.0, 1.0)
    result = stats.ttest_1samp(gains, 0)
    return float(result.statistic), float(result.pvalue)


def cohens_d(ours: np.ndarray, theirs: np.ndarray) -> float:
    """With the pooled standard deviation, for two or more finite runs each. It is positive if ours are lower."""
    pooled = np.concatenate([ours, theirs])
    a, b = ((sample - pooled.min()) / (np.ptp(pooled) or 1) for sample in (ours, theirs))
    gain, spread = b.mean() - a.mean(), math.sqrt((len(a) * a.var() + len(b) * b.var()) / (len(pooled) - 2))
    return float(gain / spread) if spread else math.copysign(math.inf, gain) if gain else 0.0
