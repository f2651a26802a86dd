"""The CEC functions as problems."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

import numpy as np
from jax import Array

from jaxopt_meta.core.objective import Objective
from jaxopt_meta.core.problem import Problem
from jaxopt_meta.errors import InvalidValueError, unknown, whole_number
from jaxopt_meta.problems import forms
from jaxopt_meta.problems.batched import BatchedFunctions
from jaxopt_meta.problems.definitions import SUITES, Definition


@dataclass(frozen=True)
class _Formula:
    suite: str
    number: int

    def __call__(self, columns: Array) -> Array:
        form, optimum, _ = SUITES[self.suite][self.number]
        return forms.evaluate(form, _tables(self.suite, self.number, len(columns)), columns) + optimum

    @staticmethod
    def combine(formulas: Sequence["_Formula"], dim: int, dtype: str) -> Objective:
        formula = _BatchedFormula(tuple(formulas))
        functions = _build_batched_functions(formula.formulas, dim)
        return Objective(formula, (functions.shifts.astype(dtype), functions.matrices.astype(dtype)))


@dataclass(frozen=True)
class _BatchedFormula:
    formulas: tuple[_Formula, ...]

    def __call__(self, x: Array, shifts: Array, matrices: Array) -> Array:
        optima = np.array([[SUITES[formula.suite][formula.number].optimum] for formula in self.formulas], x.dtype)
        return _build_batched_functions(self.formulas, x.shape[2]).evaluate(x, shifts, matrices) + optima


class CECProblem(Problem):
    """One function of a suite at one dimension, over [-100, 100] in each coordinate."""

    def __init__(self, suite: str, number: int, dim: int) -> None:
        functions = definitions(suite)
        number, dim = whole_number("The function number", number, 1), whole_number("dim", dim, 1)
        if number not in functions:
            raise InvalidValueError(f"{suite.upper()} has functions 1 to {len(functions)}, not {number}.")
        if dim not in functions[number].dims:
            dims = ", ".join(map(str, functions[number].dims))
            raise InvalidValueError(
                f"{suite.upper()} F{number} is not defined at dim={dim}. Its dimensions are {dims}."
            )
        self.suite, self.number = suite.lower(), number
        super().__init__(self, [(-100, 100)] * dim, name=f"{self.suite}-f{number}", optimum=functions[number].optimum)

    @property
    def shift(self) -> np.ndarray:
        """The shift vector, or a composition's first. All but CEC2017 F9 have their optimum there."""
        return _tables(self.suite, self.number, self.dim)[0].shift.copy()

    def objective(self, dtype: str) -> Objective:
        return Objective(_Formula(self.suite, self.number))


def cec2017(number: int, dim: int = 10) -> Problem:
    """Function 1 to 30 of CEC2017, numbered as in the organisers' code, which keeps F2."""
    return CECProblem("cec2017", number, dim)


def cec2022(number: int, dim: int = 10) -> Problem:
    """Function 1 to 12 of CEC2022."""
    return CECProblem("cec2022", number, dim)


def suite(name: str, dim: int = 10) -> list[Problem]:
    """Every function of "cec2017" or "cec2022" that is defined at `dim`."""
    functions = definitions(name)
    numbers = [number for number, definition in functions.items() if dim in definition.dims]
    if not numbers:
        dims = ", ".join(map(str, functions[1].dims))
        raise InvalidValueError(f"{name.upper()} is not defined at dim={dim}. Its dimensions are {dims}.")
    return [CECProblem(name, number, dim) for number in numbers]


def definitions(suite: str) -> dict[int, Definition]:
    if suite.lower() not in SUITES:
        raise InvalidValueError(unknown("suite", suite, SUITES))
    return SUITES[suite.lower()]


@functools.lru_cache(maxsize=16)
def _build_batched_functions(formulas: tuple[_Formula, ...], dim: int) -> BatchedFunctions:
    return BatchedFunctions(
        [SUITES[formula.suite][formula.number].form for formula in formulas],
        [_tables(formula.suite, formula.number, dim) for formula in formulas],
    )


@functools.cache
def _tables(suite: str, number: int, dim: int) -> list[forms.Tables]:
    prefix = f"F{number}_D{dim}_"
    with resources.files("cec_data").joinpath(f"{suite}.npz").open("rb") as file, np.load(file) as arrays:
        shifts = arrays[prefix + "shift"]
        shuffles = arrays.get(prefix + "shuffle", [None] * len(shifts))
        return [forms.Tables(*parts) for parts in zip(shifts, arrays[prefix + "matrix"], shuffles, strict=True)]
