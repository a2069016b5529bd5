"""openai/whisper's file formats, written a cue at a time."""

import html
import json
import re
from dataclasses import asdict
from typing import Any

from streamers import Chunk, Scores

from .cues import Cues
from .output import Output, Write
from .text import clock

# SRT has no escapes. An invisible word joiner keeps a tag, an override or an arrow from being one.
_SRT_MARKUP = re.compile(r"<(?=\S)|\{(?=\\|\w:)|--(?=>)|&(?=#?\w+;)|\\(?=[Nnh])")


class Srt(Output):
    def __init__(self, write: Write, cues: Cues) -> None:
        super().__init__(write)
        self._cues = cues
        self._number = 0

    def on_chunk(self, chunk: Chunk) -> None:
        for cue in self._cues.feed(chunk):
            self._number += 1
            times = f"{clock(cue.start, True, ',')} --> {clock(cue.end, True, ',')}"
            text = _SRT_MARKUP.sub("\\g<0>\u2060", "\n".join(cue.lines))
            self._write(f"{self._number}\n{times}\n{text}\n\n")


class Vtt(Output):
    def __init__(self, write: Write, cues: Cues) -> None:
        super().__init__(write)
        self._cues = cues

    def on_start(self, fields: dict[str, Any]) -> None:
        self._write("WEBVTT\n\n")

    def on_chunk(self, chunk: Chunk) -> None:
        for cue in self._cues.feed(chunk):
            text = html.escape("\n".join(cue.lines), quote=False)
            self._write(f"{clock(cue.start)} --> {clock(cue.end)}\n{text}\n\n")


class Tsv(Output):
    def on_start(self, fields: dict[str, Any]) -> None:
        self._write("start\tend\ttext\n")

    def on_chunk(self, chunk: Chunk) -> None:
        if text := " ".join(chunk.text.split()):
            self._write(f"{round(chunk.start * 1000)}\t{round(chunk.end * 1000)}\t{text}\n")


class Json(Output):
    """`segments` comes before `text`, which is not known until they are all written."""

    def __init__(self, write: Write, words: bool) -> None:
        super().__init__(write)
        self._words = words
        self._texts: list[str] = []
        self._start: dict[str, Any] | None = None

    def on_start(self, fields: dict[str, Any]) -> None:
        self._start = fields
        self._write('{"segments": [')

    def on_chunk(self, chunk: Chunk) -> None:
        segment = {
            "id": len(self._texts),
            "seek": round(chunk.offset * 100),
            "start": chunk.start,
            "end": chunk.end,
            "text": chunk.text,
            "tokens": chunk.tokens,
            **asdict(chunk.scores or Scores()),
        }
        if self._words:
            segment["words"] = [asdict(word) for word in chunk.words]
        self._write(", " * bool(self._texts) + json.dumps(segment))
        self._texts.append(chunk.text)

    def on_end(self, fields: dict[str, Any]) -> None:
        if self._start:
            rest = {"text": "".join(self._texts), "language": self._start["language"]}
            self._write("], " + json.dumps(rest)[1:])
