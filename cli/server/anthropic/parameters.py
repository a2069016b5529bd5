"""Turns the parameters of `/v1/messages` into a request."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field

from streamers import GenerationRequest

from ..parameters import THINKING_BUDGETS, Parameters, RouteParameters, refusing_bad_values
from ..replies import ApiError, JsonObject
from .blocks import Turn, read_conversation


class ThinkingOptions(Parameters):
    """This is `thinking`."""

    type: Literal["enabled", "adaptive", "between_tools", "disabled"] = "disabled"
    budget_tokens: int | None = Field(default=None, ge=0)


class ToolChoice(Parameters):
    """This is `tool_choice`."""

    type: Literal["auto", "any", "none", "tool"] = "auto"
    name: str = ""
    disable_parallel_tool_use: bool = False


class AnswerShape(Parameters):
    """This is `output_config.format`, or the `output_format` that came before it."""

    type: Literal["json_schema"]
    schema_: dict[str, Any] = Field(alias="schema", min_length=1)


class OutputOptions(Parameters):
    """This is `output_config`."""

    effort: str | None = None
    format: AnswerShape | None = None


class MessagesParameters(RouteParameters):
    """These are the parameters of `/v1/messages`, and of counting its tokens."""

    harmless: ClassVar[tuple[str, ...]] = (
        *("metadata", "cache_control", "service_tier", "speed", "inference_geo"),
        *("context_management", "betas"),
    )
    unsupported: ClassVar[Mapping[str, list[Any]]] = {"mcp_servers": [[]], "container": []}

    model: str = ""
    messages: list[Turn] = Field(min_length=1)
    system: Any = None
    max_tokens: int | None = None
    stream: bool = False
    stop_sequences: list[str] = Field(default_factory=list)
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    thinking: ThinkingOptions = ThinkingOptions()
    tools: list[dict[str, Any]] = Field(default_factory=list)
    tool_choice: ToolChoice = ToolChoice()
    output_config: OutputOptions = OutputOptions()
    output_format: AnswerShape | None = None

    @property
    def thinks(self) -> bool:
        return self.thinking.type != "disabled"

    @property
    def stops(self) -> tuple[str, ...]:
        return tuple(stop for stop in self.stop_sequences if stop)

    def request(self) -> GenerationRequest:
        """It has no stop strings. The route looks for those, since it must say which one came."""
        messages = read_conversation(self.system, self.messages)
        shape = self.output_config.format or self.output_format
        if shape and self.stops:
            message = "stop_sequences can't be used with a format, which they would cut."
            raise ApiError(message, "stop_sequences")
        tools, choice = self._tools_and_choice()
        effort = self.output_config.effort if self.thinks else None
        budget = self.thinking.budget_tokens if self.thinks else None
        with refusing_bad_values():
            return GenerationRequest(
                messages,
                chunk="token",
                max_tokens=self.max_tokens,
                temperature=self.temperature,
                top_p=self.top_p,
                top_k=self.top_k,
                thinking=self.thinks,
                thinking_budget=THINKING_BUDGETS.get(effort or "") if budget is None else budget,
                reasoning_effort=effort,
                json_schema=shape.schema_ if shape else None,
                guided=False,
                tools=tools,
                tool_choice=choice,
                parallel_tool_calls=not self.tool_choice.disable_parallel_tool_use,
                continues=bool(tools),  # the tools' results will follow this answer
            )

    def ignored(self, given: JsonObject) -> list[str]:
        searches = ["web_search"] if any(map(_is_web_search, self.tools)) else []
        return super().ignored(given) + searches

    def _tools_and_choice(self) -> tuple[list[JsonObject], str]:
        tools = [_as_function(tool) for tool in self.tools if not _is_web_search(tool)]
        match self.tool_choice:
            case ToolChoice(type="any"):
                return tools, "required"
            case ToolChoice(type="tool", name="auto" | "none" | "required" as name):
                # The library would take this tool's name for the mode.
                return [tool for tool in tools if tool.get("name") == name], "required"
            case ToolChoice(type="tool", name=name):
                return tools, name
        return tools, self.tool_choice.type


def _is_web_search(tool: JsonObject) -> bool:
    """The model isn't told of this tool, and answers without it."""
    return str(tool.get("type")).startswith("web_search")


def _as_function(tool: JsonObject) -> JsonObject:
    if tool.get("type") not in (None, "custom"):
        raise ApiError(
            f"the tool type {tool['type']!r:.40} is built into Anthropic's models. "
            "Describe the tool with an input_schema.",
            "tools",
        )
    return tool | {"type": "function"}
