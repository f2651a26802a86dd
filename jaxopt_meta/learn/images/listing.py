"""Which images have which labels, from class folders or from a table. Nothing is decoded here."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxopt_meta.errors import InvalidValueError, counted
from jaxopt_meta.learn.data import names as naming
from jaxopt_meta.learn.data.formats import read_grid
from jaxopt_meta.learn.data.names import listed
from jaxopt_meta.learn.data.table import Table
from jaxopt_meta.learn.images.items import FORMATS, SUFFIXES, scan

_SPLIT = re.compile(r"(train(ing)?|val(id(ation)?)?|test(ing)?|dev)([ _-]?(set|data))?", re.IGNORECASE)


class Entry(NamedTuple):
    path: Path
    name: str
    label: str
    patient: str = ""
    box: tuple[float, ...] = ()  # as annotated: left, top, right, bottom
    frame: tuple[float, ...] = ()  # the width and height that the annotation assumes
    directories: tuple[str, ...] = ()  # between the class's directory and the file
    attributes: tuple[tuple[str, str], ...] = ()  # the names and values of a CSV's other columns


Listing = tuple[list[Entry], list[str]]  # with the notes


def from_folders(root: Path) -> Listing:
    """The class is the first folder that tells images apart and is not named like a split."""
    images, stray = scan(root)
    folders = {path: [part for part in path.parts[:-1] if not _SPLIT.fullmatch(part)] for path in images}
    placed = {path: parts for path, parts in folders.items() if parts}
    if not placed or (len({parts[0] for parts in placed.values()}) == 1 and 2 * len(placed) < len(images)):
        placed = {path: [root.resolve().name] for path in images}
    depth = 0
    while len({parts[depth] for parts in placed.values()}) == 1 and min(map(len, placed.values())) > depth + 1:
        depth += 1
    notes = stray_note(sorted(stray + [path for path in images if path not in placed]))
    if depth:
        notes.append(f"Took the folders in {'/'.join(next(iter(placed.values()))[:depth])!r} as the classes.")
    if splits := sorted({part for path in placed for part in path.parts[:-1] if _SPLIT.fullmatch(part)}):
        notes.append(f"Pooled the folders {listed(splits)}: splits are drawn anew, so that no copy crosses them.")
    entries = [
        Entry(root / path, path.as_posix(), parts[depth], directories=tuple(parts[depth + 1 :]))
        for path, parts in placed.items()
    ]
    return entries, notes


def from_table(path: Path, groups: str | int | None) -> Listing:
    table, files = open_table(path)
    patient = find_patient(table, groups)
    others = [i for i in range(len(table.names)) if i not in (files, patient) and table.present[:, i].any()]
    named = [i for i, name in enumerate(table.plain_names) if naming.LABEL.fullmatch(name) and i != files]
    if named and not table.present[:, named].any():
        raise InvalidValueError(
            f"The label, column {table.option(named[0])} of {table.name}, has no values. Enter each image's class."
        )
    if not others:
        raise InvalidValueError(
            f"{table.name} has no column with labels. Add a column 'label' with each image's class."
        )
    if not table.headed and len(others) == 2 and groups is None:
        others.sort(key=lambda i: table.levels[i])
        patient = others.pop()
    choices = (
        [i for i in others if rule.fullmatch(table.plain_names[i])] for rule in (naming.LABEL, naming.MAYBE_LABEL)
    )
    if len(label := next(filter(None, choices), others)) != 1:
        raise InvalidValueError(
            f"The label of {table.name} is not certain among {listed(table.names)}.\n"
            "Call its column 'label', or name the patients' column with --groups."
        )
    attributes = {table.names[i]: words(table, i) for i in others if i != label[0]}
    columns = zip(table.text(files), words(table, label[0]), words(table, patient), strict=True)
    entries = [
        Entry(
            path.parent / name.replace("\\", "/"),
            name,
            kind,
            who,
            attributes=tuple((column, values[row]) for column, values in attributes.items()),
        )
        for row, (name, kind, who) in enumerate(columns)
        if name and kind
    ]
    notes = [*table.notes, f"The label is {table.names[label[0]]!r}."]
    if dropped := len(table.rows) - len(entries):
        notes.append(f"Dropped {counted(dropped, 'row')} without a file or a label.")
    return entries, notes


def open_table(path: Path) -> tuple[Table, int]:
    """The table, and its column of file names. Those also show where the header ends."""
    if path.suffix.lower() in SUFFIXES:
        raise InvalidValueError(
            f"{path} is a single image. Give a folder of class folders, or a CSV of path, label, patient."
        )
    grid = read_grid(path, None, None)
    top = grid.text(range(min(grid.shape[0], 100)), range(grid.shape[1]))
    named = np.vectorize(lambda cell: cell.lower().endswith(SUFFIXES), [bool])(top)
    if not named.any():
        raise InvalidValueError(
            f"No column of {path.name} names {FORMATS} files. Give the paths with their extensions."
        )
    above = np.flatnonzero((top[: named.any(axis=1).argmax()] != "").all(axis=1, where=named.any(axis=0)))
    return Table(grid, int(grid.lines[above[-1]]) if len(above) else 0, ".", (), ()), int(named.sum(axis=0).argmax())


def find_patient(table: Table, groups: str | int | None) -> int | None:
    if groups is not None:
        return None if str(groups).lower() == "none" else table.find("--groups", groups)
    found = [i for i, name in enumerate(table.plain_names) if naming.PATIENT.fullmatch(name)]
    if len(found) > 1:
        raise InvalidValueError(f"Name the patients' column with --groups: {listed(table.names[i] for i in found)}.")
    return found[0] if found else None


def words(table: Table, column: int | None) -> list[str]:
    """Each row's value, in one spelling for all those that differ only in case or spacing; empty if it has none."""
    if column is None:
        return [""] * len(table.rows)
    codes, spellings = table.categories(column).codes.tolist(), {-1: ""}
    return [spellings.setdefault(code, text) for code, text in zip(codes, table.text(column), strict=True)]


def stray_note(paths: list[Path]) -> list[str]:
    return [f"Passed over {counted(len(paths), 'stray file')}: {listed(map(Path.as_posix, paths), 3)}."] * bool(paths)
