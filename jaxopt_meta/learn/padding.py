"""Rounding shapes up, so that few programs are compiled."""

import numpy as np


def rung(size: int, least: int, per_doubling: int = 2) -> int:
    """`size` rounded up to a multiple of `least`, on a ladder with so many rungs from one power of two to the next."""
    step = max(least, 2 ** (max(size - 1, 1).bit_length() - 1) // per_doubling)
    return -(-max(size, 1) // step) * step


def padded(array: np.ndarray, *shape: int, fill: float = 0) -> np.ndarray:
    """`array` in the first corner of one of this shape, and cut off where it is larger."""
    result, common = np.full(shape, fill, array.dtype), tuple(map(slice, map(min, shape, array.shape)))
    result[common] = array[common]
    return result
