"""Reads the tools that a model may call, in the forms that APIs and people write them."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from .errors import RequestError

MAX_TOOLS = 1024
MAX_NAME_CHARACTERS = 128
TOOL_CHOICES = ("auto", "none", "required")

Tool = Mapping[str, Any]
"""`{"type": "function", "function": {"name": ..., "description": ..., "parameters": ...}}`"""

_NAME = re.compile(rf"[\w.:/-]{{1,{MAX_NAME_CHARACTERS}}}")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_EXAMPLE = '{"type": "function", "function": {"name": "get_time", "parameters": {...}}}'


def read_tools(given: object) -> tuple[Tool, ...]:
    """Return a checked copy of the tools in OpenAI's shape. A bad one is a RequestError."""
    try:
        return _read_tools(given)
    except ValueError as error:
        raise RequestError(str(error), "tools") from None


def _read_tools(given: object) -> tuple[Tool, ...]:
    if given is None:
        return ()
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise ValueError(f"tools must be a list such as [{_EXAMPLE}], not {given!r:.40}")
    functions = [_function_of(tool) for tool in given]
    if len(functions) > MAX_TOOLS:
        raise ValueError(f"there are {len(functions):,} tools, over the limit of {MAX_TOOLS:,}")
    names = set()
    for function in functions:
        if function["name"] in names:
            raise ValueError(f"two tools are named {function['name']!r}. Give each its own name")
        names.add(function["name"])
    return tuple({"type": "function", "function": function} for function in functions)


def check_tool_choice(choice: object, tools: Iterable[Tool]) -> None:
    """Raise RequestError unless the choice is one of `TOOL_CHOICES` or the name of a tool."""
    names = [tool["function"]["name"] for tool in tools]
    if choice in ("auto", "none"):
        return
    if not names:
        problem = f"the tool choice {choice!r:.60} needs tools, and there are none"
        raise RequestError(problem, "tool_choice")
    if choice != "required" and choice not in names:
        raise RequestError(
            f"the tool choice must be auto, none, required or a tool's name, not {choice!r:.60}. "
            f"The tools are: {', '.join(names):.200}",
            "tool_choice",
        )


def _function_of(tool: object) -> dict[str, Any]:
    if not isinstance(tool, Mapping):
        raise ValueError(f"a tool is an object such as {_EXAMPLE}, not {tool!r:.40}")
    if tool.get("type", "function") != "function":
        raise ValueError(f"a tool's type must be 'function', not {tool['type']!r:.40}")
    function = tool.get("function", tool)
    name = function.get("name") if isinstance(function, Mapping) else None
    if name is None:
        raise ValueError(f"a tool needs a name, as in {_EXAMPLE}")
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise ValueError(
            f"a tool's name is up to {MAX_NAME_CHARACTERS} letters, digits and signs from _.:/-, "
            f"not {name!r:.60}"
        )
    description = function.get("description") or ""
    if not isinstance(description, str):
        raise ValueError(f"the description of {name} must be a string, not {description!r:.40}")
    strict = function.get("strict", tool.get("strict"))
    if not isinstance(strict, bool | None):
        raise ValueError(f"strict must be true or false in {name}, not {strict!r:.40}")
    checked = {"name": name, "description": description, "parameters": _parameters_of(function)}
    return checked | {"strict": True} if strict else checked


def _parameters_of(function: Mapping[str, Any]) -> dict[str, Any]:
    name = function["name"]
    schema: Any = next((function[key] for key in _SCHEMA_KEYS if function.get(key)), None)
    if schema is None:
        return {"type": "object", "properties": {}}
    if hasattr(schema, "model_json_schema"):
        schema = schema.model_json_schema()
    try:
        schema = json.loads(json.dumps(schema))
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"the parameters of {name} are not JSON: {error}") from None
    if not isinstance(schema, dict):
        raise ValueError(f"the parameters of {name} must be a JSON schema, not {schema!r:.40}")
    return schema
