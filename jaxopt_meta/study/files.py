"""Writing files whole or not at all, under names that are safe."""

import itertools
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxopt_meta.errors import InvalidValueError

_MAX_NAME_LENGTH = 80
_MAX_NAME_BYTES = 200  # file systems allow 255


def write(path: Path, content: bytes, durable: bool = False) -> None:
    """Replace the file in one step. With `durable`, its content is on the disk before that, in case the power fails."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other writers out. The lock ends with the process, however that ends."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / ".lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InvalidValueError(
            f"Another writer is using {folder}. Wait for it to end, or choose another folder."
        ) from None
    except OSError as error:
        raise InvalidValueError(f"Cannot write to the folder {folder}: {error.strerror}. Choose another.") from error
    try:
        yield
    finally:
        lock.release()


def safe_names(labels: Iterable[str], keep_unicode: bool = False) -> dict[str, str]:
    """Return a file name for each label, without path separators and distinct on a case-insensitive file system.

    With `keep_unicode`, the letters and digits of every script are kept, and otherwise those of ASCII.
    """
    names: dict[str, str] = {}
    for label in labels:
        text = unicodedata.normalize("NFC", label) if keep_unicode else re.sub(r"[^\x00-\x7f]", "-", label)
        kept = "".join(char if char == "_" or unicodedata.category(char)[0] in "LMN" else "-" for char in text)
        shortened = re.sub("-+", "-", kept).strip("-")[:_MAX_NAME_LENGTH].encode()[:_MAX_NAME_BYTES]
        stem = shortened.decode(errors="ignore") or "unnamed"
        taken = {other.casefold() for other in names.values()}
        candidates = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        names[label] = next(name for name in candidates if name.casefold() not in taken)
    return names
