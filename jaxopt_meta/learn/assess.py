"""Repeating searches inside outer splits, testing their models on the rest, and fitting the final model."""

import dataclasses
import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from threadpoolctl import threadpool_limits

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.learn import metrics, model
from jaxopt_meta.learn.assessment import Assessment, Outcome
from jaxopt_meta.learn.data.dataset import Dataset, Labelled
from jaxopt_meta.learn.data.profile import ColumnProfile
from jaxopt_meta.learn.data.splits import Plan, Split
from jaxopt_meta.learn.encoding import encode_about
from jaxopt_meta.learn.identity import encode_settings
from jaxopt_meta.learn.method import ALL_FEATURES, NO_SEARCH, UNTUNED, Attempt, Entry, Method, Progress
from jaxopt_meta.learn.search import Searcher
from jaxopt_meta.learn.store import Store
from jaxopt_meta.study import files
from jaxopt_meta.study.progress import display

_BASELINES = ""  # in place of an optimizer


def assess(
    data: Labelled,
    methods: Sequence[Method],
    searchers: Sequence[Searcher],
    plan: Plan,
    out: Path | None = None,
    progress: bool = False,
    final: bool = True,
) -> Assessment:
    """Every method under every optimizer on every split. What `out` already holds is not done again.

    Without `final`, no model is saved, and no search is made for one.
    """
    for what, names in (("model", [each.name for each in methods]), ("optimizer", [each.label for each in searchers])):
        if not names or len(set(names)) < len(names):
            raise InvalidValueError(f"Name each {what} once, and at least one. These were given: {', '.join(names)}.")
    if taken := {each.label for each in searchers} & {NO_SEARCH, UNTUNED, ALL_FEATURES}:
        raise InvalidValueError(f"The label {taken.pop()!r} is a baseline's. Choose another.")
    for method in methods:
        metrics.class_weights(getattr(method, "class_weight", None), data.y, len(data.classes))
    with ExitStack() as stack:
        if out:
            stack.enter_context(files.locked(out))
        store = Store(out)
        store.begin(encode_settings(data, methods, searchers, plan), data)
        begun = -(-store.last_split // len(dataclasses.replace(plan, repeats=1).splits(data)))
        plan = dataclasses.replace(plan, repeats=max(plan.repeats, begun))
        parts = plan.splits(data)
        described = store.job.get("models", {}) | {method.name: method.describe(data) for method in methods}
        store.update(about=encode_about(data, methods[0].command, plan.describe(data)), models=described)

        stack.enter_context(threadpool_limits(1))  # the candidates take the cores
        show = stack.enter_context(display(Console(stderr=True, quiet=not progress)))
        keys = itertools.product(
            range(1, len(parts) + 1), (each.name for each in methods), (s.label for s in searchers)
        )
        tally = _Tally(show, sum(key not in store for key in keys) + (final and methods[0].searches_all_rows))
        attempts = {}
        for method in methods:
            examples = method.examples(data, show)
            attempts[method.name] = method.attempt(data, examples, parts[0], plan.seed_of(1))
            for number, split in enumerate(parts, 1):
                _split(method.attempt(data, examples, split, plan.seed_of(number)), number, searchers, store, tally)

        # Test rows play no part in the choice of the final model. One that an earlier command chose competes too.
        pairs = {(method.name, each.label): each for method in methods for each in searchers}
        earlier = [(kept["model"], kept["optimizer"])] if (kept := store.job.get("final")) else []
        winner = min(
            [*earlier, *pairs], key=lambda pair: np.mean([each.cost for each in store.searches(*pair)] or np.inf)
        )
        if winner in pairs:
            _finish(attempts[winner[0]], pairs[winner], plan.seed_of(0), store, tally, final)
        store.save_tables(assessment := store.assessment())
    return assessment


class _Tally:
    def __init__(self, show: Progress, searches: int) -> None:
        self._show, self._searches, self._begun = show, searches, 0

    def next(self) -> Progress:
        self._begun += 1
        return lambda share: self._show((self._begun - 1 + share) / self._searches)


def _split(attempt: Attempt, number: int, searchers: Sequence[Searcher], store: Store, tally: _Tally) -> None:
    name, test = attempt.method.name, attempt.split.test

    def tested(entries: Iterator[Entry]) -> list[Outcome]:
        examples = model.take(attempt.examples, test)
        return [
            Outcome(label, kind, number, test, own.probabilities(examples), own.settings)
            for label, kind, own in entries
        ]

    with store.costs(number, name) as known:
        for searcher in (each for each in searchers if (number, name, each.label) not in store):
            began = time.perf_counter()
            settings, history, unconverged = attempt.search(searcher, known, tally.next())
            seconds = time.perf_counter() - began
            if number:
                first, *others = tested(attempt.entries(searcher.label, settings))
            else:
                first, others = Outcome(searcher.label, name, 0, test, np.empty((0, 0)), settings), []
            first = dataclasses.replace(first, history=history, seconds=seconds, unconverged=unconverged)
            store.add((number, name, searcher.label), [first, *others])
    if number and (number, name, _BASELINES) not in store:
        store.add((number, name, _BASELINES), tested(attempt.baselines()))


def _finish(first: Attempt, searcher: Searcher, seed: int, store: Store, tally: _Tally, final: bool) -> None:
    """Fit the model on all rows, and save it with what the report shows. `first` is the first split's attempt."""
    method, data, searches = first.method, first.data, store.searches(first.method.name, searcher.label)
    whole = method.attempt(data, first.examples, Split(np.arange(len(data.y)), np.arange(0)), seed)
    best = min(searches, key=lambda each: each.cost)
    if final and method.searches_all_rows:
        _split(whole, 0, [searcher], store, tally)
        (best,) = store[0, method.name, searcher.label]
    ending = {"optimizer": searcher.label, "model": method.name, "settings": best.settings}
    saved = _saved(store.folder, best.settings) if store.job.get("final") == ending else None
    fitted = dataclasses.replace(saved or whole.fit(best.settings), **method.provenance(data))
    if isinstance(data, Dataset) and fitted.preparation:
        fitted = dataclasses.replace(fitted, profile=ColumnProfile.fit(data.features, data.y, fitted.preparation))
    shown = store.job["exhibits"] if saved else method.exhibits(first, searches[0].settings, fitted)
    if final and store.folder:
        fitted.save(store.folder / model.FILE)
    store.update(final=ending, exhibits=shown)


def _saved(folder: Path | None, settings: dict[str, Any]) -> model.Model | None:
    """The folder's model, unless it is missing or damaged, or a run that was then interrupted replaced it."""
    with suppress(ValueError):
        if folder and (saved := model.load_model(folder)).settings == settings:
            return saved
    return None
