"""Rows that repeat other rows, and columns that repeat the label."""

import itertools

import numpy as np
import pandas as pd
from scipy.stats import binom

from jaxopt_meta.learn.data.dependence import NeighbourIndex
from jaxopt_meta.learn.data.groups import MAX_COLLISION_RATE, compute_collision_rate, count_group_sizes, is_contiguous

_MIN_MEASUREMENT_LEVELS = 15
_MAX_CODE_LEVELS = 20
MAX_NARROW_COLUMNS = 100
_MAX_PAIRED_COLUMNS = 12
_MIN_COPY_AGREEMENT = 0.96
_MIN_FINER_CODE_ROWS = 40


def count_levels(values: np.ndarray) -> np.ndarray:
    """Return the number of distinct values in each column of `values`, without NaN."""
    ordered = np.sort(values, axis=0)
    return (np.diff(ordered, axis=0) > 0).sum(axis=0) + np.isfinite(ordered[0])


def find_row_copies(values: np.ndarray, index: NeighbourIndex) -> np.ndarray:
    """Return codes that are equal for the rows of `values` that are copies, and -1 for all other rows.

    Equal rows are copies if their measurements cannot coincide by chance. Rows of discrete columns do coincide, so
    those are copies only if they exceed chance and predict each other's label far better than other rows do.
    """
    codes = _encode_rows(values)
    is_repeated = count_group_sizes(codes) > 1
    if not is_repeated.any():
        return np.full(len(codes), -1)
    chance_codes = _encode_rows(np.random.default_rng(0).permuted(values, axis=0))
    exceeds_chance = len(codes) - codes.max() > 1.5 * (len(codes) - chance_codes.max())
    if exceeds_chance and compute_collision_rate(codes) < MAX_COLLISION_RATE / 5:
        evidence = index.measure_dependence(index.relate_equal(codes))
        if evidence.agreement >= 0.7 and evidence.is_optimistic:
            return np.where(is_repeated, codes, -1)

    distinct = values[np.unique(codes, return_index=True)[1]]
    expected_matches = np.full(len(distinct), float(len(distinct)))
    for column in np.flatnonzero(count_levels(distinct) >= _MIN_MEASUREMENT_LEVELS)[:MAX_NARROW_COLUMNS]:
        value_codes = pd.factorize(distinct[:, column], use_na_sentinel=False)[0]
        frequencies = count_group_sizes(value_codes) / len(distinct)
        is_rare = (frequencies < 0.2) & np.isfinite(distinct[:, column])
        expected_matches[is_rare] *= frequencies[is_rare]
    return np.where(is_repeated & (expected_matches[codes] < 0.01), codes, -1)


def _encode_rows(values: np.ndarray) -> np.ndarray:
    canonical = np.where(np.isnan(values), np.nan, values + 0.0)  # one bit pattern for NaN, and one for zero
    return pd.factorize(np.array([row.tobytes() for row in canonical], object))[0]


