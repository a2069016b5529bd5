"""Presents a `custom` tool, which takes free text, as a function that has one string argument.

Local models know only functions. The replies turn such a call back into a custom one.
"""

from typing import Any, Literal

from .errors import ApiError
from .parameters import Parameters
from .replies import JsonObject

INPUT = "input"
"""The name of the one argument."""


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
