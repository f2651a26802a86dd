"""Partitions of the rows into groups, and the search for those that a split must keep whole."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from jaxopt_meta.learn.data.dependence import Dependence, NeighbourIndex

MAX_COLLISION_RATE = 0.15  # of two random rows; above it there are too few groups to tell them from categories
_MAX_TOKENS = 10
_TOKEN_PATTERNS = (re.compile(r"[^\W_]+"), re.compile(r"\d+|[^\W\d_]+"))  # the second also splits S07a


class GroupKey(NamedTuple):
    """A candidate partition: rows with the same code may belong together."""

    description: str  # completes "rows with the same"
    codes: np.ndarray  # (rows,), negative where there is no value
    source: str = ""  # the text of which it is a part
    column: int | None = None  # of the table, if it is the whole value
    prepared_columns: np.ndarray | None = None  # the mask of its columns in the index, if it is a feature
    is_ordered: bool = False  # the codes are ranks of numbers
    is_id_like: bool = False  # by its name or by the form of its values
    decimal_column: int | None = None  # of the table, if it is the integer part of its numbers


def join_groups(*partitions: np.ndarray) -> np.ndarray:
    """Return groups, numbered by first appearance, that keep together whatever any of the `partitions` does."""
    rows = np.arange(len(partitions[0]))
    first_rows = []
    for codes in partitions:
        _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
        first_rows.append(np.where(codes < 0, rows, first[inverse]))
    return link_rows(len(rows), np.tile(rows, len(partitions)), np.concatenate(first_rows))


def link_rows(row_count: int, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return each row's connected component under the edges from `sources` to `targets`."""
    edges = sparse.coo_array((np.ones(len(sources), bool), (sources, targets)), (row_count, row_count))
    return sparse.csgraph.connected_components(edges, directed=False)[1].astype(int)


def count_group_sizes(codes: np.ndarray) -> np.ndarray:
    """Return the size of each row's group, for the rows that have a code."""
    present = codes[codes >= 0]
    return np.bincount(present)[present]


def compute_collision_rate(codes: np.ndarray) -> float:
    """Return the probability that two different rows have the same code."""
    return float((count_group_sizes(codes) - 1).sum() / max(1, len(codes) * (len(codes) - 1)))


def is_contiguous(codes: np.ndarray) -> bool:
    """Return whether the rows of nearly every code follow each other."""
    present = codes[codes >= 0]
    return bool(np.count_nonzero(np.diff(present)) < 1.1 * len(np.unique(present)))


def derive_keys(name: str, texts: Sequence[str], codes: np.ndarray) -> Iterator[GroupKey]:
    """Yield the partitions by each prefix and by each token of `texts`, such as S07 in rec_S07_3.

    `codes` holds each row's index into `texts`, or -1.
    """
    seen = set()
    for pattern in _TOKEN_PATTERNS:
        for key in _derive_token_keys(name, [pattern.findall(text) for text in texts], codes):
            if (content := key.codes.tobytes()) not in seen:
                seen.add(content)
                yield key


def _derive_token_keys(name: str, tokens: list[list[str]], codes: np.ndarray) -> Iterator[GroupKey]:
    for index in range(min(_MAX_TOKENS, max(map(len, tokens), default=0))):
        prefixes = [" ".join(row_tokens[: index + 1]) or None for row_tokens in tokens]
        yield GroupKey(f"prefix of {name}", recode_values(prefixes, codes), name)
        if index:
            parts = ["".join(row_tokens[index : index + 1]) or None for row_tokens in tokens]
            yield GroupKey(f"part of {name}", recode_values(parts, codes), name)
            suffixes = [" ".join(row_tokens[index:]) or None for row_tokens in tokens]
            yield GroupKey(f"suffix of {name}", recode_values(suffixes, codes), name)


def recode_values(values: Sequence[str | None], codes: np.ndarray) -> np.ndarray:
    """Return each row's code of `values[codes]`; -1 for None and for a negative index."""
    return np.append(pd.factorize(np.array(values, object))[0], -1)[codes]


