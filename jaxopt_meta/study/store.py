"""A study's folder. docs/formats.md describes its files."""

import dataclasses
import hashlib
import io
import json
import logging
import re
import uuid
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.study import encoding, files
from jaxopt_meta.study.csv_text import format_csv
from jaxopt_meta.study.manifest import Manifest
from jaxopt_meta.study.records import Key, Piece
from jaxopt_meta.study.tables import Study

_log = logging.getLogger(__name__)
_MANIFESTS = ("study.json", "pieces/study.json")  # twice, since no piece means anything without it
_TABLES = ("runs.csv", "summary.csv")
_PIECE_NAME = re.compile(r"\d+-\d+-\d+")
_SMALL = ("best", "evaluations", "reached")  # the arrays that stay in memory


def load_study(folder: str | PathLike[str]) -> Study:
    """Open a finished or partial study. It may be one that is still running."""
    store = Store(Path(folder))
    if store.manifest is None:
        raise InvalidValueError(
            f"{folder} holds no study. Give the folder that `bench --out` or `benchmark(out=...)` wrote."
        )
    return Study(store.manifest, store.pieces, store.folder)


class Store:
    """What a folder holds. Change it only inside `writing`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pieces: list[Piece] = []
        self._rejected: dict[Path, str] = {}  # the suffix that each file gets if a new piece takes its name
        self._checksums: list[str] = []  # of the pieces that were read
        # The pieces come first, so that the manifest knows them all even while another process extends the study.
        paths = sorted(
            (folder / "pieces").glob("[0-9]*.npz"), key=lambda path: (not _PIECE_NAME.fullmatch(path.stem), path)
        )
        self.manifest = _read_manifest(folder)
        if self.manifest is None and paths:
            raise InvalidValueError(f"{folder} has lost its study.json, and its pieces cannot be read without it.")
        if self.manifest:
            self._read_pieces(self.manifest, paths)

    def _read_pieces(self, manifest: Manifest, paths: list[Path]) -> None:
        """Keep each run once. `paths` lists copies, such as a sync client's "1-1-1 (1).npz", after the originals."""
        cell_runs: defaultdict[tuple[str, Key], set[int]] = defaultdict(set)
        for path in paths:
            try:
                piece, study_id, checksum = _read_piece(path)
            except (zipfile.BadZipFile, KeyError, ValueError, EOFError, NotImplementedError):
                self._rejected[path] = ".damaged"
                _log.warning("%s is damaged, so its runs count as missing.", path)
                continue
            if not _belongs_to(manifest, piece, study_id, checksum) or not _is_named_for(manifest, piece, path):
                self._rejected[path] = ".foreign"
                _log.warning("%s is not a piece of this study, so it is ignored.", path)
            elif any(not cell_runs[piece.optimizer, key].isdisjoint(piece.runs) for key in piece.problems):
                self._rejected[path] = ".duplicate"
                _log.warning("%s repeats runs of another piece, so it is ignored.", path)
            else:
                self.pieces.append(piece)
                self._checksums.append(checksum)
                for key in piece.problems:
                    cell_runs[piece.optimizer, key].update(piece.runs)

    def save_manifest(self, manifest: Manifest) -> None:
        if not manifest.study_id:
            manifest.study_id = uuid.uuid4().hex
            manifest.adopted_pieces = list(self._checksums)
        self.manifest = manifest
        text = json.dumps(encoding.encode_manifest(manifest), indent=1).encode()
        (self.folder / "pieces").mkdir(exist_ok=True)
        for name in reversed(_MANIFESTS):
            files.write(self.folder / name, text, durable=True)

    def add(self, piece: Piece) -> None:
        """Save a piece, and keep it with its large arrays left on disk."""
        assert self.manifest
        path = self.folder / "pieces" / f"{_get_piece_name(self.manifest, piece)}.npz"
        metadata = encoding.encode_piece_metadata(piece, self.manifest.study_id)
        contents: dict[str, Any] = {"about": json.dumps(metadata), **piece.arrays}
        np.savez(buffer := io.BytesIO(), **contents)
        if path in self._rejected:
            path.replace(path.with_suffix(self._rejected.pop(path)))
        files.write(path, buffer.getvalue(), durable=True)
        with zipfile.ZipFile(buffer) as archive:
            arrays = _Arrays(path, _compute_checksum(archive), piece.arrays)
        self.pieces.append(dataclasses.replace(piece, arrays=arrays))

    def save_tables(self) -> Study:
        """Write the tables of all that the folder holds, and return that study."""
        assert self.manifest
        study = Study(self.manifest, self.pieces, self.folder)
        for name, table in zip(_TABLES, (study.runs, study.summary()), strict=True):
            files.write(self.folder / name, format_csv(table).encode())
        return study


