"""Finding the patients of an image set that does not name them: from its directories, or from the images."""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.learn.data import groups as grouping
from jaxopt_meta.learn.data.dependence import NeighbourIndex
from jaxopt_meta.learn.data.names import listed
from jaxopt_meta.learn.images.listing import Entry

_MIN_GROUPS = 3  # of a class, to be split for testing and again for the search


def find_directory_patients(entries: Sequence[Entry]) -> list[str]:
    """Return each image's directory below its class, at the first depth that has enough of them to split.

    Directories of the same name in two classes are one patient. An image outside any has no patient.
    """
    branching: list[str] = []
    for depth in range(1, 1 + max(len(entry.directories) for entry in entries)):
        patients = ["/".join(entry.directories[:depth]) for entry in entries]
        pairs = {(entry.label, patient) for entry, patient in zip(entries, patients, strict=True) if patient}
        directory_counts = Counter(label for label, _ in pairs)
        if max(directory_counts.values()) == 1:
            continue
        branching = sorted(set(patients) - {""})
        group_counts = directory_counts + Counter(entry.label for entry in entries if not entry.directories)
        if min(group_counts.values()) >= _MIN_GROUPS:
            return patients
    if branching:
        raise InvalidValueError(
            f"The classes have directories such as {listed(branching, 3)}, but too few to split by. Name the patients "
            "with --pattern or in a CSV of path, label and patient, or pass --groups none for independent images."
        )
    return [""] * len(entries)


def group_dependent_images(
    entries: Sequence[Entry], y: np.ndarray, thumbnails: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Join `groups` by the parts of names, and the columns of a CSV, whose images depend on each other.

    Returns the groups, and a note on each reason.
    """
    rows = np.arange(len(entries))
    paths = [PurePosixPath(entry.name.replace("\\", "/")) for entry in entries]
    keys = list(grouping.derive_keys("their file name", [path.stem for path in paths], rows))
    keys += grouping.derive_keys("their directory", [str(path.parent) for path in paths], rows)
    for name in dict(entries[0].attributes):
        values = [dict(entry.attributes)[name] or None for entry in entries]
        keys.append(grouping.GroupKey(repr(name), grouping.recode_values(values, rows), name))
    x = thumbnails.reshape(len(thumbnails), -1)
    index = NeighbourIndex((x - x.mean(axis=0)) / x.std(axis=0).clip(1e-3), y)
    index.exclude_groups(groups)
    notes = []
    while found := grouping.find_group_key(index, keys, len(keys)):
        key, _ = found
        groups = grouping.join_groups(groups, key.codes)
        index.exclude_groups(groups)
        notes.append(f"Images with the same {key.description} resemble each other and count as one patient's.")
    return groups, notes
