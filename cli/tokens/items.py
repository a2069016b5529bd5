"""What every reader of ids shares: the items that it gives, and how ids are written and named."""

import json
import re
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

if TYPE_CHECKING:
    from numpy.typing import NDArray


Ids: TypeAlias = "list[int] | NDArray[Any]"
"""Some of a row's ids. Long runs are NumPy arrays, which decode faster."""
DType = Literal["uint8", "uint16", "uint32", "uint64", "int16", "int32", "int64"]
"""The types that raw binary ids may have."""

_MAX_DIGITS = 18  # so that a number fits in 64 bits
_MIN_CHARACTERS_FOR_NUMPY = 20_000  # a shorter run does not repay the import

_POSITIVE = rf"[1-9][0-9]{{0,{_MAX_DIGITS - 1}}}+"
_PLAIN_ID = rf"(?:{_POSITIVE}|0|-{_POSITIVE})"
RUN = re.compile(rf"(?:{_PLAIN_ID}[ ,\n\t\r;]++)++")
"""Plainly written ids. Each has a separator after it, which shows that it has arrived whole."""
RUN_IN_LINE = re.compile(rf"(?:{_PLAIN_ID}[ ,\t;]++)++")

_SEPARATORS_TO_SPACES = str.maketrans(",;", "  ")
_WHOLE = re.compile(r"(?P<number>[-+]?(?P<digits>[0-9]+))(?P<suffix>n|L|\.0*)?")
_SCIENTIFIC = re.compile(r"[-+]?[0-9]\.[0-9]{9,}[eE][-+]?[0-9]{1,2}")  # as numpy.savetxt writes
_SPACED_THOUSANDS = re.compile(r"\d+(\s\d{3})+")
_OTHER_NUMBER = re.compile(r"[-+]?[0-9.,]*[0-9]\.?([eE][-+]?[0-9]+)?")

USUAL_KEYS = ("input_ids", "tokens", "token_ids", "ids")
_ID_NAMES = (*USUAL_KEYS, "sequences", "output_ids")
_OTHER_WORDS = (
    "type|position|pos|index|score|prob|logprob|count|length|shape|size|offset|stop|seed"
    "|overflowing"
)
_NAMES_SOMETHING_ELSE = re.compile(rf"(?i)mask|(?<![a-z])({_OTHER_WORDS})s?(?![a-z])")

FIELDS = ("type", "model", "start", "id", "seek")
"""What matters in our own events and `json` transcripts, beside their `tokens`."""


@dataclass(frozen=True)
class RowEnd:
    """The ids so far are one sequence. The next are decoded on their own."""


@dataclass(frozen=True)
class ModelNamed:
    """A `start` event says whose ids follow."""

    name: str


@dataclass(frozen=True)
class ChunkStarts:
    """A `chunk_start` event says what time the next opening timestamp stands for."""

    seconds: float


Item: TypeAlias = "Ids | RowEnd | ModelNamed | ChunkStarts"


def parse_run(run: str) -> Ids:
    """The ids in a match of `RUN`."""
    if "," in run or ";" in run:
        run = run.translate(_SEPARATORS_TO_SPACES)
    if len(run) < _MIN_CHARACTERS_FOR_NUMPY:
        return list(map(int, run.split()))
    import numpy as np

    return np.fromstring(run, np.int64, sep=" ")


def parse_id(text: str) -> int:
    """One id, in any spelling that leaves no doubt. Otherwise a ValueError says what is wrong."""
    if whole := _WHOLE.fullmatch(text):
        has_leading_zero = whole["digits"].startswith("0") and whole["digits"] != "0"
        if has_leading_zero or whole["suffix"] == ".000":  # as in 1,024 and 1.000
            raise ValueError(
                "may be part of a number with a thousands separator. Save plain digits"
            )
        return int(whole["number"])
    if _SCIENTIFIC.fullmatch(text) and Decimal(text) == int(Decimal(text)):
        return int(Decimal(text))
    if _SPACED_THOUSANDS.fullmatch(text):
        raise ValueError("has a thousands separator. Save plain digits")
    if "..." in text or "…" in text:
        raise ValueError("is an ellipsis: the printout left ids out. Print .tolist() instead")
    if _OTHER_NUMBER.fullmatch(text):
        raise ValueError("is a fraction, is rounded or has a thousands separator. Give whole ids")
    raise ValueError("is not a token id. Give whole numbers, or name the ids with --key")


def counts_up(cells: list[str]) -> bool:
    """Whether each cell is a number one more than the last, as row numbers are."""
    if not all(cell.isdecimal() and len(cell) <= _MAX_DIGITS for cell in cells):
        return False
    return all(int(after) == int(before) + 1 for before, after in pairwise(cells))


def names_ids(name: str) -> bool:
    """Whether it is a usual name for ids, in any spelling: `token_ids`, `Token IDs`."""
    words = name.lower().replace("-", " ").split()
    return "_".join(words) in _ID_NAMES


def names_id_column(name: str) -> bool:
    """The same for a column, whose name may be singular: `token_id`."""
    return names_ids(name) or names_ids(name.strip() + "s")


def may_name_ids(name: str) -> bool:
    """False for a name that plainly means something else, such as a mask or a shape."""
    return not _NAMES_SOMETHING_ELSE.search(name)


def is_event(fields: dict[str, str]) -> bool:
    """`fields` has a record's `FIELDS` as they are written, so a string still has its quotes."""
    from streamers.formats.json_formats import WRITTEN_TYPES

    return _type(fields) in WRITTEN_TYPES


def event_item(fields: dict[str, str]) -> "Item | None":
    """What an event adds, apart from its `tokens`. A damaged one raises ValueError."""
    match _type(fields):
        case "start" if "model" in fields:
            return ModelNamed(str(json.loads(fields["model"])))
        case "chunk_start" if "start" in fields:
            return ChunkStarts(float(fields["start"]))
        case "token" if fields.get("id", "null") != "null":
            return [parse_id(fields["id"])]
        case "end":
            return RowEnd()
    return None


def segment_start(fields: dict[str, str]) -> ChunkStarts | None:
    """The record's time, if it is a segment of a transcript."""
    if "seek" not in fields or "start" not in fields:
        return None
    try:
        return ChunkStarts(float(fields["start"]))
    except ValueError:
        return None


def _type(fields: dict[str, str]) -> str:
    return fields.get("type", "")[1:-1]
