"""Labelled rows, as the rest of the package takes them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False, kw_only=True)
class Labelled:
    """What tables and image sets have in common."""

    name: str  # a bundled name, or a file's name without its folder
    classes: tuple[str, ...]  # of two, the second is the positive one
    y: np.ndarray  # (rows,) indices into `classes`
    groups: np.ndarray | None = None  # (rows,) whole numbers; rows that share one are never split up
    times: np.ndarray | None = None  # (rows,) ranks in time, if test rows must be later than training rows
    notes: tuple[str, ...] = ()  # sentences on what was read, dropped or assumed, for the terminal and the report
    credit: str = ""
    notice: str = ""  # to stand on every output
    samples: dict[str, Any] = field(default_factory=dict)  # columns that name the rows, such as their ids


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset(Labelled):
    """A table."""

    features: pd.DataFrame  # distinct names; float64 or categorical columns, with NaN where a cell is missing
    target: str = "class"
    missing: tuple[str, ...] = ()  # the marks of a missing value that were added to the usual ones
    zero: tuple[str, ...] = ()  # the texts that mean 0 among numbers
    order: tuple[str, ...] = ()  # all of the file's columns if some share a name, which leaves only their order
