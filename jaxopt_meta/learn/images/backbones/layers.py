"""What the networks are made of. Maps are (n, height, width, channels)."""

import functools
import itertools
from collections.abc import Iterable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxopt_meta.runtime import devices
from jaxopt_meta.runtime.compilation import materialize


class Stage(nn.Module):
    """A part of a network. Its parameters are flat, `<layer>.kernel` and `<layer>.bias`, with batch norm folded in.

    They take their values and their shapes from the pretrained weights: there is no random start.
    """

    def weights(self, layer: str) -> tuple[jax.Array, jax.Array]:
        return self.variables["params"][f"{layer}.kernel"], self.variables["params"][f"{layer}.bias"]

    def conv(self, layer: str, x: jax.Array, stride: int = 1, padded: bool = True) -> jax.Array:
        kernel, bias = self.weights(layer)
        return convolve(x, kernel, stride, padded) + bias


def convolve(x: jax.Array, kernel: jax.Array, stride: int = 1, padded: bool = True) -> jax.Array:
    """With a (height, width, inputs, outputs) kernel; one with a single input treats each channel on its own."""
    height, width, inputs, outputs = kernel.shape
    x, margins = x.astype(kernel.dtype), (padded * (height // 2), padded * (width // 2))
    if height == width == 1:
        return jnp.matmul(x[:, ::stride, ::stride], kernel[0, 0], precision="highest")
    if devices.on_cpu():
        if inputs == 1:  # XLA's grouped convolution is several times slower
            return _mix(kernel.reshape(-1, 1, 1, 1, outputs), _shifted(_pad(x, *margins), height, width, stride))
        if height == width == 3 and stride == 1 and inputs >= 32 and x.shape[1] >= 14:  # else the transforms cost more
            return _winograd(x, kernel, margins[0])
    return _direct(x, kernel, stride, margins)


def max_pool(x: jax.Array, size: int, margin: int = 0) -> jax.Array:
    """With stride 2. The margin is zero, so `x` must not be negative if there is one."""
    return functools.reduce(jnp.maximum, _shifted(_pad(x, margin, margin), size, size, 2))


def mean_pool(x: jax.Array) -> jax.Array:
    """Over 3 x 3 with stride 1, the margin counted."""
    return functools.reduce(jnp.add, _shifted(_pad(x, 1, 1), 3, 3, 1)) / 9


def _direct(x: jax.Array, kernel: jax.Array, stride: int = 1, margins: tuple[int, int] = (0, 0)) -> jax.Array:
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        [(margin, margin) for margin in margins],
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[-1] // kernel.shape[2],
        precision="highest",
    )


def _winograd(x: jax.Array, kernel: jax.Array, margin: int) -> jax.Array:
    """Four rows of a 3 x 3 convolution from six 1 x 3 ones instead of twelve: F(4, 3) of Lavin and Gray (2016)."""
    # Each matrix evaluates a polynomial of so many terms at five points and at infinity.
    at = {n: np.vstack([np.vander([0, 1, -1, 2, -2], n, increasing=True), np.eye(n)[-1]]) for n in (3, 4, 6)}
    rows = x.shape[1] + 2 * margin - 2
    x = _pad(x, margin, margin, below=-rows % 4)
    lines = [jax.lax.slice_in_dim(x, i, x.shape[1] - 5 + i, 4, axis=1) for i in range(6)]
    products = [
        _direct(_mix(for_lines, lines), _mix(for_taps, jnp.split(kernel, 3)))[:, :, None]
        for for_lines, for_taps in zip(np.linalg.inv(at[6]).T.round(12).tolist(), at[3].tolist(), strict=True)
    ]
    y = _mix(at[4].astype(x.dtype).reshape(6, 1, 1, 4, 1, 1), products)
    return materialize(y.reshape(len(x), -1, *y.shape[3:]))[:, :rows]


def _mix(factors: Iterable[Any], arrays: Iterable[jax.Array]) -> jax.Array:
    """The weighted sum, without the terms whose factor is a plain zero."""
    terms = zip(factors, arrays, strict=True)
    return functools.reduce(jnp.add, [array * f for f, array in terms if not isinstance(f, float) or f])


def _pad(x: jax.Array, rows: int, columns: int, below: int = 0) -> jax.Array:
    widths = [(0, 0), (rows, rows + below), (columns, columns), (0, 0)]
    return materialize(jnp.pad(x, widths)) if np.any(widths) else x


def _shifted(x: jax.Array, height: int, width: int, stride: int) -> list[jax.Array]:
    """What each place of a sliding window sees, row by row. Arithmetic on these fuses into one vectorised loop."""
    n, rows, columns, channels = x.shape
    return [
        jax.lax.slice(
            x, (0, i, j, 0), (n, rows - height + 1 + i, columns - width + 1 + j, channels), (1, stride, stride, 1)
        )
        for i, j in itertools.product(range(height), range(width))
    ]
