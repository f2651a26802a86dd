"""Weka's ARFF format. SciPy's reader and liac-arff both refuse repeated attribute names, which microarrays have."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.learn.data.grid import Grid

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_BEFORE_COMMENT = re.compile(rf"""(?:(?<![^\s,{{])(?:{_QUOTED})|[^%])*""")
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{]+)\s*(?:\{{((?:{_QUOTED}|[^}}])*)\}}|(\w+))(.*)", re.DOTALL)
_TOKEN = re.compile(rf"{_QUOTED}|[^\s,]+")
_FIELD = re.compile(rf"(?:^|,)\s*({_QUOTED}|[^,]*)")
_WEIGHT = re.compile(r"\{\s*([\d.eE+-]+)\s*\}$")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


class _Attribute(NamedTuple):
    name: str
    type_name: str  # in lower case
    values: list[str]  # of a nominal attribute


def read_arff(name: str, lines: list[str]) -> Grid:
    """Read the `lines` of the dense or sparse ARFF file `name`."""
    lines = [_strip_comment(line) for line in lines]
    start = next((index for index, line in enumerate(lines) if line[:5].lower() == "@data"), len(lines))
    declarations = re.split(r"(?im)^@attribute\s+", "\n".join(lines[:start]))[1:]
    attributes = [_parse_attribute(name, declaration) for declaration in declarations]
    nominal = {index: attribute for index, attribute in enumerate(attributes) if attribute.type_name == "nominal"}
    return replace(
        Grid.from_rows(name, _parse_rows(name, lines, start + 1, attributes)),
        names=[attribute.name for attribute in attributes],
        nominal=frozenset(nominal),
        declared_values={index: attribute.values for index, attribute in nominal.items()},
        date_columns=frozenset(index for index, attribute in enumerate(attributes) if attribute.type_name == "date"),
        label_last=True,
    )


def _strip_comment(line: str) -> str:
    match = _BEFORE_COMMENT.match(line) if "%" in line else None
    return (match[0] if match else line).strip()


def _unquote(token: str) -> str:
    token = token.strip()
    if len(token) > 1 and token[0] == token[-1] and token[0] in "'\"":
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])
    return "" if token == "?" else token


def _parse_attribute(name: str, declaration: str) -> _Attribute:
    match = _ATTRIBUTE.match(declaration)
    if not match:
        first_line = declaration.partition("\n")[0]
        raise InvalidValueError(f"'@attribute {first_line}' in {name} lacks a type or a closing brace. Correct it.")
    attribute_name = _unquote(match[1])
    type_name = (match[3] or "nominal").lower()
    if type_name == "relational":
        raise InvalidValueError(f"Attribute {attribute_name!r} of {name} is relational. Save one value per cell.")
    if (weight := _WEIGHT.search(match[4].strip())) and not _is_unit_weight(weight[1]):
        raise InvalidValueError(
            f"Attribute {attribute_name!r} of {name} has the weight {weight[0]}, and weights are not used. Remove it."
        )
    values = match[2] or ""
    tokens = _FIELD.findall(values) if "," in values else _TOKEN.findall(values)
    return _Attribute(attribute_name, type_name, [_unquote(token).strip() for token in tokens])


def _is_unit_weight(text: str) -> bool:
    return bool(re.fullmatch(r"1(\.0*)?", text))


def _parse_rows(
    name: str, lines: list[str], start: int, attributes: list[_Attribute]
) -> Iterator[tuple[int, list[str]]]:
    # A sparse row omits zeros, and a nominal attribute's zero is its first value.
    defaults = [attribute.values[0] if attribute.values else "0" for attribute in attributes]
    for line_number, line in enumerate(lines[start:], start + 1):
        if line.endswith("}") and (weight := _WEIGHT.search(line)) and weight.start():
            if not _is_unit_weight(weight[1]):
                raise InvalidValueError(
                    f"Line {line_number} of {name} has the instance weight {weight[0]}, and weights are not used. "
                    "Remove the weights; --class-weight balanced weighs the classes."
                )
            line = line[: weight.start()].rstrip(", \t")
        if line.startswith("{"):
            yield line_number, _parse_sparse_row(name, line_number, line, defaults)
        elif line:
            tokens = _TOKEN.findall(line) if re.search(r"""[\s'"]""", line) else line.split(",")
            if len(tokens) != len(attributes) and "," in line:  # an empty field, or a space outside quotes
                tokens = _FIELD.findall(line)
            yield line_number, list(map(_unquote, tokens)) if re.search(r"""['"?]""", line) else tokens


def _parse_sparse_row(name: str, line_number: int, line: str, defaults: list[str]) -> list[str]:
    tokens = _TOKEN.findall(line[1:-1])
    indices = tokens[::2]
    if line[-1] != "}" or len(tokens) % 2 or not all(i.isdecimal() and int(i) < len(defaults) for i in indices):
        raise InvalidValueError(
            f"Line {line_number} of {name} must hold pairs of an index from 0 to {len(defaults) - 1} and a value, "
            "in braces. Correct that line."
        )
    row = defaults.copy()
    for index, token in zip(indices, tokens[1::2], strict=True):
        row[int(index)] = _unquote(token)
    return row
