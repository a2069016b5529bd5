"""Writes a transcript as one web page that plays its recording. It loads nothing else."""

import os
from collections.abc import Callable, Sequence
from html import escape
from pathlib import Path
from string import Template
from urllib.parse import quote

from ...clocks import short_clock
from ...events import Gap, Start
from ...subtitles.units import Unit
from ..prose import Prose, gap_note, printable, title_of

_DOUBTFUL_PROBABILITY = 0.6
_COLOURS = 6  # that style.css has for speakers


def beside_the_page(file: str) -> list[str]:
    """The address of a recording that lies in the page's own folder."""
    return [quote(os.fsencode(Path(file).name))]


class Page(Prose):
    """Writes each chunk as it ends, with the times of each word for the script to use.

    `links` takes the input's name, and gives the addresses at which to try for the recording.
    """

    def __init__(
        self, write: Callable[[str], object], links: Callable[[str], Sequence[str]]
    ) -> None:
        super().__init__()
        self._write = write
        self._links = links
        self._colours: dict[str, int] = {}
        self._closing = ""  # the end tags of the open paragraph

    def begin(self, start: Start) -> None:
        links = self._links(start.file) if start.file else []
        head = Template(_resource("head.html")).substitute(
            title=escape(title_of(start)),
            language=escape(printable(start.language or "")),
            style=_resource("style.css"),
            script=_resource("player.js"),
            sources="".join(f'<source src="{escape(link)}">' for link in links),
        )
        self._write(head)

    def start_paragraph(self, seconds: float, speaker: str | None) -> None:
        html = f"{self._closing}<p>"
        if speaker:
            colour = self._colours.setdefault(speaker, len(self._colours) % _COLOURS)
            html += f'<b class="voice-{colour}" dir="auto">{escape(speaker)}</b> '
        self._write(f'{html}{_time_button(seconds)} <span class="speech" dir="auto">')
        self._closing = "</span></p>\n"

    def add_words(self, words: list[Unit]) -> None:
        self._write("".join(map(_word, words)))

    def add_gap(self, gap: Gap) -> None:
        note = f'<span {_times(gap.start, gap.end)} lang="en">{gap_note(gap)}</span>'
        html = f'<p class="gap">{_time_button(gap.start)} <span class="speech">{note}</span></p>\n'
        self._write(self._closing + html)
        self._closing = ""

    def finish(self) -> None:
        self._write(f"{self._closing}</main>\n</body>\n</html>\n")


def _resource(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _time_button(seconds: float) -> str:
    return f"<button>{short_clock(seconds)}</button>"


def _word(word: Unit) -> str:
    text = word.text.lstrip()
    space = word.text.removesuffix(text)
    doubt = ' class="doubtful"' if word.probability < _DOUBTFUL_PROBABILITY else ""
    return f"{space}<span {_times(word.start, word.end)}{doubt}>{escape(text, quote=False)}</span>"


def _times(start: float, end: float) -> str:
    return f'data-start="{start:.2f}" data-end="{end:.2f}"'
