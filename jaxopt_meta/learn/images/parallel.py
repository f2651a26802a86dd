"""Working through images on all cores, within a bound on memory."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from PIL import Image

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.learn.parallel import as_they_end
from jaxopt_meta.runtime.resources import get_core_count

T = TypeVar("T")
R = TypeVar("R")
Progress = Callable[[float], object] | None  # told the share that is done, on the caller's thread

MEMORY_LIMIT = 2 * 10**9  # bytes, for one array with a row for each image
MOST_THREADS = 16  # each holds a decoded frame and a network's maps


def each(function: Callable[[T], R], values: Sequence[T], progress: Progress = None) -> list[R]:
    """The results in order. Pillow and XLA release the interpreter's lock, and each call keeps to one core."""
    results, threads = dict[int, R](), min(get_core_count(), MOST_THREADS)
    # The filters hold for all threads, so only this one may set them.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=UserWarning, module="PIL")  # about metadata, which we do not use
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        for place, result in as_they_end(lambda at, _: (at, function(values[at])), range(len(values)), threads):
            results[place] = result
            if progress:
                progress(len(results) / len(values))
    return [results[place] for place in range(len(values))]


def rows(
    function: Callable[[T], np.ndarray], values: Sequence[T], shape: tuple[int, ...], progress: Progress = None
) -> np.ndarray:
    """The results as one float32 array, each of `shape` and written in place."""
    result = np.empty((len(values), *shape), np.float32)
    each(lambda row: result.__setitem__(row, function(values[row])), range(len(values)), progress)
    return result


def check_fit(what: str, count: int, shape: tuple[int, ...], remedy: str) -> None:
    size = 4 * math.prod(shape)
    if count * size > MEMORY_LIMIT:
        raise InvalidValueError(
            f"{what} of {count:,} images would take {count * size / 1e9:.1f} GB of memory, above the limit of "
            f"{MEMORY_LIMIT / 1e9:g} GB.\nUse at most {MEMORY_LIMIT // size:,} images, or {remedy}."
        )
