"""A study's protocol from users' arguments, and what it means for one optimizer."""

import dataclasses
from collections.abc import Sequence

from jaxopt_meta.core.budget import Budget, ResolvedBudget
from jaxopt_meta.core.optimizer import Optimizer
from jaxopt_meta.core.problem import Problem
from jaxopt_meta.errors import InvalidValueError, whole_number
from jaxopt_meta.problems.cec import CECProblem
from jaxopt_meta.runtime.compilation import check_dtype
from jaxopt_meta.study.official.rules import COMPETITIONS
from jaxopt_meta.study.records import Protocol


def checked(runs: int, evaluations: int | None, iterations: int | None, seed: int, dtype: str) -> Protocol:
    runs, seed, budget = whole_number("runs", runs, 1), whole_number("seed", seed, 0), Budget(evaluations, iterations)
    return Protocol(runs, budget.evaluations, budget.iterations, seed=seed, dtype=check_dtype(dtype))


def competition_of(problems: Sequence[Problem], protocol: Protocol) -> str:
    """The competition whose rules can apply to these problems, given the rest of the protocol."""
    if protocol.evaluations or protocol.iterations:
        raise InvalidValueError("The official rules set the budget. Leave out evaluations and iterations.")
    if protocol.dtype != "float64":
        raise InvalidValueError(
            "The official rules count errors down to 1e-8, which float32 cannot resolve. Use float64."
        )
    suite, *others = {problem.suite if isinstance(problem, CECProblem) else None for problem in problems}
    if suite is None or others:
        raise InvalidValueError(
            "The official rules are for the functions of one suite, cec2017 or cec2022, and no others."
        )
    for problem in problems:
        if problem.dim not in COMPETITIONS[suite].budgets:
            dims = ", ".join(map(str, COMPETITIONS[suite].budgets))
            raise InvalidValueError(f"The official rules of {suite.upper()} are for dim {dims}, not {problem.dim}.")
    return suite


def schedule(protocol: Protocol, optimizer: Optimizer, dim: int) -> ResolvedBudget:
    if protocol.official is None:
        return Budget(protocol.evaluations, protocol.iterations).schedule(optimizer, dim)
    competition = COMPETITIONS[protocol.official]
    budget = competition.budgets[dim]
    return dataclasses.replace(
        Budget(budget).schedule(optimizer, dim), checkpoints=competition.checkpoints(dim, budget)
    )
