"""Whether a request's optimizers and objectives are those that made a study's stored runs.

docs/large-studies.md states the rules. A record's `package_digest` decides how much must run: with the same digest,
built-in code is known to be unchanged. Format 1 has no digest, probe or samples, so its stored runs are repeated.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.core.problem import Problem
from jaxopt_meta.problems.cec import CECProblem
from jaxopt_meta.runtime.devices import Device
from jaxopt_meta.study import plan, probe, replay
from jaxopt_meta.study.jobs import Job, Objectives, jobs_of
from jaxopt_meta.study.manifest import Manifest
from jaxopt_meta.study.records import BYTECODE_PATH, Key, ObjectiveSample, Piece, ProblemRecord

Call = Callable[[Callable[[], Any]], Any]  # runs a function where the study's jobs can run, and returns its result

# A noisy run's best value is its luckiest draw. It may lie this many ranges of a fresh sample below that sample.
_LUCKIEST_DRAW_RANGES = 10
_MAX_REPLAYED_RUNS = 32
_MAX_REPLAY_SECONDS = 10


@dataclasses.dataclass
class Verifier:
    """Compares a request with the stored `study`, whose records it brings up to date as they pass."""

    study: Manifest
    requested: Manifest
    pieces: Sequence[Piece]
    optimizers: Mapping[str, Optimizer]
    problems: Mapping[Key, Problem]
    objectives: Objectives
    device: Device
    call: Call

    def find_changes(self) -> Iterator[str]:
        """Describe what behaves differently. Objectives come first, because repeated runs depend on them."""
        pieces = [piece for piece in self.pieces if not self.study.optimizers[piece.optimizer].imported]
        first_pieces = {key: piece for piece in reversed(pieces) for key in piece.problems}
        stored_keys = [key for key in self.problems if key in first_pieces]
        changed_keys = [key for key in stored_keys if not self._verify_problem(key, first_pieces[key])]
        for name, _ in changed_keys:
            yield f"the problem {name} has changed (it gives other values at stored points)"
        if changed_keys:
            return
        for label in self.optimizers:
            optimizer_pieces = [piece for piece in pieces if piece.optimizer == label]
            if optimizer_pieces:
                yield from self._verify_optimizer(label, optimizer_pieces)
        for key in stored_keys:
            self._update_problem(key)

    def _verify_problem(self, key: Key, piece: Piece) -> bool:
        problem = self.problems[key]
        stored = self.study.problems[key]
        dtype = self.study.protocol.dtype
        if not problem.jit and stored.samples:
            return self.call(partial(probe.matches_samples, problem, stored.samples, dtype))
        if not problem.jit:
            samples = self.sample_objective(key, piece)
            self.study.problems[key] = stored._replace(samples=samples)
            return _explains_best_value(samples, *_get_first_best(piece, key))
        if self._is_same_program(key):
            return True
        index = piece.problems.index(key)
        arrays = piece.arrays
        return self.call(
            partial(replay.reproduces_values, problem, arrays["x"][index], arrays["history"][index], dtype)
        )

    def sample_objective(self, key: Key, piece: Piece) -> list[ObjectiveSample]:
        """Sample a Python objective, starting at the best point of the piece's first run."""
        point, value = _get_first_best(piece, key)
        return self.call(partial(probe.sample_objective, self.problems[key], point, value, self.study.protocol.dtype))

    def _is_same_program(self, key: Key) -> bool:
        stored = self.study.problems[key]
        requested = self.requested.problems[key]
        if requested.suite:
            return stored.package_digest == requested.package_digest
        return stored.has_program_of(requested)

    def _verify_optimizer(self, label: str, pieces: list[Piece]) -> Iterator[str]:
        stored = self.study.optimizers[label]
        requested = self.requested.optimizers[label]
        dtype = self.study.protocol.dtype
        is_same_package = stored.package_digest == requested.package_digest
        if stored.probe and (requested.fingerprint or not is_same_package):
            current = self.call(partial(probe.probe_optimizer, self.optimizers[label], stored.probe.dim, dtype))
            if not probe.probes_agree(stored.probe, current, dtype):
                yield f"the optimizer {label} has changed (a short test search gives other results)"
        elif not is_same_package:
            yield from self._replay_runs(label, pieces)
        self.study.optimizers[label] = stored._replace(
            fingerprint=_update_digests(stored.fingerprint, requested.fingerprint),
            package_digest=requested.package_digest,
            parameters=requested.parameters,
        )

    def _replay_runs(self, label: str, pieces: list[Piece]) -> Iterator[str]:
        record = self.study.optimizers[label]
        if record.fingerprint and record.package_digest:
            return  # a user's optimizer without a probe does not repeat its searches
        first_pieces = {key: piece for piece in reversed(pieces) for key in piece.problems}
        available = [key for key in self.study.problems if key in first_pieces and self._get_problem(key)]
        if not available:
            name = next(iter(first_pieces))[0]
            yield f"{label} was run by other code, and comparing the two needs one of its problems, such as {name}"
            return
        repeatable = [key for key in available if not probe.is_noisy(self.study.problems[key].samples)]
        compiled = [key for key in repeatable if key not in self.problems or self.problems[key].jit]
        # Format 1 holds no digest of a compiled objective's source, so each whose program differs is repeated too.
        unverified = [
            key
            for key in compiled
            if not (self.study.problems[key].suite or self.study.problems[key].package_digest)
            and not self._is_same_program(key)
        ]
        for key in unverified or (compiled or repeatable)[:1]:
            piece = first_pieces[key]
            job = self._plan_replay(label, key, piece)
            history = piece.arrays["history"][piece.problems.index(key), : job.kept_runs]
            is_affordable = job.compiled or is_repeatable_in_full(piece, self.study.problems[key])
            # After a restart, runs of format 1 drew other random numbers.
            to_the_end = is_affordable and not self.study.adopted_pieces and bool(record.package_digest)
            if not self.call(partial(replay.repeats_runs, job, history, to_the_end)):
                suspect = f"the optimizer {label}" + (f" or the problem {key[0]}" if unverified else "")
                yield f"{suspect} has changed (its stored runs on {key[0]} do not repeat)"
                return

    def _plan_replay(self, label: str, key: Key, piece: Piece) -> Job:
        """Return a job for the piece's first runs on one problem.

        On a CPU it has the stored shape, and so the stored rounding. An accelerator's batch can be most of the study.
        """
        protocol = self.study.protocol
        optimizers = {label: self.optimizers[label]}
        problem = self._get_problem(key)
        assert problem
        layout = next(layout for layout in self.study.layouts if label in layout.batches and key in layout.problems)
        if {self.study.platform, self.device.platform} != {"cpu"}:
            few_runs = protocol._replace(runs=min(len(piece.runs), _MAX_REPLAYED_RUNS))
            (layout,) = plan.lay_out_study(optimizers, [problem], few_runs, self.device)
        problems = {member_key: found for member_key in layout.problems if (found := self._get_problem(member_key))}
        batches = jobs_of(layout, optimizers, problems, protocol, self.objectives)
        job = next(job for job in batches if key in map(plan.key, job.problems))
        index = [plan.key(problem) for problem in job.problems].index(key)
        return dataclasses.replace(
            job, wanted=(index,), runs=range(piece.first_run - 1, piece.first_run - 1 + len(job.runs))
        )

    def _get_problem(self, key: Key) -> Problem | None:
        """Return the request's problem, or a suite's function that only the study lists."""
        record = self.study.problems.get(key)
        if key not in self.problems and record and record.suite and record.number:
            return CECProblem(record.suite, record.number, key[1])
        return self.problems.get(key)

    def _update_problem(self, key: Key) -> None:
        stored = self.study.problems[key]
        requested = self.requested.problems[key]
        fingerprint = _update_digests(stored.fingerprint, requested.fingerprint)
        self.study.problems[key] = requested._replace(fingerprint=fingerprint, samples=stored.samples)


