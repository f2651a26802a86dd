"""Digests of a user's code and of the values that it reads, to notice when either has changed.

Comments, line numbers and docstrings do not count. Installed libraries count by name, and files are not followed.
"""

import functools
import hashlib
import random
import sys
import weakref
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import jax
import numpy as np

from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.core.problem import Problem
from jaxopt_meta.core.user_code import is_user_module
from jaxopt_meta.runtime.compilation import clear_programs

_OURS = ("jaxopt_meta", "cec_data")
_PLAIN = type(None) | int | float | complex | str | bytes | range | type(...)
_MOST_NAMED = 100  # entries of a dict or a tuple that get digests of their own
_LONGEST_PATH = 200
_GENERATORS = random.Random | np.random.Generator | np.random.RandomState  # their state differs in every process
_TRANSPARENT = ("PjitFunction", "_lru_cache_wrapper")  # they compute what the function inside does
_compiled_from: weakref.WeakKeyDictionary[type, dict[Any, dict[str, str]]] = weakref.WeakKeyDictionary()


def fingerprint(value: Any, stable: bool = False) -> dict[str, str]:
    """Digests by path, such as "code", "SHIFT" or "helper.scale".

    With `stable`, the paths that depend on this package's own names are left out, so a rename here changes nothing.
    """
    walk = _Walk(getattr(value, "__module__", None) or "")
    digests = walk.through(value)
    excluded = walk.package_paths if stable else ()
    return {path.lstrip(".") or "code": digest.hexdigest() for path, digest in digests.items() if path not in excluded}


def optimizer_fingerprint(optimizer: Optimizer, stable: bool = False) -> dict[str, str]:
    """Of its class, and of any parameters that are objects, such as functions. Empty for the package's own."""
    if is_built_in(optimizer):
        return {}
    digests = fingerprint(type(optimizer), stable)
    if stable:  # the methods that `dataclass` generates list the base classes' fields
        digests = {path: digest for path, digest in digests.items() if not path.startswith("__")}
        classes = [cls for cls in type(optimizer).__mro__ if not is_built_in(cls)]
        names = sorted(name for cls in classes for name in vars(cls) if not name.startswith(("__", "_abc")))
        digests["attribute names"] = fingerprint(tuple(names))["code"]
    for name, value in _objects(optimizer):
        digests |= {f"{name}.{path}": digest for path, digest in fingerprint(value, stable).items()}
    return digests


def is_built_in(value: Any) -> bool:
    """Whether `value` is a module, a class or a function of this package, or an instance of such a class."""
    if isinstance(value, ModuleType):
        module = value.__name__
    else:
        module = (value if isinstance(value, type | FunctionType) else type(value)).__module__
    return str(module).partition(".")[0] in _OURS


@contextmanager
def current_programs(optimizers: Iterable[Optimizer]) -> Iterator[None]:
    """Drop compiled programs if a user's optimizer has changed since it last ran. JAX would not notice."""
    compiled = [
        (each, _compiled_from.setdefault(type(each), {}), _objects(each)) for each in optimizers if not each.host
    ]
    if any(key in known and known[key] != optimizer_fingerprint(each) for each, known, key in compiled):
        clear_programs()
    try:
        yield
    finally:
        for each, known, key in compiled:
            known[key] = optimizer_fingerprint(each)


def _objects(optimizer: Optimizer) -> tuple[tuple[str, Any], ...]:
    return tuple((name, value) for name, value in vars(optimizer).items() if not isinstance(value, _PLAIN))


