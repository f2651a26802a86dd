"""MobileNetV2 (Sandler, Howard, Zhu, Zhmoginov and Chen, 2018), at width 1."""

import jax

from jaxopt_meta.learn.images.backbones.layers import Stage


class Trunk(Stage):
    def __call__(self, x: jax.Array) -> jax.Array:
        x = jax.nn.relu6(self.conv("conv_stem", x, 2))
        x = self.conv("blocks.0.0.conv_pw", jax.nn.relu6(self.conv("blocks.0.0.conv_dw", x)))
        for group, (blocks, stride) in enumerate([(2, 2), (3, 2), (4, 2), (3, 1), (3, 2)], 1):
            x = _inverted(self, f"blocks.{group}.0", x, stride)
            for block in range(1, blocks):
                x += _inverted(self, f"blocks.{group}.{block}", x)
        return x


class Last(Stage):
    """The last inverted block and the head convolution."""

    def __call__(self, x: jax.Array) -> jax.Array:
        return jax.nn.relu6(self.conv("conv_head", _inverted(self, "blocks.6.0", x)))


def _inverted(stage: Stage, name: str, x: jax.Array, stride: int = 1) -> jax.Array:
    x = jax.nn.relu6(stage.conv(f"{name}.conv_pw", x))
    x = jax.nn.relu6(stage.conv(f"{name}.conv_dw", x, stride))
    return stage.conv(f"{name}.conv_pwl", x)
