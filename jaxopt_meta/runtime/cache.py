"""JAX's persistent compilation cache, for processes that this package owns."""

import glob
import os
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax

_MAX_CACHE_BYTES = 2**30
_ENTRY_SUFFIX = "-cache"
_READ_ERROR = r"Error reading persistent compilation cache entry for '([^']+)'"


def configure_compilation_cache() -> None:
    """Cache every program: in JAX_COMPILATION_CACHE_DIR if that is set, else in a directory of limited size."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jaxopt-meta"
        jax.config.update("jax_compilation_cache_dir", str(directory))
        prune_cache(directory, _MAX_CACHE_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    replace_damaged_entries()


def prune_cache(directory: Path, max_bytes: int) -> None:
    """Delete the least recently used entries until the rest take at most `max_bytes`.

    JAX's own limit would lock and scan the directory for every program that it writes.
    """
    entries = []
    for path in directory.glob(f"*{_ENTRY_SUFFIX}"):
        with suppress(FileNotFoundError):  # another process pruned it
            status = path.stat()
            entries.append((max(status.st_atime, status.st_mtime), status.st_size, path))
    total_bytes = 0
    for _, size, path in sorted(entries, reverse=True):
        total_bytes += size
        if total_bytes > max_bytes:
            _delete_entry(path)


def replace_damaged_entries() -> None:
    """Turn JAX's warning about an unreadable entry into its deletion. JAX then compiles the program and writes it anew.

    The warning names the program but not the file, so all entries of that name are deleted.
    """
    show_warning = warnings.showwarning

    def handle_warning(message: Warning | str, *args: Any, **kwargs: Any) -> None:
        match = re.match(_READ_ERROR, str(message))
        if not match:
            show_warning(message, *args, **kwargs)
            return
        directory = Path(jax.config.values["jax_compilation_cache_dir"])
        for path in directory.glob(f"{glob.escape(match[1])}-*{_ENTRY_SUFFIX}"):
            _delete_entry(path)

    warnings.filterwarnings("always", _READ_ERROR)
    warnings.showwarning = handle_warning


def _delete_entry(path: Path) -> None:
    with suppress(OSError):  # deleted by another process, or in a read-only cache
        path.unlink()
