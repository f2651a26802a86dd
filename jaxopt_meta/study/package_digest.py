"""A digest of the code that decides what a built-in optimizer does on a built-in problem."""

import hashlib
from pathlib import Path

from jaxopt_meta.study.records import versions

_ROOT = Path(__file__).parents[1]
_DIRECTORIES = ("core", "engine", "numerics", "optimizers", "papers", "problems", "runtime", "study")


def _hash_source_files() -> bytes:
    paths = sorted(path for directory in _DIRECTORIES for path in (_ROOT / directory).rglob("[!.]*.py"))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).digest()


_HASH_AT_IMPORT = _hash_source_files()


def compute_package_digest() -> str:
    """Hash the source at import and now, since either may be what runs, and the libraries' versions."""
    return hashlib.sha256(_HASH_AT_IMPORT + _hash_source_files() + repr(versions()).encode()).hexdigest()[:16]
