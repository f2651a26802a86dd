"""Finding the entries' result files, and reading function and dimension from their names."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.problems.definitions import SUITES
from jaxopt_meta.study.official.numbers import read_numbers
from jaxopt_meta.study.official.rules import COMPETITIONS

_NAME = re.compile(r"(.+)_([fd]?)(\d+)(d?)_([fd]?)(\d+)(d?)\.(?:txt|dat|csv|tsv)", re.IGNORECASE)
_MAX_SUMMARY_COLUMNS = 8


class _ResultName(NamedTuple):
    entry: str
    first: int
    second: int
    is_dim_first: bool | None  # None unless an F or a D in the name tells


def find_result_files(
    sources: Iterable[str | PathLike[str]], suite: str, label: str | None
) -> tuple[dict[str, dict[tuple[int, int], Path]], list[Path]]:
    """Return the result files by entry and then by (function, dim), and the summaries that are named like them."""
    groups: defaultdict[str, dict[Path, _ResultName]] = defaultdict(dict)
    for source in map(Path, sources):
        if not source.exists():
            raise InvalidValueError(f"There is no file or folder {source}.")
        names = _parse_names(sorted(source.rglob("[!.]*")) if source.is_dir() else [source])
        if not names:
            raise InvalidValueError(
                f"{source} is not and holds no file with a name like jSO_5_10.txt: entry, function, dim."
            )
        for path, name in names.items():
            groups[name.entry.lower()][path] = name
    entries = [group for group in groups.values() if not _are_summaries(group, suite)] or list(groups.values())
    summaries = [path for group in groups.values() if group not in entries for path in group]

    found: defaultdict[str, dict[tuple[int, int], Path]] = defaultdict(dict)
    for group in entries:
        entry = label or next(iter(group.values())).entry
        is_dim_first = _infer_dim_first(group, suite)
        for path, name in group.items():
            is_swapped = is_dim_first if name.is_dim_first is None else name.is_dim_first
            problem = (name.second, name.first) if is_swapped else (name.first, name.second)
            if (other := found[entry].setdefault(problem, path)) != path:
                raise InvalidValueError(f"{other} and {path} are both results of {entry} for one function. Give one.")
    return found, summaries


def _parse_names(paths: Iterable[Path]) -> dict[Path, _ResultName]:
    names = {}
    for path in paths:
        if match := _NAME.fullmatch(path.name):
            first_marks = (match[2] + match[4]).lower()
            second_marks = (match[5] + match[7]).lower()
            is_dim_first = ("d" in first_marks or "f" in second_marks) if first_marks or second_marks else None
            names[path] = _ResultName(match[1], int(match[3]), int(match[6]), is_dim_first)
    return names


def _are_summaries(paths: Collection[Path], suite: str) -> bool:
    """Whether the files are one for each dimension, with a row of a few statistics for each function."""
    if len(paths) > len(COMPETITIONS[suite].budgets):
        return False
    function_count = len(SUITES[suite])
    shapes = (read_numbers(path).shape for path in paths)
    return all(
        rows in (function_count, function_count - 1) and columns <= _MAX_SUMMARY_COLUMNS for rows, columns in shapes
    )


def _infer_dim_first(group: dict[Path, _ResultName], suite: str) -> bool:
    """Whether an entry's names are <dim>_<function>. Its other files in the same directories settle 10_30."""
    entry = next(iter(group.values())).entry.lower()
    siblings = _parse_names(path for directory in {path.parent for path in group} for path in directory.iterdir())
    names = [name for name in siblings.values() if name.entry.lower() == entry]
    functions = SUITES[suite]

    def is_problem(number: int, dim: int) -> bool:
        return number in functions and dim in functions[number].dims

    return sum(is_problem(name.second, name.first) - is_problem(name.first, name.second) for name in names) > 0
