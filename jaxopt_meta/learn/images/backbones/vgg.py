"""The convolutions of VGG16 (Simonyan and Zisserman, 2015)."""

import jax

from jaxopt_meta.learn.images.backbones.layers import Stage, max_pool


class Trunk(Stage):
    def __call__(self, x: jax.Array) -> jax.Array:
        for layer in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26):
            x = jax.nn.relu(self.conv(f"features.{layer}", x))
            if layer in (2, 7, 14, 21):
                x = max_pool(x, 2)
        return x


class Last(Stage):
    """The last convolution and its pooling."""

    def __call__(self, x: jax.Array) -> jax.Array:
        return max_pool(jax.nn.relu(self.conv("features.28", x)), 2)
