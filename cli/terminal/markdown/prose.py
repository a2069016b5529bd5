"""Wraps a paragraph as it comes. It holds words back only while markup before them is open."""

import re
from typing import NamedTuple

from ..rows import Row, Rows, StyledText
from ..streams import inert

_MAY_BE_MARKUP = re.compile(r"[*_~`\[<\\]")
_WORD_ENDS = " \n，。"
_MAY_CLOSE_MARKUP = re.compile(r"[^\s*_~][*_~]|[`\])]")
_FIRST_WORD = re.compile(rf"[^{_WORD_ENDS}]*.?", re.DOTALL)
_MAX_HELD_CHARACTERS = 1000  # markup that is open for longer is taken for text


class Margins(NamedTuple):
    """What goes before a block's first row, and before its others."""

    first: Row
    others: Row


class Inline(NamedTuple):
    """Some inline Markdown, read."""

    spans: list[StyledText]
    is_open: bool = False
    """Whether more text could close something in it, and so change it."""
    missing_end: str = ""
    """What would close its open code or bold text."""


def read_inline(source: str) -> Inline:
    if not _MAY_BE_MARKUP.search(source):
        return Inline([StyledText(inert(source), "")])
    from .inline import parse  # markdown-it is slow to load, and many answers have no markup

    return Inline(*parse(source))


class Prose:
    """A paragraph or a heading. The model's line breaks are kept, as in a poem or an address."""

    def __init__(self, margins: Margins, style: str = "") -> None:
        self._rows = Rows(*margins)
        self._style = style
        self._held = ""  # words after open markup
        self._word = ""  # the unfinished word, which comes after them
        self._spaces = StyledText("", "")  # they are shown only if a word follows on their line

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

    def _show(self, spans: list[StyledText], width: int) -> list[Row]:
        done = []
        for span in spans:
            style = f"{self._style} {span.style}".strip()
            for part in re.findall(r" +|\n|[^ \n]+", span.text):
                if part.startswith(" "):
                    self._spaces = StyledText((self._spaces.text + part)[:width], style)
                    continue
                if part != "\n":
                    done += self._rows.feed(self._spaces.text, self._spaces.style, width)
                self._spaces = StyledText("", "")
                done += self._rows.feed(part, style, width)
        return done
