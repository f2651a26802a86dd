"""Which values count as equal."""

import numpy as np
from numpy.typing import ArrayLike

_ROUNDING_ULPS = {"float64": 64, "float32": 1}  # float32 has no digits to spare


def compute_rounding(values: ArrayLike, dtype: str = "float64") -> np.ndarray:
    """Return the largest difference from each value that is only rounding, and 0 for one that is not finite."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.nan_to_num(_ROUNDING_ULPS[dtype] * np.spacing(np.abs(values).astype(dtype)).astype(float), posinf=0)


def merge_ties(values: np.ndarray, tolerances: ArrayLike) -> np.ndarray:
    """Set the values within tolerance of a lower one to that one. No group is wider than its tolerance."""
    merged = np.array(values, float)
    limits = np.broadcast_to(tolerances, merged.shape).tolist()
    numbers = merged.tolist()
    lowest = None
    for index in np.argsort(merged).tolist():
        if lowest is not None and numbers[index] - numbers[lowest] <= max(limits[index], limits[lowest]):
            merged[index] = numbers[lowest]
        else:
            lowest = index
    return merged
