"""What happens to a request, as frozen records. docs/events.md describes their fields."""

import json
import time
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar, Literal, TypeVar

from .chunk import Chunk, Scores, Word
from .transcription_listener import TranscriptionListener

FinishReason = Literal["stop", "length", "context", "interrupted", "error"]
_TYPES: dict[str, type["Event"]] = {}
# Valid in JSON as they are, but some readers take them for the end of a line.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
_encode = json.JSONEncoder(
    ensure_ascii=False, default=lambda part: {k: v for k, v in vars(part).items() if v is not None}
).encode


@dataclass(frozen=True)
class Candidate:
    """A token, and its log-probability under the model's own distribution."""

    id: int
    text: str
    logprob: float


@dataclass(frozen=True)
class Logprob(Candidate):
    top: tuple[Candidate, ...]


@dataclass(frozen=True, kw_only=True)
class Event:
    type: ClassVar[str]
    index: int | None = None

    def __init_subclass__(cls, type: str = "") -> None:
        cls.type = type
        _TYPES[type] = cls

    def to_json(self) -> str:
        """One line, without its end. An optional field that is None is left out."""
        stated = {k: v for k, v in vars(self).items() if v is not None or self._states_null(k)}
        return _encode({"type": self.type, **stated}).translate(_LINE_BREAKS)

    @staticmethod
    def from_json(line: str | bytes) -> "Event":
        """Fields that a later version added are passed over. An unknown type is a ValueError."""
        found = json.loads(line)
        if not (isinstance(found, dict) and (kind := _TYPES.get(found.get("type") or "?"))):
            raise ValueError(f"this is not an event that this version knows: {line[:80]!r}")
        return _record(kind, found)

    def _states_null(self, name: str) -> bool:
        return not hasattr(self.__class__, name)  # it has no default


_NESTED = {"words": Word, "scores": Scores, "logprobs": Logprob, "top": Candidate}
_Record = TypeVar("_Record")


