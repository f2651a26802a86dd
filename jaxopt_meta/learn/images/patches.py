"""The patch task: two classes from frames that all show the finding."""

from collections.abc import Sequence

import numpy as np

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.learn.images.items import Box, Item
from jaxopt_meta.learn.images.listing import Entry

ELSEWHERE = "elsewhere"
NOTICE = (
    "The patch task is jaxopt-meta's own definition: crops on the annotated boxes against crops elsewhere on the same "
    "frames. It says nothing about whole frames."
)
_LEAST_SIDE = 32  # pixels; many boxes are so tight that they show nothing around the finding
_TRIES = 1000


def crops(frame: Item, size: tuple[int, int], boxes: Sequence[Entry], seed: int) -> list[tuple[Item, Item | None]]:
    """For each box the square around it, and as large a square that overlaps none of those, if there is room."""
    squares = [_square(entry, size) for entry in boxes]
    taken = np.array([*squares, *(entry.box for entry in boxes)])
    random = np.random.default_rng([seed, int(frame.digest, 16)])  # a frame's crops do not depend on the other frames
    pairs = []
    for square in squares:
        side = square[2] - square[0]
        corners = random.integers(np.subtract(size, side), size=(_TRIES, 1, 2), endpoint=True)
        apart = (corners + side <= taken[:, :2]) | (corners >= taken[:, 2:])  # by try, box and axis
        free = corners[:, 0][np.all(np.any(apart, axis=2), axis=1)]
        pairs.append((frame.crop(square), frame.crop(_at(free[0], side)) if len(free) else None))
    return pairs


def _square(entry: Entry, size: tuple[int, int]) -> Box:
    if len(entry.frame) == 2 and all(entry.frame) and entry.frame != size:
        raise InvalidValueError(
            f"The boxes of {entry.name} are for {entry.frame[0]:g} x {entry.frame[1]:g} pixels, but it has "
            f"{size[0]} x {size[1]}.\nUse the original frames, or scale the annotations."
        )
    low, high = np.maximum(entry.box[:2], 0), np.minimum(entry.box[2:], size)
    if not (low < high).all():
        raise InvalidValueError(f"The box {list(entry.box)} of {entry.name} is empty or outside the frame. Correct it.")
    side = min(max(int(np.ceil(max(high - low))), _LEAST_SIDE), *size)
    return _at(((low + high - side) // 2).clip(0, np.subtract(size, side)), side)


def _at(corner: np.ndarray, side: int) -> Box:
    left, top = map(int, corner)
    return left, top, left + side, top + side
