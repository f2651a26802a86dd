"""Reading the lists that options take."""

import csv
import re
from collections.abc import Iterator

from jaxopt_meta.errors import InvalidValueError


def words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def fields(text: str) -> list[str]:
    """Texts between commas, which may hold spaces, and commas too if they are quoted."""
    return next(csv.reader([text], skipinitialspace=True))


def numbers(text: str) -> Iterator[int]:
    """1, 3, 4, 5 from "1,3-5" or "F1,F3-F5"."""
    for part in text.strip(", ").split(","):
        match = re.fullmatch(r"\s*f?(\d+)\s*(?:-\s*f?(\d+)\s*)?", part, re.IGNORECASE)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise InvalidValueError(
                f"Cannot read {part!r} in --functions. Write numbers and rising ranges, like 1,3-30."
            )
        yield from range(int(match[1]), int(match[2] or match[1]) + 1)


def dims(text: str) -> list[int]:
    parts = words(text)
    if not parts or not all(part.isdecimal() for part in parts):
        raise InvalidValueError(f"Cannot read {text!r} in --dim. Write a number or a list, like 10,30.")
    return list(map(int, parts))


def optimizers(text: str) -> list[str]:
    """The optimizers between commas. A bare parameter, as in "peao:groups=4,levy=false", joins the one before."""
    specs: list[str] = []
    for part in filter(None, map(str.strip, text.split(","))):
        if specs and "=" in part.partition(":")[0]:
            specs[-1] += f":{part}"
        else:
            specs.append(part)
    return specs


def setting(name: str, text: str) -> object:
    """A (low, high) tuple from "32-256" or "1e-4:0.1", or a list from "16,32" or "64"."""
    ends = re.split(r"(?<![eE])-|:|\.\.", text)
    parts = [part.strip() for part in (ends if len(ends) > 1 else text.split(","))]
    if name in ("kernel", "solver"):
        return parts
    try:
        values = [int(part) if part.isdecimal() else float(part) for part in parts]
    except ValueError:
        values = []
    if not values or len(ends) > 2:
        raise InvalidValueError(
            f"Cannot read {text!r} in --{name.replace('_', '-')}. Write it like 64, 32-256 or 16,32,64."
        )
    return tuple(values) if len(ends) == 2 else values
