"""Decides which block each line belongs to, and gives the blocks' rows as they become final.

markdown-it reads only whole documents, so lines are sorted into blocks here.
"""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from streamers.filters.fences import Fence

from ..rows import Row, cells, cut
from ..streams import inert
from .code import Highlighter
from .prose import Margins, Prose
from .table import MarkdownTable, is_delimiter_row

_Kind = Literal[
    "blank", "fence", "indented", "heading", "underline", "rule", "delimiter", "row", "prose"
]

_RULE = re.compile(r" {0,3}([-*_])(?:[ \t]*\1){2,}[ \t]*")
_QUOTE = re.compile(r" {0,3}> ?")
_ITEM = re.compile(r"( {0,3})([-*+]|[0-9]{1,9}[.)])( {1,4}(?! )| |$)")
_MARGIN_WITH_TABS = re.compile(r"(?:[ >]*(?:[-*+]|[0-9]{1,9}[.)])?\t)+")
_TAB_COLUMNS = 4
_MAX_DEPTH = 16  # deeper markers are shown as text
_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
_CLOSING_HASHES = re.compile(r"[ \t]#+$")
_UNDERLINE = re.compile(r" {0,3}(=+|--+)[ \t]*")
_CODE_INDENT = "    "
_RULE_COLUMNS = 40


@dataclass(frozen=True)
class _Quote:
    """A block quote."""

    def rest_of(self, line: str) -> str | None:
        found = _QUOTE.match(line)
        return line[found.end() :] if found else None


@dataclass
class _ListItem:
    """An item of a list."""

    marker: str
    marker_column: int
    text_column: int
    is_marker_shown: bool = False

    def rest_of(self, line: str) -> str | None:
        """Two spaces are enough to be within an item, since models nest under `1.` that way."""
        indent = len(line) - len(line.lstrip(" "))
        if line.strip() and indent < self.marker_column + 2:
            return None
        return line[min(indent, self.text_column) :]


class _LineStart(NamedTuple):
    """A line, taken apart."""

    kept: int
    """How many of the open quotes and items it is in."""
    opened: list[_Quote | _ListItem]
    text: str


class _Nesting:
    """The quotes and list items that are open, outermost first."""

    def __init__(self) -> None:
        self.open: list[_Quote | _ListItem] = []

    def read(self, line: str) -> _LineStart:
        """Take a line apart. It changes nothing."""
        if margin := _MARGIN_WITH_TABS.match(line):
            line = margin[0].expandtabs(_TAB_COLUMNS) + line[margin.end() :]
        kept = 0
        for container in self.open:
            rest = container.rest_of(line)
            if rest is None:
                break
            line = rest
            kept += 1
        opened: list[_Quote | _ListItem] = []
        while kept + len(opened) < _MAX_DEPTH and not _RULE.fullmatch(line):
            if found := _QUOTE.match(line):
                opened.append(_Quote())
            elif found := _ITEM.match(line):
                marker = "•" if found[2] in "-*+" else found[2]
                opened.append(_ListItem(marker, len(found[1]), max(found.end(), found.end(2) + 1)))
            else:
                break
            line = line[found.end() :]
        return _LineStart(kept, opened, line)

    @property
    def has_unshown_marker(self) -> bool:
        return any(isinstance(each, _ListItem) and not each.is_marker_shown for each in self.open)

    def take_margins(self) -> Margins:
        """The margins of a new block. An item's marker goes to its first block only."""
        first: Row = []
        for each in self.open:
            if isinstance(each, _ListItem) and not each.is_marker_shown:
                first += cells(each.marker, "marker") + cells(" ")
                each.is_marker_shown = True
            else:
                first += _margin_of(each)
        return Margins(first, self.margin())

    def margin(self) -> Row:
        return [cell for each in self.open for cell in _margin_of(each)]


def _margin_of(container: _Quote | _ListItem) -> Row:
    if isinstance(container, _Quote):
        return cells("│ ", "dim")
    return cells(" " * (len(container.marker) + 1))


