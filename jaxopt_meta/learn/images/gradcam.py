"""Grad-CAM (Selvaraju and others, 2017): where the last feature maps speak for the predicted class."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxopt_meta.learn.images.backbone import Backbone
from jaxopt_meta.learn.model import Model
from jaxopt_meta.learn.models.convolution import ImageNetwork
from jaxopt_meta.learn.models.trained import TrainedNetwork
from jaxopt_meta.runtime.compilation import precision


def grad_cam(model: Model, x: np.ndarray, backbone: Backbone | None) -> np.ndarray:
    """(images, height, width) from 0 to 1. `x` holds pixels, or with a backbone the inputs of its last stage."""
    trained, preparation = model.classifier, model.preparation
    assert isinstance(trained, TrainedNetwork)
    network, weights = trained.network, trained.weights

    def maps_of(x: Array) -> Array:
        if isinstance(network, ImageNetwork):
            return network.maps(weights, x)
        assert backbone
        return jnp.asarray(backbone.last_stage.apply({"params": backbone.last_stage_params}, x))

    def logits_of(maps: Array) -> Array:
        if isinstance(network, ImageNetwork):
            return network.logits(weights, network.above(weights, maps))
        assert preparation
        _, mean, scale = preparation.numbers
        scores = (maps.mean(axis=(1, 2)) - mean) / scale
        return jnp.asarray(
            network.apply({"params": weights}, scores if preparation.basis is None else scores @ preparation.basis)
        )

    with precision("float32"):
        heat = np.asarray(jax.jit(partial(_heat, maps_of, logits_of))(x))
    return heat / heat.max(axis=(1, 2), keepdims=True).clip(1e-30)


def _heat(maps_of: Callable[[Array], Array], logits_of: Callable[[Array], Array], x: Array) -> Array:
    def odds(maps: Array) -> Array:
        """Of each image's predicted class, as logarithms."""
        logits = logits_of(maps)
        others = jnp.arange(logits.shape[1]) != logits.argmax(1, keepdims=True)
        return (logits.max(1) - jax.nn.logsumexp(logits, axis=1, where=others)).sum()

    maps = maps_of(x)
    return jax.nn.relu((jax.grad(odds)(maps).mean(axis=(1, 2), keepdims=True) * maps).sum(-1))
