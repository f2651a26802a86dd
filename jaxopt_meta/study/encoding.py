"""The stored form of a study: the keys of study.json and of the pieces. docs/formats.md describes them.

Every key is spelled here, so renaming a Python field changes no file. Encoders write `FORMAT`; decoders read every
format up to it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxopt_meta.study.manifest import Manifest
from jaxopt_meta.study.records import (
    Complexity,
    Layout,
    ObjectiveSample,
    OptimizerRecord,
    Piece,
    ProblemRecord,
    Protocol,
    SearchProbe,
)

FORMAT = 2

Json = dict[str, Any]


def encode_manifest(manifest: Manifest) -> Json:
    return {
        "format": FORMAT,
        "id": manifest.study_id,
        "adopted_pieces": manifest.adopted_pieces,
        "settings": manifest.protocol.encode(),
        "platform": manifest.platform,
        "origin": manifest.origin,
        "optimizers": [{"label": label} | _encode_optimizer(record) for label, record in manifest.optimizers.items()],
        "problems": [
            {"name": name, "dim": dim} | _encode_problem(record) for (name, dim), record in manifest.problems.items()
        ],
        "layouts": [_encode_layout(layout) for layout in manifest.layouts],
        "complexity": [_encode_complexity(measure) for measure in manifest.complexity],
    }


def decode_manifest(stored: Json) -> Manifest:
    if stored["format"] == 1:
        stored = _migrate_format_1(stored)
    return Manifest(
        protocol=_decode_settings(stored["settings"]),
        study_id=stored["id"],
        adopted_pieces=stored["adopted_pieces"],
        platform=stored["platform"],
        origin=stored["origin"],
        optimizers={entry["label"]: _decode_optimizer(entry) for entry in stored["optimizers"]},
        problems={(entry["name"], entry["dim"]): _decode_problem(entry) for entry in stored["problems"]},
        layouts=[_decode_layout(entry) for entry in stored["layouts"]],
        complexity=[_decode_complexity(entry) for entry in stored["complexity"]],
    )


def encode_piece_metadata(piece: Piece, study_id: str) -> Json:
    return {
        "study": study_id,
        "optimizer": piece.optimizer,
        "problems": piece.problems,
        "first_run": piece.first_run,
        "population": piece.population,
        "checkpoints": piece.checkpoints,
        "compile_seconds": piece.compile_seconds,
        "run_seconds": piece.run_seconds,
        "origin": piece.origin,
    }


def decode_piece(metadata: Json, arrays: Mapping[str, np.ndarray]) -> Piece:
    return Piece(
        optimizer=metadata["optimizer"],
        problems=tuple((name, dim) for name, dim in metadata["problems"]),
        first_run=metadata["first_run"],
        population=metadata["population"],
        checkpoints=tuple(metadata["checkpoints"]),
        compile_seconds=metadata["compile_seconds"],
        run_seconds=metadata["run_seconds"],
        origin=metadata["origin"],
        arrays=arrays,
    )


def decode_study_id(metadata: Json) -> str:
    """Return the id of the study that a piece belongs to, which is empty in format 1."""
    return metadata.get("study", "")


def encode_results(results: Any) -> dict[str, np.ndarray]:
    """Return the engine's results of some runs by their keys in `Piece.arrays`."""
    return {
        "x": results.x,
        "best": results.best,
        "evaluations": results.evaluations,
        "not_finite": results.not_finite,
        "history": results.history,
        "reached": results.reached,
        "diversity": results.diversity,
    }


def _migrate_format_1(stored: Json) -> Json:
    return stored | {
        "id": "",
        "adopted_pieces": [],
        "optimizers": [entry | {"package_digest": "", "probe": None} for entry in stored["optimizers"]],
        "problems": [entry | {"package_digest": "", "samples": [], "choices": {}} for entry in stored["problems"]],
        "layouts": [entry | {"engine": "stepwise"} for entry in stored["layouts"]],
    }


def _decode_settings(stored: Json) -> Protocol:
    return Protocol(
        runs=stored["runs"],
        evaluations=stored["evaluations"],
        iterations=stored["iterations"],
        official=stored["official"],
        seed=stored["seed"],
        dtype=stored["dtype"],
        diversity=stored["diversity"],
    )


def _encode_optimizer(record: OptimizerRecord) -> Json:
    return {
        "algorithm": record.algorithm,
        "parameters": record.parameters,
        "fingerprint": record.fingerprint,
        "caveat": record.caveat,
        "imported": record.imported,
        "package_digest": record.package_digest,
        "probe": record.probe and {"dim": record.probe.dim, "means": record.probe.means},
    }


def _decode_optimizer(stored: Json) -> OptimizerRecord:
    return OptimizerRecord(
        algorithm=stored["algorithm"],
        parameters=stored["parameters"],
        fingerprint=stored["fingerprint"],
        caveat=stored["caveat"],
        imported=stored["imported"],
        package_digest=stored["package_digest"],
        probe=stored["probe"] and SearchProbe(stored["probe"]["dim"], stored["probe"]["means"]),
    )


def _encode_problem(record: ProblemRecord) -> Json:
    return {
        "optimum": record.optimum,
        "bounds": record.bounds,
        "space": record.space,
        "fingerprint": record.fingerprint,
        "suite": record.suite,
        "number": record.number,
        "package_digest": record.package_digest,
        # As text, because JSON has no infinity.
        "samples": [{"point": sample.point, "values": list(map(repr, sample.values))} for sample in record.samples],
        "choices": record.choices,
    }


def _decode_problem(stored: Json) -> ProblemRecord:
    return ProblemRecord(
        optimum=stored["optimum"],
        bounds=stored["bounds"],
        space=stored["space"],
        fingerprint=stored["fingerprint"],
        suite=stored["suite"],
        number=stored["number"],
        package_digest=stored["package_digest"],
        samples=tuple(
            ObjectiveSample(entry["point"], list(map(float, entry["values"]))) for entry in stored["samples"]
        ),
        choices=stored["choices"],
    )


def _encode_layout(layout: Layout) -> Json:
    return {"problems": layout.problems, "batches": layout.batches, "tile": layout.tile, "engine": layout.engine}


def _decode_layout(stored: Json) -> Layout:
    return Layout(
        problems=tuple((name, dim) for name, dim in stored["problems"]),
        batches={label: tuple(shape) for label, shape in stored["batches"].items()},
        tile=stored["tile"] and tuple(stored["tile"]),
        engine=stored["engine"],
    )


def _encode_complexity(measure: Complexity) -> Json:
    return {
        "optimizer": measure.optimizer,
        "dim": measure.dim,
        "t0": measure.t0,
        "t1": measure.t1,
        "t2": measure.t2,
        "device": measure.device,
    }


def _decode_complexity(stored: Json) -> Complexity:
    return Complexity(
        optimizer=stored["optimizer"],
        dim=stored["dim"],
        t0=stored["t0"],
        t1=stored["t1"],
        t2=stored["t2"],
        device=stored["device"],
    )
