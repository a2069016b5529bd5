"""Shows Markdown as it streams. Text goes in, and rows come out that are never changed again.

Document     characters -> lines, and a preview of what is still open
blocks.py    lines -> blocks, within quotes and lists
prose.py     a paragraph -> rows, word by word; inline.py reads its emphasis, code and links
table.py     a table -> rows
code.py      a line of code -> a highlighted row

Each of them holds a bounded amount, so the cost of a token does not grow with the answer.
"""

import copy
import re

from ..rows import Row, cells, cut
from ..streams import inert
from .blocks import Blocks

_LONG_LINE = 160  # characters, after which a line of prose is not held until its end
_MAX_PREVIEW_CHARACTERS = 2000
_MARKERS = re.compile(r"[`~]{3}.*|[*`]|^#+ ")


class Document:
    """One answer. `feed` gives the rows that are final, and `preview` those that come after.

    A row of code may be wider than the window. The terminal wraps it, so that it can be copied.
    """

    def __init__(self) -> None:
        self._blocks = Blocks()
        self._line: list[str] = []  # the characters of a line whose kind is not yet known
        self._is_in_long_line = False
        self._has_shown_text = False
        self._previews: dict[int, list[Row]] = {}  # by width, until more text comes

    def feed(self, text: str, width: int) -> list[Row]:
        self._previews = {}
        done = []
        for character in text:
            done += self._take(character, width)
        self._has_shown_text = self._has_shown_text or bool(done)
        return done

    def finish(self, width: int) -> list[Row]:
        done = self._take("\n", width) if self._line else []
        return done + self._blocks.finish(width)

    def preview(self, width: int) -> list[Row]:
        """What the open block would look like if it ended here, in rows that fit the window."""
        if not self._has_shown_text and (words := _MARKERS.sub("", "".join(self._line))).strip():
            self._has_shown_text = True
            return cut(cells(inert(words)), width)  # the first word waits for no parser to load
        if width not in self._previews:
            rows = self._open_rows(width)
            self._previews[width] = [piece for row in rows for piece in cut(row, width)]
        return self._previews[width]

    def _take(self, character: str, width: int) -> list[Row]:
        if self._is_in_long_line and character == "\n":
            self._is_in_long_line = False
            return []
        if self._is_in_long_line:
            return self._blocks.extend_long_line(character, width)
        if character == "\n":
            line, self._line = "".join(self._line), []
            return self._blocks.add_line(line.removesuffix("\r"), width)
        self._line.append(character)
        if len(self._line) == _LONG_LINE and self._blocks.is_prose("".join(self._line)):
            start, self._line = "".join(self._line), []
            self._is_in_long_line = True
            return self._blocks.begin_long_line(start, width)
        return []

    def _open_rows(self, width: int) -> list[Row]:
        blocks = copy.deepcopy(self._blocks)
        surplus = len(self._line) - _MAX_PREVIEW_CHARACTERS
        if surplus > 0:  # such as minified code, of which only the end is shown for now
            tail = "".join(self._line[surplus - surplus % width :])
            return [*blocks.finish(width), cells(inert(tail))]
        rows = blocks.add_line("".join(self._line), width) if self._line else []
        return rows + blocks.finish(width, is_preview=True)
