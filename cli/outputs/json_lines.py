"""JSON Lines: one event a line, less what is only for panels and other formats."""

from dataclasses import dataclass, field, replace

from streamers.events import ChunkEnd, End, Error, Event, Start, Text, Thinking

from ..events import Write

_UNWRITTEN = ("progress", "warning", "loading", "planned", "step", "row")


@dataclass
class JsonLines:
    write: Write
    reasoning: bool = True
    words: bool = False
    _hidden: list[Thinking] = field(default_factory=list)  # whose ids the next event carries

    def __call__(self, event: Event) -> None:
        match event:
            case Thinking() if not self.reasoning:
                self._hidden.append(event)
                return
            case Text() | End() if self._hidden:
                every: list[Thinking | Text | End] = [*self._hidden, event]
                tokens = tuple(token for each in every for token in each.tokens)
                logprobs = tuple(entry for each in every for entry in each.logprobs or ()) or None
                event, self._hidden = replace(event, tokens=tokens, logprobs=logprobs), []
            case Error(code="context"):  # which the end says by itself
                return
            case Error():
                event = replace(event, code=None)
            case Start():
                event = replace(event, device=None, language_probability=None)
            case ChunkEnd():
                words = event.words if self.words else None
                event = replace(event, words=words, chunk_tokens=None, scores=None, offset=None)
        if event.type not in _UNWRITTEN:
            self.write(event.to_json() + "\n")
