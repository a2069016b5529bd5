"""What happens to a request, as frozen records. docs/events.md describes their fields."""

import json
from dataclasses import KW_ONLY, dataclass, field, fields, is_dataclass
from functools import cache
from typing import Any, ClassVar, Literal, TypeVar, get_args

from ..chat.messages import FunctionCall
from ..chunk import Chunk, Scores, Word
from ..clocks import short_clock

Record = TypeVar("Record")

FinishReason = Literal["stop", "tool_calls", "length", "context", "interrupted", "error"]
_TYPES: dict[str, type["Event"]] = {}
# These are valid in JSON as they are, but some readers take them for the end of a line.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
_C1_CONTROLS = {code: f"\\u{code:04x}" for code in range(0x7F, 0xA0)}  # with DEL


@dataclass(frozen=True)
class Candidate:
    """A token, and its log-probability under the model's own distribution."""

    id: int
    text: str
    logprob: float
    bytes: str | None = field(default=None, kw_only=True)
    """Its bytes in hex, if they are only part of a character and so `text` can't show them."""


@dataclass(frozen=True)
class Logprob(Candidate):
    """A token that was generated, with the likeliest tokens for its place."""

    top: tuple[Candidate, ...]


@dataclass(frozen=True, kw_only=True)
class Event:
    """Something that happened to the request with this `index`."""

    type: ClassVar[str]
    index: int | None = None

    def __init_subclass__(cls, type: str = "") -> None:
        cls.type = type
        _TYPES[type] = cls

    def to_json(self) -> str:
        """One line, without its end. An optional field that is None is left out."""
        return _encoder.encode(self._json_fields()).translate(_LINE_BREAKS)

    @staticmethod
    def from_json(line: str | bytes) -> "Event":
        """Fields that a later version added are passed over. An unknown type is a ValueError."""
        found = json.loads(line)
        name = found.get("type") if isinstance(found, dict) else None
        if not name or name not in _TYPES:
            raise ValueError(f"this is not an event that this version knows: {line[:80]!r}")
        return read_record(_TYPES[name], found)

    def _json_fields(self) -> dict[str, Any]:
        written = {"type": self.type}
        for name, value in vars(self).items():
            if value is not None or self._writes_null(name):
                written[name] = value
        return written

    def _writes_null(self, name: str) -> bool:
        has_default = hasattr(self.__class__, name)
        return not has_default


def _fields_of_part(part: object) -> dict[str, Any]:
    """The JSON for a record that an event holds."""
    if isinstance(part, Event):
        return part._json_fields()
    return {name: value for name, value in vars(part).items() if value is not None}


_encoder = json.JSONEncoder(ensure_ascii=False, default=_fields_of_part)


@dataclass(frozen=True)
class Start(Event, type="start"):
    """The request has been accepted, and its text is about to come."""

    model: str
    _: KW_ONLY
    input_tokens: int | None = None
    cached_input_tokens: int | None = None
    file: str | None = None
    language: str | None = None
    duration: float | None = None
    language_probability: float | None = None
    device: str | None = None
    title: str | None = None
    """What a saved page is called, if not after its recording."""

    def _writes_null(self, name: str) -> bool:
        return self.file is not None and name in ("language", "duration")


@dataclass(frozen=True)
class Prompt(Event, type="prompt"):
    """The prompt as the model reads it."""

    text: str
    tokens: tuple[int, ...]


@dataclass(frozen=True)
class Text(Event, type="text"):
    """A piece of the answer or transcript, with the ids since the last event that had any."""

    text: str
    tokens: tuple[int, ...] = ()
    logprobs: tuple[Logprob, ...] | None = None


@dataclass(frozen=True)
class Thinking(Event, type="thinking"):
    """A piece of the model's reasoning, which is no part of its answer."""

    text: str
    tokens: tuple[int, ...] = ()
    logprobs: tuple[Logprob, ...] | None = None


@dataclass(frozen=True)
class ToolCall(Event, type="tool_call"):
    """A whole call of a tool. Its ids come with the next event that carries any."""

    id: str
    name: str
    arguments: dict[str, Any]

    @property
    def call(self) -> FunctionCall:
        """The call as a `Message` holds it."""
        return FunctionCall(self.name, self.arguments, self.id)

    def line(self) -> str:
        """The call as one line of JSON, in which a terminal finds nothing to obey or to change."""
        written = {"id": self.id, "name": self.name, "arguments": self.arguments}
        return json.dumps(written, ensure_ascii=False).translate(_LINE_BREAKS | _C1_CONTROLS)


@dataclass(frozen=True)
class ChunkStart(Event, type="chunk_start"):
    """A chunk of a transcript begins, at `start` seconds."""

    start: float
    speaker: str | None = None
    opens_paragraph: bool | None = None
    """Whether a paragraph begins here, if the chunk was read from a text that has paragraphs."""


