"""openai/whisper's file formats, written a cue at a time."""

import html
import json
import re
from dataclasses import asdict, dataclass, field

from streamers import Scores
from streamers.events import ChunkEnd, End, Event, Start

from ..events import Write
from .cues import Cues
from .text import clock

# SRT has no escapes. An invisible word joiner keeps a tag, an override or an arrow from being one.
_SRT_MARKUP = re.compile(r"<(?=\S)|\{(?=\\|\w:)|--(?=>)|&(?=#?\w+;)|\\(?=[Nnh])")


@dataclass
class Srt:
    write: Write
    cues: Cues
    _number: int = 0

    def __call__(self, event: Event) -> None:
        for cue in self.cues.feed(event) if isinstance(event, ChunkEnd) else ():
            self._number += 1
            times = f"{clock(cue.start, True, ',')} --> {clock(cue.end, True, ',')}"
            text = _SRT_MARKUP.sub("\\g<0>\u2060", "\n".join(cue.lines))
            self.write(f"{self._number}\n{times}\n{text}\n\n")


@dataclass
class Vtt:
    write: Write
    cues: Cues

    def __call__(self, event: Event) -> None:
        if isinstance(event, Start):
            self.write("WEBVTT\n\n")
        for cue in self.cues.feed(event) if isinstance(event, ChunkEnd) else ():
            text = html.escape("\n".join(cue.lines), quote=False)
            self.write(f"{clock(cue.start)} --> {clock(cue.end)}\n{text}\n\n")


@dataclass
class Tsv:
    write: Write

    def __call__(self, event: Event) -> None:
        if isinstance(event, Start):
            self.write("start\tend\ttext\n")
        elif isinstance(event, ChunkEnd) and (text := " ".join(event.text.split())):
            self.write(f"{round(event.start * 1000)}\t{round(event.end * 1000)}\t{text}\n")


@dataclass
class Json:
    """`segments` comes before `text`, which is not known until they are all written."""

    write: Write
    words: bool
    _start: Start | None = None
    _texts: list[str] = field(default_factory=list)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Start):
            self._start = event
            self.write('{"segments": [')
        elif isinstance(event, ChunkEnd):
            self.write(", " * bool(self._texts) + self._segment(event))
            self._texts.append(event.text)
        elif isinstance(event, End) and self._start:
            rest = {"text": "".join(self._texts), "language": self._start.language}
            self.write("], " + json.dumps(rest)[1:])

    def _segment(self, chunk: ChunkEnd) -> str:
        segment = {
            "id": len(self._texts),
            "seek": round((chunk.offset or 0) * 100),
            "start": chunk.start,
            "end": chunk.end,
            "text": chunk.text,
            "tokens": chunk.chunk_tokens,
            **asdict(chunk.scores or Scores()),
        }
        words = {"words": chunk.words} if self.words else {}
        return json.dumps(segment | words, default=vars)