def find_constant_pair(
    values: np.ndarray, y: np.ndarray, groups: np.ndarray
) -> tuple[tuple[int, int], np.ndarray] | None:
    """Return two columns that repeat together with the label, as a patient's height and weight do, and their codes."""
    if values.shape[1] >= MAX_NARROW_COLUMNS:
        return None
    rows = np.unique(groups, return_index=True)[1]
    levels = count_levels(values[rows])
    candidates = np.flatnonzero((levels >= _MIN_MEASUREMENT_LEVELS) & (levels < 0.7 * len(rows)))[:_MAX_PAIRED_COLUMNS]
    codes = {column: pd.factorize(values[:, column])[0] for column in candidates.tolist()}
    rates = {column: compute_collision_rate(column_codes[rows]) for column, column_codes in codes.items()}
    chance_error = 1 - np.square(np.bincount(y[rows]) / len(rows)).sum()
    found = []
    for first, second in itertools.combinations(codes, 2):
        is_present = (codes[first] >= 0) & (codes[second] >= 0)
        pair_codes = np.where(is_present, pd.factorize(codes[first] * len(y) + codes[second])[0], -1)
        rate = compute_collision_rate(pair_codes[rows])
        # Either column must say far less than the pair, which rules out one measurement in two units.
        if rate * len(rows) < 0.5 or not 5 * rates[first] * rates[second] < rate < 0.8 * min(
            rates[first], rates[second]
        ):
            continue
        # One frequent pair of values, such as two zeros, is no evidence of patients.
        is_present &= pair_codes != np.bincount(pair_codes[is_present]).argmax()
        rate = compute_collision_rate(np.where(is_present, pair_codes, -1)[rows])
        if rate * len(rows) < 0.5:
            continue
        labelled_codes = np.where(is_present, pair_codes * (y.max() + 1) + y, -1)
        error = 1 - compute_collision_rate(labelled_codes[rows]) / rate
        if error < 0.3 * chance_error and len(rows) >= _MIN_FINER_CODE_ROWS:
            found.append((error, (first, second), pair_codes))
    return min(found, key=lambda entry: entry[0])[1:] if found else None