@dataclass(frozen=True)
class ChunkEnd(Event, type="chunk_end"):
    """A chunk of a transcript is finished.

    Its ids are named `chunk_tokens`, because earlier events have carried them as `tokens`.
    """

    start: float
    end: float
    text: str
    words: tuple[Word, ...] | None = None
    chunk_tokens: tuple[int, ...] | None = None
    scores: Scores | None = None
    offset: float | None = None
    speaker: str | None = None
    language: str | None = None
    lines: tuple[str, ...] | None = None
    """How its cue was wrapped, if the chunk was read from subtitles and is to stay one cue."""
    model: str | None = None
    """Which model wrote it, where that was chosen passage by passage."""

    @property
    def chunk(self) -> Chunk:
        return Chunk(
            self.start,
            self.end,
            self.text,
            tokens=self.chunk_tokens or (),
            words=self.words or (),
            scores=self.scores,
            offset=self.offset or 0.0,
            speaker=self.speaker,
            language=self.language,
        )


@dataclass(frozen=True)
class Gap(Event, type="gap"):
    """Some seconds of speech that no words came of. It comes between chunks, in order of time."""

    start: float
    end: float


@dataclass(frozen=True)
class Heading(Event, type="heading"):
    """A heading that a person typed into a transcript, above what is said from `start` on."""

    start: float
    text: str
    level: int = 2


@dataclass(frozen=True)
class Partial(Event, type="partial"):
    """Live words that may still change. They replace those of the last `Partial`."""

    text: str


@dataclass(frozen=True)
class Token(Event, type="token"):
    """One token, as `decode-tokens --inspect` shows it."""

    position: int
    id: int | None
    piece: str | None
    bytes: str
    text: str
    split: bool


@dataclass(frozen=True)
class Passage(Event, type="passage"):
    """A few sentences of a file, and their place: a page, a first line, or times in seconds."""

    path: str
    text: str
    score: float = 0.0
    """How well it matches a query. Higher is better, among the results of one search."""
    _: KW_ONLY
    page: int | None = None
    line: int | None = None
    start: float | None = None
    end: float | None = None
    speaker: str | None = None
    number: int | None = None
    """Its number among an answer's sources, or that of its conversation in the history."""

    @property
    def place(self) -> str:
        """Such as `lease.pdf, page 3`, `notes.txt:12` or `call.json, 05:01, Anna`."""
        if self.page is not None:
            return f"{self.path}, page {self.page}"
        if self.line is not None:
            return f"{self.path}:{self.line}"
        time = None if self.start is None else short_clock(self.start)
        return ", ".join(part for part in (self.path, time, self.speaker) if part)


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
    received: float | None = None
    """How far live audio has arrived, in seconds. It comes with `level`."""


@dataclass(frozen=True)
class Notice(Event, type="warning"):
    """A warning. The request goes on."""

    message: str


@dataclass(frozen=True)
class Error(Event, type="error"):
    """The request has failed. Its `End` follows."""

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
    sources: tuple[Passage, ...] | None = None

    @classmethod
    def empty(
        cls, reason: FinishReason = "stop", *, answer: str | None = None, index: int | None = None
    ) -> "End":
        """The end of a request for which no model read or wrote anything."""
        return cls.after(Progress(0, None, index=index), reason, answer=answer)

    @classmethod
    def after(cls, progress: Progress, reason: FinishReason, *, answer: str | None = None) -> "End":
        """The end of a request of which only its latest `progress` is known."""
        return cls(
            tokens=(),
            finish_reason=reason,
            input_tokens=progress.input_tokens,
            cached_input_tokens=progress.cached_input_tokens,
            generated_tokens=progress.generated_tokens,
            thinking_tokens=progress.thinking_tokens,
            first_text_seconds=None,
            seconds=0.0,
            answer=answer,
            index=progress.index,
        )


def read_record(kind: type[Record], found: dict[str, Any]) -> Record:
    """Build a `kind` from parsed JSON. Keys that it has no field for are passed over."""
    inner_kinds = _inner_kinds(kind)  # type: ignore[arg-type]
    values = {
        name: _read_value(value, inner_kinds[name])
        for name, value in found.items()
        if name in inner_kinds
    }
    return kind(**values)


def _read_value(value: Any, kind: type | None) -> Any:
    if isinstance(value, list):
        return tuple(_read_value(each, kind) for each in value)
    if kind is not None and value is not None:
        return read_record(kind, value)
    return value


@cache
def _inner_kinds(kind: Any) -> dict[str, type | None]:
    """For each field, the dataclass that it holds, if it holds one."""
    return {field.name: _dataclass_in(field.type) for field in fields(kind)}


def _dataclass_in(annotation: Any) -> type | None:
    """`Word` for `Word`, for `Word | None` and for `tuple[Word, ...]`."""
    if isinstance(annotation, type) and is_dataclass(annotation):
        return annotation
    for part in get_args(annotation):
        if found := _dataclass_in(part):
            return found
    return None
