"""Turns the parameters of `/v1/responses` into a request."""

from collections.abc import Iterator
from typing import Any

from pydantic import Field, field_validator

from streamers import GenerationRequest

from ..parameters import Parameters
from ..replies import ApiError, JsonObject
from .generation import (
    AnswerShape,
    ConversationParameters,
    Effort,
    full_name,
    is_custom,
    read_conversation,
)
from .response_items import REASONING_ID_PREFIX, ResponsesFormat
from .shapes import INPUT

_NEED_STORED_STATE = ("previous_response_id", "conversation", "prompt")
_NOTHING_STORED = "This server stores nothing, so send the whole conversation in input"
_INCLUDE_LOGPROBS = "message.output_text.logprobs"


class ReasoningOptions(Parameters):
    """This is `reasoning`."""

    effort: Effort | None = None


class TextOptions(Parameters):
    """This is `text`."""

    format: dict[str, Any] = Field(default_factory=lambda: {"type": "text"})


class Namespace(Parameters):
    """This is a tool that groups functions under a name."""

    name: str
    tools: list[dict[str, Any]]


class ResponsesParameters(ConversationParameters):
    """These are the parameters of `/v1/responses`."""

    input: list[Any]
    instructions: str | None = None
    max_output_tokens: int | None = None
    reasoning: ReasoningOptions = ReasoningOptions()
    text: TextOptions = TextOptions()
    include: list[str] = Field(default_factory=list)
    top_logprobs: int = 0
    metadata: dict[str, Any] = Field(default_factory=dict)

    @field_validator("input", mode="plain")
    @classmethod
    def _read_input(cls, given: object) -> list[Any]:
        if isinstance(given, str):
            return [{"role": "user", "content": given}]
        if isinstance(given, list):
            return given
        raise ValueError("input must be a string or a list of items.")

    @classmethod
    def _check_other(cls, name: str, value: object) -> None:
        if name in _NEED_STORED_STATE and value:
            message = f"{name} can't be used. {_NOTHING_STORED}."
            raise ApiError(message, name, code="unsupported_parameter")
        super()._check_other(name, value)

    def requests(self) -> list[GenerationRequest]:
        values = _InputItems(self.input).messages
        if self.instructions:
            values.insert(0, {"role": "system", "content": self.instructions})
        if not values:
            raise ApiError("input is missing or empty.", "input")
        messages = read_conversation(values, "input")
        wants_logprobs = self.top_logprobs or _INCLUDE_LOGPROBS in self.include
        logprobs = self.top_logprobs if wants_logprobs else None
        effort = self.reasoning.effort
        return [self._conversation_request(messages, self.max_output_tokens, effort, logprobs)]

    def reply_format(self, model: str) -> ResponsesFormat:
        namespaces = {
            full_name(tool): tool["namespace"]
            for tool in self._flat_tools()
            if tool.get("namespace")
        }
        return ResponsesFormat(self._echo(model), namespaces, self._custom_names())

    def ignored(self, given: JsonObject) -> list[str]:
        searches = ["web_search"] if any(map(_is_web_search, self.tools)) else []
        return super().ignored(given) + searches

    def _schema(self) -> JsonObject | None:
        return AnswerShape.parse(self.text.format).to_schema("text.format") or super()._schema()

    def _offered_tools(self) -> list[JsonObject]:
        return [
            tool | {"name": full_name(tool) or None, "namespace": None}
            for tool in self._flat_tools()
        ]

    def _flat_tools(self) -> Iterator[JsonObject]:
        for tool in self.tools:
            if tool.get("type") == "namespace":
                group = Namespace.parse(tool)
                yield from (function | {"namespace": group.name} for function in group.tools)
            elif not _is_web_search(tool):
                yield tool

    def _echo(self, model: str) -> JsonObject:
        """Return the fields in which a response repeats its request."""
        return {
            "model": model,
            "instructions": self.instructions,
            "max_output_tokens": self.max_output_tokens,
            "metadata": self.metadata,
            "parallel_tool_calls": self.parallel_tool_calls,
            "previous_response_id": None,
            "reasoning": {"effort": self.reasoning.effort, "summary": None},
            "store": False,
            "temperature": self.temperature,
            "text": {"format": self.text.format},
            "tool_choice": self.tool_choice,
            "tools": [_with_defaults(tool) for tool in self.tools if not _is_web_search(tool)],
            "top_p": self.top_p,
            "truncation": "disabled",
        }


