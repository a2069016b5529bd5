"""Plain text."""

from dataclasses import dataclass, field

from streamers.events import ChunkEnd, ChunkStart, End, Error, Event, Progress, Prompt, Start, Text
from streamers.subtitles import clock

from ..events import Output, Write

# Everything that `str.splitlines` takes for a line's end.
_ON_ONE_LINE = {
    ord(c): c.encode("unicode_escape").decode() for c in "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"
}


@dataclass
class PlainText:
    """The text as it is, ended by a newline if it has none. A blank line parts two answers."""

    write: Write
    _before: str = ""
    _line_open: bool = False

    def __call__(self, event: Event) -> None:
        match event:
            case Start(index=index) if index:
                self._before = "\n"
            case Text(text) | Prompt(text):
                self._add(self._before + text)
            case End():
                self._end_line()

    def _add(self, text: str) -> None:
        if text:
            self._before, self._line_open = "", not text.endswith("\n")
            self.write(text)

    def _end_line(self) -> None:
        self._add("\n" * self._line_open)


@dataclass
class OneLine:
    """Exactly one line for each answer, with a newline written as `\\n`. A failed one is blank."""

    write: Write
    _line: str = ""
    _failed: bool = False

    def __call__(self, event: Event) -> None:
        if isinstance(event, Text | Prompt):
            self._line += event.text
        elif isinstance(event, Error):
            self._failed = True
        elif isinstance(event, End):
            self.write(self._line.translate(_ON_ONE_LINE) * (not self._failed) + "\n")
            self._line, self._failed = "", False


class Transcript(PlainText):
    """A line for each chunk, word by word. With speakers, a paragraph for each turn."""

    _speaker: str | None = None
    _label = ""

    def __call__(self, event: Event) -> None:
        if isinstance(event, ChunkStart) and event.speaker:
            if event.speaker != self._speaker:
                self._end_line()
                self._label = "\n" * bool(self._speaker) + f"{event.speaker}: "
            self._speaker = event.speaker
        elif isinstance(event, Text) and (
            text := event.text if self._line_open else event.text.lstrip()
        ):
            label, self._label = self._label, ""
            self._add(label + text)
        elif isinstance(event, End) or (isinstance(event, ChunkEnd) and not event.speaker):
            self._end_line()


class TimedTranscript(Transcript):
    """A line for each chunk, led by its times, and so written when the chunk ends."""

    _in_chunk = False

    def __call__(self, event: Event) -> None:
        if isinstance(event, ChunkStart | ChunkEnd):
            self._end_line()
            self._in_chunk = isinstance(event, ChunkStart)
        if isinstance(event, ChunkEnd) and (text := " ".join(event.text.split())):
            label = f"{event.speaker}: " if event.speaker else ""
            self.write(f"[{clock(event.start)} --> {clock(event.end)}] {label}{text}\n")
        elif not self._in_chunk:
            super().__call__(event)


@dataclass
class DecodedRows:
    """Ends each row's line, unless it may be the only row, which a pipe gets exactly."""

    write: Write
    output: Output | None
    each_line: bool

    def __call__(self, event: Event) -> None:
        if isinstance(event, Start) and event.index == 1 and not self.each_line:
            self.write("\n")
        if self.output:
            self.output(event)
        elif isinstance(event, Text):
            self.write(event.text)
        if isinstance(event, End) and event.finish_reason == "stop":
            self.write("\n" * bool(self.each_line or event.index))


@dataclass
class Gathered:
    """One write for all that a block of input made, which a `Progress` follows."""

    target: Write
    _texts: list[str] = field(default_factory=list)

    def write(self, text: str) -> None:
        self._texts.append(text)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Progress | End) and self._texts:
            text, self._texts = "".join(self._texts), []
            self.target(text)
