import dataclasses
import pickle

import pytest

from jaxopt_meta.optimizers import CMAES, HGSO, PEAO, SHO, Camel
from jaxopt_meta.optimizers.registry import resolve


@pytest.mark.parametrize(
    ("spec", "label", "optimizer"),
    [
        ("PEAO", "peao", PEAO(population=20)),
        (" Peao : Groups=4:levy=False", "peao:groups=4:levy=false", PEAO(population=20, groups=4, levy=False)),
        ("peao:population=8", "peao:population=8", PEAO(population=8)),
        ("CMA-ES:sigma=1e-1", "cmaes:sigma=0.1", CMAES(population=20, sigma=0.1)),
        ("peao:Label=PEAO 4:groups=4", "PEAO 4", PEAO(population=20, groups=4)),
        ("Camel", "ca", Camel(population=20)),
        (PEAO(groups=4), "peao:groups=4", PEAO(population=20, groups=4)),
        (PEAO(population=50), "peao:population=50", PEAO(population=50)),
        ("jaxopt_meta.optimizers:PEAO:groups=5", "peao:groups=5", PEAO(population=20, groups=5)),
    ],
)
def test_specs(spec, label, optimizer):
    assert resolve(spec, 20) == (label, optimizer)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("paeo", "Did you mean 'peao'"),
        ("peao:group=4", "Did you mean 'groups'"),
        ("peao:groups", "Cannot read the parameter 'groups'"),
        ("peao:groups=2.5", "groups must be a whole number"),
        ("peao:groups=0", "groups must be above 0"),
        ("peao:groups=40", "too small for 40 groups"),
        ("peao:levy=2", "levy must be true or false"),
        ("sca:amplitude=nan", "amplitude must be finite"),
        ("de:crossover=90", "crossover must be from 0 to 1"),
        ("./mine.py:Mine", "Write module:Class"),
        ("dohho:w=0.7", "outer_loop=false"),
        ("no_such_module:Mine", "Cannot load no_such_module:Mine"),
        ("json:JSONDecoder", "no subclass of jaxopt_meta.Optimizer"),
        (PEAO, "an instance such as"),
    ],
)
def test_mistakes_are_named(spec, message):
    with pytest.raises((ValueError, TypeError), match=message):
        resolve(spec)


def test_populations_that_do_not_divide_are_refused():
    with pytest.raises(ValueError, match="multiple of its 5 groups"):
        HGSO(population=12)
    with pytest.raises(ValueError, match="must be even"):
        SHO(population=13)


def test_a_subclass_may_change_a_default_without_annotating_it():
    class Eager(PEAO):
        concentration = 0.8
        population = 20

    assert (Eager().concentration, Eager().size, Eager(concentration=0.3).concentration) == (0.8, 20, 0.3)


def test_optimizers_are_immutable_values():
    assert len({PEAO(concentration=1), PEAO(concentration=1.0), pickle.loads(pickle.dumps(PEAO(concentration=1)))}) == 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        PEAO().groups = 3
