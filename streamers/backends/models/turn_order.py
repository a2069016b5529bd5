"""Joins and moves a conversation's turns, for templates that take them only in some orders."""

from collections.abc import Sequence

from ...messages import Message
from .tool_turns import REASONING, Turn

_SEPARATOR = "\n\n"
_EMPTY_ANSWER = {"role": "assistant", "content": " "}  # Mistral's templates refuse no text at all


def is_system(turn: Turn) -> bool:
    return turn.get("role") in ("system", "developer")


def with_system_in_place(messages: Sequence[Turn]) -> list[Turn]:
    """Make one `system` message of each run of system and developer messages."""
    turns: list[Turn] = []
    for turn in messages:
        if not is_system(turn):
            turns.append(turn)
        elif turns and is_system(turns[-1]):
            turns[-1] = {**turns[-1], "content": _join(_text_of(turns[-1]), _text_of(turn))}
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
    instructions = {"role": "user", "content": _text_of(system)}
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
        turn["content"] = _join(_text_of(first), _text_of(second))
    if REASONING in first and REASONING in second:
        turn[REASONING] = _join(first[REASONING], second[REASONING])
    return turn


def _parts(turn: Turn) -> list[object]:
    content = turn.get("content")
    return content if isinstance(content, list) else [{"type": "text", "text": _text_of(turn)}]


def _text_of(turn: Turn) -> str:
    return Message.from_dict(turn).content


def _join(first: str, second: str) -> str:
    return _SEPARATOR.join(text for text in (first, second) if text)
