"""Reads the tools and the `tool_choice` of either API, which may also narrow the list of tools."""

from typing import Any, Literal, NamedTuple, cast

from ..errors import ApiError
from ..parameters import Parameters
from ..replies import JsonObject

INPUT = "input"
"""The name of the one argument."""

_MODES = ("auto", "none", "required")


# Presents a `custom` tool, which takes free text, as a function that has one string argument.
#
# Local models know only functions. The replies turn such a call back into a custom one.


class Grammar(Parameters):
    """This is the grammar of a custom tool's text."""

    syntax: Literal["lark", "regex"]
    definition: str


def is_custom(tool: JsonObject) -> bool:
    return tool.get("type") == "custom"


def as_function(tool: JsonObject, name: str) -> JsonObject:
    """Chat has the tool's fields under `custom`, and Responses has them flat."""
    fields = tool["custom"] if isinstance(tool.get("custom"), dict) else tool
    rules = _rules_of(fields.get("format"))
    text = {"type": "string", "description": "The tool's whole input, as plain text.", **rules}
    return {
        "name": name or None,
        "description": fields.get("description"),
        "parameters": {"type": "object", "properties": {INPUT: text}, "required": [INPUT]},
        "strict": bool(rules),
    }


def as_function_call(call: Any) -> Any:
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
