"""What a chat backend is asked to do."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Protocol, Self

from ..chat.messages import (
    THINKING_SWITCHES,
    Message,
    Tool,
    check_tool_choice,
    plain_prompt,
    plain_variables,
    read_tools,
)
from ..errors import RequestError, StreamersError
from .base import Request, SharedOptions

Messages = Sequence[Message | Mapping[str, Any]]
MAX_CHOICES = 1000

_NO_EFFORT = (None, "none", "minimal")


class PydanticModel(Protocol):
    """A pydantic class, described here so that pydantic need not be imported."""

    def model_json_schema(self) -> dict[str, Any]: ...


Schema = Mapping[str, Any] | str | PydanticModel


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
    quotable: str | Iterable[str] = ()
    """The texts that a field of type `quote` may quote. By default, the user's and the tools'."""
    guided: bool = True
    """Whether the model is told the choices or the schema, and by default does not sample."""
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
        self._set("quotable", _as_tuple(self.quotable))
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

    def steady(self) -> Self:
        """The request, taking the likeliest token unless one of its options asks for sampling."""
        sampling = (self.temperature, self.top_k, self.top_p, self.min_p, self.seed)
        if any(option is not None for option in sampling):
            return self
        return replace(self, temperature=0)

    def quoting(self, texts: Iterable[str]) -> Self:
        """The request, with these as its `quotable` texts if it may need some and has none."""
        if self.json_schema is None or self.quotable:
            return self
        return replace(self, quotable=texts)

    @property
    def texts_to_quote(self) -> list[str]:
        said = [turn.content for turn in self.messages if turn.role in ("user", "tool")]
        return list(self.quotable) or said

    def as_guided(self) -> Self:
        """What a backend puts to its model: the request, with all that `guided` stands for."""
        if not self.guided or (self.json_schema is None and not self.choices):
            return self
        request = replace(self.steady().quoting(self.texts_to_quote), guided=False)
        messages = self.messages
        if self.raw or self.may_call_tools or not messages or messages[-1].role != "user":
            return request
        from .instructions import with_choices, with_schema

        if self.choices:
            return replace(request, prompt=with_choices(messages, self.choices))
        return replace(request, prompt=with_schema(messages, self.schema()), system=None)

    def schema(self) -> Any:
        """`json_schema` out of any request's wrapper, or None. A bad one raises StreamersError."""
        if self.json_schema is None:
            return None
        from ..schemas import read_schema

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


def stop_strings(stop: str | Iterable[str]) -> tuple[str, ...]:
    """One stop string or several, checked, as a tuple."""
    stops = _as_tuple(stop)
    if "" in stops:
        raise ValueError("a stop string can't be empty")
    return stops


def _as_tuple(texts: str | Iterable[str]) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else tuple(texts)


class GenerationOptions(SharedOptions, total=False):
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
    quotable: str | Iterable[str]
    guided: bool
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
