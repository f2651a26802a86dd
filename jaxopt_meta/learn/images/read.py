"""Reading labelled image sets, with notes on all that was decided."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from jaxopt_meta.errors import InvalidValueError, counted, whole_number
from jaxopt_meta.learn.data.cells import fold_text
from jaxopt_meta.learn.data.dataset import Labelled
from jaxopt_meta.learn.data.labels import order_classes
from jaxopt_meta.learn.data.names import listed
from jaxopt_meta.learn.images import parallel
from jaxopt_meta.learn.images.boxes import from_boxes
from jaxopt_meta.learn.images.duplicates import THRESHOLDS, Survey, survey
from jaxopt_meta.learn.images.items import Item, existing, find_images
from jaxopt_meta.learn.images.listing import Entry, from_folders, from_table
from jaxopt_meta.learn.images.patches import ELSEWHERE, NOTICE, crops
from jaxopt_meta.learn.images.patients import find_directory_patients, group_dependent_images
from jaxopt_meta.learn.images.scales import Scales, assign_scales

__all__ = ["ImageSet", "Item", "find_images", "load_images"]

_ANGIOGRAPHY = re.compile(r"^14_(\d+)_\d+_\d+")  # 14_<patient>_<series>_<frame>, in the set of Danilov and others


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageSet(Labelled):
    """Labelled images, which stay on disk."""

    items: tuple[Item, ...]
    scales: Scales = field(default_factory=dict)


def load_images(
    source: str | Path,
    *,
    groups: str | int | None = None,
    pattern: str | None = None,
    classes: str | Iterable[str] | None = None,
    positive: str | int | None = None,
    patches: bool = False,
    seed: int = 0,
    progress: parallel.Progress = None,
) -> ImageSet:
    """Read a folder of class folders, or a CSV of path, label and patient with paths relative to it.

    Args:
        source: the folder or the CSV.
        groups: the CSV's column of patients, or "none" to look for no patients.
        pattern: a regular expression whose first group is the patient in a file's name, or else in its path.
        classes: those to keep, as a list or with commas between them.
        positive: the positive class of two.
        patches: take crops on annotated boxes against crops elsewhere on the same frames.
        seed: places the crops elsewhere.
        progress: is told the share of the images that are checked.
    """
    path, ungrouped = existing(source), str(groups).lower() == "none" and groups is not None
    if patches:
        listing, notes = from_boxes(path, groups)
    else:
        listing, notes = from_folders(path) if path.is_dir() else from_table(path, groups)
    if groups is not None and not ungrouped and path.is_dir() and not any(entry.patient for entry in listing):
        raise InvalidValueError(
            f"--groups names a column of a CSV, and {source} is a folder. Use --pattern for file names."
        )
    spellings = _kept(listing, classes, source, patches)
    entries = [entry for entry in listing if fold_text(entry.label) in spellings]
    if left := len(listing) - len(entries):
        notes.append(f"Left out {left:,} of other classes, as --classes asks.")
    files = list({entry.path: entry for entry in entries}.values()) if patches else entries
    patients = [[entry.patient for entry in files], _named_patients(files, pattern, ungrouped)]
    is_automatic = groups is None and pattern is None
    if is_automatic and not any(map(any, patients)):
        patients.append(find_directory_patients(files))
    items, scales = assign_scales(parallel.each(lambda entry: Item.at(entry.path, entry.name), files), {})
    found = survey(items, patients, progress)
    dependence_notes: list[str] = []
    if is_automatic and not patches:
        class_indices = np.unique([fold_text(entry.label) for entry in files], return_inverse=True)[1]
        joined, dependence_notes = group_dependent_images(files, class_indices, found.thumbnails, found.groups)
        found = found._replace(groups=joined)

    labels, members, conflicts = [fold_text(entry.label) for entry in entries], found.groups, []
    if patches:
        items, labels, members = _patch_task(listing, spellings, files, items, found, whole_number("--seed", seed, 0))
        if ELSEWHERE not in labels:
            raise InvalidValueError(
                f"The boxes of {source} leave no room for crops elsewhere. --patches needs smaller ones."
            )
        spellings = {ELSEWHERE: ELSEWHERE} | spellings
        positive = list(spellings)[1] if positive is None and len(spellings) == 2 else positive
    else:
        variety = Counter(near for near, _ in set(zip(found.near, labels, strict=True)))
        conflicts = [items[i].name for i in np.argsort(found.near, kind="stable") if variety[found.near[i]] > 1]

    y = np.array(list(map(list(spellings).index, labels)))
    names, y, sentences = order_classes(spellings, y, positive, explained=not patches)
    name, distinct = path.resolve().name, len(set(found.exact))
    exact, near = len(files) - distinct, distinct - len(set(found.near))
    read = counted(len(items), "crop") + " of " + counted(len(files), "frame") if patches else counted(len(y), "image")
    notes = [f"Read {name}: {read}.", *notes, *sentences, *dependence_notes]
    return ImageSet(
        name=name,
        classes=tuple(names),
        y=y,
        groups=members,
        notes=(*notes, *_grouping_notes(patients, found, exact, near, conflicts, "frame" if patches else "image")),
        items=tuple(items),
        scales=scales,
        samples={"image": [item.name for item in items]},
        notice=NOTICE * bool(patches),
    )


def _kept(
    entries: Sequence[Entry], classes: str | Iterable[str] | None, source: object, patches: bool
) -> dict[str, str]:
    """The spelling of each class that is kept, by its folded one and in order."""
    spellings = {fold_text(label): label for label in sorted({entry.label for entry in entries}, reverse=True)}
    wanted = set(spellings)
    if classes is not None:
        wanted = {
            fold_text(str(name).strip()) for name in (classes.split(",") if isinstance(classes, str) else classes)
        }
        if unknown := sorted(wanted - {*spellings, ""}):
            raise InvalidValueError(
                f"--classes: there is no class {unknown[0]!r}. Choose from {listed(sorted(spellings), 20)}."
            )
    numbers = all(map(str.isdecimal, spellings))
    kept = {key: spellings[key] for key in sorted(wanted - {""}, key=int if numbers else str)}
    if len(kept) < 2 - patches:
        if len(kept) < len(spellings):
            raise InvalidValueError(
                f"--classes leaves too few classes. Choose more from {listed(sorted(spellings), 20)}."
            )
        raise InvalidValueError(
            f"{source} has {f'only one class, {listed(kept.values())}' if kept else 'no labels'}: without negative "
            "images there is nothing to tell apart.\nAdd a second class, or, if the frames have annotated boxes, use "
            "--patches to set crops on the boxes against crops elsewhere."
        )
    return kept


def _named_patients(entries: Sequence[Entry], pattern: str | None, ungrouped: bool) -> list[str]:
    if pattern is None and ungrouped:
        return [""] * len(entries)
    try:
        rule = _ANGIOGRAPHY if pattern is None else re.compile(pattern)
    except re.error as error:
        raise InvalidValueError(f"--pattern '{pattern}' is not a regular expression: {error}.") from error
    if not rule.groups:
        raise InvalidValueError(
            rf"--pattern '{pattern}' has no group. Put the patient in brackets, as in 'patient(\d+)'."
        )
    matches = (rule.search(entry.path.name) or rule.search(entry.name) for entry in entries)
    patients = [match[1] or "" if match else "" for match in matches]
    if pattern is not None and (missed := [e.name for e, found in zip(entries, patients, strict=True) if not found]):
        raise InvalidValueError(
            f"--pattern '{pattern}' finds no patient in {listed(missed, 3)}. It must fit every image."
        )
    return patients


def _patch_task(
    listing: Sequence[Entry],
    kept: Collection[str],
    files: Sequence[Entry],
    frames: Sequence[Item],
    found: Survey,
    seed: int,
) -> tuple[list[Item], list[str], np.ndarray]:
    """The crops, their labels and their groups. Crops elsewhere also avoid the boxes of classes that are not kept."""
    boxes: dict[Path, list[Entry]] = {}
    for entry in listing:
        boxes.setdefault(entry.path, []).append(entry)
    rows = []
    for file, frame, size, group in zip(files, frames, found.sizes, found.groups, strict=True):
        for entry, (on, off) in zip(boxes[file.path], crops(frame, size, boxes[file.path], seed), strict=True):
            if (label := fold_text(entry.label)) in kept:
                rows += [(on, label, group), *([(off, ELSEWHERE, group)] if off else [])]
    items, labels, groups = zip(*rows, strict=True)
    return list(items), list(labels), np.array(groups)


def _grouping_notes(
    patients: Sequence[Sequence[str]], found: Survey, exact: int, near: int, conflicts: Sequence[str], noun: str
) -> list[str]:
    count, unknown = (
        max(len(set(ids) - {""}) for ids in patients),
        sum(not any(ids) for ids in zip(*patients, strict=True)),
    )
    notes = [
        f"Found {counted(count, 'patient')}{f', but none for {counted(unknown, noun)}' * bool(unknown)}."
        if count
        else "No patients are named; --pattern or --groups names them.",
        f"Among the {noun}s, found {counted(exact, 'exact duplicate')} and {counted(near, 'near duplicate')}.",
    ]
    if found.threshold != THRESHOLDS[0]:
        notes.append(f"Many {noun}s look alike, so only a correlation above {found.threshold} made a near duplicate.")
    if conflicts:
        notes.append(
            f"{len(conflicts):,} images have a copy with a conflicting label, and are kept: {listed(conflicts, 4)}."
        )
    sizes = np.bincount(found.groups)
    notes.append(
        f"{'Patients and duplicates' if count else 'Duplicates'} stay together in every split: "
        f"{counted(len(sizes), 'group')}, the largest of {counted(sizes.max(), noun)}."
    )
    return notes
