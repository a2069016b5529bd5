"""Wraps a paragraph as it comes. It holds words back only while markup before them is open."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from ..rows import Row, Rows, cells
from .inline import Span, read_inline

RULE = re.compile(r" {0,3}([-*_])(?:[ \t]*\1){2,}[ \t]*")
_QUOTE = re.compile(r" {0,3}> ?")
_ITEM = re.compile(r"( {0,3})([-*+]|[0-9]{1,9}[.)])( {1,4}(?! )| |$)")
_MARGIN_WITH_TABS = re.compile(r"(?:[ >]*(?:[-*+]|[0-9]{1,9}[.)])?\t)+")
_TAB_COLUMNS = 4
_MAX_DEPTH = 16  # deeper markers are shown as text

_WORD_ENDS = " \n，。"
_MAY_CLOSE_MARKUP = re.compile(r"[^\s*_~][*_~]|[`\])]")
_FIRST_WORD = re.compile(rf"[^{_WORD_ENDS}]*.?", re.DOTALL)
_MAX_HELD_CHARACTERS = 1000  # markup that is open for longer is taken for text


@dataclass(frozen=True)
class Quote:
    """A block quote."""

    def rest_of(self, line: str) -> str | None:
        found = _QUOTE.match(line)
        return line[found.end() :] if found else None


@dataclass
class Item:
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


class LineStart(NamedTuple):
    """A line, taken apart."""

    kept: int
    """How many of the open quotes and items it is in."""
    opened: list[Quote | Item]
    text: str


class Margins(NamedTuple):
    """What goes before a block's first row, and before its others."""

    first: Row
    others: Row


class Nesting:
    """The quotes and list items that are open, outermost first."""

    def __init__(self) -> None:
        self.open: list[Quote | Item] = []

    def read(self, line: str) -> LineStart:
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
        opened: list[Quote | Item] = []
        while kept + len(opened) < _MAX_DEPTH and not RULE.fullmatch(line):
            if found := _QUOTE.match(line):
                opened.append(Quote())
            elif found := _ITEM.match(line):
                marker = "•" if found[2] in "-*+" else found[2]
                opened.append(Item(marker, len(found[1]), max(found.end(), found.end(2) + 1)))
            else:
                break
            line = line[found.end() :]
        return LineStart(kept, opened, line)

    @property
    def has_unshown_marker(self) -> bool:
        return any(isinstance(each, Item) and not each.is_marker_shown for each in self.open)

    def take_margins(self) -> Margins:
        """The margins of a new block. An item's marker goes to its first block only."""
        first: Row = []
        for each in self.open:
            if isinstance(each, Item) and not each.is_marker_shown:
                first += cells(each.marker, "marker") + cells(" ")
                each.is_marker_shown = True
            else:
                first += _margin_of(each)
        return Margins(first, self.margin())

    def margin(self) -> Row:
        return [cell for each in self.open for cell in _margin_of(each)]


def _margin_of(container: Quote | Item) -> Row:
    if isinstance(container, Quote):
        return cells("│ ", "dim")
    return cells(" " * (len(container.marker) + 1))


class Prose:
    """A paragraph or a heading. The model's line breaks are kept, as in a poem or an address."""

    def __init__(self, margins: Margins, style: str = "") -> None:
        self._rows = Rows(*margins)
        self._style = style
        self._held = ""  # words after open markup
        self._word = ""  # the unfinished word, which comes after them
        self._spaces = Span("", "")  # they are shown only if a word follows on their line

    def feed(self, text: str, width: int) -> list[Row]:
        done = []
        for character in text:
            done += self._take(character, width)
            if len(self._held) + len(self._word) > _MAX_HELD_CHARACTERS:
                done += self._give_up_on_markup(width)
        return done

    def close_open_markup(self) -> None:
        """For a preview: show bold text and code as such before their ends have come."""
        text = (self._held + self._word).rstrip()
        self._held, self._word = text + read_inline(text).missing_end, ""

    def finish(self, width: int) -> list[Row]:
        return self._release_all(width) + self._rows.feed("\n", "", width)

    def _take(self, character: str, width: int) -> list[Row]:
        if character == "\n":
            self._word = self._word.removesuffix("\r")
        self._word += character
        if character not in _WORD_ENDS:
            return []
        may_close = _MAY_CLOSE_MARKUP.search(self._held[-1:] + self._word)
        is_still_open = bool(self._held) and not may_close
        self._held += self._word
        self._word = ""
        if is_still_open:
            return []
        inline = read_inline(self._held)
        if inline.is_open:
            return []
        self._held = ""
        return self._show(inline.spans, width)

    def _give_up_on_markup(self, width: int) -> list[Row]:
        """Show the word that opened it as it is, and read the rest again."""
        text = self._held + self._word
        self._held = self._word = ""
        opener = _FIRST_WORD.findall(text)[0]
        done = self._show(read_inline(opener).spans, width)
        for character in text[len(opener) :]:
            done += self._take(character, width)
        if len(self._held) > _MAX_HELD_CHARACTERS // 2:  # or it would soon be read once more
            done += self._release_all(width)
        return done

    def _release_all(self, width: int) -> list[Row]:
        text = (self._held + self._word).removesuffix("\r")
        self._held = self._word = ""
        return self._show(read_inline(text).spans, width)

    def _show(self, spans: list[Span], width: int) -> list[Row]:
        done = []
        for span in spans:
            style = f"{self._style} {span.style}".strip()
            for part in re.findall(r" +|\n|[^ \n]+", span.text):
                if part.startswith(" "):
                    self._spaces = Span((self._spaces.text + part)[:width], style)
                    continue
                if part != "\n":
                    done += self._rows.feed(self._spaces.text, self._spaces.style, width)
                self._spaces = Span("", "")
                done += self._rows.feed(part, style, width)
        return done
