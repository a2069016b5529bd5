"""A conversation's messages and variables, and their form as the dicts that chat templates read."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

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
class Message:
    """One turn of a conversation. The usual roles are system, user, assistant and tool."""

    role: str
    content: str
    _: KW_ONLY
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
        if isinstance(extra.get("content"), str):
            content = extra.pop("content")
        else:
            content = _text_of_parts(extra.get("content"))
        calls = _function_calls(extra.get("tool_calls"))
        if calls:
            del extra["tool_calls"]
        call_id = None
        if isinstance(extra.get("tool_call_id"), str):
            call_id = extra.pop("tool_call_id")
        return cls(role, content, tool_calls=calls, tool_call_id=call_id, extra=extra)

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"role": self.role, "content": self.content}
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


def _function_calls(calls: Any) -> tuple[FunctionCall, ...]:
    """The calls, or none if any of them is not in OpenAI's shape."""
    try:
        return tuple(
            FunctionCall(call["function"]["name"], call["function"]["arguments"], call.get("id"))
            for call in calls
        )
    except (KeyError, TypeError):
        return ()
