"""What a backend is asked to do. The fields mean what the command's options do."""

import json
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, BinaryIO, Literal, Protocol, Self, TypedDict

from .chat.messages import (
    THINKING_SWITCHES,
    Message,
    Tool,
    check_tool_choice,
    plain_prompt,
    plain_variables,
    read_tools,
)
from .errors import RequestError, StreamersError
from .filters.chunking import Chunking, chunker_for

Messages = Sequence[Message | Mapping[str, Any]]
MAX_CHOICES = 1000

_NO_EFFORT = (None, "none", "minimal")
_RANGES = {
    "max_tokens": (0, math.inf),
    "thinking_budget": (0, math.inf),
    "temperature": (0, math.inf),
    "top_k": (0, math.inf),
    "top_p": (0, 1),
    "min_p": (0, 1),
    "repeat_penalty": (0.01, math.inf),
    "frequency_penalty": (-2, 2),
    "presence_penalty": (-2, 2),
    "logprobs": (0, 100),
    "start": (0, 1e9),
    "end": (0, 1e9),
    "until_silence": (0.1, 1e9),
    "beam_size": (1, math.inf),
}


class PydanticModel(Protocol):
    """A pydantic class, described here so that pydantic need not be imported."""

    def model_json_schema(self) -> dict[str, Any]: ...


Schema = Mapping[str, Any] | str | PydanticModel


@dataclass(frozen=True, kw_only=True)
class Request:
    """What both kinds of request have."""

    chunk: Chunking = "word"
    special: bool = False
    index: int | None = None
    """Given to each of its events."""

    def __post_init__(self) -> None:
        chunker_for(self.chunk)
        for name, (lowest, highest) in _RANGES.items():
            value = getattr(self, name, None)
            if value is not None and not (lowest <= value <= highest and math.isfinite(value)):
                raise RequestError(f"{name} must be from {lowest} to {highest}, not {value}", name)

    def to_json(self) -> str:
        return json.dumps(vars(self), default=os.fspath)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        return cls(**json.loads(text))

    def _set(self, name: str, value: object) -> None:
        """Put a field in its normal form, while the request is being made."""
        object.__setattr__(self, name, value)


