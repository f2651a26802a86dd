"""The optimizer protocol."""

import dataclasses
import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxopt_meta.core.host_adapter import adapt_methods
from jaxopt_meta.core.user_code import is_builtin_class
from jaxopt_meta.errors import (
    InputError,
    InvalidTypeError,
    InvalidValueError,
    MissingMethodError,
    real_number,
    unknown,
    whole_number,
)
from jaxopt_meta.numerics.random import Random


class Population(NamedTuple):
    x: Array  # (n, dim)
    f: Array  # (n,)


class Context(NamedTuple):
    """What the loop knows about one run."""

    random: Random
    low: Array  # (dim,)
    high: Array  # (dim,)
    best: Array  # (dim,), the best point evaluated so far
    best_value: Array
    t: Array  # this iteration, from 1, as a float; under an evaluation budget it follows the evaluations spent
    T: Array  # the iteration at which the budget ends
    spent: Array  # evaluations
    budget: Array  # the most evaluations that the run can spend
    block: Array  # which of the phase's repeats this is, from 0

    @property
    def progress(self) -> Array:
        """t / T, and exactly 1 at the end. XLA would multiply by 1 / T and miss it."""
        return jnp.where(self.t < self.T, self.t / self.T, 1)

    @property
    def elapsed(self) -> Array:
        """(t - 1) / T, the schedule of programs that count from 0."""
        return (self.t - 1) / self.T

    def in_box(self, unit: ArrayLike) -> Array:
        """Map values in [0, 1] onto the box."""
        return self.low + unit * (self.high - self.low)

    def in_unit_cube(self, x: Array) -> Array:
        """The reverse. A fixed coordinate maps to 0."""
        return (x - self.low) / (self.high - self.low + (self.high == self.low))


class Proposal(NamedTuple):
    """What an ask returns."""

    x: Any  # (rows, dim); the loop clips it to the box
    state: Any
    mask: Any = None  # (rows,), the rows to evaluate and charge; None for all


class Phase(NamedTuple):
    """One batch of an iteration."""

    ask: Callable[[Any, Context], Proposal]
    tell: Callable[[Any, Population, Context], Any]
    rows: int
    repeats: int = 1  # times in a row, with `Context.block` counting
    every: int = 1  # only in iterations that are a multiple of this


