"""Text that a terminal shows besides the data: reasoning, times and provisional words."""

from dataclasses import dataclass

from streamers.events import ChunkEnd, ChunkStart, Event, Partial, Text, Thinking

from .screen import Screen
from .status import minutes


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
