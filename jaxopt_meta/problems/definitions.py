"""What each function of CEC2017 and CEC2022 is made of, numbered as in the organisers' code."""

from typing import NamedTuple

from jaxopt_meta.problems import base as g
from jaxopt_meta.problems.forms import Composition, Form, Hybrid, Simple


class Definition(NamedTuple):
    form: Form
    optimum: float
    dims: tuple[int, ...]


def _composition(
    components: tuple[g.Base | Simple | Hybrid, ...],
    sigmas: tuple[float, ...],
    scales: tuple[float, ...],
    biases: tuple[float, ...] = (0, 100, 200, 300, 400, 500),
) -> Composition:
    forms = tuple(part if isinstance(part, Simple | Hybrid) else Simple(part) for part in components)
    return Composition(forms, sigmas, scales, biases[: len(forms)])


_H15 = Hybrid((2, 2, 3, 3), (g.cigar, g.hgbat, g.rastrigin, g.rosenbrock))
_H16 = Hybrid((2, 2, 3, 3), (g.schaffer6, g.hgbat, g.rosenbrock, g.schwefel))
_H17 = Hybrid((1, 2, 2, 2, 3), (g.katsuura, g.ackley, g.grierosen, g.schwefel, g.rastrigin))
_H18 = Hybrid((2, 2, 2, 2, 2), (g.elliptic, g.ackley, g.rastrigin, g.hgbat, g.discus))
_H19 = Hybrid((2, 2, 2, 2, 2), (g.cigar, g.rastrigin, g.grierosen, g.weierstrass, g.schaffer6))

# Parts that the two suites share.
_SIX_GROUPS = (g.hgbat, g.katsuura, g.ackley, g.rastrigin, g.schwefel, g.schaffer7)
_FIVE_PEAKS = (g.schaffer6, g.schwefel, g.griewank, g.rosenbrock, g.rastrigin)
_FIVE_SCALES = (5e-4, 1, 10, 1, 10)
_SIX_PEAKS = (g.hgbat, g.rastrigin, g.schwefel, g.cigar, g.elliptic, g.schaffer6)
_SIX_SCALES = (10, 10, 2.5, 1e-26, 1e-6, 5e-4)

_FORMS_2017: dict[int, Form] = {
    1: Simple(g.cigar),
    2: Simple(g.powers),
    3: Simple(g.zakharov),
    4: Simple(g.rosenbrock),
    5: Simple(g.rastrigin),
    6: Simple(g.schaffer7, rotated=False),
    7: Simple(g.lunacek),
    8: Simple(g.rastrigin),  # "non-continuous" in name only: the reference overwrites its rounding
    9: Simple(g.levy17),
    10: Simple(g.schwefel),
    11: Hybrid((2, 4, 4), (g.zakharov, g.rosenbrock, g.rastrigin)),
    12: Hybrid((3, 3, 4), (g.elliptic, g.schwefel, g.cigar)),
    13: Hybrid((3, 3, 4), (g.cigar, g.rosenbrock, g.lunacek)),
    14: Hybrid((2, 2, 2, 4), (g.elliptic, g.ackley, g.schaffer7, g.rastrigin)),
    15: _H15,
    16: _H16,
    17: _H17,
    18: _H18,
    19: _H19,
    20: Hybrid((1, 1, 2, 2, 2, 2), _SIX_GROUPS),
    21: _composition((g.rosenbrock, g.elliptic, g.rastrigin), (10, 20, 30), (1, 1e-6, 1)),
    22: _composition((g.rastrigin, g.griewank, g.schwefel), (10, 20, 30), (1, 10, 1)),
    23: _composition((g.rosenbrock, g.ackley, g.schwefel, g.rastrigin), (10, 20, 30, 40), (1, 10, 1, 1)),
    24: _composition((g.ackley, g.elliptic, g.griewank, g.rastrigin), (10, 20, 30, 40), (10, 1e-6, 10, 1)),
    25: _composition(
        (g.rastrigin, g.happycat, g.ackley, g.discus, g.rosenbrock), (10, 20, 30, 40, 50), (10, 1, 10, 1e-6, 1)
    ),
    26: _composition(_FIVE_PEAKS, (10, 20, 20, 30, 40), _FIVE_SCALES),
    27: _composition(_SIX_PEAKS, (10, 20, 30, 40, 50, 60), _SIX_SCALES),
    28: _composition(
        (g.ackley, g.griewank, g.discus, g.rosenbrock, g.happycat, g.schaffer6),
        (10, 20, 30, 40, 50, 60),
        (10, 10, 1e-6, 1, 1, 5e-4),
    ),
    29: _composition((_H15, _H16, _H17), (10, 30, 50), (1, 1, 1)),
    30: _composition((_H15, _H18, _H19), (10, 30, 50), (1, 1, 1)),
}

_FORMS_2022: dict[int, Form] = {
    1: Simple(g.zakharov),
    2: Simple(g.rosenbrock),
    3: Simple(g.schaffer7, rotated=False),
    4: Simple(g.rastrigin),
    5: Simple(g.levy22),
    6: Hybrid((4, 4, 2), (g.cigar, g.hgbat, g.rastrigin)),
    7: Hybrid((1, 2, 2, 2, 1, 2), _SIX_GROUPS),
    8: Hybrid((3, 2, 2, 1, 2), (g.katsuura, g.happycat, g.grierosen, g.schwefel, g.ackley)),
    9: _composition(
        (g.rosenbrock, g.elliptic, g.cigar, g.discus, Simple(g.elliptic, rotated=False)),
        (10, 20, 30, 40, 50),
        (1, 1e-6, 1e-26, 1e-6, 1e-6),
        (0, 200, 300, 100, 400),
    ),
    10: _composition((Simple(g.schwefel, rotated=False), g.rastrigin, g.hgbat), (20, 10, 10), (1, 1, 1), (0, 200, 100)),
    11: _composition(_FIVE_PEAKS, (20, 20, 30, 30, 20), _FIVE_SCALES, (0, 200, 300, 400, 200)),
    12: _composition(_SIX_PEAKS, (10, 20, 30, 40, 50, 60), _SIX_SCALES, (0, 300, 500, 100, 400, 200)),
}
_OPTIMA_2022 = (300, 400, 600, 800, 900, 1800, 2000, 2200, 2300, 2400, 2600, 2700)


def _dims_2017(number: int) -> tuple[int, ...]:
    if number == 20:
        return (10, 20, 30, 50, 100)
    return (10, 30, 50, 100) if 11 <= number <= 19 or number >= 29 else (2, 10, 20, 30, 50, 100)


SUITES: dict[str, dict[int, Definition]] = {
    "cec2017": {number: Definition(form, 100.0 * number, _dims_2017(number)) for number, form in _FORMS_2017.items()},
    "cec2022": {
        number: Definition(form, float(optimum), (10, 20) if isinstance(form, Hybrid) else (2, 10, 20))
        for (number, form), optimum in zip(_FORMS_2022.items(), _OPTIMA_2022, strict=True)
    },
}


def described(suite: str, number: int) -> str:
    """Such as "hybrid of Zakharov, Rosenbrock, Rastrigin"."""
    form = SUITES[suite][number].form
    if isinstance(form, Simple):
        return _name(form) + ", not rotated" * (not form.rotated)
    parts = map(Simple, form.functions) if isinstance(form, Hybrid) else form.components
    return f"{type(form).__name__.lower()} of {', '.join(map(_name, parts))}"


def _name(form: Simple | Hybrid) -> str:
    return "a hybrid" if isinstance(form, Hybrid) else g.TITLES.get(form.function, form.function.__name__.title())
