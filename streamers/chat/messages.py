"""What a chat template reads, checked and in OpenAI's shape: messages, tools and variables."""

import binascii
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from ..errors import RequestError, StreamersError

THINKING_SWITCHES = ("enable_thinking", "thinking")
_OWN_VARIABLES = (
    "messages",
    "tools",
    "add_generation_prompt",
    "bos_token",
    "eos_token",
    "raise_exception",
    "strftime_now",
)

MAX_TOOLS = 1024
MAX_NAME_CHARACTERS = 128
TOOL_CHOICES = ("auto", "none", "required")

Tool = Mapping[str, Any]
"""`{"type": "function", "function": {"name": ..., "description": ..., "parameters": ...}}`"""

_NAME = re.compile(rf"[\w.:/-]{{1,{MAX_NAME_CHARACTERS}}}")
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_EXAMPLE = '{"type": "function", "function": {"name": "get_time", "parameters": {...}}}'


@dataclass(frozen=True)
class FunctionCall:
    """An assistant's request to run a tool."""

    name: str
    arguments: Mapping[str, Any] | str
    id: str | None = None

    def to_dict(self) -> dict[str, Any]:
        call = {"type": "function", "function": {"name": self.name, "arguments": self.arguments}}
        return call if self.id is None else {"id": self.id, **call}


@dataclass(frozen=True)
class Picture:
    """A picture's file, whole, as a data URL. It is never an address or a path."""

    url: str = field(repr=False)
    at: int = 0
    """How many characters of its message's text come before it."""

    def __post_init__(self) -> None:
        if not (isinstance(self.url, str) and _DATA_URL.match(self.url)):
            raise ValueError(
                "a picture must be given whole, as in 'data:image/png;base64,...', "
                f"not as {self.url!r:.60}. No address is fetched and no path is opened"
            )

    @classmethod
    def from_bytes(cls, data: bytes, media_type: str = "image/png", at: int = 0) -> "Picture":
        """The type is only a label for other programs. We go by the bytes."""
        encoded = binascii.b2a_base64(data, newline=False).decode()
        return cls(f"data:{media_type};base64,{encoded}", at)

    def to_bytes(self) -> bytes:
        try:
            return binascii.a2b_base64(self.url.partition(",")[2])
        except ValueError:
            raise StreamersError("a picture's data is not base64. Encode its file again.") from None

    def to_dict(self) -> dict[str, Any]:
        return {"type": "image_url", "image_url": {"url": self.url}}


Part = str | Picture


@dataclass(frozen=True)
class Message:
    """One turn of a conversation. The usual roles are system, user, assistant and tool."""

    role: str
    content: str
    """Its text alone, also where it has pictures."""
    _: KW_ONLY
    pictures: tuple[Picture, ...] = ()
    """In order. By default they come before the text."""
    tool_calls: tuple[FunctionCall, ...] = ()
    tool_call_id: str | None = None
    """In a tool's result, the call that it answers."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Other keys, such as `name`. A chat template gets them as they are."""

    @classmethod
    def from_dict(cls, given: Mapping[str, Any]) -> "Message":
        """Read a message in OpenAI's shape. Whatever has another shape is kept in `extra`."""
        extra = dict(given)
        role = extra.pop("role", None)
        if not isinstance(role, str):
            raise ValueError(f"a message needs a role such as 'user', but this is {given!r:.60}")
        pictures: tuple[Picture, ...] = ()
        if isinstance(extra.get("content"), str):
            content = extra.pop("content")
        elif has_picture_parts(extra.get("content")):
            content, pictures = _text_and_pictures(extra.pop("content"))
        else:
            content = _text_of_parts(extra.get("content"))
        calls = _function_calls(extra.get("tool_calls"))
        if calls:
            del extra["tool_calls"]
        call_id = None
        if isinstance(extra.get("tool_call_id"), str):
            call_id = extra.pop("tool_call_id")
        return cls(
            role, content, pictures=pictures, tool_calls=calls, tool_call_id=call_id, extra=extra
        )

    @property
    def parts(self) -> list[Part]:
        """The pictures and the pieces of text between them, in order."""
        parts: list[Part] = []
        start = 0
        for picture in self.pictures:
            end = max(start, picture.at)
            parts += [self.content[start:end], picture]
            start = end
        return [part for part in [*parts, self.content[start:]] if part != ""]

    @property
    def printable(self) -> str:
        """Its text, with a mark in the place of each picture."""
        return "".join(part if isinstance(part, str) else "[picture]\n" for part in self.parts)

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"role": self.role, "content": self.content}
        if self.pictures:
            fields["content"] = [
                {"type": "text", "text": part} if isinstance(part, str) else part.to_dict()
                for part in self.parts
            ]
        if self.tool_calls:
            fields["tool_calls"] = [call.to_dict() for call in self.tool_calls]
        if self.tool_call_id is not None:
            fields["tool_call_id"] = self.tool_call_id
        return {**fields, **self.extra}


