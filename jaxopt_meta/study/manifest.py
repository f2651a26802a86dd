"""What a study is meant to hold, and whether a further request agrees with it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from jaxopt_meta.study.records import (
    BYTECODE_PATH,
    PROGRAM_PATHS,
    Complexity,
    Key,
    Layout,
    OptimizerRecord,
    Piece,
    ProblemRecord,
    Protocol,
    get_bytecode_version,
)


@dataclass
class Manifest:
    protocol: Protocol
    platform: str
    origin: dict[str, str]  # the device and the versions that began it
    optimizers: dict[str, OptimizerRecord] = field(default_factory=dict)
    problems: dict[Key, ProblemRecord] = field(default_factory=dict)
    layouts: list[Layout] = field(default_factory=list)
    complexity: list[Complexity] = field(default_factory=list)
    study_id: str = ""  # each piece bears it; empty until the study is stored in format 2
    adopted_pieces: list[str] = field(default_factory=list)  # the checksums of its pieces of format 1, which bear no id

    @property
    def planned(self) -> set[tuple[str, Key]]:
        """The pairs of an optimizer and a problem that are to be run."""
        return {(label, key) for layout in self.layouts for label in layout.batches for key in layout.problems}

    def differences(self, asked: Self) -> Iterator[str]:
        """Where a request contradicts this study, in words."""
        yield from _changed("", self.protocol.encode(), asked.protocol.encode())
        for label, new in asked.optimizers.items():
            if old := self.optimizers.get(label):
                if old.imported:
                    yield f"{label} was imported from result files"
                elif old.algorithm != new.algorithm:
                    yield f"{label} is {old.algorithm} there and {new.algorithm} here"
                else:
                    yield from _changed(f"{label}'s ", old.parameters, new.parameters)
                yield from self._changed_code(f"the optimizer {label}", old.fingerprint, new.fingerprint)
        for key, problem in asked.problems.items():
            if known := self.problems.get(key):
                name = f"the problem {key[0]}"
                yield from _changed(f"{name}'s ", {"optimum": known.optimum}, {"optimum": problem.optimum})
                if (known.bounds, known.space) != (problem.bounds, problem.space):
                    yield f"{name} has other bounds"
                yield from self._find_objective_changes(name, known, problem)

    def replace_unused(self, asked: Self, pieces: Sequence[Piece]) -> None:
        """Take the request's version of an optimizer or a problem that has no results yet, such as one that raised."""
        labels, keys = {piece.optimizer for piece in pieces}, {key for piece in pieces for key in piece.problems}
        for label in asked.optimizers.keys() & self.optimizers.keys() - labels:
            old = self.optimizers[label]
            new = asked.optimizers[label]
            self.optimizers[label] = new
            if old._replace(package_digest=new.package_digest, probe=None) != new:
                for layout in self.layouts:
                    layout.batches.pop(label, None)
        for key in asked.problems.keys() & self.problems.keys() - keys:
            known = self.problems[key]
            problem = asked.problems[key]
            self.problems[key] = problem
            if known._replace(package_digest=problem.package_digest, samples=()) != problem:
                self.layouts = [  # a place that no problem has keeps the other problems' batches as they were
                    layout._replace(problems=tuple(("", 0) if each == key else each for each in layout.problems))
                    for layout in self.layouts
                ]

    def extend(self, asked: Self) -> None:
        """Add the optimizers and the problems that are new."""
        self.optimizers |= {label: new for label, new in asked.optimizers.items() if label not in self.optimizers}
        self.problems |= {key: new for key, new in asked.problems.items() if key not in self.problems}

    def forget_state(self, after: Self) -> bool:
        """What users' code changed while it ran, such as a counter, does not identify it. Returns whether any was."""
        pairs = [(self.optimizers[label].fingerprint, new.fingerprint) for label, new in after.optimizers.items()]
        pairs += [(self.problems[key].fingerprint, new.fingerprint) for key, new in after.problems.items()]
        changed = [
            (old, path)
            for old, new in pairs
            for path, digest in old.items()
            if path not in PROGRAM_PATHS and new.get(path) != digest
        ]
        for old, path in changed:
            del old[path]
        return bool(changed)

    def _find_objective_changes(self, name: str, old: ProblemRecord, new: ProblemRecord) -> Iterator[str]:
        if old.has_program_of(new):
            return
        differing = [path for path in PROGRAM_PATHS if old.fingerprint.get(path) != new.fingerprint.get(path)]
        # Another version of this package or of JAX can trace the same function to another program text.
        is_comparable = old.package_digest == new.package_digest or "program" not in differing
        if ("program" in old.fingerprint) != ("program" in new.fingerprint):
            yield f"{name} has changed (whether it is compiled)"
        elif differing and is_comparable:
            yield f"{name} has changed ({', '.join(differing)})"
        else:
            yield from self._changed_code(name, old.fingerprint, new.fingerprint)

    def _changed_code(self, name: str, old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
        if bool(old) != bool(new):
            yield f"{name} has changed (between built-in code and your own)"
        elif old.get(BYTECODE_PATH, get_bytecode_version(self.origin["python"])) == new.get(BYTECODE_PATH):
            changed = (
                path for path, digest in old.items() if path not in PROGRAM_PATHS and new.get(path, digest) != digest
            )
            if paths := list(dict.fromkeys(re.sub(r"\[\d+\]", "", path).strip(".") or "code" for path in changed)):
                yield f"{name} has changed ({', '.join(paths[:3])})"


def _changed(owner: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for name, value in old.items():
        if new.get(name) != value:
            there, here = ("not set" if each is None else each for each in (value, new.get(name)))
            yield f"{owner}{name} is {there} there and {here} here"
