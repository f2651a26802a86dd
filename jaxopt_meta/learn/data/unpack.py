"""From a path to the bytes of a table, out of any archive."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.learn.data import limits

ZIP = b"PK\x03\x04"
_STREAMS: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open}
_STREAMS |= {b"BZh%d" % level: bz2.open for level in range(1, 10)}
_SUFFIXES = (".csv", ".tsv", ".data", ".arff", ".xlsx", ".parquet")


def unpack(path: Path) -> bytes:
    """Formats are told by their content, since names mislead. A workbook, itself a zip archive, is left whole."""
    limits.check_size(path.name, size=path.stat().st_size)
    with path.open("rb") as file:
        content = _bounded(path.name, file)
    for start, opener in _STREAMS.items():
        if content.startswith(start):
            content = _bounded(path.name, opener(io.BytesIO(content)))
    if content.startswith(ZIP) and "xl/workbook.xml" not in (archive := open_zip(path.name, content)).namelist():
        files = [name for name in archive.namelist() if not name.endswith("/") and PurePath(name).name[0] != "."]
        tables = [name for name in files if name.lower().endswith(_SUFFIXES)] or files
        if len(tables) != 1:
            raise InvalidValueError(
                f"{path.name} holds {len(tables)} files ({', '.join(tables[:5])}). Unpack it and name one table."
            )
        content = archive.read(tables[0])
    return content


def open_zip(name: str, content: bytes) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(content))
    limits.check_size(name, size=sum(member.file_size for member in archive.infolist()))
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise InvalidValueError(f"{name} is protected by a password. Unpack it first.")
    return archive


def _bounded(name: str, stream: io.BufferedIOBase) -> bytes:
    content = stream.read(limits.MAX_BYTES + 1)
    limits.check_size(name, size=len(content))
    return content