def _record(kind: type[_Record], found: dict[str, Any]) -> _Record:
    def read(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(read(name, each) for each in value)
        return _record(_NESTED[name], value) if name in _NESTED and value else value

    names = {field.name for field in fields(kind)} & found.keys()  # type: ignore[arg-type]
    return kind(**{name: read(name, found[name]) for name in names})


@dataclass(frozen=True)
class Start(Event, type="start"):
    model: str
    _: KW_ONLY
    input_tokens: int | None = None
    cached_input_tokens: int | None = None
    file: str | None = None
    language: str | None = None
    duration: float | None = None
    language_probability: float | None = None
    device: str | None = None

    def _states_null(self, name: str) -> bool:
        return self.file is not None and name in ("language", "duration")


@dataclass(frozen=True)
class Prompt(Event, type="prompt"):
    text: str
    tokens: tuple[int, ...]


@dataclass(frozen=True)
class Text(Event, type="text"):
    """`tokens` are the ids since the last event that had any."""

    text: str
    tokens: tuple[int, ...] = ()
    logprobs: tuple[Logprob, ...] | None = None


@dataclass(frozen=True)
class Thinking(Event, type="thinking"):
    text: str
    tokens: tuple[int, ...] = ()
    logprobs: tuple[Logprob, ...] | None = None


@dataclass(frozen=True)
class ChunkStart(Event, type="chunk_start"):
    start: float
    speaker: str | None = None


@dataclass(frozen=True)
class ChunkEnd(Event, type="chunk_end"):
    """A `Chunk`, whose ids are `chunk_tokens` here because earlier events have carried them."""

    start: float
    end: float
    text: str
    words: tuple[Word, ...] | None = None
    chunk_tokens: tuple[int, ...] | None = None
    scores: Scores | None = None
    offset: float | None = None
    speaker: str | None = None
    language: str | None = None

    @property
    def chunk(self) -> Chunk:
        about = self.scores, self.offset or 0.0, self.speaker, self.language
        return Chunk(
            self.start, self.end, self.text, self.chunk_tokens or (), self.words or (), *about
        )


@dataclass(frozen=True)
class Partial(Event, type="partial"):
    text: str


@dataclass(frozen=True)
class Token(Event, type="token"):
    position: int
    id: int | None
    piece: str | None
    bytes: str
    text: str
    split: bool


@dataclass(frozen=True)
class Progress(Event, type="progress"):
    """The counts so far. `done` and `total` are tokens of the prompt, or seconds of audio."""

    done: float
    total: float | None
    input_tokens: int = 0
    cached_input_tokens: int = 0
    generated_tokens: int = 0
    thinking_tokens: int = 0
    level: float | None = None
    """The loudness of live audio, from 0 at -60 dB to 1."""


@dataclass(frozen=True)
class Notice(Event, type="warning"):
    message: str


@dataclass(frozen=True)
class Error(Event, type="error"):
    message: str
    code: str | None = None


@dataclass(frozen=True)
class End(Event, type="end"):
    """The last event of every request. Its times count from the request's start."""

    tokens: tuple[int, ...]
    finish_reason: FinishReason
    input_tokens: int
    cached_input_tokens: int
    generated_tokens: int
    thinking_tokens: int
    first_text_seconds: float | None
    seconds: float
    answer: str | None = None
    input: str | None = None
    logprobs: tuple[Logprob, ...] | None = None
    choices: dict[str, float] | None = None


class EventListener(TranscriptionListener):
    """Turns one request's callbacks into events, and is the only thing that counts.

    Give `on_tokens` and `on_chunk_start` to the streamer as its callbacks of that kind.
    """

    def __init__(self, index: int | None = None) -> None:
        self.index = index
        self._events: list[Event] = []
        self.logprobs: list[Logprob] | None = None
        """If they are wanted, those of the ids that no event has carried yet."""
        self.choices: dict[str, float] | None = None
        self.speaker: str | None = None
        """Of the next chunk."""
        self._tokens: list[int] = []
        self._counts = [0, 0, 0, 0]  # input, cached, generated, thinking
        self._done: float = 0
        self._total: float | None = None
        self._first_text: float | None = None
        self._started = time.perf_counter()

    def add(self, kind: Callable[..., Event], *values: Any, **more: Any) -> None:
        self._events.append(kind(*values, **more, index=self.index))

    def take(self) -> list[Event]:
        """The events since the last call."""
        events, self._events = self._events, []
        return events

    def progress(self, level: float | None = None) -> None:
        self.add(Progress, self._done, self._total, *self._counts, level)

    def end(self, reason: FinishReason, **more: Any) -> None:
        ids, more["logprobs"] = self._ids()
        times = self._first_text, self._now()
        self.add(End, ids, reason, *self._counts, *times, choices=self.choices, **more)

    def on_input_tokens(self, count: int) -> None:
        self._counts[0] += count

    def on_cached_input_tokens(self, count: int) -> None:
        self._counts[1] = count

    def on_generated_tokens(self, count: int) -> None:
        self._counts[2] += count

    def on_thinking_tokens(self, count: int) -> None:
        self._counts[3] += count

    def on_read_tokens(self, count: int) -> None:
        self._done += count

    def on_progress(self, seconds: float, duration: float | None) -> None:
        self._done, self._total = seconds, duration

    def on_tokens(self, ids: list[int]) -> None:
        self._tokens += ids

    def on_text(self, chunk: str) -> None:
        self._first_text = self._first_text or self._now()
        self._events.append(Text(chunk, *self._ids(), index=self.index))

    def on_thinking_text(self, chunk: str) -> None:
        self.add(Thinking, chunk, *self._ids())

    def on_chunk_start(self, seconds: float) -> None:
        self.add(ChunkStart, seconds, self.speaker)

    def on_chunk(self, chunk: Chunk) -> None:
        details = chunk.words, chunk.tokens, chunk.scores, chunk.offset
        self.add(
            ChunkEnd, chunk.start, chunk.end, chunk.text, *details, chunk.speaker, chunk.language
        )

    def on_partial(self, text: str) -> None:
        self.add(Partial, text)

    def on_warning(self, message: str) -> None:
        self.add(Notice, message)

    def _ids(self) -> tuple[tuple[int, ...], tuple[Logprob, ...] | None]:
        ids, self._tokens = tuple(self._tokens), []
        if self.logprobs is None:
            return ids, None
        logprobs, self.logprobs = tuple(self.logprobs), []
        return ids, logprobs

    def _now(self) -> float:
        return round(time.perf_counter() - self._started, 4)
