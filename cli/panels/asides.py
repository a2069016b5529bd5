"""Text that a terminal shows besides the data: reasoning, times and provisional words."""

from streamers import Chunk

from ..outputs.output import Output
from .screen import Screen
from .status import minutes


class Thinking(Output):
    """Reasoning, dimmed, with a blank line before the answer."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._last = ""

    def on_thinking_text(self, chunk: str) -> None:
        self._screen.write(chunk, "dim")
        self._last = chunk

    def on_text(self, chunk: str) -> None:
        if self._last:
            self._screen.write("\n" if self._last.endswith("\n") else "\n\n")
            self._last = ""


class ChunkTimes(Output):
    """Each chunk's start, in the margin."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen

    def on_chunk_start(self, seconds: float) -> None:
        self._screen.write(f"{minutes(seconds)}.{int(seconds % 1 * 10)}  ", "time")


class Provisional(Output):
    """Words that may still change, dimmed after the committed ones."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen

    def on_partial(self, text: str) -> None:
        self._screen.partial = text

    def on_text(self, chunk: str) -> None:
        self._screen.partial = ""

    def on_chunk(self, chunk: Chunk) -> None:
        self._screen.partial = ""
