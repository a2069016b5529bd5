"""What every reader of ids shares: a cursor over arriving text, and the items that it gives."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from streamers import StreamersError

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

MAX_FIELD_CHARACTERS = 16_000_000
"""The limit for a quoted string, or a line of a table or a log."""
MAX_WORD_CHARACTERS = 4096
"""The limit for a number or a bare word."""
_LINE = re.compile(r"[^\n]*")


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


class Scanner:
    """Reads text a piece at a time, and knows the line and column for an error.

    It holds about one block, and waits for another only when it needs one. The text `is_part` of a
    line if it is a cell or a value, and `name` then gives that line.
    """

    def __init__(self, blocks: Iterator[str], name: str, is_part: bool = False) -> None:
        self.name = name
        self._blocks = blocks
        self._is_part = is_part
        self._text = ""
        self._cursor = 0
        self._counted = 0  # the position in the text that the line and column are those of
        self._line = 1
        self._column = 1

    def peek(self) -> str:
        """The next character, waiting for it if need be. It is empty at the end."""
        while self._cursor >= len(self._text) and self._read():
            pass
        return self._text[self._cursor : self._cursor + 1]

    def wait(self, count: int) -> None:
        """Wait until `count` characters have arrived, or a line's end."""
        while len(self._text) - self._cursor < count and self._text.find("\n", self._cursor) < 0:
            if not self._read():
                break

    def ahead(self, count: int = 0) -> str:
        """All that has arrived beyond the cursor, after waiting for `count` characters."""
        self.wait(count)
        return self._text[self._cursor :]

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Match at the cursor, in the text that has arrived."""
        return pattern.match(self._text, self._cursor)

    def look(self, pattern: re.Pattern[str], limit: int = MAX_WORD_CHARACTERS) -> str:
        """The whole run of `pattern` at the cursor, however the blocks cut it."""
        while True:
            found = self.match(pattern)
            run = found[0] if found else ""
            if len(run) > limit:
                raise self.error(f"a field is over the limit of {limit:,} characters")
            if self._cursor + len(run) < len(self._text) or not self._read():
                return run
            self.wait(len(run) + len(run) // 8)  # so that a long run is matched only a few times

    def skip(self, count: int = 1) -> None:
        self._cursor += count

    def skip_past(self, pattern: re.Pattern[str]) -> bool:
        """Move to the end of the next match in the text that has arrived, if there is one."""
        if found := pattern.search(self._text, self._cursor):
            self._cursor = found.end()
        return found is not None

    def take(self, pattern: re.Pattern[str], limit: int = MAX_WORD_CHARACTERS) -> str:
        run = self.look(pattern, limit)
        self.skip(len(run))
        return run

    def take_held(self, pattern: re.Pattern[str]) -> str:
        """Take what `pattern` matches in the text that has arrived, without waiting for more."""
        found = self.match(pattern)
        if not found:
            return ""
        self._cursor = found.end()
        return found[0]

    def take_line(self) -> str:
        """Take the rest of the line, and leave the cursor at its newline."""
        return self.take(_LINE, MAX_FIELD_CHARACTERS)

    def lines(self) -> Iterator[str]:
        """The lines with their ends. `place` is that of the last one given."""
        while self.peek():
            yield self.take_line() + "\n"
            self.skip()

    def error(self, what: str, back: int = 0) -> StreamersError:
        """An error about the place `back` characters before the cursor."""
        place = self.place()
        return StreamersError(f"{place}, column {max(1, self._column - back)}: {what}.")

    def place(self) -> str:
        """The input's name and the cursor's line."""
        self._count_lines()
        return self.name if self._is_part else f"{self.name}, line {self._line}"

    def _read(self) -> bool:
        """Drop the text that is read, and add the next block. False at the end of the input."""
        block = next(self._blocks, None)
        self._count_lines()
        self._text = self._text[self._cursor :] + (block or "")
        self._cursor = self._counted = 0
        return block is not None

    def _count_lines(self) -> None:
        """Bring the line and column up to the cursor."""
        if newlines := self._text.count("\n", self._counted, self._cursor):
            self._line += newlines
            self._column = self._cursor - self._text.rfind("\n", 0, self._cursor)
        else:
            self._column += self._cursor - self._counted
        self._counted = self._cursor