def is_repeatable_in_full(piece: Piece, problem: ProblemRecord) -> bool:
    """Whether a piece that ran Python code can be repeated soon, exactly, and with perturbed bounds."""
    is_quick = (piece.run_seconds or 0) <= _MAX_REPLAY_SECONDS
    return is_quick and not problem.space and not probe.is_noisy(problem.samples)


def _get_first_best(piece: Piece, key: Key) -> tuple[np.ndarray, float]:
    index = piece.problems.index(key)
    return piece.arrays["x"][index, 0], float(piece.arrays["best"][index, 0])


def _explains_best_value(samples: list[ObjectiveSample], point: np.ndarray, value: float) -> bool:
    """Whether a run of the sampled objective can have ended with `value` at `point`."""
    if not probe.is_noisy(samples) or samples[0].point != point.tolist():
        return True  # `sample_objective` has reproduced the value
    lowest = min(samples[0].values)
    highest = max(samples[0].values)
    margin = _LUCKIEST_DRAW_RANGES * (highest - lowest)
    return lowest - margin <= value <= highest + margin


def _update_digests(stored: Mapping[str, str], current: Mapping[str, str]) -> dict[str, str]:
    """Return the current digests, without the paths that the study has dropped as working state."""
    return {path: digest for path, digest in current.items() if path in stored or path == BYTECODE_PATH}
