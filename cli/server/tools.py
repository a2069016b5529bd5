"""Reads the tools and the `tool_choice` of either API, which may also narrow the list of tools."""

from typing import Any, Literal, NamedTuple, cast

from .custom_tools import as_function, is_custom
from .errors import ApiError
from .parameters import Parameters
from .replies import JsonObject

_MODES = ("auto", "none", "required")


class Toolbox(NamedTuple):
    """These are a request's tools and the choice among them, as the library takes both."""

    tools: list[JsonObject]
    choice: str


class AllowedTools(Parameters):
    """This is a `tool_choice` that lists which of the tools may be called."""

    mode: Literal["auto", "required"] = "auto"
    tools: list[dict[str, Any]]


def choose_tools(tools: list[JsonObject], choice: object) -> Toolbox:
    tools = [as_function(tool, full_name(tool)) if is_custom(tool) else tool for tool in tools]
    match choice:
        case "any":  # Mistral's word, which LangChain passes on
            return Toolbox(tools, "required")
        case str():
            return Toolbox(tools, choice)
        case {"type": "allowed_tools", **fields}:
            allowed = AllowedTools.parse(fields.get("allowed_tools", fields))
            names = [full_name(tool) for tool in allowed.tools]
            return Toolbox(_named(tools, names), allowed.mode)
        case {"type": "function" | "custom"} if name := full_name(cast(JsonObject, choice)):
            if name in _MODES:  # the library would take this tool's name for the mode
                return Toolbox(_named(tools, [name]), "required")
            return Toolbox(tools, name)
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
