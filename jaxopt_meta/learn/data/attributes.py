"""What `read_table` knows about its rows, carried to the estimators in the `attrs` of the features and the labels.

pandas keeps `attrs` through indexing and pickling, so they reach `fit` inside scikit-learn's cross-validation. The
entry is one JSON string, because pandas deep-copies `attrs` in every operation and writes them into Parquet files.
"""

import json
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxopt_meta.learn.data.dataset import Dataset

_KEY = "jaxopt_meta"
_MAX_HASHED_COLUMNS = 50


class RowAttributes(NamedTuple):
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    positive_class: str | None = None


def encode_attributes(data: Dataset) -> dict[Hashable, Any]:
    content: dict[str, Any] = {"positive_class": data.classes[1] if len(data.classes) == 2 else None}
    if data.groups is not None or data.times is not None:
        columns = list(data.features.columns[:_MAX_HASHED_COLUMNS])
        content["columns"] = columns
        content["hashes"] = _hash_rows(data.features[columns]).tolist()
        content["groups"] = None if data.groups is None else data.groups.tolist()
        content["times"] = None if data.times is None else data.times.tolist()
    return {_KEY: json.dumps(content)}


def decode_attributes(X: Any, y: Any) -> RowAttributes:
    """Return the attributes of the rows of `X` and `y`, if either comes from `read_table`."""
    sources = [source for source in (X, y) if isinstance(source, pd.DataFrame | pd.Series) and _KEY in source.attrs]
    if not sources:
        return RowAttributes()
    content = json.loads(sources[0].attrs[_KEY])
    rows = _locate_rows(sources[0], content) if "hashes" in content else None
    if rows is None:
        return RowAttributes(positive_class=content["positive_class"])
    groups, times = (content[key] and np.array(content[key])[rows] for key in ("groups", "times"))
    return RowAttributes(groups, times, content["positive_class"])


def _hash_rows(frame: pd.DataFrame) -> np.ndarray:
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()


def _locate_rows(source: pd.DataFrame | pd.Series, content: dict[str, Any]) -> np.ndarray | None:
    """Return each row's position in the table that was read: by its index or, if that was reset, by its values."""
    stored_hashes = np.array(content["hashes"], np.uint64)
    by_index = pd.RangeIndex(len(stored_hashes)).get_indexer(source.index.get_level_values(0))
    if isinstance(source, pd.DataFrame) and set(content["columns"]) <= set(source.columns):
        hashes = _hash_rows(source[content["columns"]])
        distinct, first_rows = np.unique(stored_hashes, return_index=True)
        by_values = pd.Index(distinct).get_indexer(pd.Index(hashes))
        if (by_values >= 0).all():
            return np.where(stored_hashes[by_index] == hashes, by_index, first_rows[by_values])
    return by_index if (by_index >= 0).all() else None
