"""Shows a transcription on the terminal: its progress, and the times and voices of its words."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from streamers import TranscriptionRequest
from streamers.clocks import short_clock
from streamers.events import ChunkEnd, ChunkStart, End, Event, Partial, Progress, Start, Text

from ..terminal.answers import WriteStyled
from ..terminal.panel import Bar, Fact, Status, View, counted, model_title
from ..terminal.streams import speaker_style

if TYPE_CHECKING:
    from ..terminal.screen import Screen

_LEVEL_DECAY = 0.9  # the share of the loudness bar that stays at each quieter reading
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # kana and ideographs, each of which counts as a word
_WORD_START = re.compile(rf"[{_UNSPACED}]|(?<=\s)[^\w\s]*+[^\W{_UNSPACED}]")


class TranscriptionPanel(View):
    """Shows how far one of `count` recordings has been heard."""

    def __init__(self, request: TranscriptionRequest, count: int) -> None:
        number = "" if request.index is None else f" ({request.index + 1} of {count})"
        self._name = Path(request.label).name + number
        super().__init__(self._name)
        self._live = request.live
        self._origin = request.start
        self._end = request.end
        self._start: Start | None = None
        self._language: Fact | None = None
        self._level = 0.0
        self._speed = 0.0  # seconds of audio in each second
        self._words = 0
        self._last_character = " "
        self._speech_seconds = 0.0
        self._speakers: set[str] = set()

    def __call__(self, event: Event) -> None:
        super().__call__(event)
        if isinstance(event, Progress) and event.level is not None:
            self._level = max(event.level, self._level * _LEVEL_DECAY)
        elif isinstance(event, Progress):
            self._speed = (event.done - self._origin) / self.seconds
        elif isinstance(event, End) and event.seconds > self.seconds:  # a cluster worked ahead
            self._speed = (self._progress.done - self._origin) / event.seconds
        elif isinstance(event, Text):
            text = self._last_character + event.text
            self._words += len(_WORD_START.findall(text, 1))
            self._last_character = text[-1]
        elif isinstance(event, ChunkEnd):
            self._last_character = " "
            self._speech_seconds += event.end - event.start
            if event.speaker:
                self._speakers.add(event.speaker)
            if event.model and self._start:
                self._show_model(replace(self._start, model=event.model))
        elif isinstance(event, Start):
            self._show_model(event)
            probability = event.language_probability
            if event.language and probability:
                doubt = "" if probability == 1 else f"({probability:.0%})"
                self._language = Fact(event.language, doubt)

    def _show_model(self, start: Start) -> None:
        self._start = start
        if start.device:
            self.title = f"{self._name} · {model_title(start)}"

    def line(self) -> str:
        """The progress on one line, for the command that draws the panel in a pipeline."""
        verb = "listening to" if self._live else "transcribing"
        total = self._total_seconds()
        of_all = f" of {short_clock(total)}" if total else ""
        return f"{verb} {self._name}: {short_clock(self._progress.done)}{of_all}"

    def status(self) -> Status:
        facts = [self._language] if self._language else []
        facts.append(Fact(short_clock(self._progress.done), "heard"))
        if self._speed and not self._live:
            facts.append(Fact(f"{self._speed:.1f}×", "real time"))
            if self._first_text:
                facts.append(self._first_text)
        return Status(self.title, [facts, self._speech_facts()], self._bar())

    def _speech_facts(self) -> list[Fact]:
        facts = [counted(self._words, "word"), Fact(short_clock(self._speech_seconds), "of speech")]
        if self._speakers:
            facts.append(counted(len(self._speakers), "speaker"))
        return facts

    def _total_seconds(self) -> float | None:
        """Where the job ends: at the recording's end, or at `--end` if that comes first."""
        known = [each for each in (self._progress.total, self._end) if each]
        return min(known, default=None)

    def _bar(self) -> Bar:
        done, total = self._progress.done, self._total_seconds()
        if self._live:
            return Bar("level", self._level)
        if not total:
            return Bar()
        after = f"of {short_clock(total)}"
        if self._speed:
            seconds_in_all = (total - self._origin) / self._speed
            after += f" · {short_clock(max(0, seconds_in_all - self.seconds))} left"
        return Bar(short_clock(done), done / total, after)


@dataclass
class ChunkTimes:
    """Shows each chunk's start in the margin."""

    screen: "Screen"

    def __call__(self, event: Event) -> None:
        if isinstance(event, ChunkStart):
            tenths = int(event.start % 1 * 10)
            self.screen.write(f"{short_clock(event.start)}.{tenths}  ", "time")


@dataclass
class Provisional:
    """Shows the words that may still change, dimmed, after the committed ones."""

    screen: "Screen"

    def __call__(self, event: Event) -> None:
        if isinstance(event, Partial):
            self.screen.partial = event.text
        elif isinstance(event, Text | ChunkEnd):
            self.screen.partial = ""


@dataclass
class Voices:
    """Gives each speaker's label a colour of its own.

    It must get each event before the output does that calls its `write`.
    """

    write_styled: WriteStyled
    _styles: dict[str, str] = field(default_factory=dict)
    _speaker: str | None = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, ChunkStart) and event.speaker:
            self._styles.setdefault(event.speaker, speaker_style(len(self._styles)))
            self._speaker = event.speaker

    def write(self, text: str) -> None:
        label = f"{self._speaker}: "
        if self._speaker and text.lstrip("\n").startswith(label):
            blank_line, _, text = text.partition(label)
            self.write_styled(blank_line + label, self._styles[self._speaker])
        self.write_styled(text, "")