def _is_web_search(tool: JsonObject) -> bool:
    """Codex offers this tool unasked. The model isn't told of it, and answers without."""
    return str(tool.get("type")).startswith("web_search")


def _with_defaults(tool: JsonObject) -> JsonObject:
    if tool.get("type") == "namespace" or is_custom(tool):
        return tool
    return {"type": "function", "parameters": None, "strict": None} | tool


class _InputItems:
    """This gathers the items of `input` into messages.

    An assistant's reasoning, text and calls are an item each, and together make one message.
    """

    def __init__(self, items: list[Any]) -> None:
        self.messages: list[JsonObject] = []
        self._reasoning = ""  # which waits for the text or the call that it led to
        for number, item in enumerate(items, 1):
            self._add_item(item, f"item {number} of input")

    def _add_item(self, item: Any, place: str) -> None:
        if not isinstance(item, dict):
            raise ApiError(f"{place} must be an object, not {item!r:.40}.", "input")
        match item.get("type") or _implied_type(item):
            case "message" if item.get("role") == "assistant":
                self._add_answer(_with_refusals_as_text(item.get("content")))
            case "message":
                content = _with_chats_pictures(item.get("content"))
                self._add({"role": item.get("role"), "content": content})
            case "reasoning":
                self._reasoning += _text_of(item.get("content")) or _text_of(item.get("summary"))
            case "function_call":
                self._add_call(item, _string(item, "arguments", place), place)
            case "custom_tool_call":
                self._add_call(item, {INPUT: _string(item, "input", place)}, place)
            case "function_call_output" | "custom_tool_call_output":
                call_id = _string(item, "call_id", place)
                output = _with_chats_pictures(item.get("output"))
                self._add({"role": "tool", "tool_call_id": call_id, "content": output})
            case "item_reference" if str(item.get("id")).startswith(REASONING_ID_PREFIX):
                pass  # a model can go on without its earlier reasoning
            case "item_reference":
                message = (
                    f"{place} is only a reference. {_NOTHING_STORED}, with store set to false."
                )
                raise ApiError(message, "input")
            case other:
                raise ApiError(f"{place} has the type {other!r:.40}, which can't be read.", "input")

    def _add(self, message: JsonObject) -> None:
        if self._reasoning and message["role"] == "assistant":
            message["reasoning_content"] = self._reasoning
        self._reasoning = ""
        self.messages.append(message)

    def _open_turn(self) -> JsonObject | None:
        """Return the last message, if it is the assistant's."""
        if self.messages and self.messages[-1]["role"] == "assistant":
            return self.messages[-1]
        return None

    def _add_answer(self, content: Any) -> None:
        turn = self._open_turn()
        if turn and turn.get("tool_calls"):  # their results must follow the calls directly
            turn["content"] = [*_parts_of(turn["content"]), *_parts_of(content)]
        else:
            self._add({"role": "assistant", "content": content})

    def _add_call(self, item: JsonObject, arguments: str | JsonObject, place: str) -> None:
        _string(item, "name", place)
        function = {"name": full_name(item), "arguments": arguments}
        call = {"id": _string(item, "call_id", place), "type": "function", "function": function}
        if turn := self._open_turn():
            turn.setdefault("tool_calls", []).append(call)
        else:
            self._add({"role": "assistant", "content": "", "tool_calls": [call]})


def _implied_type(item: JsonObject) -> str:
    return "item_reference" if "id" in item and "role" not in item else "message"


def _string(item: JsonObject, name: str, place: str) -> str:
    value = item.get(name)
    if not isinstance(value, str):
        raise ApiError(f"{place} needs its {name} as a string, not {value!r:.40}.", "input")
    return value


def _parts_of(content: Any) -> list[Any]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def _text_of(content: Any) -> str:
    parts = [part for part in _parts_of(content) if isinstance(part, dict)]
    return "\n".join(part["text"] for part in parts if isinstance(part.get("text"), str))


def _with_chats_pictures(content: Any) -> Any:
    """Chat's parts have another name for a picture. Only one in a data URL passes its checks."""
    if not isinstance(content, list):
        return content
    parts = []
    for part in content:
        match part:
            case {"type": "input_image"}:
                url = part.get("image_url") or part.get("file_id")
                parts.append({"type": "image_url", "image_url": {"url": url}})
            case _:
                parts.append(part)
    return parts


def _with_refusals_as_text(content: Any) -> list[Any]:
    parts = []
    for part in _parts_of(content):
        match part:
            case {"type": "refusal", "refusal": text}:
                parts.append({"type": "text", "text": text})
            case _:
                parts.append(part)
    return parts
