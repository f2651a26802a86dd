"""Telling a user's code from installed libraries, and finding the random generators that it can reach."""

import dis
import functools
import gc
import importlib.util
import random
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

RandomGenerator = random.Random | np.random.RandomState | np.random.Generator

_OWN_PACKAGES = ("jaxopt_meta", "cec_data")


def is_user_module(namespace: Mapping[str, Any]) -> bool:
    """Return whether a module, given by its globals, is neither this package's nor installed."""
    package = str(namespace.get("__name__")).partition(".")[0]
    if package in _OWN_PACKAGES or package in sys.builtin_module_names:
        return False
    file = namespace.get("__file__")
    return not file or not _is_installed(str(file))


def is_builtin_class(cls: type) -> bool:
    return cls.__module__.partition(".")[0] in _OWN_PACKAGES


def get_global_generators() -> list[RandomGenerator]:
    """Return the generators behind the functions of `random` and `numpy.random`."""
    functions: list[Any] = [random.random, np.random.random_sample]
    return [function.__self__ for function in functions]


def find_generators(*roots: Any) -> list[RandomGenerator]:
    """Return the global generators, then those that `roots` reach through attributes, closures, globals and imports.

    Globals are followed in the user's modules, and in the package that defines a root even if it is installed.
    """
    return _walk_references(roots)[0]


def find_pending_imports(root: Any) -> set[str]:
    """Return the user's modules that functions reached from `root` import in their bodies, and that are not loaded."""
    pending_names = set()
    for name in _walk_references([root])[1] - sys.modules.keys():
        package = name.partition(".")[0]
        if package in sys.modules:
            file = getattr(sys.modules[package], "__file__", None)
        elif spec := importlib.util.find_spec(package):
            file = spec.origin if spec.has_location else None
        else:
            continue
        if is_user_module({"__name__": name, "__file__": file}):
            pending_names.add(name)
    return pending_names


def _walk_references(roots: Sequence[Any]) -> tuple[list[RandomGenerator], set[str]]:
    """Return the generators that `roots` reach, and the names of the modules imported inside followed functions."""
    generators = get_global_generators()
    imported_names: set[str] = set()
    root_packages = {str(getattr(root, "__module__", "")).partition(".")[0] for root in roots} - set(_OWN_PACKAGES)
    root_packages.add("__main__")  # in a worker, the caller's classes name that module

    def is_followed(namespace: Mapping[str, Any]) -> bool:
        return str(namespace.get("__name__")).partition(".")[0] in root_packages or is_user_module(namespace)

    visited: dict[int, Any] = {id(generator): generator for generator in generators}
    pending = list(roots)
    while pending:
        value = pending.pop()
        if id(value) in visited:
            continue
        visited[id(value)] = value
        cls = type(value)  # isinstance would call a proxy object's __class__ property
        if issubclass(cls, random.SystemRandom | FrameType):
            continue
        if issubclass(cls, RandomGenerator):
            generators.append(value)
        elif issubclass(cls, FunctionType):
            pending += [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
            if is_followed(value.__globals__):
                pending += [value.__globals__.get(name) for name in _iterate_names(value.__code__)]
                names = list(_iterate_imports(value.__code__, value.__globals__.get("__package__") or ""))
                imported_names.update(names)
                pending += map(sys.modules.get, names)
        elif issubclass(cls, ModuleType):
            if is_followed(vars(value)):
                pending += [item for name, item in vars(value).items() if not name.startswith("__")]
        elif issubclass(cls, type):
            module = sys.modules.get(value.__module__)
            if module is None or is_followed(vars(module)):
                pending += [*vars(value).values(), *value.__bases__]
        else:
            pending += filter(gc.is_tracked, gc.get_referents(value))
    return generators, imported_names


def get_generator_state(generator: RandomGenerator) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.bit_generator.state


def set_generator_state(generator: RandomGenerator, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state


def _iterate_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_names(constant)


def _iterate_imports(code: CodeType, package: str) -> Iterator[str]:
    """Yield the absolute names of the modules that `code`, a function of `package`, imports."""
    if dis.opmap["IMPORT_NAME"] in code.co_code[::2]:
        instructions = [item for item in dis.get_instructions(code) if item.opname != "EXTENDED_ARG"]
        for level, instruction in zip(instructions, instructions[2:], strict=False):
            if instruction.opname == "IMPORT_NAME" and level.argval <= len(package and package.split(".")):
                yield importlib.util.resolve_name("." * level.argval + instruction.argval, package)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_imports(constant, package)


@functools.cache
def _is_installed(file: str) -> bool:
    path = Path(file)
    in_site_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_site_packages or path.is_relative_to(sysconfig.get_path("stdlib"))
