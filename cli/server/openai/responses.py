"""Turns the parameters of `/v1/responses` into a request."""

from collections.abc import Iterator
from typing import Any

from pydantic import Field, field_validator

from streamers import GenerationRequest

from ..errors import ApiError
from ..parameters import Parameters
from ..replies import JsonObject
from .generation import AnswerShape, ConversationParameters, Effort, read_conversation
from .response_items import NOTHING_STORED, ResponsesFormat, chat_messages
from .tools import full_name, is_custom

_NEED_STORED_STATE = ("previous_response_id", "conversation", "prompt")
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
            message = f"{name} can't be used. {NOTHING_STORED}."
            raise ApiError(message, name, code="unsupported_parameter")
        super()._check_other(name, value)

    def requests(self) -> list[GenerationRequest]:
        values = chat_messages(self.input)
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
