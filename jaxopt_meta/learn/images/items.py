"""Finding image files, and naming each by its content."""

import hashlib
import os
import re
from pathlib import Path
from typing import Any, NamedTuple, Self

from jaxopt_meta.errors import InvalidValueError

Box = tuple[int, int, int, int]  # left, top, right, bottom, in pixels of the upright image; the last two excluded

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
FORMATS = "PNG, JPEG, BMP or TIFF"


class Item(NamedTuple):
    """An image, or a crop of one."""

    path: Path
    box: Box | None
    name: str  # for display: the path relative to the source, and the box if there is one
    digest: str  # of the file's bytes
    scale: tuple[float, float] | None = None  # the set's range of deep grey levels, where the image's own differs

    @classmethod
    def at(cls, path: Path, name: str) -> Self:
        try:
            with path.open("rb") as file:
                return cls(path.absolute(), None, name, hashlib.file_digest(file, "sha256").hexdigest())
        except OSError as error:
            raise InvalidValueError(f"The image {path} cannot be opened: {error.strerror}.") from error

    def encode_identity(self) -> tuple[Any, ...]:
        """Return all that its pixels depend on. This is part of the digest in job.npz."""
        return (self.digest, self.box) if self.scale is None else (self.digest, self.box, self.scale)

    def crop(self, box: Box) -> Self:
        return self._replace(box=box, name=f"{self.name} {list(box)}")


def find_images(source: str | Path) -> tuple[Item, ...]:
    """One image, or all those in a folder and below it."""
    source = existing(source)
    if not source.is_dir():
        return (Item.at(source, source.name),)
    return tuple(Item.at(source / name, name.as_posix()) for name in scan(source)[0])


def existing(source: str | Path) -> Path:
    if not (path := Path(source).expanduser()).exists():
        raise InvalidValueError(f"{source} does not exist. Check the path.")
    return path


def scan(folder: Path) -> tuple[list[Path], list[Path]]:
    """The images and the other files below a folder, relative to it and in order."""

    def refuse(error: OSError) -> None:
        raise InvalidValueError(f"The folder {error.filename} cannot be opened: {error.strerror}.") from error

    images: list[Path] = []
    others: list[Path] = []
    for place, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(place).relative_to(folder)
        above = {(folder / parent).resolve() for parent in (here, *here.parents)}
        folders[:] = [name for name in folders if Path(place, name).resolve() not in above]  # links may form a loop
        for path in (here / name for name in files):
            wanted = path.suffix.lower() in SUFFIXES and not re.search(r"(?i)_mask(_\d+)?$", path.stem)
            (images if wanted and not hidden(path) else others).append(path)
    if not images:
        raise InvalidValueError(f"{folder} holds no images. Give a folder with {FORMATS} files.")
    return sorted(images), sorted(others)


def hidden(path: Path) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in path.parts)
