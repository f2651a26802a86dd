"""InceptionV3 (Szegedy, Vanhoucke, Ioffe, Shlens and Wojna, 2016), without the auxiliary classifier."""

import jax
import jax.numpy as jnp

from jaxopt_meta.learn.images.backbones.layers import Stage, convolve, max_pool, mean_pool


class _Units(Stage):
    def unit(self, name: str, x: jax.Array, stride: int = 1, padded: bool = True) -> jax.Array:
        return jax.nn.relu(self.conv(f"{name}.conv", x, stride, padded))

    def branch(self, name: str, x: jax.Array, length: int, halve: bool = False) -> jax.Array:
        """Numbered units in a row, of which the last may halve the map."""
        for number in range(1, length):
            x = self.unit(f"{name}_{number}", x)
        return self.unit(f"{name}_{length}", x, 2 if halve else 1, not halve)

    def mixed(self, name: str, x: jax.Array, *branches: jax.Array) -> jax.Array:
        """`branches` between the plain and the pooled one, which all blocks that keep the map's size have."""
        kernel, bias = self.weights(f"{name}.branch_pool.conv")
        pooled = jax.nn.relu(mean_pool(convolve(x, kernel)) + bias)  # they commute, and this way pools fewer channels
        return jnp.concatenate([self.unit(f"{name}.branch1x1", x), *branches, pooled], -1)

    def forked(self, name: str, x: jax.Array) -> jax.Array:
        """A block on the 8 x 8 map, whose long branches each end in a 1 x 3 beside a 3 x 1 convolution."""
        short, long = self.branch(f"{name}.branch3x3", x, 1), self.branch(f"{name}.branch3x3dbl", x, 2)
        forks = {"branch3x3_2": short, "branch3x3dbl_3": long}
        return self.mixed(name, x, *(self.unit(f"{name}.{fork}{end}", y) for fork, y in forks.items() for end in "ab"))


class Trunk(_Units):
    def __call__(self, x: jax.Array) -> jax.Array:
        x = self.unit("Conv2d_2a_3x3", self.unit("Conv2d_1a_3x3", x, 2, padded=False), padded=False)
        x = max_pool(self.unit("Conv2d_2b_3x3", x), 3)
        x = max_pool(self.unit("Conv2d_4a_3x3", self.unit("Conv2d_3b_1x1", x), padded=False), 3)
        for name in ("Mixed_5b", "Mixed_5c", "Mixed_5d"):
            x = self.mixed(name, x, self.branch(f"{name}.branch5x5", x, 2), self.branch(f"{name}.branch3x3dbl", x, 3))
        short = self.unit("Mixed_6a.branch3x3", x, 2, padded=False)
        x = jnp.concatenate([short, self.branch("Mixed_6a.branch3x3dbl", x, 3, halve=True), max_pool(x, 3)], -1)
        for name in ("Mixed_6b", "Mixed_6c", "Mixed_6d", "Mixed_6e"):
            x = self.mixed(name, x, self.branch(f"{name}.branch7x7", x, 3), self.branch(f"{name}.branch7x7dbl", x, 5))
        short = self.branch("Mixed_7a.branch3x3", x, 2, halve=True)
        x = jnp.concatenate([short, self.branch("Mixed_7a.branch7x7x3", x, 4, halve=True), max_pool(x, 3)], -1)
        return self.forked("Mixed_7b", x)


class Last(_Units):
    """The last inception block."""

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.forked("Mixed_7c", x)
