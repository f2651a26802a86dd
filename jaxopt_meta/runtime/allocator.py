"""glibc's allocator. With another C library these functions do nothing."""

import ctypes
import functools
import platform

_M_TRIM_THRESHOLD = -1
_M_TOP_PAD = -2
_M_MMAP_THRESHOLD = -3


def release_freed_memory() -> None:
    """Return freed heap pages to the operating system. This changes no setting."""
    if libc := _load_glibc():
        libc.malloc_trim(0)


def configure_allocator() -> None:
    """Keep up to 128 MB of freed memory, so that programs' temporary buffers cause no page faults.

    This affects the whole process, so only the command line and its worker processes call it.
    """
    if libc := _load_glibc():
        libc.mallopt(_M_TRIM_THRESHOLD, 2**27)
        libc.mallopt(_M_TOP_PAD, 2**26)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)


@functools.cache
def _load_glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
