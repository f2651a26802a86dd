"""The inner products of all rows over a subset's columns, from which every fit takes its kernel or its distances."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.learn.classifiers.calls import at, fine_rung
from jaxopt_meta.learn.padding import padded, rung
from jaxopt_meta.numerics.indexing import take

MOST_ROWS = 10_000  # a (rows, rows) matrix then takes 0.4 GB, and each thread holds a few
_BLOCK = 256  # columns multiplied at a time


class Table:
    """A task's values on the device, padded with zeros and laid out for gathering columns. `order` lists rows."""

    def __init__(self, x: np.ndarray, order: np.ndarray | slice = slice(None)) -> None:
        rows, self.columns = x.shape
        if rows > MOST_ROWS:
            raise InvalidValueError(
                f"The SVM and the nearest neighbours compare all pairs of rows and take at most {MOST_ROWS:,}, "
                f"not {rows:,}. Use a sample of the rows, or another classifier."
            )
        x = x[order]
        self.rows = fine_rung(len(x))
        room = max(16, 1 << self.columns.bit_length())  # the last is always zero, and pads the lists of columns
        self.blocks = max(1, room // _BLOCK), min(room, _BLOCK)
        self.values = jax.device_put(padded(x.T.astype(np.float32, copy=False), room, self.rows))

    def choose(self, mask: np.ndarray, tight: bool = False) -> tuple[np.ndarray, np.int32]:
        """The arguments of `gram` for a (columns,) mask: its columns in blocks, and their number.

        If `tight`, a small subset gets a short block, which costs a program for each power of two.
        """
        chosen = np.flatnonzero(mask).astype(np.int32)
        blocks = padded(chosen, len(self.values), fill=self.columns).reshape(self.blocks)
        short = rung(len(chosen), 16, 1)
        return blocks[:1, :short] if tight and short < _BLOCK else blocks, np.int32(len(chosen))

    def check(self, masks: np.ndarray) -> np.ndarray:
        masks = np.asarray(masks, bool)
        if masks.shape[1:] != (self.columns,):
            raise ValueError(f"masks must have the shape (subsets, {self.columns}), not {masks.shape}.")
        return masks


def gram(values: Array, blocks: Array, size: Array, start: Array | int = 0, width: int | None = None) -> Array:
    """The products of all rows with all, or with `width` from `start`, over the first `size` columns in `blocks`."""

    def product(part: Array) -> Array:
        window = jax.lax.dynamic_slice_in_dim(part, start, width, axis=1) if width else part
        return jnp.matmul(part.T, window, precision="highest")

    return _summed(product, values, blocks, size)


def squares(values: Array, blocks: Array, size: Array) -> Array:
    """The diagonal of `gram`."""
    return _summed(lambda part: jnp.square(part).sum(0), values, blocks, size)


def _summed(term: Callable[[Array], Array], values: Array, blocks: Array, size: Array) -> Array:
    """Over the (block, rows) parts of a subset. Only blocks in use cost time."""
    first = term(take(values, blocks[0]))
    if len(blocks) == 1:
        return first
    used = -(-size // blocks.shape[1])
    return jax.lax.fori_loop(1, used, lambda i, total: total + term(take(values, at(blocks, i))), first)
