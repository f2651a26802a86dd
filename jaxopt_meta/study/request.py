"""From what a user asks for to the jobs that are still to be done."""

import itertools
import logging
import sys
from collections import Counter
from collections.abc import Collection, Iterable
from functools import partial

from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.core.problem import Problem
from jaxopt_meta.errors import InvalidValueError, counted
from jaxopt_meta.runtime.devices import Device
from jaxopt_meta.study import describe, limits, plan, probe
from jaxopt_meta.study.jobs import Job, Objectives, jobs_of
from jaxopt_meta.study.manifest import Manifest
from jaxopt_meta.study.official import complexity
from jaxopt_meta.study.official.rules import COMPETITIONS
from jaxopt_meta.study.package_digest import compute_package_digest
from jaxopt_meta.study.protocol import schedule
from jaxopt_meta.study.records import Key, Piece, Protocol, versions
from jaxopt_meta.study.store import Store
from jaxopt_meta.study.verification import Call, Verifier, is_repeatable_in_full

_log = logging.getLogger(__name__)


class Request:
    """Optimizers x problems under one protocol. Making one refuses what cannot work, and writes nothing."""

    def __init__(
        self,
        optimizers: dict[str, Optimizer],
        problems: dict[Key, Problem],
        protocol: Protocol,
        device: Device,
        stored: bool,
        call: Call,
    ) -> None:
        self._optimizers, self._problems, self._protocol, self._device = optimizers, problems, protocol, device
        self._objectives = Objectives(protocol.dtype)
        self._package_digest = compute_package_digest() if stored else ""
        self._call = call
        self._probed: set[str] = set()
        self._has_run: set[object] = set()
        dims = Counter(dim for _, dim in problems)
        limits.check_results(len(optimizers) * len(problems) * protocol.runs, max(dims), stored)
        for dim, count in dims.items():
            for sized in (optimizer.for_dim(dim) for optimizer in optimizers.values()):
                limits.check_optimizer(sized, dim, protocol.dtype, device)
                limits.check_time(sized, dim, schedule(protocol, sized, dim).evaluations, count * protocol.runs)
        for problem in problems.values():
            problem.space.box(protocol.dtype)
            self._objectives.prepare(problem)
        self.manifest = self._describe(optimizers, problems)

    def jobs(self, store: Store | None) -> list[Job]:
        """The batches that the store lacks. It learns of the new ones, unless the request conflicts with its study."""
        study = store.manifest if store and store.manifest else self.manifest
        pieces = store.pieces if store else []
        study.replace_unused(self.manifest, pieces)
        if store:
            self._verify(study, store)
        study.extend(self.manifest)
        problems = list(self._problems.values())
        study.layouts += plan.lay_out_study(self._optimizers, problems, self._protocol, self._device, study.planned)
        self.manifest.layouts, self.manifest.complexity = study.layouts, study.complexity
        finished = {(piece.optimizer, key, piece.first_run) for piece in pieces for key in piece.problems}
        jobs = [
            job
            for layout in study.layouts
            for job in jobs_of(layout, self._optimizers, self._problems, self._protocol, self._objectives, finished)
        ]
        if store and jobs:
            self._check_origin(study, jobs, store)
        if store:
            self._add_probes(study, pieces)
            if pieces:
                study.forget_state(self._describe(self._optimizers, self._problems))  # verification ran users' code
                self._print_reused_runs(store)
            store.save_manifest(study)
        return jobs

    def keep(self, piece: Piece, store: Store) -> None:
        """Save a piece. Users' code has now run, so its working state is known before a kill can lose that."""
        if not self._has_run.issuperset(names := [piece.optimizer, *piece.problems]):
            self._has_run.update(names)
            self._forget_state(store, [piece.optimizer], piece.problems)
        store.add(piece)
        self._add_samples(piece, store)
        if store.manifest and self._add_probes(store.manifest, [piece]):
            store.save_manifest(store.manifest)

    def forget_state(self, store: Store) -> None:
        """Call once users' code has run."""
        self._forget_state(store, self._optimizers, self._problems)

    def measure_complexity(self, store: Store | None, skipping: Collection[str]) -> None:
        """Add the measures that the study lacks. Call it when no job is running."""
        suite, measures = self._protocol.official, self.manifest.complexity
        assert suite
        dims = [dim for dim in COMPETITIONS[suite].timed_dims if any(key[1] == dim for key in self._problems)]
        for (label, optimizer), dim in itertools.product(self._optimizers.items(), dims):
            if label not in skipping and not any((known.optimizer, known.dim) == (label, dim) for known in measures):
                measures.append(complexity.measure(label, optimizer, suite, dim))
                if store and store.manifest:
                    self.forget_state(store)
                    store.save_manifest(store.manifest)

    def _verify(self, study: Manifest, store: Store) -> None:
        """Refuse the request if its settings, its source or its behaviour differ from the study's."""
        differences = list(study.differences(self.manifest)) or list(self._create_verifier(study, store).find_changes())
        if differences:
            raise InvalidValueError(
                f"{store.folder} holds a different study: {'; '.join(differences[:5])}. "
                "Repeat its settings, or choose another folder."
            )

    def _create_verifier(self, study: Manifest, store: Store) -> Verifier:
        return Verifier(
            study,
            self.manifest,
            store.pieces,
            self._optimizers,
            self._problems,
            self._objectives,
            self._device,
            self._call,
        )

    def _add_probes(self, study: Manifest, pieces: Iterable[Piece]) -> bool:
        """Probe users' optimizers, and those whose `pieces` cannot be repeated in full. Return whether any was."""
        dims = {
            label: min(dim for _, dim in self._problems)
            for label in self._optimizers
            if study.optimizers[label].fingerprint
        }
        for piece in pieces:
            record = study.problems[piece.problems[0]]
            is_python = piece.problems[0] in self._problems and not self._problems[piece.problems[0]].jit
            if piece.optimizer in self._optimizers and is_python and not is_repeatable_in_full(piece, record):
                dims.setdefault(piece.optimizer, piece.problems[0][1])
        labels = [label for label in dims if label not in self._probed and study.optimizers[label].probe is None]
        for label in labels:
            found = self._call(partial(probe.probe_twice, self._optimizers[label], dims[label], self._protocol.dtype))
            study.optimizers[label] = study.optimizers[label]._replace(probe=found)
        self._probed.update(labels)
        return bool(labels)

    def _add_samples(self, piece: Piece, store: Store) -> None:
        """Record the values of each Python objective whose first piece this is."""
        study = store.manifest
        assert study
        for key in piece.problems:
            if not (self._problems[key].jit or study.problems[key].samples):
                samples = self._create_verifier(study, store).sample_objective(key, piece)
                study.problems[key] = study.problems[key]._replace(samples=samples)
                study.forget_state(self._describe([], [key]))
                store.save_manifest(study)

    def _print_reused_runs(self, store: Store) -> None:
        run_count = sum(
            len(piece.runs)
            for piece in store.pieces
            for key in piece.problems
            if piece.optimizer in self._optimizers and key in self._problems
        )
        print(f"Reusing {counted(run_count, 'run')} from {store.folder}", file=sys.stderr)

    def _forget_state(self, store: Store, labels: Iterable[str], keys: Iterable[Key]) -> None:
        assert store.manifest
        if store.manifest.forget_state(self._describe(labels, keys)):
            store.save_manifest(store.manifest)

    def _describe(self, labels: Iterable[str], keys: Iterable[Key]) -> Manifest:
        return Manifest(
            self._protocol,
            self._device.platform,
            {"device": self._device.name} | versions(),
            {label: describe.optimizer_record(self._optimizers[label], self._package_digest) for label in labels},
            {key: describe.problem_record(self._problems[key], self._objectives, self._package_digest) for key in keys},
        )

    def _check_origin(self, study: Manifest, jobs: list[Job], store: Store) -> None:
        if study.platform != self._device.platform:
            raise InvalidValueError(
                f"{store.folder} holds a study that is cut for a {study.platform}, and this is a "
                f"{self._device.platform}. Go on with it on a {study.platform}, or choose another folder."
            )
        job = max(jobs, key=lambda job: job.memory)
        batch = len(job.owners) * len(job.runs)
        limits.check_memory(job.optimizer, job.group[0].dim, batch, self._protocol.dtype, self._device)
        now = self.manifest.origin
        if changes := [f"{name} {old}, now {now[name]}" for name, old in study.origin.items() if now[name] != old]:
            _log.warning("The study began with %s. New runs may round differently.", "; ".join(changes))
