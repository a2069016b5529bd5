"""Text that a terminal shows besides the data: reasoning, times and provisional words."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from streamers.events import ChunkEnd, ChunkStart, Event, Partial, Text, Thinking

from .screen import Screen
from .status import minutes

_UNSURE, _DOUBTFUL = 0.5, 0.2


@dataclass
class Reasoning:
    """Dimmed, with a blank line before the answer."""

    screen: Screen
    _last: str = ""

    def __call__(self, event: Event) -> None:
        if isinstance(event, Thinking):
            self.screen.write(event.text, "dim")
            self._last = event.text
        elif isinstance(event, Text) and self._last:
            self.screen.write("\n" if self._last.endswith("\n") else "\n\n")
            self._last = ""


@dataclass
class ChunkTimes:
    """Each chunk's start, in the margin."""

    screen: Screen

    def __call__(self, event: Event) -> None:
        if isinstance(event, ChunkStart):
            self.screen.write(f"{minutes(event.start)}.{int(event.start % 1 * 10)}  ", "time")


@dataclass
class Provisional:
    """Words that may still change, dimmed after the committed ones."""

    screen: Screen

    def __call__(self, event: Event) -> None:
        if isinstance(event, Partial | Text | ChunkEnd):
            self.screen.partial = event.text if isinstance(event, Partial) else ""


@dataclass
class Shading:
    """Writes the answer, coloured where the model was unsure. It reads each event first."""

    write_styled: Callable[[str, str], None]
    _spelled: str = ""  # the tokens that no text has used yet, with a probability a character
    _chances: tuple[float, ...] = ()

    def __call__(self, event: Event) -> None:
        for token in getattr(event, "logprobs", None) or ():
            self._spelled += token.text
            self._chances += (math.exp(token.logprob),) * len(token.text)
        if isinstance(event, Thinking):
            self._take(event.text)

    def write(self, text: str) -> None:
        for word in re.findall(r"\s+|\S+", text):
            chance = self._take(word)
            style = "doubtful" if chance < _DOUBTFUL else "unsure" if chance < _UNSURE else ""
            self.write_styled(word, "" if word.isspace() else style)

    def _take(self, text: str) -> float:
        """The least probability among the tokens that spell `text`."""
        least = 1.0
        for character in text:
            at = self._spelled.find(character)
            if (at := at if at >= 0 else self._spelled.find("\ufffd")) >= 0:
                least = min(least, self._chances[at])
                self._spelled, self._chances = self._spelled[at + 1 :], self._chances[at + 1 :]
        return least


@dataclass
class Voices:
    """Writes text, with each speaker's label in its own colour. It reads each event first."""

    write_styled: Callable[[str, str], None]
    _seen: list[str] = field(default_factory=list)
    _speaker: str | None = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, ChunkStart) and event.speaker:
            self._seen += [event.speaker] * (event.speaker not in self._seen)
            self._speaker = event.speaker

    def write(self, text: str) -> None:
        if self._speaker and text.lstrip("\n").startswith(label := f"{self._speaker}: "):
            before, _, text = text.partition(label)
            self.write_styled(before + label, f"speaker{self._seen.index(self._speaker) % 6}")
        self.write_styled(text, "")