def has_near_copies(x: np.ndarray, y: np.ndarray, groups: np.ndarray) -> bool:
    """Return whether rows of different `groups` lie far closer together than the rest and share their label.

    `x` holds the standardised measurements.
    """
    measurements = x[:, count_levels(x[:2000]) >= _MIN_MEASUREMENT_LEVELS]
    if measurements.shape[1] < 3:
        return False
    index = NeighbourIndex(measurements, y)
    index.exclude_groups(groups)
    # Near means within a ratio of the distance to the neighbour of some rank: visits, jittered copies, long recordings.
    local_rank = min(30, len(y) // 3)
    for rank, ratio in ((local_rank, 0.6), (local_rank, 0.25), (len(y) // 6, 0.4)):
        radius = ratio**2 * np.partition(index.distances, rank, axis=1)[:, rank, None]
        evidence = index.measure_dependence(index.distances < radius)
        if evidence.agreement >= 0.7 and evidence.is_strongly_optimistic:
            return True
    return False


def find_label_copies(values: np.ndarray, is_categorical: np.ndarray, y: np.ndarray, groups: np.ndarray) -> list[int]:
    """Return the columns of `values` that spell out the label `y`: by their codes, or by which cells are empty or 0."""
    # The rows of a group are one observation of each of its labels.
    rng = np.random.default_rng(0)
    shuffled = rng.permutation(len(y))
    rows = rng.permutation(shuffled[np.unique((groups * (y.max() + 1) + y)[shuffled], return_index=True)[1]])
    sample = values[rows]
    labels = y[rows]
    order = np.argsort(sample, axis=0, kind="stable")
    steps = np.diff(np.take_along_axis(sample, order, axis=0), axis=0)
    label_changes = np.diff(labels[order], axis=0) != 0

    by_value = _predicts_label(label_changes, steps == 0, labels)
    by_order = _predicts_label(label_changes, steps > 0, labels, allowed_changes=y.max())
    is_whole = ~(np.rint(sample) != sample).any(axis=0, where=np.isfinite(sample))
    levels = (steps > 0).sum(axis=0) + 1
    present_counts = np.isfinite(sample).sum(axis=0)
    # A value that most rows lack, or that only one class has, decides nothing.
    by_value &= 2 * (steps == 0).sum(axis=0) + 2 >= 0.5 * len(rows)
    by_value &= (label_changes & (steps > 0)).any(axis=0)
    # In a small sample, a strong predictor with more values than there are classes is often right throughout.
    by_value &= (levels <= y.max() + 1) | (len(y) >= _MIN_FINER_CODE_ROWS)
    # A measurement may separate the classes by a threshold. Codes and record numbers must not.
    is_narrow = values.shape[1] < MAX_NARROW_COLUMNS
    max_code_levels = _MAX_CODE_LEVELS if is_narrow else y.max() + 1
    is_code = is_categorical | (levels <= max_code_levels) | (is_whole & ~_is_monotonic(label_changes, steps, y.max()))
    found = by_value & is_code
    found |= _is_label_pattern(np.isnan(sample), labels)
    if is_narrow:
        found |= _is_label_pattern(np.isnan(sample) | (sample == 0), labels) & ~is_categorical
        for sentinel in (np.fmin.reduce(sample), np.fmax.reduce(sample)):  # such as -1 or 999 for "does not apply"
            found |= _is_label_pattern(sample == sentinel, labels) & ~is_categorical & (levels > _MAX_CODE_LEVELS)
        gaps = np.where(label_changes, np.nan_to_num(steps), 0).sum(axis=0)
        found |= by_order & (gaps > 0.7 * np.nansum(steps, axis=0))  # codes with noise added
        for column in np.flatnonzero(by_order & is_whole & ~is_categorical & (present_counts == len(rows))):
            found[column] |= _is_numbering(values[np.isfinite(values[:, column]), column])
    return np.flatnonzero(found).tolist() or _find_indicator_columns(sample, labels, levels)


def _is_label_pattern(pattern: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the columns of the (rows, columns) booleans `pattern` that predict the label."""
    varies = pattern.any(axis=0) & ~pattern.all(axis=0)
    order = np.argsort(pattern[:, varies], axis=0, kind="stable")
    is_pair = ~np.diff(np.take_along_axis(pattern[:, varies], order, axis=0), axis=0)
    found = np.zeros_like(varies)
    found[varies] = _predicts_label(np.diff(y[order], axis=0) != 0, is_pair, y)
    return found


def _is_numbering(numbers: np.ndarray) -> bool:
    """Return whether the values number rows or patients: each has about as many rows, or its rows are in one run."""
    codes, distinct = pd.factorize(numbers)
    sizes = np.bincount(codes)
    # In a small sample, a measurement such as the age has few ties too, and is in runs if the file is sorted by it.
    if len(numbers) < _MIN_FINER_CODE_ROWS and (np.diff(np.sort(distinct)) > 1).mean() > 0.2:
        return bool(sizes.min() == sizes.max())
    return bool(sizes.var() < 0.1 * sizes.mean() or is_contiguous(codes))


def _predicts_label(
    label_changes: np.ndarray, is_pair: np.ndarray, y: np.ndarray, allowed_changes: int = 0
) -> np.ndarray:
    """Return the columns in which the (rows - 1, columns) pairs of consecutive rows nearly always share their label."""
    chance_error = 1 - np.square(np.bincount(y) / len(y)).sum()
    pair_counts = is_pair.sum(axis=0)
    errors = (label_changes & is_pair).sum(axis=0)
    is_copy = errors - allowed_changes <= (1 - _MIN_COPY_AGREEMENT) * chance_error * pair_counts
    test_count = np.count_nonzero(pair_counts > 2)
    is_copy[is_copy] = binom.cdf(errors[is_copy], pair_counts[is_copy], chance_error) * max(1, test_count) < 0.005
    return is_copy


def _is_monotonic(label_changes: np.ndarray, steps: np.ndarray, threshold_count: int) -> np.ndarray:
    """Return the columns whose sorted values change their label at few thresholds."""
    return (label_changes & (steps > 0)).sum(axis=0) <= 2 * threshold_count + 0.1 * (steps > 0).sum(axis=0)


def _find_indicator_columns(values: np.ndarray, y: np.ndarray, levels: np.ndarray) -> list[int]:
    """Return the columns that are constant in each class, if they tell all classes apart, as one-hot codes do."""
    _, first_rows, classes = np.unique(y, return_index=True, return_inverse=True)
    (columns,) = np.nonzero((levels > 1) & (values == values[first_rows[classes]]).all(axis=0))
    is_decisive = len(np.unique(values[np.ix_(first_rows, columns)], axis=0)) == len(first_rows)
    return columns.tolist() if is_decisive and len(y) >= 10 * len(first_rows) else []