def find_group_key(
    index: NeighbourIndex, keys: Iterable[GroupKey], test_count: int
) -> tuple[GroupKey, Dependence] | None:
    """Return the key with the best evidence that its rows depend on each other, beyond the groups of `index`."""
    found = []
    for key in keys:
        query_codes = key.codes[index.queries]
        hit_count = int(((query_codes == key.codes[index.nearest]) & (query_codes >= 0)).sum())
        collision_rate = compute_collision_rate(key.codes)
        is_promising = 0 < collision_rate <= 2 * MAX_COLLISION_RATE and (
            key.is_id_like or _is_promising(index, key.codes, hit_count, collision_rate)
        )
        if is_promising and (evidence := _test_key(index, key, collision_rate, test_count)):
            found.append((key, evidence, hit_count))
    if not found:
        return None
    found.sort(key=lambda entry: _rank_key(*entry[:2]), reverse=True)
    best_key, best_evidence, _ = found[0]
    # Of equally good parts of one text, the id is the one that links the most neighbours.
    rivals = [
        (key, evidence, hit_count)
        for key, evidence, hit_count in found
        if key.source == best_key.source and evidence.agreement >= best_evidence.agreement - 0.1
    ]
    return max(rivals, key=lambda entry: entry[2])[:2]


def _is_promising(index: NeighbourIndex, codes: np.ndarray, hit_count: int, collision_rate: float) -> bool:
    """Return whether `codes` could pass the test, from bounds that cost far less than the test."""
    if hit_count < max(4, 2 * collision_rate * len(index.queries)):
        return False
    sizes = count_group_sizes(codes)
    if hit_count >= 0.2 * len(index.queries) * np.count_nonzero(sizes > 1) / len(codes):
        return True
    same_label_sizes = count_group_sizes(np.where(codes < 0, -1, codes * (index.y.max() + 1) + index.y))
    return bool(((same_label_sizes - 1) / (sizes - 1).clip(1))[sizes > 1].mean() >= 0.9)


def _test_key(index: NeighbourIndex, key: GroupKey, collision_rate: float, test_count: int) -> Dependence | None:
    """Return the evidence if `key` names groups, or else None."""
    related = index.relate_equal(key.codes)
    if collision_rate <= MAX_COLLISION_RATE:
        # Rows with adjacent values of a measurement are about as close as rows with equal values.
        control = np.abs(key.codes[index.queries, None] - key.codes) == 1 if key.is_ordered else None
        evidence = index.measure_dependence(related, key.prepared_columns, control, test_count)
        if _is_group_key(key, evidence):
            return evidence
    if key.prepared_columns is not None and key.prepared_columns.any():
        return None
    # Two patients in a class look like two of its subtypes, unless one tells almost nothing about the other.
    evidence = index.measure_dependence(related, max_class_fraction=0.75)
    return evidence if evidence.is_pure and evidence.closeness >= 0.9 and evidence.is_strongly_optimistic else None


def _is_group_key(key: GroupKey, evidence: Dependence) -> bool:
    if key.is_id_like:
        return evidence.is_pure or (evidence.is_close and evidence.closeness >= 0.3) or evidence.leaks
    if evidence.is_pure:
        return evidence.is_close
    is_far_closer = evidence.is_close and evidence.closeness >= 0.5
    if has_large_groups(key.codes):
        return is_far_closer and evidence.is_optimistic
    return evidence.leaks or (is_far_closer and evidence.agreement >= 0.1)


def has_large_groups(codes: np.ndarray) -> bool:
    """Return whether the typical value has as many rows as a category has."""
    return bool(np.median(count_group_sizes(codes)) > 12)


def _rank_key(key: GroupKey, evidence: Dependence) -> tuple[float, float, bool]:
    """Prefer the patient to a value that is constant for each patient, such as the age."""
    return round(evidence.agreement, 2), round(evidence.closeness, 1), key.is_id_like or is_contiguous(key.codes)
