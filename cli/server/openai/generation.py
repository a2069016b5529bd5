"""Holds the parameters that the text routes share, and makes a `GenerationRequest` of them."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, cast

from pydantic import Field, field_validator

from streamers import GenerationRequest, Message, StreamersError
from streamers.chat.message_files import messages_of

from ..parameters import THINKING_BUDGETS, Parameters, RouteParameters, refusing_bad_values
from ..replies import ApiError, JsonObject, ReplyFormat
from .shapes import INPUT

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]

_UNSET = -1  # what llama.cpp's and vLLM's clients send for no limit, or for a random seed
_MODES = ("auto", "none", "required")
_ROLES_THAT_MAY_BE_EMPTY = ("assistant", "tool")


class StreamOptions(Parameters):
    """This is `stream_options`."""

    include_usage: bool = False


class AnswerShape(Parameters):
    """This is a `response_format` or a `text.format`. Only the first wraps a `json_schema`."""

    type: str = "text"
    schema_: Any = Field(default=None, alias="schema")
    json_schema: dict[str, Any] | None = None

    def to_schema(self, param: str) -> JsonObject | None:
        schema = (self.json_schema or {}).get("schema", self.schema_)
        match self.type:
            case "text":
                return None
            case "json_object" if not schema:
                return {"type": "object"}
            case "json_object" | "json_schema" if schema and isinstance(schema, dict):
                return schema
            case "json_object" | "json_schema":
                raise ApiError(f"the schema of {param} is missing or empty.", "json_schema")
        raise ApiError(f"this server can't honour the {param} {self.type!r:.40}.", param)


class GenerationParameters(RouteParameters):
    """These are the parameters that every text route has. A subclass adds the prompt."""

    harmless: ClassVar[tuple[str, ...]] = (
        *("user", "metadata", "client_metadata", "safety_identifier", "service_tier", "store"),
        *("cache_prompt", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
        *("prediction", "verbosity", "truncation"),
    )
    unsupported: ClassVar[Mapping[str, list[Any]]] = {
        "n": [1],
        "best_of": [1],
        "tools": [[]],
        "functions": [[]],
        "function_call": ["none", "auto"],
        "echo": [False],
        "suffix": [""],
        "logit_bias": [{}, []],
        "modalities": [["text"]],
        "audio": [],
        "web_search_options": [],
        "background": [False],
        # Other servers' ways to shape or end an answer.
        "grammar": [""],
        "json_schema": [],
        "structured_outputs": [],
        "guided_json": [],
        "guided_regex": [],
        "guided_choice": [],
        "guided_grammar": [],
        "stop_token_ids": [[]],
        "ignore_eos": [False],
        "min_tokens": [0],
        "n_predict": [_UNSET],
    }

    model: str = ""
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    stop: list[str] = Field(default_factory=list)
    temperature: float | None = None
    top_p: float | None = None
    min_p: float | None = None
    top_k: int | None = None
    repeat_penalty: float | None = None
    repetition_penalty: float | None = None
    frequency_penalty: float = 0
    presence_penalty: float = 0
    seed: int | None = None
    response_format: AnswerShape = AnswerShape()

    @field_validator("stop", mode="plain")
    @classmethod
    def _read_stop(cls, stop: object) -> list[str]:
        strings = [stop] if isinstance(stop, str) else stop
        if isinstance(strings, list) and all(isinstance(each, str) for each in strings):
            return [each for each in strings if each]
        raise ValueError("stop must be a string or a list of them.")

    def requests(self) -> list[GenerationRequest]:
        """Return a request for each prompt."""
        raise NotImplementedError

    def reply_format(self, model: str) -> ReplyFormat:
        raise NotImplementedError

    def _schema(self) -> JsonObject | None:
        return self.response_format.to_schema("response_format")

    def _request_for(
        self, prompt: str | list[Message], max_tokens: int | None, **route_options: Any
    ) -> GenerationRequest:
        schema = self._schema()
        if self.stop and schema is not None:
            raise ApiError("stop can't be used with a response_format, which it would cut.", "stop")
        options: dict[str, Any] = {
            "max_tokens": None if max_tokens == _UNSET else max_tokens,
            "temperature": self.temperature,
            "top_p": self.top_p,
            "min_p": self.min_p,
            "top_k": 0 if self.top_k == _UNSET else self.top_k,
            "repeat_penalty": first_given(self.repeat_penalty, self.repetition_penalty),
            "frequency_penalty": self.frequency_penalty,
            "presence_penalty": self.presence_penalty,
            "seed": self.seed,
            "exclusive": self.seed not in (None, _UNSET),  # a shared batch moves the logits
            "json_schema": schema,
            "guided": False,  # a client writes its own prompt, and expects sampling by default
            **route_options,
        }
        with refusing_bad_values():
            return GenerationRequest(prompt, stop=self.stop, chunk="token", **options)


class ConversationParameters(GenerationParameters):
    """These are the parameters that chat and Responses share: tools, and reasoning."""

    tools: list[dict[str, Any]] = Field(default_factory=list)
    tool_choice: Any = "auto"
    parallel_tool_calls: bool = True
    chat_template_kwargs: dict[str, Any] = Field(default_factory=dict)

    def _offered_tools(self) -> list[JsonObject]:
        return self.tools

    def _custom_names(self) -> set[str]:
        return {full_name(tool) for tool in self._offered_tools() if is_custom(tool)}

    def _conversation_request(
        self,
        messages: list[Message],
        max_tokens: int | None,
        effort: Effort | None,
        logprobs: int | None,
    ) -> GenerationRequest:
        budget = THINKING_BUDGETS.get(effort) if effort else None
        tools, choice = _choose_tools(self._offered_tools(), self.tool_choice)
        variables = {
            name: value for name, value in self.chat_template_kwargs.items() if value is not None
        }
        return self._request_for(
            messages,
            max_tokens,
            logprobs=logprobs,
            thinking=False if budget == 0 and "enable_thinking" not in variables else None,
            thinking_budget=budget,
            reasoning_effort=effort,
            template_variables=variables,
            tools=tools,
            tool_choice=choice,
            parallel_tool_calls=self.parallel_tool_calls,
            continues=bool(tools),  # the tools' results will follow this answer
        )


def read_conversation(values: list[Any], param: str) -> list[Message]:
    """Check messages in chat's shape. `param` is the parameter that they came from."""
    try:
        return messages_of([_tidied(value) for value in values], param)
    except StreamersError as error:
        raise ApiError(str(error).replace("\n", " "), param) from None


