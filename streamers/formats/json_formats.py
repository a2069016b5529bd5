"""Writes events as JSON Lines (see docs/events.md), or a transcript as one JSON document."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace

from ..chunk import Scores, Word
from ..events import ChunkEnd, ChunkStart, End, Error, Event, Gap, Start, Text, Thinking

# The other types are for panels, and for messages on stderr.
WRITTEN_TYPES = {
    "start",
    "prompt",
    "text",
    "thinking",
    "tool_call",
    "chunk_start",
    "chunk_end",
    "gap",
    "partial",
    "token",
    "error",
    "end",
}

SEEKS_A_SECOND = 100  # the unit of a segment's `seek`


@dataclass
class JsonLines:
    """Writes one event on each line, without the fields that only panels and other formats use.

    Without `reasoning`, the ids of the reasoning are carried by the next event that is written.
    `words` gives each word's times in a `chunk_end`.
    """

    write: Callable[[str], object]
    reasoning: bool = True
    words: bool = False
    _hidden: list[Thinking] = field(default_factory=list, init=False)

    def __call__(self, event: Event) -> None:
        match event:
            case Thinking() if not self.reasoning:
                self._hidden.append(event)
                return
            case Text() | End() if self._hidden:
                event = self._with_hidden_ids(event)
            case Error(code="context"):  # the end says this by itself
                return
            case Error():
                event = replace(event, code=None)
            case Start():
                event = replace(event, device=None, language_probability=None, title=None)
            case ChunkStart():
                event = replace(event, opens_paragraph=None)
            case ChunkEnd():
                words = event.words if self.words else None
                event = replace(
                    event, words=words, chunk_tokens=None, scores=None, offset=None, lines=None
                )
        if event.type in WRITTEN_TYPES:
            self.write(event.to_json() + "\n")

    def _with_hidden_ids(self, event: Text | End) -> Text | End:
        carriers: list[Thinking | Text | End] = [*self._hidden, event]
        self._hidden = []
        tokens = tuple(token for each in carriers for token in each.tokens)
        logprobs = tuple(entry for each in carriers for entry in each.logprobs or ())
        return replace(event, tokens=tokens, logprobs=logprobs or None)


class JsonDocument:
    """Writes a segment at a time. So `segments` comes before `text`, which needs all of them."""

    def __init__(self, write: Callable[[str], object], words: bool) -> None:
        self._write = write
        self._with_words = words
        self._start: Start | None = None
        self._texts: list[str] = []
        self._gaps: list[dict[str, float]] = []

    def __call__(self, event: Event) -> None:
        if isinstance(event, Start):
            self._start = event
            self._write('{"segments": [')
        elif isinstance(event, ChunkEnd):
            comma = ", " if self._texts else ""
            self._write(comma + json.dumps(self._segment(event)))
            self._texts.append(event.text)
        elif isinstance(event, Gap):
            self._gaps.append({"start": event.start, "end": event.end})
        elif isinstance(event, End) and self._start:
            text, language = json.dumps("".join(self._texts)), json.dumps(self._start.language)
            gaps = f', "gaps": {json.dumps(self._gaps)}' if self._gaps else ""
            self._write(f'], "text": {text}, "language": {language}{gaps}}}')

    def _segment(self, chunk: ChunkEnd) -> dict[str, object]:
        segment = {
            "id": len(self._texts),
            "seek": round((chunk.offset or 0) * SEEKS_A_SECOND),
            "start": chunk.start,
            "end": chunk.end,
            "text": chunk.text,
            "tokens": chunk.chunk_tokens or (),
            **asdict(chunk.scores or Scores()),
        }
        if chunk.speaker:
            segment["speaker"] = chunk.speaker
        if chunk.language and self._start and chunk.language != self._start.language:
            segment["language"] = chunk.language
        if self._with_words:
            segment["words"] = [_stated_fields(word) for word in chunk.words or ()]
        return segment


def _stated_fields(word: Word) -> dict[str, object]:
    return {name: value for name, value in vars(word).items() if value is not None}