class _Walk:
    def __init__(self, home: str) -> None:
        self._home = {home.partition(".")[0]} - set(_OURS)  # the package that it starts in counts even if installed
        self._digests: defaultdict[str, Any] = defaultdict(lambda: hashlib.blake2b(digest_size=8))
        self._waiting: deque[tuple[str, Any, bool]] = deque()
        self._in_package = False  # whether the current value is this package's, or is held by one that is
        self.package_paths: set[str] = set()
        self._seen: dict[int, Any] = {}  # holds the objects, so that no id is used again
        self._modules: dict[str, ModuleType] = {}  # the user's
        self._names: set[str] = set()  # the globals and attributes that the user's code names

    def through(self, root: Any) -> dict[str, Any]:
        self.visit("", root)
        taken = set()
        while self._waiting:
            while self._waiting:
                path, value, self._in_package = self._waiting.popleft()
                self._note_owner(path, value)
                self._take(path, value)
            self._in_package = False
            for path, module in self._modules.items():  # of these, only what some code names counts
                for name in sorted(self._names & vars(module).keys()):
                    if (path, name) not in taken:
                        taken.add((path, name))
                        self.visit(f"{path}.{name}", vars(module)[name])
        return self._digests

    def visit(self, path: str, value: Any) -> None:
        self._waiting.append((path[:_LONGEST_PATH], value, self._in_package))

    def _note_owner(self, path: str, value: Any) -> None:
        if is_built_in(value) or isinstance(value, Optimizer | Problem):
            self._in_package = True
        elif isinstance(value, FunctionType) and self._is_users(value.__globals__):
            self._in_package = "__" in path and self._in_package  # a generated method stays the package's
        if self._in_package:
            self.package_paths.add(path)

    def _take(self, path: str, value: Any) -> None:
        if isinstance(value, _PLAIN):
            self._add(path, value)
        elif isinstance(value, _GENERATORS):
            self._add(path, type(value).__name__)
        elif isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            self.visit(path, jax.random.key_data(value))
        elif isinstance(value, np.ndarray | np.generic | jax.Array) and not np.dtype(value.dtype).hasobject:
            self._add(path, (value.dtype, value.shape, hashlib.sha256(np.asarray(value).tobytes()).digest()))
        elif isinstance(value, tuple) and all(isinstance(item, _PLAIN) for item in value):
            self._add(path, tuple(value))
        elif isinstance(value, tuple):
            self._add(path, len(value))
            for index, item in enumerate(value):
                self.visit(f"{path}[{index}]" if len(value) <= _MOST_NAMED else path, item)
        elif isinstance(value, set | frozenset):
            self._each(path, sorted(value, key=repr))
        elif id(value) in self._seen:
            self._add(path, getattr(value, "__qualname__", "again"))
        else:
            self._seen[id(value)] = value
            self._enter(path, value)

    def _enter(self, path: str, value: Any) -> None:
        if type(value) is list:
            self._each(path, value)
        elif type(value) is dict:
            self._each(path, list(value))
            named = len(value) <= _MOST_NAMED and all(isinstance(name, str) for name in value)
            for name, item in value.items():
                self.visit(f"{path}.{name}" if named else path, item)
        elif isinstance(value, ModuleType):
            self._add(path, value.__name__)
            self._modules |= {path: value} if self._is_users(vars(value)) else {}
        elif isinstance(value, type):
            self._class(path, value)
        elif isinstance(value, FunctionType):
            self._function(path, value)
        elif isinstance(value, property):
            self.visit(path, value.fget)
        elif isinstance(value, functools.cached_property):
            self.visit(path, value.func)
        elif isinstance(value, staticmethod | classmethod):
            self.visit(path, value.__func__)
        elif "__wrapped__" in getattr(value, "__dict__", ()) and type(value).__name__ in _TRANSPARENT:
            self.visit(path, value.__wrapped__)
        else:
            try:
                parts = value.__reduce_ex__(4)
            except Exception:  # a lock, a file or a connection, or an object that holds one
                parts = type(value), dict(getattr(value, "__dict__", {}))
            self.visit(path, tuple(list(part) if isinstance(part, Iterator) else part for part in parts))

    def _class(self, path: str, kind: type) -> None:
        self._add(path, kind.__name__)
        self._each(path, kind.__bases__)
        module = sys.modules.get(kind.__module__)
        if module is None or self._is_users(vars(module)):
            for name, attribute in sorted(vars(kind).items()):
                if isinstance(attribute, FunctionType) or not name.startswith(("__", "_abc")):
                    self._add(path, name)
                    self.visit(f"{path}.{name}", attribute)

    def _function(self, path: str, function: FunctionType) -> None:
        own = self._is_users(function.__globals__)
        if not own:
            self._add(path, function.__qualname__)
            if hasattr(function, "__wrapped__"):  # a library's decorator, whose closure holds its own machinery
                self.visit(path, function.__wrapped__)
                return
        variables = {"defaults": function.__defaults__, "keyword defaults": function.__kwdefaults__} if own else {}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                variables[name] = cell.cell_contents
        names = sorted(self._code(path, function.__code__, function.__doc__)) if own else []
        variables |= {name: function.__globals__[name] for name in names if name in function.__globals__}
        if own:
            variables |= {f"attribute {name}": value for name, value in vars(function).items() if name != "__wrapped__"}
        for name, value in variables.items():
            self.visit(f"{path}.{name}", value)
        self._names.update(names)

    def _code(self, path: str, code: CodeType, doc: str | None) -> set[str]:
        """Returns the global and attribute names that it uses."""
        names = set(code.co_names)
        self._add(path, (code.co_code, code.co_names))
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                names |= self._code(path, constant, None)
            else:
                self.visit(path, None if constant is doc else constant)
        return names

    def _is_users(self, namespace: Mapping[str, Any]) -> bool:
        return str(namespace.get("__name__")).partition(".")[0] in self._home or is_user_module(namespace)

    def _each(self, path: str, values: Any) -> None:
        self._add(path, len(values))
        for value in values:
            self.visit(path, value)

    def _add(self, path: str, plain: Any) -> None:
        self._digests[path].update(repr(plain).encode() + b"\0")
