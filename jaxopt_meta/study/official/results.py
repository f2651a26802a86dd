"""The result files of the CEC competitions: <Algorithm>_<function>_<dim>.txt, with a column of errors per run."""

import logging
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.study import files
from jaxopt_meta.study.manifest import Manifest
from jaxopt_meta.study.official.discovery import find_result_files
from jaxopt_meta.study.official.rules import COMPETITIONS, FLOOR, Competition, floored
from jaxopt_meta.study.official.runs import REPAIRS, Runs, read_runs
from jaxopt_meta.study.records import Key, OptimizerRecord, Piece
from jaxopt_meta.study.store import load_study, writing
from jaxopt_meta.study.tables import Study

_log = logging.getLogger(__name__)


class Imported(NamedTuple):
    study: Study  # all that the folder now holds
    read: list[Path]
    passed_over: list[Path]  # summaries, and files for a function or a dimension that the study lacks


def export_official(study: Study, folder: str | PathLike[str]) -> list[Path]:
    """Write a file for each optimizer and function whose runs are all finished."""
    competition, written = _competition(study), []
    names = files.safe_names(study.optimizers, keep_unicode=True)
    spent = study.runs.groupby(["optimizer", "problem", "dim"]).indices
    Path(folder).mkdir(parents=True, exist_ok=True)
    for label, name, dim, runs in study.cells[["optimizer", "problem", "dim", "runs"]].itertuples(index=False):
        if runs == study.settings.runs or study.optimizers[label].imported:
            problem = study.problems[name, dim]
            errors = study.history(label, name, dim).to_numpy() - (problem.optimum or 0)
            rows = np.where(errors < FLOOR, competition.solved, errors).tolist()
            if competition.has_feterm:
                rows.append(study.runs["evaluations"].to_numpy()[spent[label, name, dim]].tolist())
            written.append(Path(folder, f"{names[label]}_{problem.number}_{dim}.txt"))
            files.write(written[-1], "".join(" ".join(map(repr, row)) + "\n" for row in rows).encode())
    return written


def import_official(
    folder: str | PathLike[str],
    sources: str | PathLike[str] | Iterable[str | PathLike[str]],
    *,
    name: str | None = None,
    renumbered: bool | None = None,
) -> Imported:
    """Add published entries to the official study in `folder`. If any file is faulty, none is added.

    Args:
        folder: The study's.
        sources: Result files, or folders of them.
        name: For the entry, in place of the one that its files bear.
        renumbered: Whether CEC2017 files count 1 to 29 without F2, as the last report does. Needed only if they may.
    """
    study = load_study(folder)
    competition = _competition(study)
    assert study.settings.official
    source_list = [sources] if isinstance(sources, str | PathLike) else sources
    found, passed_over = find_result_files(source_list, study.settings.official, name)
    with writing(Path(folder)) as store:
        assert store.manifest
        manifest = store.manifest
        pieces: list[Piece] = []
        read: list[Path] = []
        caveats = {}
        present = {(piece.optimizer, piece.problems[0]): piece for piece in store.pieces}
        for label, paths in found.items():
            record = manifest.optimizers.setdefault(label, OptimizerRecord(label, {}, {}, imported=True))
            if not record.imported:
                raise InvalidValueError(f"The study has run an optimizer named {label}. Give the entry another name.")
            keys = _keys(manifest, paths, renumbered)
            if not keys:
                raise InvalidValueError(f"None of the files of {label} is for a function and a dim that the study has.")
            repairs = set()
            for key, path in keys.items():
                runs = read_runs(path, competition, key[1])
                repairs |= runs.repairs
                piece = _create_piece(label, key, manifest.problems[key].optimum or 0, competition, runs)
                if (label, key) not in present:
                    pieces.append(piece)
                elif not _have_same_runs(piece, present[label, key]):
                    raise InvalidValueError(
                        f"The study holds other results of {label} than {path}. Give these another name."
                    )
            if repairs:
                made = [repair for repair in REPAIRS if repair in repairs or repair in record.caveat]
                caveats[label] = f"was imported from result files, in which {' and '.join(made)}"
                manifest.optimizers[label] = record._replace(caveat=caveats[label])
            read += keys.values()
            passed_over += [path for path in paths.values() if path not in keys.values()]
        store.save_manifest(manifest)
        for piece in pieces:
            store.add(piece)
        for label, caveat in caveats.items():
            _log.warning("%s %s.", label, caveat)
        return Imported(store.save_tables(), read, passed_over)


def _have_same_runs(first: Piece, second: Piece) -> bool:
    return all(np.array_equal(first.arrays[name], second.arrays[name]) for name in ("history", "evaluations"))


def _competition(study: Study) -> Competition:
    if study.settings.official is None:
        raise InvalidValueError(
            "The organisers' files follow the official rules, and this study was not run under them."
        )
    return COMPETITIONS[study.settings.official]


def _keys(manifest: Manifest, paths: dict[tuple[int, int], Path], renumbered: bool | None) -> dict[Key, Path]:
    suite = manifest.protocol.official
    if suite == "cec2017" and renumbered is None and {number for number, _ in paths} == set(range(1, 30)):
        raise InvalidValueError(
            "The files count 1 to 29, so they may leave out F2 and renumber the rest, as the last CEC2017 report does. "
            "Say which, with --renumbered or --not-renumbered."
        )
    shift = int(suite == "cec2017" and bool(renumbered))
    keys = {(f"{suite}-f{number + shift * (number > 1)}", dim): path for (number, dim), path in paths.items()}
    return {key: path for key, path in keys.items() if key in manifest.problems}


def _create_piece(label: str, key: Key, optimum: float, competition: Competition, runs: Runs) -> Piece:
    checkpoints = competition.checkpoints(key[1], competition.budgets[key[1]])
    history = floored(optimum + runs.errors, optimum)
    run_count = len(history)
    arrays = {
        "x": np.empty((run_count, 0)),
        "best": history[:, -1],
        "evaluations": runs.evaluations,
        "not_finite": np.zeros(run_count, np.int64),
        "history": history,
        "reached": runs.evaluations * (runs.errors[:, -1] == 0),
        "diversity": np.full((run_count, 1 + len(checkpoints)), np.nan),
    }
    return Piece(label, (key,), 1, None, checkpoints, None, None, {}, {name: a[None] for name, a in arrays.items()})
