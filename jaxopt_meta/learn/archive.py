"""Nested plain values and arrays in one npz file, without pickle. docs/formats.md describes it."""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.study import files

FORMAT = 1


def write(path: Path, content: dict[str, Any]) -> None:
    arrays: dict[str, Any] = {}

    def set_aside(value: np.ndarray | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        arrays[name := str(len(arrays))] = value
        return {"$array": name}

    about = json.dumps({"format": FORMAT} | content, default=set_aside)
    np.savez_compressed(buffer := io.BytesIO(), about=np.bytes_(about), **arrays)
    files.write(path, buffer.getvalue(), durable=True)


def read(path: Path) -> dict[str, Any]:
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(path.read_bytes())) as arrays:

            def restore(part: dict[str, Any]) -> Any:
                return arrays[part["$array"]] if isinstance(part.get("$array"), str) else part

            content = json.loads(arrays["about"].item(), object_hook=restore)
        version = content.pop("format")
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, NotImplementedError) as error:
        raise InvalidValueError(
            f"{path} is damaged, or is not from jaxopt-meta. Restore it, or make it again."
        ) from error
    if version > FORMAT:
        raise InvalidValueError(f"{path} is in format {version}, from a later jaxopt-meta. Upgrade to open it.")
    return content
