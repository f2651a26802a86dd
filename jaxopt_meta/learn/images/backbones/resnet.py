"""ResNet50 (He, Zhang, Ren and Sun, 2016), with the stride on each block's 3 x 3 convolution."""

import jax

from jaxopt_meta.learn.images.backbones.layers import Stage, max_pool


class Trunk(Stage):
    def __call__(self, x: jax.Array) -> jax.Array:
        x = max_pool(jax.nn.relu(self.conv("conv1", x, 2)), 3, margin=1)
        for layer, blocks in enumerate((3, 4, 6, 2), 1):
            x = _bottleneck(self, f"layer{layer}.0", x, stride=min(layer, 2), project=True)
            for block in range(1, blocks):
                x = _bottleneck(self, f"layer{layer}.{block}", x)
        return x


class Last(Stage):
    """The last residual block."""

    def __call__(self, x: jax.Array) -> jax.Array:
        return _bottleneck(self, "layer4.2", x)


def _bottleneck(stage: Stage, name: str, x: jax.Array, stride: int = 1, project: bool = False) -> jax.Array:
    y = jax.nn.relu(stage.conv(f"{name}.conv1", x))
    y = jax.nn.relu(stage.conv(f"{name}.conv2", y, stride))
    shortcut = stage.conv(f"{name}.downsample.0", x, stride) if project else x
    return jax.nn.relu(stage.conv(f"{name}.conv3", y) + shortcut)