class Blocks:
    """Takes a document line by line. At most one block is open: a paragraph, a table or code."""

    def __init__(self) -> None:
        self._nesting = _Nesting()
        self._paragraph: Prose | None = None
        self._last_line = ""  # of a paragraph, which the next may make a heading or a table's head
        self._table: MarkdownTable | None = None
        self._fence: Fence | None = None
        self._highlighter = Highlighter("")
        self._is_in_indented_code = False
        self._blank_lines = 0  # since the last line that had text
        self._wants_gap = False  # whether a blank row goes before the next block
        self._gap: Row | None = None  # that row, once the block has begun
        self._has_rows = False
        self._done: list[Row] = []

    def add_line(self, line: str, width: int) -> list[Row]:
        if self._fence and self._fence.is_closed_by(line):
            self._close_block(width)
        elif self._fence and self._fence.holds(line):
            self._emit([self._highlighter.row(self._fence.code_of(line))])
        else:
            self._add_markdown_line(line, width)
        return self._take_done()

    def is_prose(self, start: str) -> bool:
        """Whether a line that starts so is part of a paragraph, and so can begin a long line."""
        if self._fence or "|" in start:
            return False
        return self._kind_of(start, self._nesting.read(start)) == "prose"

    def begin_long_line(self, start: str, width: int) -> list[Row]:
        """Take the start of a line of prose that is too long to hold until its end."""
        self._add_prose(self._nesting.read(start), width)
        self._blank_lines = 0
        self._release_last_line(width)
        return self._take_done()

    def extend_long_line(self, text: str, width: int) -> list[Row]:
        assert self._paragraph
        self._emit(self._paragraph.feed(text, width))
        return self._take_done()

    def finish(self, width: int, is_preview: bool = False) -> list[Row]:
        self._release_last_line(width)
        if is_preview and self._paragraph:
            self._paragraph.close_open_markup()
        self._close_block(width)
        return self._take_done()

    def _kind_of(self, line: str, start: _LineStart) -> _Kind:
        text = start.text
        may_go_on = not start.opened
        is_in_paragraph = may_go_on and bool(self._paragraph or self._last_line)
        if not text.strip():
            return "blank"
        if Fence.opened_by(line):
            return "fence"
        if may_go_on and self._table and "|" in text:
            return "row"
        if may_go_on and "|" in self._last_line and is_delimiter_row(text):
            return "delimiter"
        if text.startswith(_CODE_INDENT) and not is_in_paragraph:
            return "indented"
        is_under_line = may_go_on and self._last_line and start.kept == len(self._nesting.open)
        if is_under_line and _UNDERLINE.fullmatch(text):
            return "underline"
        if _RULE.fullmatch(text):
            return "rule"
        return "heading" if _HEADING.match(text) else "prose"

    def _add_markdown_line(self, line: str, width: int) -> None:
        start = self._nesting.read(line)
        kind = self._kind_of(line, start)
        match kind:
            case "blank":
                self._add_blank_line(start, width)
            case "prose":
                self._add_prose_and_its_fence(line, start, width)
            case "heading":
                self._begin_block(start, width, stands_apart=True)
                hashes, text = start.text.split(maxsplit=1)
                self._add_heading(_CLOSING_HASHES.sub("", text.strip()), len(hashes), width)
            case "underline":
                text = self._take_last_line(width)
                self._add_heading(text, 1 if "=" in start.text else 2, width)
            case "rule":
                self._begin_block(start, width)
                margin = self._nesting.take_margins().first
                rule = margin + cells("─" * _RULE_COLUMNS, "dim")
                self._emit(cut(rule, max(width, len(margin) + 1))[:1])
            case "delimiter":
                header = self._take_last_line(width)
                self._table = MarkdownTable(header, start.text, self._nesting.take_margins())
            case "row":
                assert self._table
                self._emit(self._table.add(start.text, width))
            case "fence":
                fence = Fence.opened_by(line)
                assert fence
                self._open_fence(fence, start, width)
            case "indented":
                self._add_indented_code(line, start, width)
        self._blank_lines = self._blank_lines + 1 if kind == "blank" else 0

    def _add_blank_line(self, start: _LineStart, width: int) -> None:
        if start.opened:  # an empty item, or an empty first line of a quote
            self._begin_block(start, width)
            self._show_markers()
        elif not self._is_in_indented_code:
            self._close_block(width)
            del self._nesting.open[start.kept :]
            self._wants_gap = True

    def _add_prose_and_its_fence(self, line: str, start: _LineStart, width: int) -> None:
        """A fence may end a line of prose. With no language or colon, it is only a mention."""
        fence = Fence.opened_late_by(line)
        prose = start.text.rpartition(fence.marker)[0].rstrip() if fence else ""
        if not (fence and prose and (fence.info or prose.endswith(":"))):
            self._add_prose(start, width)
            return
        self._add_prose(_LineStart(start.kept, start.opened, prose), width)
        self._open_fence(fence, _LineStart(len(self._nesting.open), [], ""), width)

    def _add_prose(self, start: _LineStart, width: int) -> None:
        if (self._paragraph or self._last_line) and not start.opened:
            self._release_last_line(width)
            self._last_line = start.text  # with its indentation, as it may be code without a fence
        else:
            self._begin_block(start, width)
            self._last_line = start.text.lstrip()

    def _release_last_line(self, width: int) -> None:
        line, self._last_line = self._last_line, ""
        if not line:
            return
        if self._paragraph:
            line = "\n" + line
        else:
            self._paragraph = Prose(self._nesting.take_margins())
        self._emit(self._paragraph.feed(line, width))

    def _take_last_line(self, width: int) -> str:
        """Part a paragraph's last line from it, to be the start of another block."""
        line, self._last_line = self._last_line, ""
        is_first_in_item = self._nesting.has_unshown_marker
        same_place = _LineStart(len(self._nesting.open), [], line)
        self._begin_block(same_place, width, stands_apart=not is_first_in_item)
        return line.strip()

    def _add_heading(self, text: str, level: int, width: int) -> None:
        heading = Prose(self._nesting.take_margins(), f"heading{min(level, 3)}")
        self._emit(heading.feed(text, width) + heading.finish(width))

    def _open_fence(self, fence: Fence, start: _LineStart, width: int) -> None:
        self._begin_block(start, width, stands_apart=True)
        self._show_markers()
        self._fence = fence
        info = fence.info
        self._highlighter = Highlighter(info)
        if info and not self._highlighter.knows_all_of_info:
            self._emit([cells(inert(info), "dim")])

    def _add_indented_code(self, line: str, start: _LineStart, width: int) -> None:
        if self._is_in_indented_code and not start.opened:
            self._emit([[] for _ in range(self._blank_lines)])
        else:
            self._begin_block(start, width, stands_apart=True)
            self._show_markers()
            self._is_in_indented_code = True
        is_tabbed = line.startswith("\t") and not self._nesting.open
        code = line[1:] if is_tabbed else start.text.removeprefix(_CODE_INDENT)
        self._emit([cells(inert(code))])

    def _show_markers(self) -> None:
        """Give an item's marker a row of its own. Code has no margin, so that it can be copied."""
        if self._nesting.has_unshown_marker:
            self._emit([self._nesting.take_margins().first])

    def _begin_block(self, start: _LineStart, width: int, stands_apart: bool = False) -> None:
        self._close_block(width)
        del self._nesting.open[start.kept :]
        if self._has_rows and (self._wants_gap or stands_apart):
            margin = self._nesting.margin()
            self._gap = margin if any(cell.character != " " for cell in margin) else []
        self._wants_gap = False
        self._nesting.open += start.opened

    def _close_block(self, width: int) -> None:
        self._release_last_line(width)
        if self._paragraph:
            self._emit(self._paragraph.finish(width))
        if self._table:
            self._emit(self._table.finish(width))
        if self._table or self._fence or self._is_in_indented_code:
            self._wants_gap = True
        self._paragraph = self._table = self._fence = None
        self._is_in_indented_code = False

    def _emit(self, rows: list[Row]) -> None:
        if not rows:
            return
        if self._gap is not None:
            self._done.append(self._gap)
            self._gap = None
        self._done += rows
        self._has_rows = True

    def _take_done(self) -> list[Row]:
        done, self._done = self._done, []
        return done
