"""How images become a model's examples: pixels, a backbone's pooled features, or the inputs of its last stage."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.learn.images import features
from jaxopt_meta.learn.images.backbone import backbone
from jaxopt_meta.learn.images.items import SUFFIXES, Item, find_images
from jaxopt_meta.learn.images.listing import open_table
from jaxopt_meta.learn.images.parallel import Progress
from jaxopt_meta.learn.images.pixels import pixels
from jaxopt_meta.learn.images.scales import assign_scales

SIDE = 64  # pixels, for the CNN that is trained from scratch
loaded = functools.lru_cache(1)(backbone)


def examples_of(model: str, fine_tune: bool, items: Sequence[Item], weights: str | None, progress: Progress) -> Any:
    if model == "cnn":
        return pixels(items, SIDE)
    if fine_tune:
        return features.activations(loaded(model, weights), items, progress)
    return pd.DataFrame(features.pooled(loaded(model, weights), items, progress)).rename(columns=str)


def examples_for(view: dict[str, Any], source: Path, weights: str | None = None) -> tuple[Any, list[str]]:
    """New images as a saved model takes them, and their names."""
    if source.is_file() and source.suffix.lower() not in SUFFIXES:
        table, column = open_table(source)
        items = tuple(Item.at(source.parent / name.replace("\\", "/"), name) for name in table.text(column) if name)
    else:
        items = find_images(source)
    if "scales" in view:  # a model without them was trained with a scale for each image
        items = tuple(assign_scales(items, view["scales"])[0])
    if view["digest"] and loaded(view["model"], weights).digest != view["digest"]:
        raise InvalidValueError(
            f"The model was trained on other weights of {view['model']}. Give their folder with --weights."
        )
    return examples_of(view["model"], view["fine_tune"], items, weights, None), [item.name for item in items]
