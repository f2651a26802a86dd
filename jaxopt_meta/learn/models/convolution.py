"""Convolutional networks for rows and for images."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxopt_meta.learn.images.backbone import BACKBONES
from jaxopt_meta.learn.models.network import Network, Weight, Weights, affine, dense, product
from jaxopt_meta.runtime.compilation import materialize

_POSITIONS = 16  # that are left of a row after pooling, at most


def convolve(weights: Weights, name: str, x: Array) -> Array:
    """A rectified convolution of width 3 along (rows, places, channels), with zeros beyond the ends."""
    framed = jnp.pad(x, [(0, 0), (1, 1), (0, 0)])
    return nn.relu(affine(weights, name, jnp.stack([framed[:, at : at + x.shape[1]] for at in range(3)], axis=2)))


class CNN(Network):
    """One convolution along the columns, max pooling to at most 16 positions, and a dense layer."""

    @property
    def window(self) -> int:
        return max(2, math.ceil(self.inputs[0] / _POSITIONS))

    @property
    def positions(self) -> int:
        return math.ceil(self.inputs[0] / self.window)

    @property
    def reuse(self) -> int:
        return 2

    def hidden_layout(self) -> dict[str, Weight]:
        return dense("convolution", (3, 1), self.filters) | dense("dense", (self.positions, self.filters), self.units)

    def hidden(self, weights: Weights, x: Array) -> Array:
        maps = convolve(weights, "convolution", x[..., None])
        maps = jnp.pad(maps, [(0, 0), (0, self.positions * self.window - x.shape[1]), (0, 0)])
        pooled = maps.reshape(len(x), self.positions, self.window, self.filters).max(axis=2)
        return nn.relu(affine(weights, "dense", pooled))


class ImageNetwork(Network):
    """Feature maps, which Grad-CAM can weigh, and a dense layer on their summary."""

    def maps(self, weights: Weights, x: Array) -> Array:
        """(rows, height, width, channels)."""
        raise NotImplementedError

    def summary(self, maps: Array) -> Array:
        raise NotImplementedError

    def above(self, weights: Weights, maps: Array) -> Array:
        return nn.relu(affine(weights, "dense", self.summary(maps)))

    def hidden(self, weights: Weights, x: Array) -> Array:
        return self.above(weights, self.maps(weights, x))


class ImageCNN(ImageNetwork):
    """A 4 x 4 convolution of stride 4, two of 3 x 3 with max pooling between, and the mean over each quarter."""

    @property
    def reuse(self) -> int:
        return self.inputs[0] * self.inputs[1] // 64

    def hidden_layout(self) -> dict[str, Weight]:
        layout = dense("stem", (4, 4, self.inputs[-1]), self.filters) | dense("dense", (2, 2, self.filters), self.units)
        return (
            layout
            | dense("lower", (3, 3, self.filters), self.filters)
            | dense("upper", (3, 3, self.filters), self.filters)
        )

    def maps(self, weights: Weights, x: Array) -> Array:
        x = materialize(_blocks(4 * x - 2, 4).swapaxes(2, 3))  # from [0, 1] to about unit spread
        x = _blocks(_convolve_image(weights, "lower", nn.relu(affine(weights, "stem", x))), 2).max(axis=(2, 4))
        return _convolve_image(weights, "upper", x)

    def summary(self, maps: Array) -> Array:
        return _blocks(maps, maps.shape[1] // 2).mean(axis=(2, 4))


def _blocks(x: Array, side: int) -> Array:
    """(rows, height / side, side, width / side, side, channels)."""
    return x.reshape(len(x), x.shape[1] // side, side, x.shape[2] // side, side, x.shape[3])


def _convolve_image(weights: Weights, name: str, x: Array) -> Array:
    """As nine matrix products. Inside a loop on a CPU, the gradients of XLA's own convolution are 20 times slower."""
    kernels = weights[name].reshape(9, *weights[name].shape[2:])
    return nn.relu(sum(map(product, _neighbours(x), kernels)) + weights[f"{name}_bias"])


def _shifted(x: Array, down: int, right: int) -> Array:
    framed = materialize(jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]))
    return framed[:, down : down + x.shape[1], right : right + x.shape[2]]


@jax.custom_vjp
def _neighbours(x: Array) -> list[Array]:
    return [_shifted(x, *divmod(place, 3)) for place in range(9)]


_neighbours.defvjp(
    lambda x: (_neighbours(x), None),
    lambda _, parts: (materialize(sum(_shifted(part, *divmod(8 - place, 3)) for place, part in enumerate(parts))),),
)


class LastStage(ImageNetwork):
    """A backbone's last stage, for fine-tuning from its inputs, and the standardised mean of its maps."""

    backbone: str = ""
    stage: tuple[tuple[str, tuple[int, ...]], ...] = ()  # the names and shapes of its weights

    @property
    def reuse(self) -> int:
        return self.inputs[0] * self.inputs[1]

    def hidden_layout(self) -> dict[str, Weight]:
        stage = {name: Weight(shape) for name, shape in self.stage}
        return stage | dense("dense", (BACKBONES[self.backbone].channels,), self.units)

    def maps(self, weights: Weights, x: Array) -> Array:
        return jnp.asarray(BACKBONES[self.backbone].last.apply({"params": {n: weights[n] for n, _ in self.stage}}, x))

    def summary(self, maps: Array) -> Array:
        return nn.standardize(maps.mean(axis=(1, 2)))
