"""A named space as the text that a study stores, and back."""

import ast
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from jaxopt_meta.core.space import Choice, Float, Int, Space
from jaxopt_meta.optimizers.registry import spelled


def format_space(space: Space) -> dict[str, str]:
    """Return the text of each named dimension. A resume compares it, so its spelling must not change."""
    return {str(name): _format_dimension(dimension) for name, dimension in space.named.items()}


def format_choices(space: Space) -> dict[str, str]:
    """Return each `Choice`'s values as a list in Python syntax. A value that has no literal is given as its text."""
    return {
        str(name): repr([_to_literal(value) for value in dimension.values])
        for name, dimension in space.named.items()
        if isinstance(dimension, Choice)
    }


def parse_space(dimensions: Mapping[str, str], choices: Mapping[str, str]) -> Space:
    """Rebuild a space from `format_space` and `format_choices`. Format 1 holds only the first."""
    classes: dict[str, Any] = {"Choice": Choice, "Float": Float, "Int": Int}
    named = {}
    for name, text in dimensions.items():
        call: Any = ast.parse(f"Choice({choices[name]})" if name in choices else text, mode="eval").body
        arguments = [_evaluate_literal(argument) for argument in call.args]
        keywords = {keyword.arg: _evaluate_literal(keyword.value) for keyword in call.keywords}
        named[name] = classes[call.func.id](*arguments, **keywords)
    return Space(named)


def to_plain_value(value: Any) -> Any:
    """Return a value that JSON can hold: `value` itself, or its text."""
    return value if isinstance(value, int | float | str | None) else spelled(value)


def _format_dimension(dimension: Float | Int | Choice) -> str:
    if isinstance(dimension, Choice):
        return f"Choice({[to_plain_value(value) for value in dimension.values]})"
    if isinstance(dimension, Float):
        return f"Float(low={dimension.low}, high={dimension.high}, log={dimension.log})"
    scale = ", log=True" if dimension.log else ""
    return f"Int(low={dimension.low}, high={dimension.high}{scale})"


def _to_literal(value: Any) -> Any:
    with suppress(ValueError, SyntaxError, TypeError):
        return _evaluate_literal(ast.parse(repr(value), mode="eval").body)
    return spelled(value)


class _NumberResolver(ast.NodeTransformer):
    """Turns inf, nan and NumPy's scalars into literals."""

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(float(node.id))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_numpy_scalar = ast.unparse(node.func).startswith("np.") and len(node.args) == 1
        return self.visit(node.args[0]) if is_numpy_scalar else node


def _evaluate_literal(node: ast.AST) -> Any:
    return ast.literal_eval(_NumberResolver().visit(node))
