"""Packages whose public names load on first use."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any


def exports(
    package: str, modules: Mapping[str, Sequence[str]], subpackages: Sequence[str] = ()
) -> tuple[list[str], Callable[[str], Any], Callable[[], list[str]]]:
    """The `__all__`, `__getattr__` and `__dir__` of a package, from the names that each of its modules gives."""
    homes = {name: module for module, names in modules.items() for name in names}
    everything = [*subpackages, *homes]

    def find(name: str) -> Any:
        if name not in everything:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(f"{package}.{homes.get(name, name)}")
        return getattr(module, name) if name in homes else module

    return everything, find, everything.copy
