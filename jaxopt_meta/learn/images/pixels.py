"""Decoding images, one at a time, into values from 0 to 1."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence

from jaxopt_meta.errors import InvalidValueError, whole_number
from jaxopt_meta.learn.images import parallel
from jaxopt_meta.learn.images.items import FORMATS, Item

LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601
_MAX_DARK_LEVEL = 15  # of 12-bit samples, in the upper byte of 16


class DeepLevels(NamedTuple):
    """A grey image of more than 8 bits, as stored."""

    levels: np.ndarray  # (height, width) in float32
    number_type: str  # "integer" or "float"
    is_inverted: bool  # the lowest level is white


def pixels(items: Sequence[Item], size: int, channels: int = 3) -> np.ndarray:
    """(n, size, size, channels) in float32. Each image is stretched to the square, so that none of it is cut off."""
    if channels not in (1, 3):
        raise ValueError(f"channels must be 1 or 3, not {channels!r}.")
    shape = (size := whole_number("size", size, 1), size, channels)
    parallel.check_fit("The pixels", len(items), shape, "a pretrained backbone, which reads one image at a time")
    return parallel.rows(lambda item: resize(decode(item), size, channels), items, shape)


def decode(item: Item) -> np.ndarray:
    """(height, width, 1 or 3) in float32, upright and cropped. Transparent parts are black."""
    with _open_image(item) as image:
        deep = _read_levels(image)
        values = _read_colours(image) if deep is None else _scale_levels(deep, item.scale)
    return values[item.box[1] : item.box[3], item.box[0] : item.box[2]] if item.box else values


def read_deep_levels(item: Item) -> DeepLevels | None:
    """Return the levels of a grey image of more than 8 bits, or None, without decoding, for any other image."""
    with _open_image(item) as image:
        return _read_levels(image)


def choose_scale(number_type: str, low: float, high: float) -> tuple[float, float]:
    """Return the smallest usual range that holds the levels from `low` to `high`, or else that range itself."""
    # Scanners often put 12 bits in a 16-bit file, which would be almost black on the full scale.
    for white in (4095.0, 65535.0) if number_type == "integer" else (1.0, 255.0, 4095.0, 65535.0):
        if low >= 0 and high <= white:
            return 0.0, white
    return low, high


@contextmanager
def _open_image(item: Item) -> Iterator[Image.Image]:
    try:
        # Given a path, Pillow 11.0 to 13.0 memory-maps a rotated greyscale TIFF with its width and height swapped.
        with item.path.open("rb") as file, Image.open(file, formats=("PNG", "JPEG", "BMP", "TIFF")) as image:
            if (page_count := _count_pages(image)) > 1:
                raise InvalidValueError(f"it is a stack of {page_count} pages, and each needs a file of its own")
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise InvalidValueError(
            f"The image {item.path} has more than {Image.MAX_IMAGE_PIXELS:,} pixels, the limit of Pillow's size guard."
            "\nReduce it or remove it."
        ) from error
    except Exception as error:  # decoders raise many kinds on damaged files
        reason = f"it is not a {FORMATS} file" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InvalidValueError(f"The image {item.path} cannot be read: {reason}.\nReplace it or remove it.") from error


def resize(values: np.ndarray, size: int, channels: int = 3) -> np.ndarray:
    """Bilinear, and averaging when it shrinks. Grey comes back as a view with `channels` equal planes."""
    if values.shape[2] > channels:
        values = np.einsum("ijc,c->ij", values, LUMA)[..., None]
    if values.shape[:2] != (size, size):
        planes = map(Image.fromarray, np.moveaxis(values, 2, 0))
        values = np.dstack([np.asarray(plane.resize((size, size), Image.Resampling.BILINEAR)) for plane in planes])
    return np.broadcast_to(values.clip(0, 1), (size, size, channels))


def _count_pages(image: Any) -> int:
    """Count the pages of a TIFF or the frames of a PNG. Previews, also those that cameras add to a JPEG, are none."""
    if image.format != "TIFF":
        return image.n_frames if image.format == "PNG" else 1
    pages: Any = ImageSequence.Iterator(image)
    preview_flags = [page.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 1 for page in pages]
    image.seek(preview_flags.index(0) if 0 in preview_flags else 0)
    return preview_flags.count(0)


def _read_levels(image: Image.Image) -> DeepLevels | None:
    if not image.mode.startswith(("I", "F")):
        return None
    # Pillow inverts a TIFF whose 0 is white only up to 8 bits.
    is_inverted = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0
    ImageOps.exif_transpose(image, in_place=True)
    levels = np.array(image, np.float32)
    if not np.isfinite(levels).all():
        raise InvalidValueError("some of its values are not finite")
    return DeepLevels(levels, "float" if image.mode == "F" else "integer", is_inverted)


def _scale_levels(deep: DeepLevels, scale: tuple[float, float] | None) -> np.ndarray:
    low, high = scale or choose_scale(deep.number_type, float(deep.levels.min()), float(deep.levels.max()))
    values = ((deep.levels - np.float32(low)) / np.float32(high - low or 1)).clip(0, 1)
    return (1 - values if deep.is_inverted else values)[..., None]


def _read_colours(image: Any) -> np.ndarray:
    is_truncated = bool(re.search(";16[BLN]", str(image.tile)))  # Pillow keeps the upper byte of 16-bit colours
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode not in ("L", "RGB") or "transparency" in image.info:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA")).convert("RGB")
    levels = np.atleast_3d(np.asarray(image))
    if is_truncated and levels.max() <= _MAX_DARK_LEVEL:
        raise InvalidValueError(
            "it has 16-bit colour channels that use 12 bits at most, and would be almost black. "
            "Save it as 16-bit grey or as 8-bit colour"
        )
    grey = all(np.array_equal(levels[..., 0], levels[..., plane]) for plane in range(1, levels.shape[2]))
    return (levels[..., :1] if grey else levels) / np.float32(255)  # grey stored as colour is the same picture
