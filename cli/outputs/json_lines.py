"""JSON Lines: one event a line, less what is only for panels and other formats."""

from dataclasses import dataclass, replace

from streamers.events import ChunkEnd, End, Error, Event, Start, Text, Thinking

from ..events import Write

_UNWRITTEN = ("progress", "warning", "loading", "planned")


@dataclass
class JsonLines:
    write: Write
    reasoning: bool = True
    words: bool = False
    _hidden: tuple[int, ...] = ()  # the ids of reasoning that is not shown

    def __call__(self, event: Event) -> None:
        match event:
            case Thinking() if not self.reasoning:
                self._hidden += event.tokens
                return
            case Text() | End() if self._hidden:
                event, self._hidden = replace(event, tokens=self._hidden + event.tokens), ()
            case Error(code="context"):  # which the end says by itself
                return
            case Error():
                event = replace(event, code=None)
            case Start():
                event = replace(event, device=None, language_probability=None)
            case ChunkEnd(start, end, text, words):
                event = ChunkEnd(start, end, text, words if self.words else None, index=event.index)
        if event.type not in _UNWRITTEN:
            self.write(event.to_json() + "\n")
