"""Which column is the label, its classes, and which of two is positive."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from jaxopt_meta.errors import InvalidValueError
from jaxopt_meta.learn.data import names as naming
from jaxopt_meta.learn.data.cells import fold_text
from jaxopt_meta.learn.data.table import Table

_MOST_CLASSES = 20
_ILL = r"malign\w*|tumou?r|cancer(ous)?|recurrence.events|case|diseased?|sick|abnormal"
_WELL = r"benign\w*|normal|healthy|control|no.recurrence.events"
_YES = re.compile(rf"{_ILL}|yes|y|true|1|\+|pos|(tested.)?positive|present|presence|recurren\w+|relapsed?|dead|died")
_NO = re.compile(rf"{_WELL}|no|false|0|-1|-|neg|(tested.)?negative|absent|absence|alive|none|(no|non|not)[ _-].*")
_PAIRS = {("b", "m"), ("2", "4"), ("f", "t")}  # too short to mean anything alone; 2 and 4 are WBC's codes
_WDBC_COUNTS = [212, 357]
_SEXES = {"m", "f", "male", "female"}


def find_label(table: Table, excluded: Collection[int]) -> tuple[int, str]:
    """The label's column, and the reason for choosing it."""
    columns = [i for i in np.flatnonzero(table.present.any(axis=0)).tolist() if i not in excluded]
    levels, textual = table.levels, table.textual
    few = [i for i in columns if 2 <= levels[i] <= min(_MOST_CLASSES, len(table.rows) - 1)]
    named = [i for i in columns if naming.LABEL.fullmatch(table.plain_names[i])]
    worded = [i for i in few if textual[i] and _are_diagnoses(table.categories(i).categories.tolist())]
    if candidates := sorted({*named, *worded}):
        if len(candidates) == 1:
            candidates += _find_rivals(table, candidates[0], few)
        if len(candidates) == 1:
            return candidates[0], "by its name" if named else "by its classes"
    elif few:
        if few[-1] == columns[-1] in table.grid.nominal and table.grid.label_last:
            return few[-1], "the last attribute"
        hinted = [i for i in few if naming.MAYBE_LABEL.fullmatch(table.plain_names[i])]
        candidates = [i for i in few if textual[i] or levels[i] <= 5 or i == columns[-1] or i in hinted]
        if len(candidates) == 1 and (only := candidates[0]) in (columns[0], columns[-1], *hinted):
            is_sex = table.plain_names[only] in ("sex", "gender") or set(table.categories(only).categories) <= _SEXES
            if not is_sex:
                return only, "the only column with few values"
        candidates = sorted(candidates or few, key=lambda i: (i not in hinted, i != columns[-1]))
    if not candidates:
        raise InvalidValueError(
            f"No column of {table.name} looks like a label: a few classes, with one sample per row. "
            "Name it with --target, or transpose the table if its samples are columns."
        )
    choices = naming.listed(table.names[i] if table.headed else i + 1 for i in candidates)
    raise InvalidValueError(
        f"The label of {table.name} is not certain. Name its column with --target; candidates: {choices}."
    )


def _find_rivals(table: Table, label: int, columns: list[int]) -> list[int]:
    """Return those of `columns` that are as likely to be the label: a diagnosis or a class is often a feature."""
    name = table.plain_names[label]
    if re.search("label|target", name):
        return []
    lists_diseases = name == "diagnosis" and table.levels[label] > 2
    rivals = []
    for column in columns:
        if column == label or table.levels[column] > 5:
            continue
        values = table.categories(column).categories.tolist()
        is_flag = len(values) == 2 and any(map(_YES.fullmatch, values)) and any(map(_NO.fullmatch, values))
        is_sex = table.plain_names[column] in ("sex", "gender")
        if naming.EVENT.fullmatch(table.plain_names[column]) or (lists_diseases and is_flag and not is_sex):
            rivals.append(column)
    return rivals


