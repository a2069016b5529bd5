"""A conversation from a file, or from another program."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from streamers import StreamersError

from .text import checked, read_file

FORMAT = 1
"""Of a conversation's lines. A line without a `format` is of the first."""
Message = dict[str, Any]
_SHAPE = 'Write a list such as [{"role": "user", "content": "Hello"}].'
_MAX_MESSAGES, _MAX_DEPTH = 10_000, 50


def read_messages(path: Path, may_be_empty: bool = False) -> list[Message]:
    """A JSON list of messages, an object with one under `messages`, or a message a line."""
    text, decoder, at = read_file(path), json.JSONDecoder(), 0
    found: list[Any] = []
    try:
        while (at := json.decoder.WHITESPACE.match(text, at).end()) < len(text):  # type: ignore[attr-defined]
            value, at = decoder.raw_decode(text, at)
            found.append(value)
    except (ValueError, RecursionError) as error:
        raise StreamersError(f"{path} is not valid JSON: {error}.\n{_SHAPE}") from None
    if len(found) == 1 and isinstance(found[0], dict) and "messages" in found[0]:
        system, turns = found[0].get("system"), found[0]["messages"]
        found = [{"role": "system", "content": system}] * bool(system)
        found += turns if isinstance(turns, list) else [turns]
    elif len(found) == 1 and isinstance(found[0], list):
        found = found[0]
    if not (found or may_be_empty):
        raise StreamersError(f"{path} has no messages.\n{_SHAPE}")
    return messages_of(found, str(path))


def messages_of(values: list[Any], name: str) -> list[Message]:
    """In the shape that templates read. One marked `replaces` takes the place of an earlier one."""
    if len(values) > _MAX_MESSAGES:
        raise StreamersError(f"{name} has more messages than the limit of {_MAX_MESSAGES:,}.")
    messages: list[Message] = []
    for number, value in enumerate(values, 1):
        message = _message(value, f"message {number} of {name}")
        replaces = message.pop("replaces", False)
        if replaces and message["role"] == "system":
            others = [each for each in messages if each["role"] != "system"]
            messages = [message, *others] if message["content"] else others
        else:
            messages = [*without_last_exchange(messages), message] if replaces else messages
            messages += [message] * (not replaces)
    return messages


def without_last_exchange(messages: list[Message]) -> list[Message]:
    asked = [at for at, each in enumerate(messages) if each["role"] == "user"]
    return messages[: asked[-1]] if asked else messages


def _message(value: Any, name: str) -> Message:
    role = value.get("role") if isinstance(value, dict) else None
    if not (isinstance(role, str) and role.strip().isascii() and role.strip().isidentifier()):
        raise StreamersError(f"{name} needs a role such as user, not {role!r:.40}.\n{_SHAPE}")
    if _is_too_deep(value, _MAX_DEPTH):
        raise StreamersError(f"{name} nests deeper than the limit of {_MAX_DEPTH}.")
    if isinstance(stated := value.get("format"), int) and stated > FORMAT:
        raise StreamersError(
            f"{name} has format {stated}, and this reads {FORMAT}. Upgrade streamgen."
        )
    content, role = value.get("content"), role.strip().lower()
    if isinstance(calls := value.get("tool_calls"), list):
        content, value = content or "", {**value, "tool_calls": list(map(_tool_call, calls))}
    if isinstance(content, list):
        content = "\n".join(_part(each, name) for each in content)
    if not isinstance(content, str):
        raise StreamersError(f"{name} has no text as its content.\n{_SHAPE}")
    return {
        **value,
        "role": "system" if role == "developer" else role,
        "content": checked(content, name),
    }


def _part(part: Any, name: str) -> str:
    if not (isinstance(part, dict) and isinstance(part.get("text"), str)):
        kind = part.get("type") if isinstance(part, dict) else part
        raise StreamersError(f"{name} has a part of the type {kind!r:.40}. Only text can be read.")
    return str(part["text"])


def _tool_call(call: Any) -> Any:
    """OpenAI has a call's arguments as JSON text, and templates want the object."""
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        arguments = json.loads(call["function"]["arguments"])
        if not _is_too_deep(arguments, _MAX_DEPTH):
            return {**call, "function": {**call["function"], "arguments": arguments}}
    return call


def _is_too_deep(value: Any, room: int) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return room < 0 or any(_is_too_deep(each, room - 1) for each in inner)
