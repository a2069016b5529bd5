"""A conversation from a file."""

import json
from pathlib import Path
from typing import Any

from streamers import StreamersError

from .text import read_file

_SHAPE = 'Write a list such as [{"role": "user", "content": "Hello"}].'


def read_messages(path: Path) -> list[dict[str, Any]]:
    """A JSON list of messages, an object with one under `messages`, or a message a line."""
    text, decoder, at = read_file(path), json.JSONDecoder(), 0
    found: list[Any] = []
    try:
        while (at := json.decoder.WHITESPACE.match(text, at).end()) < len(text):  # type: ignore[attr-defined]
            value, at = decoder.raw_decode(text, at)
            found.append(value)
    except (ValueError, RecursionError) as error:
        raise StreamersError(f"{path} is not valid JSON: {error}.\n{_SHAPE}") from None
    if len(found) == 1:
        whole = found[0].get("messages", found) if isinstance(found[0], dict) else found[0]
        found = whole if isinstance(whole, list) else [whole]
    if not found:
        raise StreamersError(f"{path} has no messages.\n{_SHAPE}")
    return [_message(each, f"message {number} of {path}") for number, each in enumerate(found, 1)]


def _message(value: Any, name: str) -> dict[str, Any]:
    role = value.get("role") if isinstance(value, dict) else None
    if not (isinstance(role, str) and role.strip().isascii() and role.strip().isidentifier()):
        raise StreamersError(f"{name} needs a role such as user, not {role!r}.\n{_SHAPE}")
    content = value.get("content")
    if isinstance(content, list) and all(
        isinstance(part, dict) and isinstance(part.get("text"), str) for part in content
    ):
        content = "".join(part["text"] for part in content)
    if not isinstance(content, str):
        raise StreamersError(f"{name} has no text as its content.\n{_SHAPE}")
    return {**value, "role": role.strip().lower(), "content": content}