def read_classes(table: Table, column: int, declared: bool) -> tuple[dict[str, str], np.ndarray]:
    """The commonest spelling of each class, by its folded one, and each row's class; -1 where it has none."""
    values, text = table.categories(column), table.text(column)
    class_words = ["none", "-"] if "+" in values.categories else ["none"]
    unlabelled = table.placeholders[:, column] & ~values.isin(class_words)
    values = pd.Categorical.from_codes(np.where(unlabelled, -1, values.codes), values.categories)
    values = values.remove_unused_categories()
    where, count = f"The label, column {table.option(column)} of {table.name},", len(values.categories)
    if count < 2:
        held = f"only the class {text[values.codes.argmax()]!r}" if count else "no values"
        raise InvalidValueError(f"{where} has {held}. Two classes are needed: add rows, or name another with --target.")
    most = _MOST_CLASSES if table.whole[column] else np.inf if table.textual[column] else 5
    if (count > most and not declared) or count > max((values.codes >= 0).sum() / 2, 3):
        raise InvalidValueError(
            f"{where} has {count:,} different values, so it looks continuous or like an id. "
            "Group its values into classes, or name another with --target."
        )
    numbers = table.numbers[:, column]
    is_word = np.isnan(numbers) & (values.codes >= 0)
    # Beside the class 0, or in a few rows, a word may stand for a missing label.
    has_two_zeros = not table.textual[column] and "0" in values.categories
    if is_word.any() and not declared and (has_two_zeros or is_word[values.codes >= 0].mean() < 0.1):
        remedy = "name that text with --missing, or the column with --categorical"
        raise table.not_a_number(column, remedy, int(is_word.argmax()))
    if not table.textual[column]:
        values = values.reorder_categories(
            sorted(values.categories, key=lambda name: float(name.replace("none", "-inf")))
        )
    spellings = {}
    for code, category in enumerate(values.categories):
        members = values.codes == code
        written = Counter(sorted(text[members])).most_common(1)[0][0]
        spellings[category] = category if np.isfinite(numbers[members][0]) else " ".join(written.split())
    return spellings, values.codes.astype(int)


def order_classes(
    classes: dict[str, str], y: np.ndarray, positive: object, explained: bool = True
) -> tuple[list[str], np.ndarray, list[str]]:
    """The classes' names and each row's class, with the positive one of two last, and sentences on them."""
    names, sides = list(classes.values()), []
    if len(names) == 2 or positive is not None:
        place, reason = find_positive(classes, np.bincount(y), positive)
        names, y = [names[1 - place], names[place]], (y == place).astype(int)
        sides = [f"The positive class is {names[1]}{f', {reason}' * explained}."]
    sizes = ", ".join(f"{name} {count:,}" for name, count in zip(names, np.bincount(y), strict=True))
    return names, y, [f"Classes: {sizes}.", *sides]


def find_positive(classes: dict[str, str], counts: np.ndarray, positive: object) -> tuple[int, str]:
    """The place of the positive class among two, and the reason."""
    keys = list(classes)
    if positive is not None:
        if len(keys) != 2:
            raise InvalidValueError(f"--positive needs two classes, and the label has {len(keys)}. Leave it out.")
        text = str(positive)
        key = text if text in keys else fold_text(text)
        if key not in keys:
            raise InvalidValueError(
                f"--positive: there is no class {text!r}. Choose from {naming.listed(classes.values())}."
            )
        return keys.index(key), "as asked"
    if keys == ["0", "1"] and counts.tolist() == _WDBC_COUNTS:
        return (
            0,
            "since these are the class sizes of scikit-learn's WDBC, where 0 is malignant; --positive changes that",
        )
    scores = [bool(_YES.fullmatch(key)) - bool(_NO.fullmatch(key)) for key in keys]
    # 1 beside 2 says nothing, unlike 1 beside 0.
    if (keys[0], keys[1]) in _PAIRS or (scores[0] != scores[1] and not (keys[0] == "1" and keys[1].isdigit())):
        return int(scores[1] >= scores[0]), "by the usual meaning of these labels; --positive changes that"
    why = "the last of two equally large classes" if counts[0] == counts[1] else "the rarer class"
    return int(counts[1] <= counts[0]), f"{why}; --positive changes that"


def _are_diagnoses(texts: list[str]) -> bool:
    """Words that a feature would hardly hold. Yes and no, or normal and abnormal, are common among features."""
    ill = any(re.fullmatch(_ILL, text) and text != "abnormal" for text in texts)
    return (ill and any(re.fullmatch(_WELL, text) for text in texts)) or set(texts) - {"-", "unknown"} == {"b", "m"}
