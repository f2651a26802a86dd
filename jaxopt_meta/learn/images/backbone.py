"""Networks pretrained on ImageNet, as extractors of features."""

import functools
import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxopt_meta.errors import InvalidValueError, unknown
from jaxopt_meta.learn.images import parallel
from jaxopt_meta.learn.images.backbones import inception, mobilenet, resnet, vgg
from jaxopt_meta.learn.images.backbones.layers import Stage
from jaxopt_meta.learn.images.backbones.weights import locate, read, remedy
from jaxopt_meta.learn.images.pixels import resize
from jaxopt_meta.runtime.compilation import jit_with_options


class Architecture(NamedTuple):
    repository: str  # on Hugging Face
    revision: str  # the commit, so that the weights cannot change under a saved model
    trunk: Stage
    last: Stage
    last_layers: tuple[str, ...]  # how the names of the last stage's parameters begin
    parameters: int  # tells these weights from those of a wider or deeper relative, whose layers have the same names
    between: tuple[int, int, int]  # the shape of the last stage's input
    channels: int
    size: int = 224
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    epsilon: float = 1e-5  # of the batch norms


BACKBONES = {
    "resnet50": Architecture(
        "timm/resnet50.a1_in1k",
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        resnet.Trunk(),
        resnet.Last(),
        ("layer4.2.",),
        23_481_472,
        (7, 7, 2048),
        2048,
    ),
    "vgg16": Architecture(
        "timm/vgg16.tv_in1k",
        "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
        vgg.Trunk(),
        vgg.Last(),
        ("features.28.",),
        14_714_688,
        (14, 14, 512),
        512,
    ),
    "inception_v3": Architecture(
        "timm/inception_v3.tv_in1k",
        "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
        inception.Trunk(),
        inception.Last(),
        ("Mixed_7c.",),
        21_768_352,
        (8, 8, 2048),
        2048,
        size=299,
        mean=(0.5,) * 3,
        std=(0.5,) * 3,
        epsilon=1e-3,
    ),
    "mobilenet_v2": Architecture(
        "timm/mobilenetv2_100.ra_in1k",
        "5afa12513b048c79b9147a5d210e9bdc50035481",
        mobilenet.Trunk(),
        mobilenet.Last(),
        ("blocks.6.", "conv_head."),
        2_206_816,
        (7, 7, 160),
        1280,
    ),
}


@dataclass(frozen=True)
class Backbone:
    """A network with its weights. Images pass through it one by one, so a result never depends on the others."""

    name: str
    digest: str  # of the weights
    params: dict[str, np.ndarray] = field(repr=False, compare=False)

    @property
    def size(self) -> int:
        return BACKBONES[self.name].size

    @property
    def channels(self) -> int:
        return BACKBONES[self.name].channels

    @property
    def activation_shape(self) -> tuple[int, int, int]:
        return BACKBONES[self.name].between

    @property
    def last_stage(self) -> Stage:
        """`apply({"params": last_stage_params}, activations)` gives the last map, whose mean is the pooled features."""
        return BACKBONES[self.name].last

    @property
    def last_stage_params(self) -> dict[str, np.ndarray]:
        return {key: value for key, value in self.params.items() if key.startswith(BACKBONES[self.name].last_layers)}

    def __call__(self, images: ArrayLike) -> np.ndarray:
        """The pooled features, (n, channels), of (n, height, width, 3 or 1) images with values from 0 to 1."""
        return parallel.rows(self.pooled_of, _checked(images), (self.channels,))

    def activations(self, images: ArrayLike) -> np.ndarray:
        """The input of the last stage, (n, *activation_shape)."""
        return parallel.rows(self.activations_of, _checked(images), self.activation_shape)

    def pooled_of(self, image: np.ndarray) -> np.ndarray:
        """For one image, on the calling thread."""
        return np.asarray(_pooled(self.last_stage, self._on_device, self.activations_of(image)))

    def activations_of(self, image: np.ndarray) -> np.ndarray:
        """For one image, on the calling thread."""
        return np.asarray(_trunk(self.name, self._on_device, resize(np.asarray(image, np.float32), self.size)))

    @functools.cached_property
    def _on_device(self) -> dict[str, jax.Array]:
        return jax.device_put(self.params)


def backbone(name: str, weights: str | Path | None = None) -> Backbone:
    """One of `BACKBONES`, with its ImageNet weights from Hugging Face or from `weights/<name>/model.safetensors`."""
    if (key := name.lower()) not in BACKBONES:
        raise InvalidValueError(unknown("backbone", name, BACKBONES))
    architecture = BACKBONES[key]
    path = locate(key, architecture.repository, architecture.revision, weights)
    params, digest = read(path, architecture.epsilon), hashlib.sha256()
    if sum(value.size for value in params.values()) != architecture.parameters:
        advice = remedy(key, architecture.repository, architecture.revision)
        raise InvalidValueError(f"{path} is damaged or does not hold {key}.\n{advice}")
    for value in params.values():
        digest.update(value.data)
    return Backbone(key, digest.hexdigest(), params)


@jit_with_options(static=("name",))
def _trunk(name: str, params: dict[str, jax.Array], image: jax.Array) -> Any:
    architecture = BACKBONES[name]
    mean, std = np.array([architecture.mean, architecture.std], np.float32)
    return architecture.trunk.apply({"params": params}, ((image - mean) / std)[None])[0]


@jit_with_options(static=("stage",))
def _pooled(stage: Stage, params: dict[str, jax.Array], activations: jax.Array) -> jax.Array:
    last_map: Any = stage.apply({"params": params}, activations[None])
    return last_map.mean((0, 1, 2))


def _checked(images: ArrayLike) -> Any:
    array = np.asarray(images)
    if array.ndim != 4 or array.shape[3] not in (1, 3) or 0 in array.shape[1:]:
        raise InvalidValueError(f"Images must have the shape (n, height, width, 3), not {array.shape}.")
    if array.size and not -1e-3 <= array.min() <= array.max() <= 1 + 1e-3:
        raise InvalidValueError(
            f"Images must run from 0 to 1, not from {array.min():g} to {array.max():g}. Divide 8-bit ones by 255."
        )
    return array