@dataclass(frozen=True)
class GenerationRequest(Request):
    """A prompt or a conversation to answer, and how to answer it.

    With a `seed` the whole prompt is read, because a reused state moves the logits slightly.
    """

    prompt: str | Messages
    _: KW_ONLY
    system: str | None = None
    raw: bool = False
    max_tokens: int | None = None
    stop: str | Iterable[str] = ()
    thinking: bool | None = None
    """None leaves it to the model, unless a budget, an effort or a template variable asks."""
    thinking_budget: int | None = None
    thinking_cap: int | None = None
    """Takes the place of a missing budget, but does not ask the model to think."""
    reasoning_effort: str | None = None
    """A word such as `low` or `high`, for a chat template that reads it."""
    template_variables: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """More variables for the chat template. `enable_thinking` sets `thinking`."""
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    repeat_penalty: float | None = None
    frequency_penalty: float = 0
    presence_penalty: float = 0
    seed: int | None = None
    json_schema: Schema | None = None
    grammar: str | None = None
    choices: Sequence[str] = ()
    tools: Sequence[Tool] = ()
    tool_choice: str = "auto"
    """`auto`, `none`, `required`, or the name of the tool that must be called."""
    parallel_tool_calls: bool = True
    logprobs: int | None = None
    draft: bool = True
    show_prompt: bool = False
    reusable: int | None = None
    """How many characters of the last message later requests will repeat, if not all."""
    continues: bool = False
    """Whether a later request will go on from this answer, which is then cached too."""
    scope: str = ""
    """Requests share prefixes only within a scope, and only the empty one uses the disk."""
    store: bool = True
    """Whether its prompt may be written to the prompt cache on disk."""
    exclusive: bool = False
    """Whether it shares no batch, which would move its logits slightly."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("prompt", plain_prompt(self.prompt))
        self._set("stop", stop_strings(self.stop))
        self._read_template_options()
        if self.seed == -1:  # how llama.cpp and vLLM ask for a random one
            self._set("seed", None)
        self._set("choices", tuple(dict.fromkeys(self.choices)))
        if describe := getattr(self.json_schema, "model_json_schema", None):
            self._set("json_schema", describe())
        if "" in self.choices or len(self.choices) > MAX_CHOICES:
            raise ValueError(f"there may be up to {MAX_CHOICES} choices, none of them empty")
        if self.choices and (self.stop or self.json_schema is not None or self.grammar is not None):
            raise ValueError("choices can't be used with stop strings, a schema or a grammar")
        if self.raw and (self.system is not None or not isinstance(self.prompt, str)):
            raise ValueError("a raw prompt is one string, with no system prompt")
        self._read("tools", read_tools)
        check_tool_choice(self.tool_choice, self.tools)
        if self.may_call_tools and (self.raw or self.choices or self.grammar is not None):
            raise ValueError("tools can't be used with a raw prompt, choices or a grammar")

    def _read_template_options(self) -> None:
        effort = self.reasoning_effort
        if effort is not None and not (isinstance(effort, str) and effort.isidentifier()):
            problem = f"reasoning_effort is one word, such as 'low', not {effort!r:.60}"
            raise RequestError(problem, "reasoning_effort")
        variables = self._read("template_variables", plain_variables)
        switches = [variables.pop(name) for name in THINKING_SWITCHES if name in variables]
        is_asked = switches or self.thinking_budget or effort not in _NO_EFFORT
        if not all(switches):
            self._set("thinking", False)
        elif is_asked and self.thinking is None:
            self._set("thinking", True)

    def _read(self, name: str, reader: Callable[[object], Any]) -> Any:
        """Set a field to what `reader` makes of it. A bad value is a RequestError."""
        try:
            self._set(name, reader(getattr(self, name)))
        except ValueError as error:
            raise RequestError(str(error), name) from None
        return getattr(self, name)

    @property
    def thinking_limit(self) -> int | None:
        return self.thinking_cap if self.thinking_budget is None else self.thinking_budget

    @property
    def may_call_tools(self) -> bool:
        return bool(self.tools) and self.tool_choice != "none"

    @property
    def constrained(self) -> bool:
        return self.json_schema is not None or self.grammar is not None or bool(self.choices)

    def schema(self) -> Any:
        """`json_schema` out of any request's wrapper, or None. A bad one raises StreamersError."""
        if self.json_schema is None:
            return None
        from .schemas import read_schema

        try:
            return read_schema(self.json_schema)
        except (ValueError, RecursionError) as error:
            raise StreamersError(f"can't enforce this JSON schema: {error}") from None

    @property
    def spellings(self) -> list[tuple[str, str]]:
        """Each choice with each way to write it, its own first. Chat models start with capitals."""
        found = []
        for choice in self.choices:
            found.append((choice, choice))
            with_capital = choice[0].upper() + choice[1:]
            if not self.raw and with_capital not in self.choices:
                found.append((choice, with_capital))
        return found

    @property
    def messages(self) -> list[Message]:
        """The conversation, in which `system` replaces any system message."""
        if isinstance(self.prompt, str):
            turns = [Message("user", self.prompt)]
        else:
            turns = [t if isinstance(t, Message) else Message.from_dict(t) for t in self.prompt]
        if self.system is None:
            return turns
        others = [turn for turn in turns if turn.role not in ("system", "developer")]
        return [Message("system", self.system), *others]