def first_given(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)


def _tidied(message: Any) -> Any:
    """Clients send back our messages with every field, and templates ask only if one is there."""
    if not isinstance(message, dict):
        return message
    given = {name: value for name, value in message.items() if value not in (None, [])}
    if given.get("role") in _ROLES_THAT_MAY_BE_EMPTY or message.get("content") == []:
        given.setdefault("content", given.get("refusal", ""))
    if isinstance(given.get("tool_calls"), list):
        given["tool_calls"] = [_as_function_call(call) for call in given["tool_calls"]]
    return given


class Grammar(Parameters):
    """This is the grammar of a custom tool's text."""

    syntax: Literal["lark", "regex"]
    definition: str


def is_custom(tool: JsonObject) -> bool:
    return tool.get("type") == "custom"


def _as_function(tool: JsonObject, name: str) -> JsonObject:
    """Present a `custom` tool, which takes free text, as a function with one string argument.

    Local models know only functions. The replies turn such a call back into a custom one.
    Chat has the tool's fields under `custom`, and Responses has them flat.
    """
    fields = tool["custom"] if isinstance(tool.get("custom"), dict) else tool
    rules = _rules_of(fields.get("format"))
    text = {"type": "string", "description": "The tool's whole input, as plain text.", **rules}
    return {
        "name": name or None,
        "description": fields.get("description"),
        "parameters": {"type": "object", "properties": {INPUT: text}, "required": [INPUT]},
        "strict": bool(rules),
    }


def _as_function_call(call: Any) -> Any:
    """Return an earlier call of a chat as the model wrote it. A function's is left as it is."""
    match call:
        case {"type": "custom", "custom": {"name": str(name), "input": str(text)}}:
            function = {"name": name, "arguments": {INPUT: text}}
            return {"id": call.get("id"), "type": "function", "function": function}
        case {"type": "custom"}:
            raise ApiError("a custom tool's call needs its name and input as strings.", "messages")
    return call


def _rules_of(format: object) -> JsonObject:
    """Return the keywords that hold a string to the tool's `format`."""
    match format:
        case None | {"type": "text"}:
            return {}
        case {"type": "grammar", **fields}:
            grammar = Grammar.parse(fields.get("grammar", fields))
            if grammar.syntax == "lark":
                return {"x-lark": grammar.definition}
            return {"pattern": f"^(?:{grammar.definition})$"}
    raise ApiError(f"a custom tool's format is text or a grammar, not {format!r:.60}.", "tools")


class AllowedTools(Parameters):
    """This is a `tool_choice` that lists which of the tools may be called."""

    mode: Literal["auto", "required"] = "auto"
    tools: list[dict[str, Any]]


def _choose_tools(tools: list[JsonObject], choice: object) -> tuple[list[JsonObject], str]:
    """Return the tools and the choice as the library takes them. A choice may narrow the list."""
    tools = [_as_function(tool, full_name(tool)) if is_custom(tool) else tool for tool in tools]
    match choice:
        case "any":  # Mistral's word, which LangChain passes on
            return tools, "required"
        case str():
            return tools, choice
        case {"type": "allowed_tools", **fields}:
            allowed = AllowedTools.parse(fields.get("allowed_tools", fields))
            names = [full_name(tool) for tool in allowed.tools]
            return _named(tools, names), allowed.mode
        case {"type": "function" | "custom"} if name := full_name(cast(JsonObject, choice)):
            if name in _MODES:  # the library would take this tool's name for the mode
                return _named(tools, [name]), "required"
            return tools, name
    message = f"tool_choice must be auto, none, required or a function, not {choice!r:.60}."
    raise ApiError(message, "tool_choice")


def full_name(tool: JsonObject) -> str:
    """Return the name that the model knows a tool by, or "" if it has none.

    Chat has a tool's fields under its type. Responses has them flat, perhaps in a namespace.
    """
    match tool.get("function", tool.get("custom", tool)):
        case {"name": str(name), "namespace": str(namespace)} if namespace:
            return f"{namespace}.{name}"
        case {"name": str(name)}:
            return name
    return ""


def _named(tools: list[JsonObject], names: list[str]) -> list[JsonObject]:
    wanted = set(names)
    return [tool for tool in tools if full_name(tool) in wanted]
