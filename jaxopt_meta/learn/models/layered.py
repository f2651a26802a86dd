"""Networks of dense layers."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxopt_meta.learn.models.epochs import TILE, Rows, Shuffles, uniform
from jaxopt_meta.learn.models.network import Network, Weight, Weights, affine, dense
from jaxopt_meta.runtime.compilation import jit_with_options

_SILENT = -1e4  # the bias at which a logistic unit gives exactly 0


class MLP(Network):
    """One rectified hidden layer: the back-propagation network."""

    def hidden_layout(self) -> dict[str, Weight]:
        return dense("dense", self.inputs, self.units)

    def hidden(self, weights: Weights, x: Array) -> Array:
        return nn.relu(affine(weights, "dense", x))


class DBN(Network):
    """A deep belief network: two restricted Boltzmann machines of `units` each, pre-trained in turn, then fine-tuned.

    The first has Gaussian visible units, for standardised inputs, and the second binary ones.
    """

    def hidden_layout(self) -> dict[str, Weight]:
        silent = Weight((self.units,), padding=_SILENT)
        layers = dense("lower", self.inputs, self.units) | dense("upper", (self.units,), self.units)
        return layers | {"lower_bias": silent, "upper_bias": silent}

    def hidden(self, weights: Weights, x: Array) -> Array:
        return nn.sigmoid(affine(weights, "upper", nn.sigmoid(affine(weights, "lower", x))))

    @nn.nowrap
    def pretrained(self, weights: Weights, rows: Rows, shuffles: Callable[[], Shuffles]) -> Weights:
        return weights | _pretrain(weights, rows, shuffles())


def contrast(machine: Weights, visible: Array, shares: Array, draws: Array, gaussian: bool) -> Weights:
    """The direction of one step of contrastive divergence (CD-1), for rows that count by their (rows, 1) shares."""
    hidden = nn.sigmoid(affine(machine, "layer", visible))
    dreamt = (draws < hidden).astype(visible.dtype) @ machine["layer"].T + machine["visible_bias"]
    dreamt = dreamt if gaussian else nn.sigmoid(dreamt)
    again = nn.sigmoid(affine(machine, "layer", dreamt))
    return {
        "layer": visible.T @ (shares * hidden) - dreamt.T @ (shares * again),
        "layer_bias": (shares * (hidden - again)).sum(0),
        "visible_bias": (shares * (visible - dreamt)).sum(0),
    }


@jit_with_options()
def _pretrain(weights: Weights, rows: Rows, shuffles: Shuffles) -> Weights:
    tiles = -(-rows.training // TILE)

    def trained(name: str, x: Array, visible_bias: Array, rate: Array | float, gaussian: bool) -> Weights:
        def step(number: Array, machine: Weights) -> Weights:
            epoch, places = number // tiles, number % tiles * TILE + jnp.arange(TILE)
            draws = uniform(~shuffles.keys[epoch] ^ gaussian, places, 1, len(machine["layer_bias"]))
            shares = (places < rows.training)[:, None] / TILE
            visible = x[shuffles.orders[epoch, jnp.minimum(places, rows.training - 1)]]
            return jax.tree.map(lambda w, d: w + rate * d, machine, contrast(machine, visible, shares, draws, gaussian))

        machine = {"layer": weights[name], "layer_bias": weights[f"{name}_bias"], "visible_bias": visible_bias}
        machine = jax.lax.fori_loop(0, len(shuffles.keys) * tiles, step, machine)
        return {name: machine["layer"], f"{name}_bias": machine["layer_bias"]}

    with jax.default_matmul_precision("float32"):
        columns = rows.x.shape[1]
        lower = trained("lower", rows.x, jnp.zeros(columns), min(0.01, 1 / columns), True)
        # The starting biases are 0, or silent for padded units, as the upper machine's visible ones must be.
        return lower | trained("upper", nn.sigmoid(affine(lower, "lower", rows.x)), weights["lower_bias"], 0.1, False)
