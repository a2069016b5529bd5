"""Writes a transcript as openai/whisper's table of tab-separated values."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from ..events import ChunkEnd, Event, Start

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# A formula needs an operator after a number, so `-5 °C` is none. What follows the unit is still
# kept free of all that calls a function or another program.
_QUANTITY = re.compile(
    r"""
    [-+] [$€£¥]? \.? \d [\d.,]*+ (?:[eE][-+]?\d+)?+ \s*+ %?+ \s*+  # a number
    (?: [\w°℃℉‰$€£¥] (?: \s\( | [^=+*^&<>|!@("\[{] )* )?         # its unit, and other words
    """,
    re.VERBOSE,
)


@dataclass
class Tsv:
    """Writes a row for each chunk, with its times in milliseconds."""

    write: Callable[[str], object]
    speakers: bool

    def __call__(self, event: Event) -> None:
        if isinstance(event, Start):
            self._write_row("start", "end", "speaker", "text")
        elif isinstance(event, ChunkEnd) and event.text.strip():
            self._write_row(
                start=str(round(event.start * 1000)),
                end=str(round(event.end * 1000)),
                speaker=_cell(event.speaker or ""),
                text=_cell(" ".join(event.text.split())),
            )

    def _write_row(self, start: str, end: str, speaker: str, text: str) -> None:
        cells = [start, end, speaker, text] if self.speakers else [start, end, text]
        self.write("\t".join(cells) + "\n")


def as_text_cell(text: str) -> str:
    """`text` with an apostrophe before it, if a spreadsheet would run it as a formula."""
    if _FORMULA.match(text) and text not in ("+", "-") and not _QUANTITY.fullmatch(text):
        return "'" + text
    return text


def _cell(text: str) -> str:
    """A cell is quoted only if it starts with a quote, which a reader would otherwise drop."""
    if text.startswith('"'):
        return '"' + text.replace('"', '""') + '"'
    return as_text_cell(text)