def plain_variables(given: object) -> dict[str, Any]:
    """A copy of the variables, as they will be after a trip through JSON."""
    if not isinstance(given, Mapping):
        raise ValueError(f"template_variables maps names to values, and is not {given!r:.60}")
    for name in _OWN_VARIABLES:
        if name in given:
            raise ValueError(f"the chat template's variable {name!r} can't be set. Leave it out")
    for name in THINKING_SWITCHES:
        if not isinstance(given.get(name, True), bool):
            raise ValueError(f"the template's {name} is true or false, not {given[name]!r:.60}")
    try:
        return dict(json.loads(json.dumps(dict(given))))
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"template_variables may hold only JSON values: {error}") from None


def plain_prompt(prompt: object) -> str | list[dict[str, Any]]:
    """The text, or the messages as dicts, which survive JSON."""
    if isinstance(prompt, str):
        return prompt
    wanted = 'a prompt is a string, or a list such as [{"role": "user", "content": "Hello"}]'
    if isinstance(prompt, bytes | Mapping) or not isinstance(prompt, Iterable):
        raise ValueError(f"{wanted}, not {prompt!r:.60}")
    turns = []
    for turn in prompt:
        if isinstance(turn, Message):
            turns.append(turn.to_dict())
        elif isinstance(turn, Mapping) and isinstance(turn.get("role"), str):
            turns.append(dict(turn))
        elif isinstance(turn, str):
            raise ValueError(f"{wanted}, not a list of strings. Make one call for each of them")
        else:
            raise ValueError(f"{wanted}, but this list has {turn!r:.60}")
    return turns


def _text_of_parts(parts: object) -> str:
    if not isinstance(parts, list | tuple):
        return ""
    return "\n".join(str(p["text"]) for p in parts if isinstance(p, Mapping) and "text" in p)


def has_picture_parts(parts: object) -> bool:
    return isinstance(parts, list | tuple) and any(map(_is_picture_part, parts))


def _is_picture_part(part: object) -> bool:
    return isinstance(part, Mapping) and part.get("type") == "image_url"


def _text_and_pictures(parts: Iterable[Any]) -> tuple[str, tuple[Picture, ...]]:
    text = ""
    pictures = []
    separator = ""  # a line break parts two texts, unless a picture does
    for part in parts:
        if _is_picture_part(part):
            given = part.get("image_url")
            url: Any = given.get("url") if isinstance(given, Mapping) else given
            pictures.append(Picture(url, at=len(text)))
            separator = ""
        elif isinstance(part, Mapping) and isinstance(part.get("text"), str):
            text += f"{separator}{part['text']}"
            separator = "\n"
        else:
            raise ValueError(f"a message may hold text and pictures, not {part!r:.60}")
    return text, tuple(pictures)


def _function_calls(calls: Any) -> tuple[FunctionCall, ...]:
    """The calls, or none if any of them is not in OpenAI's shape."""
    try:
        return tuple(
            FunctionCall(call["function"]["name"], call["function"]["arguments"], call.get("id"))
            for call in calls
        )
    except (KeyError, TypeError):
        return ()


def read_tools(given: object) -> tuple[Tool, ...]:
    """A checked copy of the tools, in OpenAI's shape."""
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
