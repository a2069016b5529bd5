"""Plain text."""

from typing import Any

from streamers import Chunk

from .output import Output, Write

# Everything that `str.splitlines` takes for a line's end.
_ON_ONE_LINE = {
    ord(c): c.encode("unicode_escape").decode() for c in "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"
}


def clock(seconds: float, hours: bool = False, point: str = ".") -> str:
    """`MM:SS.mmm`, with `HH:` from one hour on or if asked for."""
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    lead = f"{whole // 3600:02}:" if hours or whole >= 3600 else ""
    return f"{lead}{whole // 60 % 60:02}:{whole % 60:02}{point}{milliseconds:03}"


class Exact(Output):
    """The text, and nothing more."""

    def on_text(self, chunk: str) -> None:
        self._write(chunk)


class Text(Output):
    """The text as it is, ended by a newline if it has none. `before` leads it, if there is any."""

    def __init__(self, write: Write, before: str = "") -> None:
        super().__init__(write)
        self._before = before
        self._line_open = False

    def on_prompt(self, text: str, ids: list[int]) -> None:
        self.on_text(text)

    def on_text(self, chunk: str) -> None:
        before, self._before = self._before, ""
        self._line_open = not chunk.endswith("\n")
        self._write(before + chunk)

    def on_end(self, fields: dict[str, Any]) -> None:
        self._end_line()

    def _end_line(self) -> None:
        if self._line_open:
            self._line_open = False
            self._write("\n")


class OneLine(Output):
    """Exactly one line, with a newline in the text written as `\\n`."""

    def on_prompt(self, text: str, ids: list[int]) -> None:
        self.on_text(text)

    def on_text(self, chunk: str) -> None:
        self._write(chunk.translate(_ON_ONE_LINE))

    def on_end(self, fields: dict[str, Any]) -> None:
        self._write("\n")


class Transcript(Text):
    """A line for each chunk, word by word."""

    def on_text(self, chunk: str) -> None:
        if text := chunk if self._line_open else chunk.lstrip():
            super().on_text(text)

    def on_chunk(self, chunk: Chunk) -> None:
        self._end_line()


class TimedTranscript(Transcript):
    """A line for each chunk, led by its times, and so written when the chunk ends."""

    _in_chunk = False

    def on_chunk_start(self, seconds: float) -> None:
        self._end_line()
        self._in_chunk = True

    def on_text(self, chunk: str) -> None:
        if not self._in_chunk:
            super().on_text(chunk)

    def on_chunk(self, chunk: Chunk) -> None:
        self._in_chunk = False
        if text := " ".join(chunk.text.split()):
            self._write(f"[{clock(chunk.start)} --> {clock(chunk.end)}] {text}\n")
