"""Lays out a table. Its first rows are held, to choose the widths of the columns."""

import re
from itertools import zip_longest

from ..rows import Row, Rows, StyledText, cells, width_of
from .prose import Margins, read_inline

_TableLine = list[list[StyledText]]
"""A line of the table: the text of each column."""

_DELIMITER = re.compile(r":?-+:?")
_CELL = re.compile(r"((?:\\.|`[^`]*`|[^|])*)\|")  # a bar within code parts no cells
_SEPARATOR = " │ "
_MAX_HELD_ROWS = 14  # on the screen
_ROOM_TO_GROW = 3  # for each column of a table whose later rows are not yet known
_NARROWEST_WRAPPED = 8  # with less for a column, each cell gets a line of its own


def is_delimiter_row(line: str) -> bool:
    return "|" in line and all(_DELIMITER.fullmatch(text) for text in _cell_texts(line))


class MarkdownTable:
    """Takes a table line by line. A later cell that is wider moves the columns from there on."""

    def __init__(self, header: str, delimiter: str, margins: Margins) -> None:
        self._margins = margins
        self._delimiters = _cell_texts(delimiter)
        self._widths = [1] * len(_cell_texts(header))  # of the widest cells so far
        self._header = [
            [StyledText(text, f"bold {style}".strip()) for text, style in spans]
            for spans in self._read(header)
        ]
        self._held: list[_TableLine] = []
        self._has_begun = False

    def add(self, line: str, width: int) -> list[Row]:
        self._held.append(self._read(line))
        if not self._has_begun:
            if len(self._layout(width)) < _MAX_HELD_ROWS:
                return []
            wider = [each + _ROOM_TO_GROW for each in self._widths]
            if sum(wider) <= self._room(width):
                self._widths = wider
        return self.finish(width)

    def finish(self, width: int) -> list[Row]:
        rows = []
        for row in self._layout(width):
            rows.append((self._margins.others if self._has_begun else self._margins.first) + row)
            self._has_begun = True
        self._held = []
        return rows

    def _read(self, line: str) -> _TableLine:
        """Cells past the last column are kept in it."""
        texts = _cell_texts(line)
        count = len(self._widths)
        texts[count - 1 :] = [" | ".join(texts[count - 1 :])]
        texts += [""] * (count - len(texts))
        record = [read_inline(text.replace("\t", " ")).spans for text in texts]
        for column, spans in enumerate(record):
            needed = width_of(cells("".join(span.text for span in spans)))
            self._widths[column] = max(self._widths[column], needed)
        return record

    def _room(self, width: int) -> int:
        return width - len(self._margins.others) - len(_SEPARATOR) * (len(self._widths) - 1)

    def _layout(self, width: int) -> list[Row]:
        """The rows of all that is held, without their margin."""
        widths = _fitted(self._widths, self._room(width))
        if widths is None:
            return self._stacked(max(1, width - len(self._margins.others)))
        rows = []
        if not self._has_begun:
            rows += self._side_by_side(self._header, widths)
            rows.append(cells("─┼─".join("─" * each for each in widths), "dim"))
        for record in self._held:
            rows += self._side_by_side(record, widths)
        return rows

    def _side_by_side(self, record: _TableLine, widths: list[int]) -> list[Row]:
        columns = [_wrapped(spans, width) for spans, width in zip(record, widths, strict=True)]
        rows = []
        for parts in zip_longest(*columns):
            row: Row = []
            for column, part in enumerate(parts):
                if column:
                    row += cells(_SEPARATOR, "dim")
                row += self._aligned(part or [], column, widths[column])
            while row and row[-1].character == " ":
                row.pop()
            rows.append(row)
        return rows

    def _aligned(self, text: Row, column: int, width: int) -> Row:
        delimiter = self._delimiters[column] if column < len(self._delimiters) else ""
        spare = width - width_of(text)
        before = 0
        if delimiter.endswith(":"):
            before = spare // 2 if delimiter.startswith(":") else spare
        return cells(" " * before) + text + cells(" " * (spare - before))

    def _stacked(self, width: int) -> list[Row]:
        """For a narrow window: each cell on its own line, after its column's name."""
        if not (self._held or self._has_begun):
            return [row for name in self._header for row in _wrapped(name, width)]
        rows: list[Row] = []
        for record in self._held:
            if rows or self._has_begun:
                rows.append([])
            for name, spans in zip(self._header, record, strict=True):
                rows += _wrapped([*name, StyledText(": ", "dim"), *spans], width)
        return rows


def _cell_texts(line: str) -> list[str]:
    line = line.strip().removeprefix("|")
    if not line.endswith("|") or line.endswith("\\|"):
        line += " |"
    return [text.strip().replace("\\|", "|") for text in _CELL.findall(line)]


def _fitted(widths: list[int], room: int) -> list[int] | None:
    """The widths with the widest cut down alike to fit, or None if that leaves them too narrow."""
    if sum(widths) <= room:
        return widths
    for limit in range(room, _NARROWEST_WRAPPED - 1, -1):
        fitted = [min(each, limit) for each in widths]
        if sum(fitted) <= room:
            return fitted
    return None


def _wrapped(spans: list[StyledText], width: int) -> list[Row]:
    rows = Rows()
    done = [row for text, style in spans for row in rows.feed(text, style, width)]
    return [*done, rows.current]
