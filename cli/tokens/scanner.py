"""A cursor over text that arrives in blocks."""

import re
from collections.abc import Iterator

from streamers import StreamersError

MAX_FIELD_CHARACTERS = 16_000_000
"""The limit for a quoted string, or a line of a table or a log."""
MAX_WORD_CHARACTERS = 4096
"""The limit for a number or a bare word."""
_LINE = re.compile(r"[^\n]*")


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
