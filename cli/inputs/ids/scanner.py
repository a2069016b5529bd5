"""A cursor over text that arrives in blocks. It holds one block, and knows its line and column."""

import re
from collections.abc import Iterator

from streamers import StreamersError

from .items import MAX_FIELD_CHARACTERS, MAX_WORD_CHARACTERS

_STRING_BODY = {quote: re.compile(rf"(?:[^{quote}\\\n]++|\\.)*+", re.DOTALL) for quote in "\"'"}
_LINE = re.compile(r"[^\n]*")


class Scanner:
    def __init__(self, blocks: Iterator[str], name: str) -> None:
        self._blocks = blocks
        self._name = name
        self._text = ""
        self._at = 0
        self._line = 1  # where the text that is held starts
        self._column = 1

    def peek(self) -> str:
        """The next character, waiting for it if need be. Empty at the end."""
        while self._at >= len(self._text) and self._read():
            pass
        return self._text[self._at : self._at + 1]

    def wait(self, count: int) -> None:
        """Until `count` characters have arrived, or a line's end."""
        while (
            len(self._text) - self._at < count
            and self._text.find("\n", self._at) < 0
            and self._read()
        ):
            pass

    def ahead(self, count: int = 0) -> str:
        self.wait(count)
        return self._text[self._at :]

    def skip(self) -> None:
        self._at += 1

    def take_held(self, pattern: re.Pattern[str]) -> str:
        """What `pattern` matches in the text that has arrived."""
        found = pattern.match(self._text, self._at)
        self._at = found.end() if found else self._at
        return found[0] if found else ""

    def take(
        self, pattern: re.Pattern[str], limit: int = MAX_WORD_CHARACTERS, strict: bool = True
    ) -> str:
        """A whole run of the characters in `pattern`, however the blocks cut it.

        Past `limit` it is an error if `strict`, and otherwise it stops somewhere.
        """
        parts, length = [], 0
        while self.peek() and (part := self.take_held(pattern)):
            parts.append(part)
            if (length := length + len(part)) > limit:
                if not strict:
                    break
                raise self.error(f"a field is over the limit of {limit:,} characters", length)
            if self._at < len(self._text):
                break
        return "".join(parts)

    def take_line(self) -> str:
        """The rest of the line, without its newline, which is left."""
        return self.take(_LINE, MAX_FIELD_CHARACTERS)

    def has_next_line(self) -> bool:
        """Whether the line after the one that ends at the cursor has arrived whole."""
        return self._text.find("\n", self._at + 1) >= 0

    def take_string(self) -> str:
        """A quoted string as it is written, quotes included."""
        quote = self.peek()
        self.skip()
        parts, length = [quote], 0
        while True:
            parts.append(self.take_held(_STRING_BODY[quote]))
            if (length := length + len(parts[-1])) > MAX_FIELD_CHARACTERS:
                raise self.error(
                    f"a field is over the limit of {MAX_FIELD_CHARACTERS:,} characters"
                )
            following = self._text[self._at : self._at + 1]
            if following == quote:
                self.skip()
                return "".join(parts) + quote
            if following == "\n" or not self._read():
                raise self.error("a quote is not closed. The input may be cut off")

    def give_back(self, text: str) -> None:
        """Undo taking `text`, which has no newline."""
        self._drop()
        self._text, self._column = text + self._text, self._column - len(text)

    def error(self, what: str, back: int = 0) -> StreamersError:
        """An error about the place `back` characters before the cursor."""
        return StreamersError(f"{self.place()}, column {max(1, self._column - back)}: {what}.")

    def place(self) -> str:
        self._drop()
        is_part = ", line " in self._name  # a cell or a value, which has its own scanner
        return self._name if is_part else f"{self._name}, line {self._line}"

    def _read(self) -> bool:
        block = next(self._blocks, None)
        self._drop()
        self._text += block or ""
        return block is not None

    def _drop(self) -> None:
        lines = self._text.count("\n", 0, self._at)
        self._line += lines
        self._column = (
            self._at - self._text.rfind("\n", 0, self._at) if lines else self._column + self._at
        )
        self._text, self._at = self._text[self._at :], 0
