"""A backbone's results for images on disk, computed once and kept by content."""

import contextlib
import hashlib
import os
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.learn.images import parallel
from jaxopt_meta.learn.images.backbone import Backbone
from jaxopt_meta.learn.images.items import Item
from jaxopt_meta.learn.images.parallel import Progress
from jaxopt_meta.learn.images.pixels import decode
from jaxopt_meta.study.files import write

VERSION = 1  # raise it when decoding, resizing or a network changes


def pooled(backbone: Backbone, items: Sequence[Item], progress: Progress = None) -> np.ndarray:
    """(n, channels)."""
    return _cached(backbone, "pooled", backbone.pooled_of, (backbone.channels,), items, progress)


def activations(backbone: Backbone, items: Sequence[Item], progress: Progress = None) -> np.ndarray:
    """The input of the last stage, (n, height, width, channels), if that fits `parallel.MEMORY_LIMIT`."""
    shape = backbone.activation_shape
    parallel.check_fit(f"To fine-tune {backbone.name}, the activations", len(items), shape, "keep the backbone frozen")
    return _cached(backbone, "activations", backbone.activations_of, shape, items, progress)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jaxopt-meta" / "features"


def _cached(
    backbone: Backbone,
    kind: str,
    compute: Callable[[np.ndarray], np.ndarray],
    shape: tuple[int, ...],
    items: Sequence[Item],
    progress: Progress,
) -> np.ndarray:
    """An entry is one image's float32 values and their checksum, so an interruption loses only those under way."""
    folder = cache_folder() / f"{backbone.name}-{kind}-{VERSION}-{backbone.digest[:16]}"

    def entry(item: Item) -> np.ndarray:
        key = f"{item.digest} {[*map(int, item.box or ())]}{item.scale or ''}"
        path = folder / hashlib.sha256(key.encode()).hexdigest()[:32]
        with contextlib.suppress(OSError, ValueError):
            if (content := path.read_bytes()) == _sealed(content[:-4]):
                return np.frombuffer(content[:-4], "<f4").reshape(shape)
        values = compute(decode(item))
        if Item.at(item.path, item.name).digest != item.digest:  # the entry would be wrong for good
            raise InvalidValueError(f"The image {item.path} changed while it was in use. Start again.")
        with contextlib.suppress(OSError):  # a full or read-only disk costs only time
            folder.mkdir(parents=True, exist_ok=True)
            write(path, _sealed(values.astype("<f4").tobytes()))
        return values

    return parallel.rows(entry, items, shape, progress)


def _sealed(content: bytes) -> bytes:
    return content + zlib.crc32(content, 1).to_bytes(4, "little")  # from 1, so that a file of zeros fails