@contextmanager
def writing(folder: Path) -> Iterator[Store]:
    """The folder's store, for this writer alone."""
    if not any((folder / name).exists() for name in _MANIFESTS) and any((folder / name).exists() for name in _TABLES):
        raise InvalidValueError(
            f"{folder} holds a runs.csv or summary.csv that belongs to no study. Choose another folder."
        )
    with files.locked(folder):
        yield Store(folder)


def _read_manifest(folder: Path) -> Manifest | None:
    found = [folder / name for name in _MANIFESTS if (folder / name).exists()]
    for path in found:
        try:
            text = json.loads(path.read_bytes())
            if text["format"] <= encoding.FORMAT:
                return encoding.decode_manifest(text)
        except (ValueError, KeyError, TypeError):
            continue
        raise InvalidValueError(
            f"{folder} is in format {text['format']}, from a later jaxopt-meta. Upgrade to open it."
        )
    if found:
        raise InvalidValueError(f"{found[0]} is damaged or is not a study's. Restore it, or choose another folder.")
    return None


def _get_piece_name(manifest: Manifest, piece: Piece) -> str:
    optimizer_number = list(manifest.optimizers).index(piece.optimizer) + 1
    problem_number = list(manifest.problems).index(piece.problems[0]) + 1
    return f"{optimizer_number}-{problem_number}-{piece.first_run}"


def _is_named_for(manifest: Manifest, piece: Piece, path: Path) -> bool:
    """Whether the file has its own name or a copy's. Under another piece's name it would be overwritten."""
    return path.stem == _get_piece_name(manifest, piece) or not _PIECE_NAME.fullmatch(path.stem)


def _belongs_to(manifest: Manifest, piece: Piece, study_id: str, checksum: str) -> bool:
    record = manifest.optimizers.get(piece.optimizer)
    if record is None or not manifest.problems.keys() >= set(piece.problems):
        return False
    if manifest.study_id or study_id:
        return study_id == manifest.study_id or checksum in manifest.adopted_pieces
    # Format 1 has no id, which leaves the settings that a piece shows.
    protocol = manifest.protocol
    if record.imported:
        return True
    budget = protocol.evaluations or 10_000 * piece.problems[0][1]
    has_budget = bool(protocol.iterations or protocol.official) or piece.checkpoints[-1] == budget
    return has_budget and piece.runs[-1] <= protocol.runs


def _read_piece(path: Path) -> tuple[Piece, str, str]:
    """Return the piece, the id of its study and its checksum."""
    with np.lib.npyio.NpzFile(io.BytesIO(path.read_bytes())) as arrays:
        if arrays.zip is None or arrays.zip.testzip():
            raise zipfile.BadZipFile
        metadata = json.loads(str(arrays["about"]))
        checksum = _compute_checksum(arrays.zip)
        piece = encoding.decode_piece(metadata, _Arrays(path, checksum, arrays))
        return piece, encoding.decode_study_id(metadata), checksum


def _compute_checksum(archive: zipfile.ZipFile) -> str:
    """Hash the CRCs of the archive's members, which takes no reading of the members."""
    return hashlib.blake2b(repr([member.CRC for member in archive.infolist()]).encode(), digest_size=8).hexdigest()


class _Arrays(Mapping[str, np.ndarray]):
    """A stored piece's arrays. The large ones are read on demand, if the file is still the same."""

    def __init__(self, path: Path, checksum: str, arrays: Mapping[str, np.ndarray]) -> None:
        self._path = path.resolve()
        self._checksum = checksum
        self._names = [name for name in arrays if name != "about"]
        self._small = {name: arrays[name] for name in _SMALL}

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self._small:
            return self._small[name]
        with (
            suppress(FileNotFoundError, zipfile.BadZipFile),
            self._path.open("rb") as file,
            np.lib.npyio.NpzFile(file) as arrays,
        ):
            if arrays.zip and _compute_checksum(arrays.zip) == self._checksum:
                return arrays[name]
        raise InvalidValueError(
            f"{self._path} was replaced, damaged or deleted after this Study was opened. Call load_study again."
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
