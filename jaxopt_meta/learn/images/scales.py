"""One scale of grey levels for all the images of a set that have more than 8 bits."""

from collections.abc import Mapping, Sequence

import numpy as np

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.learn.images import parallel
from jaxopt_meta.learn.images.items import Item
from jaxopt_meta.learn.images.pixels import choose_scale, read_deep_levels

Scales = dict[str, tuple[float, float]]  # the lowest and the highest level, for "integer" and for "float" images
_MAX_CLIPPED_FRACTION = 0.01


def assign_scales(items: Sequence[Item], stored: Mapping[str, Sequence[float]]) -> tuple[list[Item], Scales]:
    """Return the `items` on common scales, and those scales. A model's `stored` scales take precedence."""

    def measure_levels(item: Item) -> tuple[str, float, float, bool] | None:
        if (deep := read_deep_levels(item)) is None:
            return None
        if deep.number_type in stored:
            _check_range(item, deep.levels, *stored[deep.number_type])
        return deep.number_type, float(deep.levels.min()), float(deep.levels.max()), deep.is_inverted

    measured = parallel.each(measure_levels, items)
    scales = {number_type: (low, high) for number_type, (low, high) in stored.items()}
    for number_type in sorted({entry[0] for entry in measured if entry} - scales.keys()):
        extremes = [entry[1:3] for entry in measured if entry and entry[0] == number_type]
        scales[number_type] = choose_scale(number_type, float(np.min(extremes)), float(np.max(extremes)))
    scaled = list(items)
    for index, entry in enumerate(measured):
        # An image that decodes the same on its own keeps its cached features, and its results stay resumable.
        if entry and (entry[3] or choose_scale(*entry[:3]) != scales[entry[0]]):
            scaled[index] = items[index]._replace(scale=scales[entry[0]])
    return scaled, scales


def _check_range(item: Item, levels: np.ndarray, low: float, high: float) -> None:
    if ((levels < low) | (levels > high)).mean() > _MAX_CLIPPED_FRACTION:
        raise InvalidValueError(
            f"The image {item.path} has levels from {levels.min():g} to {levels.max():g}, and the model was trained on "
            f"a scale from {low:g} to {high:g}. Convert it to that scale."
        )
