"""Reads messages as other programs save them, and reads and adds to a conversation file."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import Message, StreamersError
from ..errors import OutputError
from ..text_files import checked, text_blocks, write_all
from .messages import has_picture_parts

FORMAT = 2
"""The version of a line that has pictures. Any other has no `format`, and is of the first."""
MAX_MESSAGES = 10_000
_MAX_DEPTH = 50
_MAX_JSON_CHARACTERS = 200_000_000  # room for the longest message, escaped, and its pictures
_SHAPE = 'Write a list such as [{"role": "user", "content": "Hello"}].'
_PICTURE_DATA = re.compile(r";base64,[A-Za-z0-9+/=\\]+")
_NOT_SPACE = re.compile(r"[^ \t\n\r]")


def messages_of(values: list[Any], name: str) -> list[Message]:
    """Check messages in OpenAI's shape. Errors say that they are in `name`."""
    if len(values) > MAX_MESSAGES:
        raise StreamersError(f"{name} has more messages than the limit of {MAX_MESSAGES:,}.")
    return [_message(value, f"message {at} of {name}") for at, value in enumerate(values, 1)]


def read_messages(path: Path) -> list[Message]:
    """Read a JSON list of messages, an object with one under `messages`, or a message a line."""
    try:
        values = list(_json_values(_json_text(path)))
    except (ValueError, RecursionError) as error:
        raise StreamersError(f"{path} is not valid JSON: {error}.\n{_SHAPE}") from None
    if len(values) == 1:
        values = _unwrapped(values[0])
    if not values:
        raise StreamersError(f"{path} has no messages.\n{_SHAPE}")
    messages = _replayed(messages_of(values, str(path)), path)
    return [_cleaned(message, f"a picture in {path}") for message in messages]


def read_conversation(path: Path) -> list[Message]:
    """Read a conversation file. It has no limit, since we add to it without one."""
    return _replayed(_conversation_lines(path), path)


def line_of(message: Message) -> dict[str, Any]:
    return message.to_dict() | ({"format": FORMAT} if message.pictures else {})


def json_lines(lines: Iterable[dict[str, Any]]) -> str:
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)


def append_lines(path: Path, lines: list[dict[str, Any]]) -> None:
    """Add all of them to a JSON Lines file, or none."""
    from filelock import lock_descriptor

    text = json_lines(lines)
    try:
        with path.open("a+b", buffering=0) as file:
            with suppress(OSError):  # where there are no locks, one write is still added whole
                lock_descriptor(file.fileno())
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - 1))
            if file.read(1) not in (b"", b"\n"):
                text = "\n" + text
            try:
                write_all(file.fileno(), text)
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise
    except OSError as error:
        raise OutputError(f"can't add this exchange to {path}: {error.strerror}") from error


def with_system(messages: list[Message], text: str) -> list[Message]:
    """The conversation with this system prompt in place of its own. Empty text means none."""
    others = [message for message in messages if message.role != "system"]
    return [Message("system", text), *others] if text else others


def without_last_exchange(messages: list[Message]) -> list[Message]:
    for at in reversed(range(len(messages))):
        if messages[at].role == "user":
            return messages[:at]
    return list(messages)


def _json_text(path: Path) -> str:
    """The file's text, in which pictures don't count towards the limit for a text."""
    text = ""
    with path.open("rb") as file:
        for block in text_blocks(file):
            text += block
            if len(text) > _MAX_JSON_CHARACTERS:
                raise StreamersError(
                    f"{path} is over the limit of {_MAX_JSON_CHARACTERS:,} characters. Cut it up."
                )
    checked(_PICTURE_DATA.sub("", text), str(path))
    return text


def _cleaned(message: Message, name: str) -> Message:
    if not message.pictures:
        return message
    from ..pictures import cleaned  # Pillow is slow to load

    return replace(message, pictures=tuple(cleaned(each, name) for each in message.pictures))


def _json_values(text: str) -> Iterator[Any]:
    """The JSON values that follow each other in `text`."""
    decoder, end = json.JSONDecoder(), 0
    while start := _NOT_SPACE.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        yield value


