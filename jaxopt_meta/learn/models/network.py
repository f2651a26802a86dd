"""What all networks share.

A network can be padded with units that are silent and stay so: their outputs and all their gradients are exactly 0.
So one compiled program of a given width trains any narrower candidate, and changes only its rounding.
"""

import math
from typing import Any, ClassVar, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxopt_meta.learn.padding import padded, rung
from jaxopt_meta.runtime import devices

Weights = dict[str, Any]  # arrays by name
_FEW_CLASSES = 3  # up to here, a CPU is faster with a product for each class than with one narrow matrix


class Weight(NamedTuple):
    shape: tuple[int, ...]
    bound: float = 0.0  # it starts uniform between minus and plus this
    padding: float = 0.0  # the value that silences a unit

    def draw(self, key: Array) -> Array:
        return jax.random.uniform(key, self.shape, minval=-self.bound, maxval=self.bound)


def glorot(inputs: tuple[int, ...], outputs: tuple[int, ...]) -> Weight:
    return Weight(inputs + outputs, math.sqrt(6 / (math.prod(inputs) + math.prod(outputs))))


def dense(name: str, inputs: tuple[int, ...], outputs: int) -> dict[str, Weight]:
    return {name: glorot(inputs, (outputs,)), f"{name}_bias": Weight((outputs,))}


def product(x: Array, kernel: Array) -> Array:
    """Over the last axes of x, as two plain matrices. With more axes, XLA's gradient would make transposed copies."""
    matrix = kernel.reshape(-1, kernel.shape[-1])
    return (x.reshape(-1, len(matrix)) @ matrix).reshape(*x.shape[: x.ndim + 1 - kernel.ndim], -1)


def _along(x: Array, vector: Array) -> Array:
    """x @ vector, in the form that a CPU vectorises: jax 0.12 makes that product a scalar loop."""
    return x @ vector if jax.__version_info__ < (0, 11) else (x * vector).sum(-1)


def affine(weights: Weights, name: str, x: Array) -> Array:
    """Apply a `dense` layer to the last axes of x."""
    return product(x, weights[name]) + weights[f"{name}_bias"]


class Network(nn.Module):
    """Hidden layers, dropout, and a linear layer to the classes."""

    inputs: tuple[int, ...]  # the shape of one row
    classes: int
    units: int = 100
    filters: int = 0

    sides: ClassVar[int] = 1  # vectors of `units` that the hidden layers give

    def hidden_layout(self) -> dict[str, Weight]:
        raise NotImplementedError

    def hidden(self, weights: Weights, x: Array) -> Array:
        """(rows, *inputs) -> (rows, sides x units)."""
        raise NotImplementedError

    @property
    def reuse(self) -> int:
        """Roughly how often a weight is used for one row. If once, columns of zeros change nothing."""
        return 1

    @nn.compact
    def __call__(self, x: Array, kept: Array | None = None) -> Array:
        """(rows, classes) logits. In training, `kept` is dropout's factor for each hidden output."""
        weights = {name: self.param(name, weight.draw) for name, weight in self.layout().items()}
        hidden = self.hidden(weights, x)
        return self.logits(weights, hidden if kept is None else hidden * kept)

    def logits(self, weights: Weights, hidden: Array) -> Array:
        output = weights["output"].reshape(self.classes, -1)
        differences = output[1:] - output[0]  # only those matter, so the first class needs no product
        if self.classes <= _FEW_CLASSES and devices.on_cpu():
            others = jnp.stack([_along(hidden, vector) for vector in differences], axis=1)
        else:
            others = hidden @ differences.T
        return jnp.pad(others, [(0, 0), (1, 0)]) + weights["output_bias"]

    @nn.nowrap
    def layout(self) -> dict[str, Weight]:
        output = glorot((self.classes,), (self.sides, self.units))
        return self.hidden_layout() | {"output": output, "output_bias": Weight((self.classes,))}

    @nn.nowrap
    def initial(self, seed: int) -> Weights:
        """Starting weights, drawn on the host, since compiling a draw for each size would cost more than training."""
        rng = np.random.default_rng(seed)
        return {name: (2 * rng.random(w.shape, np.float32) - 1) * w.bound for name, w in self.layout().items()}

    @nn.nowrap
    def pretrained(self, weights: Weights, rows: Any, shuffles: Any) -> Weights:
        """The weights from which training with labels starts."""
        return weights

    @nn.nowrap
    def padded(self) -> Self:
        """The network whose program this one uses. Where training outlasts compiling, the ladder has more rungs."""
        fine = self.reuse > 8 and not self.filters and devices.on_cpu()
        units = rung(self.units, 16, 4) if fine else 32 if self.units <= 32 else rung(self.units, 64)
        inputs = (*self.inputs[:-1], rung(self.inputs[-1], 8, 4)) if self.reuse == 1 else self.inputs
        return self.clone(inputs=inputs, units=units, filters=self.filters and rung(self.filters, 16, 1))

    @nn.nowrap
    def shaped(self, x: np.ndarray, rows: int) -> np.ndarray:
        """A table, or an array of narrower inputs, as (rows, *inputs), filled up with zeros."""
        return padded(np.asarray(x, np.float32).reshape(len(x), *self.inputs[:-1], -1), rows, *self.inputs)

    @nn.nowrap
    def resize(self, weights: Weights) -> Weights:
        """The weights of a narrower network padded to this one, or those of a padded one cut back to it."""
        layout = self.layout().items()
        return {name: padded(np.asarray(weights[name], np.float32), *w.shape, fill=w.padding) for name, w in layout}

    @property
    def size(self) -> int:
        return sum(math.prod(weight.shape) for weight in self.layout().values())
