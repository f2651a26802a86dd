"""Optimizers by name."""

import dataclasses
import importlib
import re
from typing import Any

from jaxopt_meta import optimizers
from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.errors import InvalidTypeError, InvalidValueError, unknown

REGISTRY: dict[str, type[Optimizer]] = {
    kind().name: kind for kind in map(vars(optimizers).__getitem__, optimizers.__all__)
}
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")  # it differs between processes


def resolve(spec: str | Optimizer, population: int | None = None) -> tuple[str, Optimizer]:
    """The label and the optimizer for an instance, or for text such as "peao:groups=4" or "my_module:MyOptimizer".

    `population` applies unless the optimizer has been given its own. Text may name its label, as in "jso:label=jSO".
    """
    if isinstance(spec, str):
        name, *settings = map(str.strip, spec.split(":"))
        if settings and settings[0].isidentifier() and name.lower() not in REGISTRY:
            kind = _imported(name, settings.pop(0))
        else:
            kind = _built_in(name)
        parameters = dict(_setting(text, kind) for text in settings)
        label = None if "label" in kind.defaults() else parameters.pop("label", None)
        optimizer = kind(**{"population": population} | parameters)
        return label or _label(optimizer.name, parameters), optimizer
    if not isinstance(spec, Optimizer):
        raise InvalidTypeError(
            f"An optimizer is a name such as 'peao' or an instance such as PEAO(groups=4), not {spec!r}."
        )
    changed = {name: getattr(spec, name) for name, default in spec.defaults().items() if getattr(spec, name) != default}
    return _label(spec.name, changed), dataclasses.replace(spec, population=spec.population or population)


def _built_in(name: str) -> type[Optimizer]:
    """By its name or its class's, in any case and with or without hyphens."""
    for key, kind in REGISTRY.items():
        if name.lower().replace("-", "") in (key, kind.__name__.lower()):
            return kind
    raise InvalidValueError(unknown("optimizer", name, REGISTRY))


def _imported(module: str, name: str) -> type[Optimizer]:
    advice = f"Cannot load {module}:{name}. Write module:Class, and run from the module's folder."
    if not all(part.isidentifier() for part in module.split(".")):
        raise InvalidValueError(advice)
    try:
        kind = getattr(importlib.import_module(module.removesuffix(".py")), name, None)
    except ModuleNotFoundError as error:
        raise InvalidValueError(f"{advice} ({error})") from error
    if not (isinstance(kind, type) and issubclass(kind, Optimizer)):
        raise InvalidValueError(f"The module {module} has no subclass of jaxopt_meta.Optimizer named {name}.")
    return kind


def _setting(text: str, kind: type[Optimizer]) -> tuple[str, Any]:
    name, _, value = (part.strip() for part in text.partition("="))
    defaults = {"label": ""} | kind.defaults()
    name = {known.lower(): known for known in defaults}.get(name.lower(), name)
    if isinstance(defaults.get(name), str):
        return name, value
    if value.lower() in ("true", "false"):
        return name, value.lower() == "true"
    try:
        return name, int(value) if value.isdecimal() else float(value)
    except ValueError:
        raise InvalidValueError(
            f"Cannot read the parameter {text!r}. Write it like peao:groups=4:levy=false."
        ) from None


def spelled(value: Any) -> str:
    """A parameter's value as it is written after a name."""
    return (
        str(value).lower()
        if isinstance(value, bool)
        else getattr(value, "__name__", None) or _ADDRESS.sub("", str(value))
    )


def _label(name: str, parameters: dict[str, Any]) -> str:
    return name + "".join(f":{key}={spelled(value)}" for key, value in parameters.items())
