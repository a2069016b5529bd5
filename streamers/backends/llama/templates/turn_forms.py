"""Puts a conversation's turns into a form that a chat template can write."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ....chat.messages import FunctionCall, Message

Turn = Mapping[str, Any]
"""A message as a template reads it: a `role`, a `content`, and perhaps more."""

SYSTEM_ROLES = ("system", "developer")
REASONING = "reasoning_content"
"""The key under which a tidied turn has the assistant's reasoning."""
REASONING_FIELDS = (REASONING, "reasoning", "thinking")
"""The keys under which clients send it, and templates look for it."""
_TEXT_PART_KEYS = {"type", "text", "annotations", "cache_control", "logprobs"}

_SEPARATOR = "\n\n"
_EMPTY_ANSWER = {"role": "assistant", "content": " "}  # Mistral's templates refuse no text at all


def tidied(messages: Sequence[Turn]) -> list[Turn]:
    """Fill in what clients leave out and templates expect: text, ids, names, parsed arguments."""
    turns: list[Turn] = []
    unanswered: dict[str, str] = {}  # each tool's name, by its call's id
    for given in messages:
        turn = {key: value for key, value in given.items() if key != "tool_calls" or value}
        message = Message.from_dict(given)
        if message.tool_calls or message.role == "tool" or _is_only_text(turn.get("content")):
            turn["content"] = _text_of(message)
        if message.role == "assistant":
            _tidy_reasoning(turn)
        if message.tool_calls:
            calls = [
                FunctionCall(call.name, _parsed(call.arguments), call.id or f"{len(turns)}-{n}")
                for n, call in enumerate(message.tool_calls)
            ]
            turn["tool_calls"] = [call.to_dict() for call in calls]
            unanswered = {str(call.id): call.name for call in calls}
        elif message.role == "tool":
            turn["tool_call_id"] = message.tool_call_id or next(iter(unanswered), "")
            if name := unanswered.pop(turn["tool_call_id"], None):
                turn.setdefault("name", name)
        turns.append(turn)
    return turns


def is_system(turn: Turn) -> bool:
    return turn.get("role") in SYSTEM_ROLES


def with_system_in_place(messages: Sequence[Turn]) -> list[Turn]:
    """Make one `system` message of each run of system and developer messages."""
    turns: list[Turn] = []
    for turn in messages:
        if not is_system(turn):
            turns.append(turn)
        elif turns and is_system(turns[-1]):
            turns[-1] = {**turns[-1], "content": _join(_content_of(turns[-1]), _content_of(turn))}
        else:
            turns.append({**turn, "role": "system"})
    return turns


def with_system_first(messages: Sequence[Turn]) -> list[Turn]:
    """Make one opening message of all the system messages."""
    instructions = with_system_in_place([turn for turn in messages if is_system(turn)])
    return [*instructions, *(turn for turn in messages if not is_system(turn))]


def with_system_as_user(messages: Sequence[Turn]) -> list[Turn]:
    """Put the system messages at the start of the user's opening turn, making one if need be."""
    system, *others = with_system_first(messages)
    instructions = {"role": "user", "content": _content_of(system)}
    if others and others[0].get("role") == "user":
        return [_joined(instructions, others[0]), *others[1:]]
    return [instructions, *others]


def alternating(messages: Sequence[Turn]) -> list[Turn]:
    """Make the user speak first, and then take turns with the assistant.

    Neighbours of one role are joined. Where that can't be done, an empty turn goes between.
    """
    turns: list[Turn] = []
    for turn in messages:
        role = turn.get("role")
        last = turns[-1] if turns else {}
        in_tool_loop = last.get("role") == "tool" or "tool_calls" in last
        if role in ("user", "assistant") and role == last.get("role") and not in_tool_loop:
            turns[-1] = _joined(last, turn)
            continue
        if role == "user" and in_tool_loop:
            turns.append(_EMPTY_ANSWER)
        elif role == "assistant" and all(map(is_system, turns)):
            turns.append({"role": "user", "content": ""})
        turns.append(turn)
    return turns


def _joined(first: Turn, second: Turn) -> Turn:
    turn = {**first, **second}
    if isinstance(first.get("content"), list) or isinstance(second.get("content"), list):
        turn["content"] = [*_parts(first), {"type": "text", "text": _SEPARATOR}, *_parts(second)]
    else:
        turn["content"] = _join(_content_of(first), _content_of(second))
    if REASONING in first and REASONING in second:
        turn[REASONING] = _join(first[REASONING], second[REASONING])
    return turn


def _parts(turn: Turn) -> list[object]:
    content = turn.get("content")
    return content if isinstance(content, list) else [{"type": "text", "text": _content_of(turn)}]


def _content_of(turn: Turn) -> str:
    return Message.from_dict(turn).content


def _join(first: str, second: str) -> str:
    return _SEPARATOR.join(text for text in (first, second) if text)


def _text_of(message: Message) -> str:
    content = message.extra.get("content")
    if message.role == "tool" and content == []:
        return "[]"
    is_text_parts = isinstance(content, list | tuple) and all(map(_is_text_part, content))
    if content is None or is_text_parts:
        return message.content
    return as_json(content)  # a result that was given as data


def _is_only_text(content: object) -> bool:
    """Most templates take no list of parts, so one with nothing but text in it becomes a string."""
    if not isinstance(content, list | tuple):
        return content is None
    return all(_is_text_part(part) and set(part) <= _TEXT_PART_KEYS for part in content)


def _tidy_reasoning(turn: dict[str, Any]) -> None:
    """Keep the reasoning under one key, and only if there is some."""
    keys = [key for key in REASONING_FIELDS if key in turn and isinstance(turn[key], str | None)]
    given = [turn.pop(key) for key in keys]
    if any(given):
        turn[REASONING] = next(filter(None, given))


def _is_text_part(part: object) -> bool:
    return isinstance(part, Mapping) and "text" in part and "type" in part


def _parsed(arguments: Mapping[str, Any] | str) -> Mapping[str, Any] | str:
    """APIs carry the arguments as JSON text, which a template would quote once more."""
    if not isinstance(arguments, str):
        return arguments or {}
    try:
        parsed = json.loads(arguments.strip() or "{}")
    except (ValueError, RecursionError):
        return arguments
    return parsed if isinstance(parsed, dict) else arguments


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
