"""A network with its weights."""

from dataclasses import dataclass
from typing import Any, Self

import jax
import numpy as np
from jax import Array
from scipy.special import softmax

from jaxopt_meta.learn.models.convolution import CNN, ImageCNN, LastStage
from jaxopt_meta.learn.models.epochs import TILE
from jaxopt_meta.learn.models.layered import DBN, MLP
from jaxopt_meta.learn.models.network import Network, Weights
from jaxopt_meta.learn.models.recurrent import GRU, LSTM, BiLSTM
from jaxopt_meta.runtime.compilation import jit_with_options, precision

# By the names that saved models use.
NETWORKS: dict[str, type[Network]] = {
    "bilstm": BiLSTM,
    "lstm": LSTM,
    "gru": GRU,
    "dbn": DBN,
    "mlp": MLP,
    "cnn": CNN,
    "image_cnn": ImageCNN,
    "last_stage": LastStage,
}


@dataclass(frozen=True, eq=False)
class TrainedNetwork:
    network: Network
    weights: Weights

    def logits(self, x: np.ndarray) -> np.ndarray:
        """In tiles of one shape, so that a row's result does not depend on the others."""
        network = self.network.padded()
        with precision("float32"):
            weights = jax.device_put(network.resize(self.weights))
            tiles = [_apply(network, weights, network.shaped(x[at : at + TILE], TILE)) for at in range(0, len(x), TILE)]
        return np.concatenate(tiles)[: len(x)]

    def probabilities(self, x: np.ndarray) -> np.ndarray:
        return softmax(self.logits(x).astype(float), axis=1)

    def encode(self) -> dict[str, Any]:
        """Return the `classifier` entry of model.npz."""
        network = self.network
        shape: dict[str, Any] = {
            "inputs": network.inputs,
            "classes": network.classes,
            "units": network.units,
            "filters": network.filters,
        }
        if isinstance(network, LastStage):
            shape |= {"backbone": network.backbone, "stage": network.stage}
        name = next(name for name, cls in NETWORKS.items() if type(network) is cls)
        return {"network": name, "shape": shape, "weights": self.weights}

    @classmethod
    def decode(cls, stored: dict[str, Any]) -> Self:
        shape = stored["shape"]
        network = NETWORKS[stored["network"]](
            inputs=tuple(shape["inputs"]), classes=shape["classes"], units=shape["units"], filters=shape["filters"]
        )
        if isinstance(network, LastStage):
            stage = tuple((name, tuple(weight_shape)) for name, weight_shape in shape["stage"])
            network = network.clone(backbone=shape["backbone"], stage=stage)
        return cls(network, stored["weights"])

    def __reduce__(self) -> tuple[Any, ...]:
        """scikit-learn's tools pickle estimators, and Flax's modules do not survive that."""
        return self.decode, (self.encode(),)


@jit_with_options(static=("network",))
def _apply(network: Network, weights: Weights, x: Array) -> Any:
    with jax.default_matmul_precision("float32"):
        return network.apply({"params": weights}, x)
