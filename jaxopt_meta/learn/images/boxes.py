"""Annotated boxes, from Pascal VOC files or from the CSV that is made of them."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

import numpy as np

from jaxopt_meta.errors import InvalidValueError, counted
from jaxopt_meta.learn.data.names import locate
from jaxopt_meta.learn.images.items import hidden, scan
from jaxopt_meta.learn.images.listing import Entry, Listing, find_patient, open_table, stray_note, words

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_SIDES = ("width", "height")
_UNNAMED = "box"


def from_boxes(source: Path, groups: str | int | None) -> Listing:
    """An entry for each box whose frame is there. Frames are found by stem, since many were converted afterwards."""
    root = source if source.is_dir() else source.parent
    images, others = scan(root)
    files = [root / path for path in others if not hidden(path)] if source.is_dir() else []
    tables = [source] if source.is_file() else [p for p in files if p.suffix.lower() == ".csv" and _has_corners(p)]
    documents = [path for path in files if path.suffix.lower() == ".xml"]
    frames = defaultdict(list)
    for path in images:
        frames[path.stem].append(root / path)
    # Only a table can name patients.
    boxes = [] if tables and groups else [entry for path in documents for entry in _document(path)]
    boxes = boxes or [entry for path in tables for entry in _table(path, groups)]
    if not boxes:
        raise InvalidValueError(
            f"--patches needs boxes, and {source} has none.\n"
            "Put a Pascal VOC XML file beside each frame, or give a CSV of filename, class, xmin, ymin, xmax and ymax."
        )
    entries, absent = [], set()
    for entry in boxes:
        found = frames.get(entry.path.stem) or frames.get(PureWindowsPath(entry.name).stem, [])
        found = [p for p in found if p == entry.path] or [p for p in found if p.parent == entry.path.parent] or found
        if len({path.parent for path in found}) > 1:
            raise InvalidValueError(
                f"Boxes for {entry.path.stem} fit both {found[0]} and {found[-1]}. Rename one of them."
            )
        if found:
            entries.append(entry._replace(path=found[0], name=found[0].relative_to(root).as_posix()))
        else:
            absent.add(entry.path)
    if not entries:
        raise InvalidValueError(f"None of the annotated frames, such as {boxes[0].name}, is in {root}. Put them there.")
    annotations = {*documents, *tables}
    notes = stray_note([path for path in others if source.is_dir() and root / path not in annotations])
    if absent:
        notes.append(f"Passed over the boxes of {counted(len(absent), 'absent frame')}.")
    if bare := len(images) - len({entry.path for entry in entries}):
        notes.append(f"Passed over {counted(bare, 'image')} without a box.")
    return sorted(set(entries)), notes


def _document(path: Path) -> list[Entry]:
    try:
        root = ElementTree.parse(path).getroot()
        name, frame = (
            root.findtext("filename", path.name),
            tuple(float(root.findtext(f"size/{s}") or 0) for s in _SIDES),
        )
        return [
            Entry(path, name, found.findtext("name", "").strip() or _UNNAMED, "", box, frame)
            for found in root.iterfind("object[bndbox]")
            for box in [tuple(float(found.findtext(f"bndbox/{corner}", "")) for corner in _CORNERS)]
        ]
    except (ElementTree.ParseError, ValueError, LookupError, OSError) as error:
        raise InvalidValueError(f"{path} cannot be read as Pascal VOC: {error}.\nCorrect it or remove it.") from error


def _table(path: Path, groups: str | int | None) -> Iterator[Entry]:
    table, files = open_table(path)
    places = locate([*_CORNERS, *_SIDES, "class", "label"], table.names)
    if not places.keys() >= set(_CORNERS):
        return
    corners, sides = (table.numbers[:, [places[n] for n in names if n in places]] for names in (_CORNERS, _SIDES))
    labels, patients = words(table, places.get("class", places.get("label"))), words(table, find_patient(table, groups))
    for row, name in enumerate(table.text(files)):
        if table.present[row, [places[corner] for corner in _CORNERS]].any():
            box, frame = tuple(corners[row].tolist()), tuple(np.nan_to_num(sides[row]).tolist())
            yield Entry(path.parent / name.replace("\\", "/"), name, labels[row] or _UNNAMED, patients[row], box, frame)


def _has_corners(path: Path) -> bool:
    with path.open("rb") as file:
        return b"xmin" in file.read(4096).lower().replace(b"\0", b"").replace(b"_", b"")
