"""Tuning on images: a head on a frozen backbone, a backbone's last stage with a head, or a small CNN."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from jaxopt_meta.core.space import Choice, Float, Int
from jaxopt_meta.errors import InvalidValueError, unknown, whole_number
from jaxopt_meta.learn import spaces
from jaxopt_meta.learn.data.prepare import Preparation
from jaxopt_meta.learn.images import features, view
from jaxopt_meta.learn.images.backbone import BACKBONES, Backbone
from jaxopt_meta.learn.images.gradcam import grad_cam
from jaxopt_meta.learn.images.items import SUFFIXES
from jaxopt_meta.learn.images.listing import open_table
from jaxopt_meta.learn.images.pixels import pixels
from jaxopt_meta.learn.method import Attempt, Progress
from jaxopt_meta.learn.model import Examples, Model, take
from jaxopt_meta.learn.models.convolution import ImageCNN, LastStage
from jaxopt_meta.learn.models.layered import MLP
from jaxopt_meta.learn.models.network import Network, Weights
from jaxopt_meta.learn.store import is_assessment
from jaxopt_meta.learn.tuning import Tuning

IMAGE_MODELS = (*BACKBONES, "cnn")
_SHOWN, _THUMBNAIL = 6, 112  # test images in the report, and their side
_HEAD: spaces.Space = {
    "units": Int(64, 512),
    "epochs": Int(16, 16),
    "batch_size": Choice([16, 32, 64]),
    "learning_rate": Float(1e-5, 1e-2, log=True),
    "dropout": Float(0.1, 0.5),
    "solver": Choice(["adam", "sgd", "rmsprop"]),
}


def holds_images(source: Path, models: Sequence[str]) -> bool:
    """Whether it is a folder of images, or a table that lists them."""
    models = [model.lower() for model in models]
    if any(model in BACKBONES for model in models):
        return True
    if source.is_dir():
        return not is_assessment(source)  # results, which may bear a bundled table's name
    if not source.is_file() or set(models) - {"cnn"}:
        return False
    with source.open("rb") as file:
        start = file.read(4096).lower()
    if not any(suffix.encode() in start for suffix in SUFFIXES):
        return False
    try:
        table, column = open_table(source)
    except ValueError:
        return False
    # A table of measurements may name images too. It has more columns, and seldom has the images beside it.
    return len(table.names) <= 3 or any((source.parent / name).is_file() for name in table.text(column)[:20])


@dataclass(frozen=True)
class ImageTuning(Tuning):
    model: str = "mobilenet_v2"
    fine_tune: bool = False
    components: int = 128  # principal components of the pooled features that a head reads; 0 for the features
    weights: str | None = field(default=None, compare=False)  # a folder

    def encode_model_settings(self) -> dict[str, Any]:
        return super().encode_model_settings() | {"fine_tune": self.fine_tune, "components": self.components}

    def own_space(self) -> spaces.Space:
        whole_number("components", self.components, 0)
        if self.model not in IMAGE_MODELS:
            raise InvalidValueError(unknown("model for images", self.model, IMAGE_MODELS))
        if self.model == "cnn":
            rates = Float(1e-4, 1e-2, log=True)
            return _HEAD | {"units": Int(16, 64), "epochs": Int(5, 30), "learning_rate": rates, "filters": Int(8, 32)}
        if self.fine_tune:
            return _HEAD | {"units": Int(64, 128), "epochs": Int(1, 4), "learning_rate": Float(1e-5, 1e-3, log=True)}
        return _HEAD

    @property
    def backbone(self) -> Backbone | None:
        return None if self.model == "cnn" else view.loaded(self.model, self.weights)

    @property
    def frozen(self) -> bool:
        return self.model != "cnn" and not self.fine_tune

    @property
    def baseline(self) -> str:
        return f"logistic regression on {self.model}"

    def examples(self, data: Any, progress: Progress) -> Examples:
        return view.examples_of(self.model, self.fine_tune, data.items, self.weights, progress)

    def prepare(self, examples: Examples) -> Preparation | None:
        if not self.frozen:
            return None
        preparation = Preparation.fit(examples)
        return preparation.reduced(examples, self.components) if self.components else preparation

    def network(self, inputs: tuple[int, ...], classes: int) -> tuple[Network, Weights]:
        if self.frozen or not self.backbone:
            return (MLP if self.frozen else ImageCNN)(inputs, classes), {}
        given = self.backbone.last_stage_params
        return LastStage(
            inputs, classes, backbone=self.model, stage=tuple((n, w.shape) for n, w in given.items())
        ), given

    def provenance(self, data: Any) -> dict[str, Any]:
        own = {"model": self.model, "fine_tune": self.fine_tune, "digest": self.backbone and self.backbone.digest}
        return {"view": own | {"scales": data.scales}, "notice": data.notice}

    def describe(self, data: Any) -> list[str]:
        read = (
            f"{self.components} principal components of its pooled features"
            if self.components
            else "its pooled features"
        )
        kind = f"is frozen, and a head reads {read}" if self.frozen else "has its last stage fine-tuned"
        kind = f"is trained from scratch at {view.SIDE} x {view.SIDE} pixels" if self.model == "cnn" else kind
        return [f"{self.model} {kind}.", *super().describe(data)]

    def exhibits(self, attempt: Attempt, settings: dict[str, Any], final: Model) -> dict[str, Any]:
        """Grad-CAM of the first split's model on its first test images of each class in turn."""
        data: Any = attempt.data
        test, y = attempt.split.test, data.y[attempt.split.test]
        rows = test[np.argsort([(y[:place] == own).sum() for place, own in enumerate(y)], kind="stable")[:_SHOWN]]
        model, items, examples = attempt.fit(settings), [data.items[row] for row in rows], take(attempt.examples, rows)
        x = features.activations(self.backbone, items) if self.frozen and self.backbone else examples
        shown = {
            "images": np.rint(255 * pixels(items, _THUMBNAIL)).astype(np.uint8),
            "heat": grad_cam(model, x, self.backbone),
            "true": data.y[rows],
            "probabilities": model.probabilities(examples),
        }
        return {"grad_cam": shown}
