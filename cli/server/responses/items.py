"""Turns the items of a request's `input` into the messages of a chat."""

from typing import Any

from ..custom_tools import INPUT
from ..errors import ApiError
from ..replies import JsonObject
from ..tools import full_name

REASONING_ID_PREFIX = "rs_"
NOTHING_STORED = "This server stores nothing, so send the whole conversation in input"


def chat_messages(items: list[Any]) -> list[JsonObject]:
    """An assistant's reasoning, text and calls are an item each, and together make one message."""
    conversation = _Conversation()
    for number, item in enumerate(items, 1):
        conversation.add(item, f"item {number} of input")
    return conversation.messages


class _Conversation:
    """This gathers items into messages."""

    def __init__(self) -> None:
        self.messages: list[JsonObject] = []
        self._reasoning = ""  # which waits for the text or the call that it led to

    def add(self, item: Any, place: str) -> None:
        if not isinstance(item, dict):
            raise ApiError(f"{place} must be an object, not {item!r:.40}.", "input")
        match item.get("type") or _implied_type(item):
            case "message" if item.get("role") == "assistant":
                self._add_answer(_with_refusals_as_text(item.get("content")))
            case "message":
                self._add({"role": item.get("role"), "content": item.get("content")})
            case "reasoning":
                self._reasoning += _text_of(item.get("content")) or _text_of(item.get("summary"))
            case "function_call":
                self._add_call(item, _string(item, "arguments", place), place)
            case "custom_tool_call":
                self._add_call(item, {INPUT: _string(item, "input", place)}, place)
            case "function_call_output" | "custom_tool_call_output":
                call_id = _string(item, "call_id", place)
                self._add({"role": "tool", "tool_call_id": call_id, "content": item.get("output")})
            case "item_reference" if str(item.get("id")).startswith(REASONING_ID_PREFIX):
                pass  # a model can go on without its earlier reasoning
            case "item_reference":
                message = f"{place} is only a reference. {NOTHING_STORED}, with store set to false."
                raise ApiError(message, "input")
            case other:
                raise ApiError(f"{place} has the type {other!r:.40}, which can't be read.", "input")

    def _add(self, message: JsonObject) -> None:
        if self._reasoning and message["role"] == "assistant":
            message["reasoning_content"] = self._reasoning
        self._reasoning = ""
        self.messages.append(message)

    def _open_turn(self) -> JsonObject | None:
        """Return the last message, if it is the assistant's."""
        if self.messages and self.messages[-1]["role"] == "assistant":
            return self.messages[-1]
        return None

    def _add_answer(self, content: Any) -> None:
        turn = self._open_turn()
        if turn and turn.get("tool_calls"):  # their results must follow the calls directly
            turn["content"] = [*_parts_of(turn["content"]), *_parts_of(content)]
        else:
            self._add({"role": "assistant", "content": content})

    def _add_call(self, item: JsonObject, arguments: str | JsonObject, place: str) -> None:
        _string(item, "name", place)
        function = {"name": full_name(item), "arguments": arguments}
        call = {"id": _string(item, "call_id", place), "type": "function", "function": function}
        if turn := self._open_turn():
            turn.setdefault("tool_calls", []).append(call)
        else:
            self._add({"role": "assistant", "content": "", "tool_calls": [call]})


def _implied_type(item: JsonObject) -> str:
    return "item_reference" if "id" in item and "role" not in item else "message"


def _string(item: JsonObject, name: str, place: str) -> str:
    value = item.get(name)
    if not isinstance(value, str):
        raise ApiError(f"{place} needs its {name} as a string, not {value!r:.40}.", "input")
    return value


def _parts_of(content: Any) -> list[Any]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def _text_of(content: Any) -> str:
    parts = [part for part in _parts_of(content) if isinstance(part, dict)]
    return "\n".join(part["text"] for part in parts if isinstance(part.get("text"), str))


def _with_refusals_as_text(content: Any) -> list[Any]:
    parts = []
    for part in _parts_of(content):
        match part:
            case {"type": "refusal", "refusal": text}:
                parts.append({"type": "text", "text": text})
            case _:
                parts.append(part)
    return parts
