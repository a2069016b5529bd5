"""openai/whisper's file formats, written a cue at a time."""

import json
from dataclasses import asdict, dataclass, field

from streamers import Scores
from streamers.events import ChunkEnd, End, Event, Progress, Start
from streamers.subtitles import Subtitles

from ..events import Write
from .cells import as_text_cell, table_line

_UNSETTLED_SECONDS = 2.5  # of live audio, in which a word may still be found


@dataclass
class Captions:
    write: Write
    subtitles: Subtitles

    def __call__(self, event: Event) -> None:
        match event:
            case Start():
                self.write(self.subtitles.header)
            case ChunkEnd():
                self.write(self.subtitles.feed(event))
            case Progress(done):
                self.write(self.subtitles.reach(done - _UNSETTLED_SECONDS))
            case End():
                self.write(self.subtitles.finish())


@dataclass
class Tsv:
    write: Write
    speakers: bool

    def __call__(self, event: Event) -> None:
        if isinstance(event, Start):
            self.write("start\tend\t" + "speaker\t" * self.speakers + "text\n")
        elif isinstance(event, ChunkEnd) and (text := " ".join(event.text.split())):
            cells = map(as_text_cell, [event.speaker or ""] * self.speakers + [text])
            safe = (table_line([each], "\t") if each[:1] == '"' else each for each in cells)
            self.write(
                "\t".join([f"{round(event.start * 1000)}\t{round(event.end * 1000)}", *safe]) + "\n"
            )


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
        other = self._start and chunk.language not in (None, self._start.language)
        more = {"speaker": chunk.speaker, "language": chunk.language if other else None}
        words = [
            {k: v for k, v in vars(word).items() if v is not None} for word in chunk.words or ()
        ]
        stated = {name: value for name, value in more.items() if value}
        return json.dumps(segment | stated | ({"words": words} if self.words else {}))
