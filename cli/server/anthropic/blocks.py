"""Turns Anthropic's messages, which are lists of blocks, into the library's."""

from typing import Any, Literal

from streamers import Message, StreamersError
from streamers.chat.message_files import messages_of

from ..parameters import Parameters
from ..replies import ApiError, JsonObject

# Claude Code opens its system prompt with this, and a value that changes with each request.
# No prompt would ever be found in the cache.
_BILLING_LINE = "x-anthropic-billing-header:"


class Turn(Parameters):
    """This is one of `messages`."""

    role: Literal["user", "assistant", "system"]
    content: Any


def read_conversation(system: Any, turns: list[Turn]) -> list[Message]:
    values = []
    parts = _parts(system or [], "system")
    if parts := [part for part in parts if not part.get("text", "").startswith(_BILLING_LINE)]:
        values.append({"role": "system", "content": parts})
    for number, turn in enumerate(turns, 1):
        place = f"message {number} of messages"
        blocks = _blocks(turn.content, place)
        if turn.role == "assistant":
            values.append(_assistants_message(blocks, place))
        else:
            values += _results_and_message(turn.role, blocks, place)
    try:
        return messages_of(values, "messages")
    except StreamersError as error:
        raise ApiError(str(error).replace("\n", " "), "messages") from None


def _assistants_message(blocks: list[Any], place: str) -> JsonObject:
    parts, thoughts, calls = [], [], []
    for block in blocks:
        match block:
            case {"type": "thinking", "thinking": str(thought)}:
                thoughts.append(thought)
            case {"type": "redacted_thinking"}:
                pass  # only the server that wrote it can read it
            case {"type": "tool_use", "id": str(call_id), "name": str(name), "input": dict(given)}:
                function = {"name": name, "arguments": given}
                calls.append({"id": call_id, "type": "function", "function": function})
            case _:
                parts.append(_part(block, place))
    message: JsonObject = {"role": "assistant", "content": parts}
    if thoughts:
        message["reasoning_content"] = "\n".join(thoughts)
    if calls:
        message["tool_calls"] = calls
    return message


def _results_and_message(role: str, blocks: list[Any], place: str) -> list[JsonObject]:
    """A tool's result is a block of the user's here, and a message of its own in a template."""
    results, parts = [], []
    for block in blocks:
        match block:
            case {"type": "tool_result", "tool_use_id": str(call_id)}:
                content = _parts(block.get("content") or "", place)
                if block.get("is_error"):
                    content.insert(0, _text("The tool failed."))
                results.append({"role": "tool", "tool_call_id": call_id, "content": content or ""})
            case _:
                parts.append(_part(block, place))
    if results and not parts:
        return results
    return [*results, {"role": role, "content": parts}]


def _blocks(content: Any, place: str) -> list[Any]:
    if isinstance(content, str):
        return [_text(content)]
    if isinstance(content, list):
        return content
    raise ApiError(f"{place} needs a string or a list of blocks, not {content!r:.40}.", "messages")


def _parts(content: Any, place: str) -> list[JsonObject]:
    return [_part(block, place) for block in _blocks(content, place)]


def _part(block: Any, place: str) -> JsonObject:
    """Return a block as a part of one of OpenAI's messages, without keys like `cache_control`."""
    match block:
        case {"type": "text", "text": str(text)}:
            return _text(text)
        case {"type": "document", "source": {"type": "text", "data": str(text)}}:
            return _text(text)
        case {"type": "tool_reference", "tool_name": str(name)}:
            return _text(name)
        case {"type": "image", "source": {"type": "base64", "data": str(data)}}:
            # A picture is known by its bytes, whatever it is labelled.
            return {"type": "image_url", "image_url": {"url": f"data:image/*;base64,{data}"}}
        case {"type": "image"}:
            problem = "a picture whose source is not base64. No address is fetched or file opened"
        case {"type": "document"}:
            problem = "a document that is not plain text. Send its text, or its pages as pictures"
        case {"type": kind}:
            problem = f"a block of the type {kind!r:.40} that is incomplete or can't be read there"
        case _:
            problem = f"{block!r:.40} in place of a block"
    raise ApiError(f"{place} has {problem}.", "messages")


def _text(text: str) -> JsonObject:
    return {"type": "text", "text": text}
