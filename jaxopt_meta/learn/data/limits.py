"""The largest table that is read."""

from jaxopt_meta.errors import InvalidValueError

MAX_BYTES = 400_000_000  # after decompression
MAX_CELLS = 20_000_000


def check_size(name: str, *, size: int = 0, cells: int = 0) -> None:
    if size > MAX_BYTES or cells > MAX_CELLS:
        limit = f"{MAX_BYTES / 1e6:,.0f} MB uncompressed" if size > MAX_BYTES else f"{MAX_CELLS:,} cells"
        raise InvalidValueError(f"{name} is beyond the limit of {limit}. Save fewer rows or columns.")
