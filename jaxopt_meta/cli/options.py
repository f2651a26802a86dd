"""The options that several commands share. A group of them is a named tuple, which a command takes as one argument."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Option


def text(help: str, metavar: str = "TEXT") -> Any:
    return Option(help=help, metavar=metavar, show_default=False)


def ungrouped(command: Callable[..., None]) -> Callable[..., None]:
    """The command with each group's fields in its place, since typer knows no groups."""
    own = inspect.signature(command).parameters
    groups = {name: each.annotation for name, each in own.items() if hasattr(each.annotation, "_fields")}
    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name in own
        for parameter in (inspect.signature(groups[name]).parameters.values() if name in groups else [own[name]])
    ]

    @functools.wraps(command)
    def flat(**values: Any) -> None:
        grouped = {name: group(*map(values.pop, group._fields)) for name, group in groups.items()}
        command(**values, **grouped)

    vars(flat)["__signature__"] = inspect.Signature(parameters)
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flat


def given(*groups: NamedTuple) -> dict[str, Any]:
    """Those of their options that were set."""
    pairs = (pair for group in groups for pair in group._asdict().items())
    return {name: value for name, value in pairs if value is not None and value is not False}


Optimizers = Annotated[str, Option(help="As for bench, like peao,random or jso:label=jSO.")]
Evaluations = Annotated[int, Option(help="The candidates that each search scores.")]
Population = Annotated[int | None, Option(help="[default: it follows the budget]")]
Repeats = Annotated[int, Option(help="Times to repeat the outer splits. Several give paired tests.")]
ClassWeight = Annotated[str | None, text("balanced, to make the classes count equally.")]
Out = Annotated[Path | None, Option(help="A folder for the results. The same command resumes.  [default: in results/]")]
Classes = Annotated[str | None, text("The classes of images to keep.")]
Patches = Annotated[bool, Option("--patches", help="Crops on annotated boxes against crops elsewhere.")]
Weights = Annotated[str | None, text("Backbones' weights, instead of downloading them.", "FOLDER")]


class Network(NamedTuple):
    units: Annotated[str | None, text("A range is a value, 32-256, or a list like 32,64.", "RANGE")] = None
    epochs: Annotated[str | None, text("", "RANGE")] = None
    batch_size: Annotated[str | None, text("", "RANGE")] = None
    learning_rate: Annotated[str | None, text("", "RANGE")] = None
    dropout: Annotated[str | None, text("", "RANGE")] = None
    filters: Annotated[str | None, text("Of a CNN, or of a convolution before a sequence.", "RANGE")] = None
    solver: Annotated[str | None, text("Some of adam,sgd,rmsprop.")] = None


class SVM(NamedTuple):
    kernel: Annotated[str | None, text("The SVM's: some of rbf,linear,poly,sigmoid.")] = None
    C: Annotated[str | None, Option("--C", "--c", help="The SVM's.", metavar="RANGE")] = None
    gamma: Annotated[str | None, text("The SVM's.", "RANGE")] = None


class Labels(NamedTuple):
    """Of tables and of images."""

    positive: Annotated[str | None, text("The positive class.", "CLASS")] = None
    groups: Annotated[
        str | None, text("A column, such as the patient, whose rows stay together; or none.", "COLUMN")
    ] = None


class Columns(NamedTuple):
    target: Annotated[str | None, text("The label's column, by name or number.", "COLUMN")] = None
    ignore: Annotated[str | None, text("Columns to leave out.", "COLUMNS")] = None
    categorical: Annotated[str | None, text("Columns of numbers that stand for categories.", "COLUMNS")] = None
    keep: Annotated[str | None, text("Columns that look like ids or the label and are features.", "COLUMNS")] = None
    split: Annotated[str | None, text("time, to test on the latest rows; random, if order does not matter.")] = None
    time: Annotated[str | None, text("The column that gives the order for --split time.", "COLUMN")] = None


class Dialect(NamedTuple):
    missing: Annotated[str | None, text("Further marks of a missing value.", "TEXTS")] = None
    zero: Annotated[str | None, text("Words that mean 0 among numbers, such as none.", "TEXTS")] = None
    header: Annotated[int | None, text("The header's line, or 0 for none.", "LINE")] = None
    decimal: Annotated[str | None, text("The decimal mark.", "MARK")] = None
    sheet: Annotated[str | None, text("A workbook's sheet, by name or number.")] = None
    encoding: Annotated[str | None, text("Of a text file, such as cp1252.")] = None


class Images(NamedTuple):
    pattern: Annotated[str | None, text("Its first group is the patient in an image's name.", "REGEX")] = None
    classes: Classes = None
    patches: Patches = False


class Backbone(NamedTuple):
    fine_tune: Annotated[bool, Option("--fine-tune", help="Train the backbone's last stage too.")] = False
    components: Annotated[int | None, Option(help="Principal ones, for a head; 0 for none.  [default: 128]")] = None
    weights: Weights = None