def _unwrapped(value: Any) -> list[Any]:
    """The messages in a file's only value, which may be a list of them or a whole request."""
    if isinstance(value, list):
        return value
    if not (isinstance(value, dict) and "messages" in value):
        return [value]
    turns = value["messages"] if isinstance(value["messages"], list) else [value["messages"]]
    if value.get("system"):
        return [{"role": "system", "content": value["system"]}, *turns]
    return turns


def _conversation_lines(path: Path) -> Iterator[Message]:
    """Only UTF-8 will do, since that is what is added to the file."""
    number = 0
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        while line := file.readline(_MAX_JSON_CHARACTERS):
            number += 1
            if not line.strip():
                continue
            value = None
            with suppress(ValueError, RecursionError):
                value = json.loads(line.encode())
            if not (isinstance(value, dict) and "role" in value):
                raise StreamersError(
                    f"line {number} of {path} is not one message in UTF-8, so nothing can be "
                    "added to the file.\n"
                    "Read it with generate --messages, or save it as JSON Lines."
                )
            yield _message(value, f"line {number} of {path}")


def _replayed(lines: Iterable[Message], path: Path) -> list[Message]:
    """Apply a file's marks: a line marked `replaces` takes the place of an earlier one."""
    messages: list[Message] = []
    for line in lines:
        extra = dict(line.extra)
        version = extra.get("format")
        if isinstance(version, int) and version > FORMAT:
            raise StreamersError(
                f"{path} has format {version}, and this reads {FORMAT}. Upgrade streamgen."
            )
        if version == FORMAT:
            del extra["format"]
        replaces = extra.pop("replaces", False)
        if replaces and line.role == "system":
            messages = with_system(messages, line.content)
            continue
        if replaces:
            messages = without_last_exchange(messages)
        messages.append(replace(line, extra=extra))
    return messages


def _message(value: Any, name: str) -> Message:
    role = value.get("role") if isinstance(value, dict) else None
    if not (isinstance(role, str) and role.strip().isascii() and role.strip().isidentifier()):
        raise StreamersError(f"{name} needs a role such as user, not {role!r:.40}.\n{_SHAPE}")
    if _is_too_deep(value, _MAX_DEPTH):
        raise StreamersError(f"{name} nests deeper than the limit of {_MAX_DEPTH}.")
    fields = dict(value)
    role = role.strip().lower()
    fields["role"] = "system" if role == "developer" else role
    content = value.get("content")
    if isinstance(value.get("tool_calls"), list):
        fields["tool_calls"] = [_tool_call(call) for call in value["tool_calls"]]
        content = content or ""
    if role == "tool" and _is_data(content):
        content = json.dumps(content, ensure_ascii=False)
    if has_picture_parts(content):
        return _with_pictures(fields, name)
    if isinstance(content, list):
        content = "\n".join(_text_part(part, name) for part in content)
    if not isinstance(content, str):
        raise StreamersError(f"{name} has no text as its content.\n{_SHAPE}")
    fields["content"] = checked(content, name)
    return Message.from_dict(fields)


def _with_pictures(fields: dict[str, Any], name: str) -> Message:
    try:
        message = Message.from_dict(fields)
    except ValueError as error:
        raise StreamersError(f"{name}: {error}.") from None
    checked(message.content, name)
    return message


def _is_data(content: Any) -> bool:
    """Whether a tool's result is a JSON value, and neither text nor a list of typed parts."""
    if isinstance(content, list) and content:
        return not all(isinstance(part, dict) and "type" in part for part in content)
    return content is not None and not isinstance(content, str)


def _text_part(part: Any, name: str) -> str:
    if not (isinstance(part, dict) and isinstance(part.get("text"), str)):
        kind = part.get("type") if isinstance(part, dict) else part
        raise StreamersError(
            f"{name} has a part of the type {kind!r:.40}. Only text and image_url can be read."
        )
    return str(part["text"])


def _tool_call(call: Any) -> Any:
    """OpenAI has a call's arguments as JSON text, and templates want the object."""
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        arguments = json.loads(call["function"]["arguments"])
        if not _is_too_deep(arguments, _MAX_DEPTH):
            return {**call, "function": {**call["function"], "arguments": arguments}}
    return call


def _is_too_deep(value: Any, room: int) -> bool:
    if room < 0:
        return True
    if isinstance(value, dict):
        return any(_is_too_deep(each, room - 1) for each in value.values())
    if isinstance(value, list):
        return any(_is_too_deep(each, room - 1) for each in value)
    return False
