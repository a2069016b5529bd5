"""Groups a transcript into paragraphs for the formats that people read, and writes Markdown."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePath

from ..clocks import short_clock
from ..events import ChunkEnd, ChunkStart, End, Event, Gap, Heading, Start
from ..sentences import ends_sentence
from ..subtitles.breaks import clings, columns, ends_clause
from ..subtitles.units import Unit, joined, units_of

_UNIT_COLUMNS = 80
# The longer a paragraph is, in columns, the shorter is the pause after a sentence that ends it.
_ENDING_PAUSES = ((0, 2.0), (200, 0.8), (320, 0.3), (420, 0.0))
_MAX_SENTENCES = 6
# Speech may go on without a full stop. Then a long silence will do, a comma, or any word.
_SILENCE_SECONDS = 4.0
_LONG_COLUMNS = 650
_MAX_COLUMNS = 800

# Control characters, and others that no XML document may hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")

# Speech never starts a line, so only inline markup needs escaping. A price needs none, since
# no formula ends at a `$` with a digit after it.
_MARKUP = re.compile(r"[\\`*_\[\]<~]|&(?=#?\w+;)|\$(?!\d)")


class Prose(ABC):
    """Takes a recording's events, and calls a method for each part of the document.

    Paragraphs end at pauses and changes of speaker. Whether a word starts one is decided when it
    comes, so no text is held.
    """

    def __init__(self) -> None:
        self._start: Start | None = None
        self._opens_paragraph: bool | None = None  # of the open chunk, if a person has decided
        self._speaker: str | None = None
        self._last: Unit | None = None  # None while no paragraph is open
        self._columns = 0
        self._sentences = 0

    def __call__(self, event: Event) -> None:
        match event:
            case Start():
                self._start = event
                self.begin(event)
            case ChunkStart():
                self._opens_paragraph = event.opens_paragraph
            case ChunkEnd():
                self._add_chunk(event)
            case Gap():
                self._last = self._speaker = None  # it ends the paragraph and the turn
                self.add_gap(event)
            case Heading():
                self._last = self._speaker = None
                self.add_heading(printable(event.text), event.level)
            case End() if self._start:  # an input that can't be opened gives no document
                self.finish()

    @abstractmethod
    def begin(self, start: Start) -> None: ...

    @abstractmethod
    def start_paragraph(self, seconds: float, speaker: str | None, starts_turn: bool) -> None: ...

    @abstractmethod
    def add_words(self, words: list[Unit]) -> None:
        """Add to the open paragraph. Each word but its first brings the space before it."""

    @abstractmethod
    def add_gap(self, gap: Gap) -> None: ...

    @abstractmethod
    def add_heading(self, text: str, level: int) -> None: ...

    @abstractmethod
    def finish(self) -> None: ...

    def _add_chunk(self, chunk: ChunkEnd) -> None:
        if self._start and not chunk.language:
            chunk = replace(chunk, language=self._start.language)
        units = units_of(chunk, _UNIT_COLUMNS)
        if units and (self._opens_paragraph or chunk.speaker != self._speaker):
            self._last = None
        words: list[Unit] = []
        for unit in units:
            if self._opens_paragraph is None and self._ends_before(unit):
                self._last = None
            text = unit.text
            if self._last:
                self._last = joined([self._last, unit], _UNIT_COLUMNS)[-1]
            else:
                if words:
                    self.add_words(words)
                words, text = [], text.lstrip()
                self._open_paragraph(unit, chunk.speaker)
            words.append(unit._replace(text=_UNPRINTABLE.sub("\ufffd", text)))
            self._columns += columns(unit.text)
        if words:
            self.add_words(words)

    def _open_paragraph(self, first: Unit, speaker: str | None) -> None:
        name = printable(speaker) if speaker else None
        self.start_paragraph(first.start, name, starts_turn=speaker != self._speaker)
        self._speaker = speaker
        self._last = first
        self._columns = self._sentences = 0

    def _ends_before(self, unit: Unit) -> bool:
        """Whether the open paragraph ends before `unit`. This also counts its sentences."""
        last = self._last
        if not last or clings(last.text, unit.text):
            return False
        pause = max(0, unit.start - last.end)
        if ends_sentence(last.text, unit.text, pause, last.language):
            self._sentences += 1
            if self._sentences >= _MAX_SENTENCES:
                return True
            return any(self._columns >= size and pause >= least for size, least in _ENDING_PAUSES)
        if pause >= _SILENCE_SECONDS or self._columns >= _MAX_COLUMNS:
            return True
        return self._columns >= _LONG_COLUMNS and ends_clause(last.text)


def printable(name: str) -> str:
    """`name` on one line, with U+FFFD for each character that no document can show."""
    return _UNPRINTABLE.sub("\ufffd", " ".join(name.split()))


def title_of(start: Start) -> str:
    """The title that it has, or else the input's name without its folder and extension."""
    if start.title:
        return printable(start.title)
    stem = printable(PurePath(start.file or "").stem)
    return "Transcript" if stem in ("", "-") else stem


def gap_note(gap: Gap) -> str:
    start, end = short_clock(gap.start), short_clock(math.ceil(gap.end))
    return f"[speech not transcribed, {start} to {end}]"


class Markdown(Prose):
    """Writes each chunk as it ends: `**Anna** [05:01] Her words.`"""

    def __init__(self, write: Callable[[str], object]) -> None:
        super().__init__()
        self._write = write
        self._is_empty = True

    def begin(self, start: Start) -> None:
        pass

    def start_paragraph(self, seconds: float, speaker: str | None, starts_turn: bool) -> None:
        name = f"**{_escape(speaker)}** " if speaker and starts_turn else ""
        self._start_line(f"{name}[{short_clock(seconds)}] ")

    def add_words(self, words: list[Unit]) -> None:
        self._write(_escape("".join(word.text for word in words)))

    def add_gap(self, gap: Gap) -> None:
        self._start_line(f"*{gap_note(gap)}*")

    def add_heading(self, text: str, level: int) -> None:
        text = re.sub("#$", r"\\#", _escape(text))  # which would only close the heading
        self._start_line(f"{'#' * level} {text}")

    def finish(self) -> None:
        if not self._is_empty:
            self._write("\n")

    def _start_line(self, text: str) -> None:
        self._write(text if self._is_empty else "\n\n" + text)
        self._is_empty = False


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)
