"""Writes a transcript as one web page that plays its recording. It loads nothing else.

The markup inside `<main>` is the page's data. Its script edits and saves that markup, and
`transcripts/page.py` reads it back, so a change to it needs a new `VERSION`.
"""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from string import Template
from urllib.parse import quote

from ...clocks import short_clock
from ...events import Gap, Start
from ...subtitles.units import Unit
from ..prose import Prose, gap_note, printable, title_of

VERSION = 1
UNKNOWN_LANGUAGE = "und"

_DOUBTFUL_PROBABILITY = 0.6
_COLOURS = 6  # that the style has for speakers
_STYLES = ("text.css", "controls.css", "print.css")
_IMPORT = re.compile(r'^import [^;]*"\./([\w-]+\.js)";\n', re.M)
_EXPORT = re.compile(r"^export ", re.M)


@dataclass(frozen=True)
class LinkedRecording:
    """The addresses at which a page tries for its recording, and what is known of that."""

    links: Sequence[str] = ()
    inexact_links: Sequence[str] = ()
    """Tried last, since a browser may play these from the wrong place, or not at all."""
    may_have_picture: bool = True
    duration: float | None = None


def beside_the_page(file: str) -> list[str]:
    """The address of a recording that lies in the page's own folder."""
    return [quote(os.fsencode(Path(file).name))]


class Page(Prose):
    """Writes each chunk as it ends, with the times of each word for the script to use.

    `find_recording` takes the input's name.
    """

    def __init__(
        self, write: Callable[[str], object], find_recording: Callable[[str], LinkedRecording]
    ) -> None:
        super().__init__()
        self._write = write
        self._find_recording = find_recording
        self._colours: dict[str, int] = {}
        self._closing = ""  # the end tags of the open paragraph

    def begin(self, start: Start) -> None:
        recording = self._find_recording(start.file) if start.file else LinkedRecording()
        duration = recording.duration or start.duration
        head = Template(_resource("head.html")).substitute(
            title=escape(title_of(start)),
            language=escape(printable(start.language or "") or UNKNOWN_LANGUAGE),
            style="".join(_resource(f"style/{name}") for name in _STYLES),
            script=joined_script(),
            media="video" if recording.may_have_picture else "audio",
            sources=_sources(recording),
            version=VERSION,
            duration=f"{duration:.2f}" if duration else "",
        )
        self._write(head)

    def start_paragraph(self, seconds: float, speaker: str | None, starts_turn: bool) -> None:
        html = f"{self._closing}<p>"
        if speaker:
            colour = self._colours.setdefault(speaker, len(self._colours) % _COLOURS)
            classes = f"voice-{colour}" if starts_turn else f"voice-{colour} continued"
            html += f'<b class="{classes}" dir="auto">{escape(speaker)}</b> '
        self._write(f'{html}{_time_button(seconds)} <span class="speech" dir="auto">')
        self._closing = "</span></p>\n"

    def add_words(self, words: list[Unit]) -> None:
        self._write("".join(map(_word, words)))

    def add_gap(self, gap: Gap) -> None:
        note = f'<span {_times(gap.start, gap.end)} lang="en">{gap_note(gap)}</span>'
        speech = f'<span class="speech">{note}</span>'
        self._add_block(f'<p class="gap">{_time_button(gap.start)} {speech}</p>')

    def add_heading(self, text: str, level: int) -> None:
        self._add_block(f'<h{level} dir="auto">{escape(text, quote=False)}</h{level}>')

    def finish(self) -> None:
        self._write(f"{self._closing}</main>\n</body>\n</html>\n")

    def _add_block(self, html: str) -> None:
        self._write(f"{self._closing}{html}\n")
        self._closing = ""


def joined_script(entry: str = "main.js") -> str:
    """A module after those that it imports, as one text, since a page on disk can load none."""
    seen: set[str] = set()

    def with_imports(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = _resource(f"script/{name}")
        imported = "".join(map(with_imports, _IMPORT.findall(text)))
        return imported + _EXPORT.sub("", _IMPORT.sub("", text))

    return with_imports(entry)


def _resource(name: str) -> str:
    return (Path(__file__).parent / name).read_text(encoding="utf-8")


def _sources(recording: LinkedRecording) -> str:
    exact = [f'<source src="{escape(link)}">' for link in recording.links]
    inexact = [f'<source src="{escape(link)}" data-inexact>' for link in recording.inexact_links]
    return "".join(exact + inexact)


def _time_button(seconds: float) -> str:
    return f"<button>{short_clock(seconds)}</button>"


def _word(word: Unit) -> str:
    text = word.text.lstrip()
    space = word.text.removesuffix(text)
    attributes = _times(word.start, word.end) + _confidence(word.probability)
    return f"{space}<span {attributes}>{escape(text, quote=False)}</span>"


def _times(start: float, end: float) -> str:
    return f'data-start="{start:.2f}" data-end="{end:.2f}"'


def _confidence(probability: float) -> str:
    if probability < _DOUBTFUL_PROBABILITY:
        rounded = min(probability, _DOUBTFUL_PROBABILITY - 0.01)  # still doubtful when read back
        return f' data-probability="{rounded:.2f}" class="doubtful"'
    return f' data-probability="{probability:.2f}"' if round(probability, 2) < 1 else ""
