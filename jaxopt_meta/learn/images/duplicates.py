"""Finding copies of a picture, and joining the images that no split may part."""

import hashlib
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from jaxopt_meta.learn.data.groups import join_groups, link_rows
from jaxopt_meta.learn.images import parallel
from jaxopt_meta.learn.images.items import Item
from jaxopt_meta.learn.images.pixels import decode, resize

# Near copies correlate above the first of these as thumbnails. The others are for sets whose images all look alike.
THRESHOLDS = (0.95, 0.99, 0.999)
_DETAIL = 0.5  # the correlation that must remain without the shading, which unrelated images often share
_SIDE = 32
_BLOCK = 256  # images compared with all others at once


class Survey(NamedTuple):
    """Arrays hold a number for each image, which those of one set share."""

    sizes: list[tuple[int, int]]  # width and height
    exact: np.ndarray  # the same pixels, in whatever format
    near: np.ndarray  # exact and near copies, and their copies in turn
    groups: np.ndarray  # copies and patients
    threshold: float
    thumbnails: np.ndarray


def survey(items: Sequence[Item], patients: Sequence[Sequence[str]], progress: parallel.Progress = None) -> Survey:
    """Decodes each image once, and keeps only a thumbnail. `patients` has a list of ids for each source of them."""
    sizes, digests, thumbnails = zip(*parallel.each(_look, items, progress), strict=True)
    exact, known = _numbered(digests), [_numbered(ids) for ids in patients]
    most = max(20, len(items) / 3, 2 * np.bincount(join_groups(exact, *known)).max())
    for threshold in THRESHOLDS:
        near = join_groups(exact, _alike(np.array(thumbnails), threshold))
        if np.bincount(groups := join_groups(near, *known)).max() <= most:
            break
    return Survey(list(sizes), exact, near, groups, threshold, np.array(thumbnails))


def _look(item: Item) -> tuple[tuple[int, int], str, np.ndarray]:
    values = np.ascontiguousarray(decode(item))
    digest = f"{values.shape} {hashlib.sha256(values.data).hexdigest()}"
    return (values.shape[1], values.shape[0]), digest, resize(values, _SIDE, 1)[..., 0]


def _alike(thumbnails: np.ndarray, threshold: float) -> np.ndarray:
    """Return sets of images that correlate, also after a flip or a quarter turn."""
    whole = _unit(thumbnails)
    detail = _unit(thumbnails - ndimage.gaussian_filter(thumbnails, (0, 2, 2)))
    pixel_indices = np.arange(_SIDE**2).reshape(_SIDE, _SIDE)
    orientations = [np.rot90(grid, turns).ravel() for grid in (pixel_indices, pixel_indices.T) for turns in range(4)]
    sets = np.arange(len(whole))
    for start, orientation in itertools.product(range(0, len(whole), _BLOCK), orientations):
        block = slice(start, start + _BLOCK)
        close = whole[block, orientation] @ whole[start:].T > threshold
        rows = np.flatnonzero(close.any(axis=1))
        close[rows] &= detail[block, orientation][rows] @ detail[start:].T > _DETAIL
        sets = link_rows(len(sets), *sets[start + np.array(close.nonzero())])[sets]
    return sets


def _unit(thumbnails: np.ndarray) -> np.ndarray:
    """Vectors whose products are correlations. Blank images come out near zero, and so resemble nothing."""
    flat = thumbnails.reshape(len(thumbnails), -1)
    flat = flat - flat.mean(axis=1, keepdims=True)
    return flat / np.linalg.norm(flat, axis=1, keepdims=True).clip(1e-3)


def _numbered(keys: Sequence[str]) -> np.ndarray:
    """The place of the first with the same key; an empty one stands alone."""
    first: dict[str, int] = {}
    return np.array([first.setdefault(key, place) if key else place for place, key in enumerate(keys)])
