"""The runs in one result file, checked against the rules and repaired where the file itself shows how."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.study.official.numbers import is_numbering, read_numbers
from jaxopt_meta.study.official.rules import FLOOR, Competition

FETERM_REPAIR = "an FEterm that contradicts its run's errors was derived from them, as the organisers do"
HISTORY_REPAIR = "an error that rises was replaced by the lowest so far"
REPAIRS = (FETERM_REPAIR, HISTORY_REPAIR)
_BUDGET_SLACK = 1.01  # an entry may count its whole last generation
_INT32_MAX = 2**31 - 1  # the initial best value of some programs
_ROUNDING = 1e-6  # relative; many files keep only six or seven digits


class Runs(NamedTuple):
    errors: np.ndarray  # (runs, checkpoints), 0 once solved
    evaluations: np.ndarray  # (runs,)
    repairs: set[str]


def read_runs(path: Path, competition: Competition, dim: int) -> Runs:
    checkpoints = np.array(competition.checkpoints(dim, competition.budgets[dim]))
    table = _read_table(path, len(checkpoints), competition.has_feterm)
    recorded = table[: len(checkpoints)].T
    if recorded.min() < -FLOOR:
        raise InvalidValueError(f"{path} holds {recorded.min():g}, and an error cannot be negative.")
    recorded = np.where(recorded <= FLOOR, 0, recorded)
    is_placeholder = np.isclose(recorded[:, 0], _INT32_MAX, rtol=1e-8) & (recorded[:, 1] > recorded[:, 0])
    recorded[is_placeholder, 0] = np.inf
    errors = np.minimum.accumulate(recorded, axis=1)

    # Without FEterm, all that is known of a solved run is the checkpoint by which it was solved.
    end_indices = np.where(errors[:, -1] == 0, (errors == 0).argmax(axis=1), len(checkpoints) - 1)
    evaluations = checkpoints[end_indices]
    repairs = set()
    if competition.has_feterm:
        is_valid = _validate_feterm(path, table[-1], errors, checkpoints, end_indices)
        # The organisers take the checkpoint's count with base 10, the formula of D = 10, at both dimensions.
        derived = np.ceil(10 ** (end_indices / 5 - 3) * checkpoints[-1] - 1e-6)
        evaluations = np.where(is_valid, table[-1], derived)
        if (evaluations != table[-1]).any():
            repairs.add(FETERM_REPAIR)

    rises = recorded > errors * (1 + _ROUNDING)
    if rises[:, -1].any():
        run = rises[:, -1].argmax()
        raise InvalidValueError(
            f"{path}: run {run + 1} ends at the error {recorded[run, -1]:g} after reaching {errors[run, -1]:g}. "
            "Give the best error so far at each checkpoint, from the first to the last."
        )
    if rises.any():
        repairs.add(HISTORY_REPAIR)
    return Runs(errors, evaluations.astype(np.int64), repairs)


def _read_table(path: Path, checkpoint_count: int, has_feterm: bool) -> np.ndarray:
    """Return a column for each run, without the columns that label the rows or average the runs."""
    table = read_numbers(path)
    height = checkpoint_count + has_feterm
    if table.shape[1] > 1 and is_numbering(table[:, 0].tolist()):
        table = table[:, 1:]
    if len(table) != height and table.shape[1] == height:  # a run per row
        table = table.T
    if len(table) != height:
        raise InvalidValueError(
            f"{path} has {len(table)} rows of numbers, and a result file of this suite has {height}."
        )
    rows = table[:checkpoint_count]
    is_label = (rows[1:] > rows[:-1]).all(axis=0)  # counts, fractions or percentages of the budget
    table = table[:, is_label.argmin() :]
    rows = rows[:, is_label.argmin() :]
    is_varied = rows.shape[1] > 2 and (rows[:, 1:-1] != rows[:, :1]).any(axis=1).all()
    if is_varied and np.allclose(rows[:, -1], rows[:, :-1].mean(axis=1), rtol=_ROUNDING, atol=0):
        table = table[:, :-1]
    return table


def _validate_feterm(
    path: Path, feterm: np.ndarray, errors: np.ndarray, checkpoints: np.ndarray, end_indices: np.ndarray
) -> np.ndarray:
    """Return whether each run's FEterm is consistent with its errors.

    A solved run's may lie after its checkpoint, as when a file rounds small errors to 0, and an unsolved run may have
    stopped early.
    """
    budget = checkpoints[-1]
    is_count = (feterm >= 1) & (feterm <= _BUDGET_SLACK * budget) & (feterm == np.floor(feterm))
    if not is_count.all():
        raise InvalidValueError(
            f"{path} must end with a row of evaluation counts (FEterm) up to {budget}, not {feterm[~is_count][0]:g}."
        )
    first_final_indices = (errors == errors[:, -1:]).argmax(axis=1)
    last_improved_after = np.concatenate([[0], checkpoints])[first_final_indices]
    is_too_early = feterm < last_improved_after
    is_checkpoint_index = feterm.max() <= len(checkpoints) + 1
    ignores_success = (feterm >= budget) & (end_indices < len(checkpoints) - 1)
    return ~(is_too_early | is_checkpoint_index | ignores_success)