@dataclass_transform(frozen_default=True, kw_only_default=True)
class _Parameters:
    """Makes each subclass a frozen dataclass and a pytree, whose float fields are traced and the others static."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        # A new default for an inherited parameter counts even without an annotation.
        inherited = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
        overridden = {field.name: field.type for field in inherited if field.name in vars(cls)}
        cls.__annotations__ = overridden | inspect.get_annotations(cls)
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)

        @functools.cache  # on first use: a class that is sent to another process gets its fields after this has run
        def names() -> tuple[list[str], list[str]]:
            fields = dataclasses.fields(cls)
            traced = [field.name for field in fields if field.type in (float, "float")]
            return [field.name for field in fields if field.name not in traced], traced

        def flatten(value: Any) -> tuple[list[Any], tuple[Any, ...]]:
            static, traced = names()
            return [getattr(value, name) for name in traced], tuple(getattr(value, name) for name in static)

        def unflatten(fixed: tuple[Any, ...], leaves: Any) -> Any:
            value = object.__new__(cls)  # skips the checks, which tracers would fail
            vars(value).update(zip(itertools.chain(*names()), (*fixed, *leaves), strict=True))
            return value

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    def __new__(cls, **parameters: Any) -> Self:
        for name in parameters:
            if name not in cls.__dataclass_fields__:
                raise InvalidTypeError(unknown(f"{cls.__name__} parameter", name, cls.defaults()))
        return super().__new__(cls)

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """The parameters that users may set."""
        return {field.name: field.default for field in dataclasses.fields(cls) if not field.name.startswith("_")}


class Optimizer(_Parameters):
    """An immutable set of parameters, with pure methods written for one run over the whole population.

    A subclass declares its parameters as annotated attributes and writes `ask` and `tell`, or `phases` if an iteration
    needs several batches. It never calls the objective. Float parameters are traced, so a sweep compiles once.
    """

    population: int | None = None  # None takes `default_population`

    default_population: ClassVar[int] = 30
    population_rule: ClassVar[str] = ""  # for people to read, if `for_dim` sets the default instead
    least_population: ClassVar[int] = 1
    shares: ClassVar[tuple[str, ...]] = ()  # the parameters that must be from 0 to 1
    positives: ClassVar[tuple[str, ...]] = ()  # and those that must be above 0
    # Programs that evaluate at the top of their loop spend their first iteration on the initial population.
    start_is_an_iteration: ClassVar[bool] = False
    host: ClassVar[bool] = False  # True for plain Python methods, which are called run by run with NumPy arrays
    # True if multiplying the objective by a positive constant cannot change the search. It is not inherited: built-in
    # classes have it unless they set it to False, and users' classes only if they set it to True.
    scale_invariant: ClassVar[bool]
    caveat: ClassVar[str] = ""  # doubt about the source, shown wherever the optimizer is listed

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if is_builtin_class(cls) and not cls.host:
            adapt_methods(cls)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, name = getattr(self, field.name), f"{type(self).__name__}'s {field.name}"
            if field.name == "population" and value is not None:
                value = whole_number(name, value, self.least_population)
            elif field.type in (int, "int"):
                value = whole_number(name, value, 0)
            elif field.type in (float, "float"):
                value = real_number(name, value)
            elif field.type in (bool, "bool") and not isinstance(value, bool):
                raise InvalidTypeError(f"{name} must be true or false, not {value!r}.")
            if field.name in self.shares and not 0 <= value <= 1:
                raise InvalidValueError(f"{name} must be from 0 to 1, not {value}.")
            if field.name in self.positives and value <= 0:
                raise InvalidValueError(f"{name} must be above 0, not {value}.")
            object.__setattr__(self, field.name, value)
        try:
            self.check()
        except InputError:
            raise
        except ValueError as error:
            raise InvalidValueError(str(error)) from error
        except TypeError as error:
            raise InvalidTypeError(str(error)) from error

    def check(self) -> None:
        """Raise ValueError for parameters that the algorithm cannot use."""

    def for_dim(self, dim: int) -> Self:
        """This optimizer with the defaults that depend on the dimension filled in. It may refuse the dimension."""
        return self

    def seconds(self, dim: int, evaluations: int) -> float:
        """Roughly its own time in one run, if that can be long enough for a budget to be refused."""
        return 0.0

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def size(self) -> int:
        """The number of individuals."""
        return self.population or self.default_population

    @property
    def cost(self) -> int:
        """The evaluations that every iteration spends, which turns an evaluation budget into T."""
        return self.size

    @property
    def widest(self) -> int:
        """The most rows in any of its batches."""
        return max(self.size, *(phase.rows for phase in self.phases()))

    @property
    def footprint(self) -> int:
        """The rows, of population and candidates, that a run typically has in use. It decides the runs in a batch."""
        return self.size + max(phase.rows for phase in self.phases())

    @property
    def staged(self) -> bool:
        """Whether a run goes through stages, between which shapes may change and Python code may run.

        The state then has a boolean field `waiting`. A run that sets it pauses until all others in its batch have too,
        and goes on under `successor()`, from that one's `restart`. Iterations count as `size` evaluations each.
        """
        return False

    def successor(self) -> Self:
        return self

    def list_stages(self, dim: int, evaluations: int) -> list[Self]:
        """Return this stage and the successors that a run is likely to reach. They are compiled in the background."""
        return [self]

    def restart(self, state: Any, ctx: Context) -> Any:
        """Return the first state of this stage from the last of the one before, in NumPy. See also core/stages.py."""
        raise MissingMethodError(f"{type(self).__name__} needs a restart method.")

    def members(self, state: Any, ctx: Context) -> Any:
        """The (n, dim) population whose diversity is recorded, in NumPy: the state's first such array, or None."""
        shape = self.size, len(ctx.low)
        return next((leaf for leaf in jax.tree.leaves(state) if getattr(leaf, "shape", None) == shape), None)

    def phases(self) -> tuple[Phase, ...]:
        return (Phase(self.ask, self.tell, self.size),)

    def init(self, start: Population, ctx: Context) -> Any:
        """The first state, from the evaluated initial population. It may be any pytree of arrays."""
        return start

    def ask(self, state: Any, ctx: Context) -> Proposal:
        raise MissingMethodError(f"{type(self).__name__} needs an ask method.")

    def tell(self, state: Any, trial: Population, ctx: Context) -> Any:
        """The next state. `trial` holds the clipped candidates; those not evaluated, or not finite, are worth +inf."""
        raise MissingMethodError(f"{type(self).__name__} needs a tell method.")
