"""A cursor over text that arrives in blocks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from streamers import StreamersError

from .items import names_ids

MAX_FIELD_CHARACTERS = 16_000_000
"""The limit for a quoted string, or a line of a table or a log."""
MAX_WORD_CHARACTERS = 4096
"""The limit for a number or a bare word."""
_STRING_BODY = {quote: re.compile(rf"(?:[^{quote}\\\n]++|\\.)*+", re.DOTALL) for quote in "\"'"}
_LINE = re.compile(r"[^\n]*")

CLOSERS = {"[": "]", "(": ")", "{": "}"}


class Scanner:
    """Reads text a piece at a time, and knows the line and column for an error.

    It holds about one block, and waits for another only when it needs one.
    """

    def __init__(self, blocks: Iterator[str], name: str) -> None:
        self._blocks = blocks
        self._name = name
        self._name_has_line = False
        self._text = ""
        self._cursor = 0
        self._counted = 0  # the position in the text that the line and column are those of
        self._line = 1
        self._column = 1

    @classmethod
    def of_part(cls, text: str, place: str) -> Self:
        """A scanner for a cell or value that another scanner found at `place`."""
        scanner = cls(iter([text]), place)
        scanner._name_has_line = True
        return scanner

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

    def sees(self, pattern: re.Pattern[str], count: int) -> bool:
        """Whether the next `count` characters start with a match for `pattern`."""
        self.wait(count)
        return pattern.match(self._text, self._cursor, self._cursor + count) is not None

    def skip(self) -> None:
        self._cursor += 1

    def take_held(self, pattern: re.Pattern[str]) -> str:
        """Take what `pattern` matches in the text that has arrived, without waiting for more."""
        found = pattern.match(self._text, self._cursor)
        if not found:
            return ""
        self._cursor = found.end()
        return found[0]

    def take(
        self, pattern: re.Pattern[str], limit: int = MAX_WORD_CHARACTERS, strict: bool = True
    ) -> str:
        """Take a whole run of the characters in `pattern`, however the blocks cut it.

        A run longer than `limit` is an error if `strict`. Otherwise only a part of it is taken.
        """
        parts = []
        length = 0
        while self.peek() and (part := self.take_held(pattern)):
            parts.append(part)
            length += len(part)
            if length > limit and strict:
                raise self._too_long(limit, back=length)
            if length > limit or self._cursor < len(self._text):
                break
        return "".join(parts)

    def take_line(self) -> str:
        """Take the rest of the line, and leave the cursor at its newline."""
        return self.take(_LINE, MAX_FIELD_CHARACTERS)

    def has_next_line(self) -> bool:
        """Whether the line after the one that ends at the cursor has arrived whole."""
        return self._text.find("\n", self._cursor + 1) >= 0

    def take_string(self) -> str:
        """Take a quoted string as it is written, quotes included."""
        quote = self.peek()
        self.skip()
        parts = []
        length = 0
        while True:
            part = self.take_held(_STRING_BODY[quote])
            parts.append(part)
            length += len(part)
            if length > MAX_FIELD_CHARACTERS:
                raise self._too_long(MAX_FIELD_CHARACTERS)
            following = self._text[self._cursor : self._cursor + 1]
            if following == quote:
                self.skip()
                return quote + "".join(parts) + quote
            if following == "\n" or not self._read():
                raise self.error("a quote is not closed. The input may be cut off")

    def give_back(self, text: str) -> None:
        """Undo taking `text`, which has no newline."""
        self._forget_what_is_read()
        self._text = text + self._text
        self._column -= len(text)

    def error(self, what: str, back: int = 0) -> StreamersError:
        """An error about the place `back` characters before the cursor."""
        place = self.place()
        return StreamersError(f"{place}, column {max(1, self._column - back)}: {what}.")

    def place(self) -> str:
        """The input's name and the cursor's line."""
        self._count_lines()
        return self._name if self._name_has_line else f"{self._name}, line {self._line}"

    def _too_long(self, limit: int, back: int = 0) -> StreamersError:
        return self.error(f"a field is over the limit of {limit:,} characters", back)

    def _read(self) -> bool:
        """Add the next block to the text. False at the end of the input."""
        block = next(self._blocks, None)
        self._forget_what_is_read()
        self._text += block or ""
        return block is not None

    def _forget_what_is_read(self) -> None:
        self._count_lines()
        self._text = self._text[self._cursor :]
        self._cursor = self._counted = 0

    def _count_lines(self) -> None:
        """Bring the line and column up to the cursor."""
        if newlines := self._text.count("\n", self._counted, self._cursor):
            self._line += newlines
            self._column = self._cursor - self._text.rfind("\n", 0, self._cursor)
        else:
            self._column += self._cursor - self._counted
        self._counted = self._cursor


@dataclass
class Frame:
    """What is known of one open bracket, or of the top level."""

    closer: str
    """It is empty for the top level."""
    wanted: bool
    """Whether the numbers in it are ids, when no key of its own says otherwise."""
    is_list: bool = False
    """True for a list or a tuple, and false for a record or a call's arguments."""
    found_before: int = 0
    """The reader's count of what it had found when this opened."""
    key: str | None = None
    """The name of the value that is being read."""
    ids_key: str | None = None
    """The name under which its ids were found."""
    is_row: bool = True
    """A list stops being a row once it holds a list, a record or the tokens' spellings."""
    fields: dict[str, str] = field(default_factory=dict)
    """Of a record: the values that our own events need, as they are written."""

    @property
    def is_top(self) -> bool:
        return not self.closer

    @property
    def is_record(self) -> bool:
        return self.closer == "}"

    @property
    def takes_ids(self) -> bool:
        """Whether a number here is an id."""
        return self.wanted if self.key is None else names_ids(self.key)


class Brackets:
    """A stack of frames, from the top level to the innermost open bracket."""

    def __init__(self) -> None:
        self.frames = [Frame(closer="", wanted=True)]

    @property
    def innermost(self) -> Frame:
        return self.frames[-1]

    def innermost_list(self) -> Frame | None:
        return next((frame for frame in reversed(self.frames) if frame.is_list), None)

    def innermost_with_key(self) -> Frame | None:
        return next((frame for frame in reversed(self.frames) if frame.key), None)

    def in_record(self) -> bool:
        return any(frame.is_record for frame in self.frames)

    def is_under(self, key: str) -> bool:
        return any(frame.key == key for frame in self.frames)