@dataclass(frozen=True)
class TranscriptionRequest(Request):
    """A recording to transcribe, and how to transcribe it.

    `audio` is a path, a binary file, 16 kHz samples, or None for the microphone.
    """

    audio: str | os.PathLike[str] | BinaryIO | Any
    _: KW_ONLY
    language: str | None = None
    task: Literal["transcribe", "translate"] = "transcribe"
    initial_prompt: str | None = None
    beam_size: int | None = None
    vad: bool = True
    word_timestamps: bool = False
    track: int | None = None
    pcm_rate: int | None = None
    live: bool = False
    until_silence: float | None = None
    start: float = 0
    end: float | None = None
    speakers: bool = False
    speaker_count: int | Sequence[int] | None = None
    """How many there are, or the fewest and the most."""
    speaker_names: Sequence[str] = ()
    channels: bool = False
    resume: bool | None = None
    """Unless None, a file's progress is kept in the cache. If True, the work goes on from it."""
    microphone: str | None = None
    """A part of the device's name, or its number."""
    name: str | None = None
    """What messages and events call the audio, if not its path."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("language", _language_codes(self.language))
        self._set("speaker_count", _speaker_range(self.speaker_count))
        self._set("speaker_names", tuple(self.speaker_names))
        if self.until_silence is not None and not self.live:
            raise ValueError("until_silence ends a live run, and this is not one")
        if self.end is not None and self.end <= self.start:
            raise ValueError(f"end must come after start, but is {self.end} s")
        if self.task not in ("transcribe", "translate"):
            raise ValueError(f"task must be 'transcribe' or 'translate', not {self.task!r}")

    @property
    def labels_speakers(self) -> bool:
        return bool(self.speakers or self.speaker_count or self.speaker_names or self.channels)

    def speaker_label(self, number: int) -> str:
        """`number` counts from 0."""
        names = self.speaker_names
        return names[number] if number < len(names) else f"Speaker {number + 1}"

    @property
    def label(self) -> str:
        """What messages and events call the audio."""
        if self.name:
            return self.name
        if isinstance(self.audio, str | os.PathLike):
            return os.fspath(self.audio)
        return "the audio"


def stop_strings(stop: str | Iterable[str]) -> tuple[str, ...]:
    """One stop string or several, checked, as a tuple."""
    stops = (stop,) if isinstance(stop, str) else tuple(stop)
    if "" in stops:
        raise ValueError("a stop string can't be empty")
    return stops


def _language_codes(names: str | None) -> str | None:
    """`de,en` for `German,en`. None if any language will do."""
    from .languages import language_code

    codes = [language_code(name) for name in (names or "auto").split(",")]
    if None in codes:
        return None
    return ",".join(dict.fromkeys(code for code in codes if code))


def _speaker_range(count: int | Sequence[int] | None) -> tuple[int, ...] | None:
    """The fewest and the most speakers."""
    if count is None:
        return None
    bounds = (count, count) if isinstance(count, int) else tuple(count)
    if not (len(bounds) == 2 and 1 <= bounds[0] <= bounds[1]):
        raise ValueError(f"speaker_count must be from 1, the fewest first, not {count}")
    return bounds


class _SharedOptions(TypedDict, total=False):
    chunk: Chunking
    special: bool
    index: int | None


class GenerationOptions(_SharedOptions, total=False):
    """A `GenerationRequest`'s fields as keywords, for editors and type checkers."""

    system: str | None
    raw: bool
    max_tokens: int | None
    stop: str | Iterable[str]
    thinking: bool | None
    thinking_budget: int | None
    thinking_cap: int | None
    reasoning_effort: str | None
    template_variables: Mapping[str, Any]
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repeat_penalty: float | None
    frequency_penalty: float
    presence_penalty: float
    seed: int | None
    json_schema: Schema | None
    grammar: str | None
    choices: Sequence[str]
    tools: Sequence[Tool]
    tool_choice: str
    parallel_tool_calls: bool
    logprobs: int | None
    draft: bool
    show_prompt: bool
    reusable: int | None
    continues: bool
    scope: str
    store: bool
    exclusive: bool


class TranscriptionOptions(_SharedOptions, total=False):
    """A `TranscriptionRequest`'s fields as keywords, for editors and type checkers."""

    language: str | None
    task: Literal["transcribe", "translate"]
    initial_prompt: str | None
    beam_size: int | None
    vad: bool
    word_timestamps: bool
    track: int | None
    pcm_rate: int | None
    live: bool
    until_silence: float | None
    start: float
    end: float | None
    speakers: bool
    speaker_count: int | Sequence[int] | None
    speaker_names: Sequence[str]
    channels: bool
    resume: bool | None
    microphone: str | None
    name: str | None
