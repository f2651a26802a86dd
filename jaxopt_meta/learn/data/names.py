"""Column names: making them distinct, comparing them, and what they say about a column."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

NUMBERED = re.compile(r"column (\d+) of (\d+)")
_UNIT = "patient|subject|sample|case|record|participant|person|specimen|study|encounter|pat|pt"
# These patterns are for the output of `plain`.
ID = re.compile(
    rf"(.* )?(id|uid|uuid|identifier)|id .*|({_UNIT}|medical record) ?(code )?(id|no|nr|num|number|code|name)"
)
MAYBE_ID = re.compile(rf"{_UNIT}|[se]id|code|barcode|accession( no| number)?")
PATIENT = re.compile(
    r"(patient|subject|participant|person|case|pat|pt) ?(id|no|nr|nbr|num|number|code|name)?|pid|mrn|ssn"
)
INDEX = re.compile(r"unnamed \d+|index level \d+|level 0|index|idx|row ?(names?|no|number)?|(s|sl|sr|serial) ?no|n[or]")
LABEL = re.compile(r"class(es|ification)?|labels?|(class|target|true) ?(label|class)|target|diagnosis|outcome")
MAYBE_LABEL = re.compile(r"y|(.* )?(class|label|target|diagnosis|outcome|status|result|group|response|recurrence)")
EVENT = re.compile(
    r"(.* )?(died|dead|deaths?|deceased|mortality|surviv\w+|relapsed?|recurrence|readmi\w+|response|outcome)( .*)?|y"
)
DATE = re.compile(r"\b(date|dob|datetime|timestamp)\b")
MEASURE = re.compile(r"count|platelet|plt|cells|load|copies|reads|area|volume|income|salary|cost|charge|price|amount")


def plain(name: str) -> str:
    """Lower-case words: `PatientID` and `patient_id` both give `patient id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def numbered(width: int) -> list[str]:
    """Names for a file without a header. They carry its width, so that a model notices a file of another layout."""
    return [f"column {number} of {width}" for number in range(1, width + 1)]


def distinct(names: Sequence[str]) -> list[str]:
    """The second `gene` becomes `gene.1`, as in pandas, unless that is taken."""
    taken, repeats, result = set(names), dict.fromkeys(names, 0), []
    for name in names:
        new = name
        while repeats[name] and new in taken:
            new = f"{name}.{repeats[name]}"
            repeats[name] += new in taken
        repeats[name] += 1
        taken.add(new)
        result.append(new)
    return result


def locate(wanted: Iterable[str], names: Sequence[str]) -> dict[str, int]:
    """The places of the names that are there: exactly, or else once when case and word separators are ignored."""

    def loose(name: str) -> str:  # keeps signs, since CD4+ is not CD4-
        return re.sub(r"[\s_]+|(?<=\w)[.-](?=[^\W\d])", "", unicodedata.normalize("NFKC", name).casefold())

    exact, wanted = {name: i for i, name in enumerate(names)}, list(wanted)
    found = {name: exact[name] for name in wanted if name in exact}
    if len(found) < len(wanted):
        similar: dict[str, list[int]] = {}
        for i, name in enumerate(names):
            if name not in found:
                similar.setdefault(loose(name), []).append(i)
        found = {name: places[0] for name in wanted if len(places := similar.get(loose(name), [])) == 1} | found
    return found


def listed(names: Iterable[object], most: int = 6) -> str:
    shown = [repr(name) for name in names]
    return ", ".join(shown[:most]) + f" and {len(shown) - most:,} more" * (len(shown) > most)
