"""Writes a transcript line by line: as plain text, with times, as TSV, or as subtitles."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..clocks import clock
from ..events import ChunkEnd, ChunkStart, End, Event, Progress, Start, Text
from ..subtitles import Subtitles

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

_UNSETTLED_SECONDS = 2.5  # a word may still be found in this much of the latest live audio


class TranscriptText:
    """Writes word by word: a line for each chunk or, with speakers, a paragraph for each turn."""

    def __init__(self, write: Callable[[str], object]) -> None:
        self._write = write
        self._line_open = False
        self._speaker: str | None = None
        self._label = ""  # it waits for the turn's first word

    def __call__(self, event: Event) -> None:
        match event:
            case ChunkStart(speaker=speaker) if speaker and speaker != self._speaker:
                self._start_turn(speaker)
            case Text(text):
                self._add(text)
            case ChunkEnd(speaker=speaker) if not speaker:
                self.end_line()
            case End():
                self.end_line()

    def end_line(self) -> None:
        if self._line_open:
            self._line_open = False
            self._write("\n")

    def _start_turn(self, speaker: str) -> None:
        self.end_line()
        blank_line = "\n" if self._speaker else ""
        self._label = f"{blank_line}{speaker}: "
        self._speaker = speaker

    def _add(self, text: str) -> None:
        if not self._line_open:
            text = text.lstrip()
        if text:
            label, self._label = self._label, ""
            self._line_open = not text.endswith("\n")
            self._write(label + text)


class TimedText:
    """Writes a line for each chunk, led by its times, and so only when the chunk ends.

    Text outside any chunk has no times, and is written as it comes.
    """

    def __init__(self, write: Callable[[str], object]) -> None:
        self._write = write
        self._untimed = TranscriptText(write)
        self._in_chunk = False

    def __call__(self, event: Event) -> None:
        if isinstance(event, ChunkStart):
            self._untimed.end_line()
            self._in_chunk = True
        elif isinstance(event, ChunkEnd):
            self._untimed.end_line()
            self._in_chunk = False
            self._write_chunk(event)
        elif not self._in_chunk:
            self._untimed(event)

    def _write_chunk(self, chunk: ChunkEnd) -> None:
        text = " ".join(chunk.text.split())
        if text:
            label = f"{chunk.speaker}: " if chunk.speaker else ""
            self._write(f"[{clock(chunk.start)} --> {clock(chunk.end)}] {label}{text}\n")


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


@dataclass
class Captions:
    """Writes each cue as soon as nothing can change it."""

    write: Callable[[str], object]
    subtitles: Subtitles
    _language: str | None = None

    def __call__(self, event: Event) -> None:
        match event:
            case Start():
                self._language = event.language
                self.write(self.subtitles.header)
            case ChunkEnd():
                chunk = replace(event, language=event.language or self._language)
                self.write(self.subtitles.feed(chunk))
            case Progress(done):
                self.write(self.subtitles.reach(done - _UNSETTLED_SECONDS))
            case End():
                self.write(self.subtitles.finish())
