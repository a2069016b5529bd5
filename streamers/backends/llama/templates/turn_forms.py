"""Puts a conversation's turns, tools and calls into a form that a chat template can write."""

import hashlib
import json
import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ....chat.messages import FunctionCall, Message, Tool
from ....filters.call_formats import DEFAULT_FORMAT, NAME, TEXT, CallFormat

Turn = Mapping[str, Any]
"""A message as a template reads it: a `role`, a `content`, and perhaps more."""

SYSTEM_ROLES = ("system", "developer")
REASONING = "reasoning_content"
"""The key under which a tidied turn has the assistant's reasoning."""
REASONING_FIELDS = (REASONING, "reasoning", "thinking")
"""The keys under which clients send it, and templates look for it."""
_TEXT_PART_KEYS = {"type", "text", "annotations", "cache_control", "logprobs"}

OWN_TAGS = ("<tool_call>", "</tool_call>")
"""The tags with which calls are written for a template that can't write them."""

_SEPARATOR = "\n\n"
_EMPTY_ANSWER = {"role": "assistant", "content": " "}  # Mistral's templates refuse no text at all
_ID_LENGTH = 9  # Mistral's templates refuse any other
_INSTRUCTIONS = """\
You have these tools, each described by a line of JSON:
{tools}

If a tool is needed, call it in this form, and its result will be sent to you:
<tool_call>
{{"name": <the tool's name>, "arguments": <a JSON object>}}
</tool_call>
Otherwise, answer the user in plain words."""


def has_tool_turns(messages: Sequence[Turn]) -> bool:
    return any(_has_calls(turn) or turn.get("role") == "tool" for turn in messages)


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


def fitted(messages: Sequence[Turn], call_format: CallFormat) -> Sequence[Turn]:
    """Meet the demands that the templates of this format make of tidied messages."""
    if call_format.has_ids:
        messages = [_with_short_ids(turn) for turn in messages]
    if call_format.between is None:
        messages = _one_call_a_turn(messages)
    return messages


def with_text_before_calls(
    render: Callable[[Sequence[Turn]], str], messages: Sequence[Turn], call_format: CallFormat
) -> str:
    """Render for a template that has no place for what the assistant says before a call.

    A tag in the call's name shows where it was written, and the text is put in before it.
    """
    prefix = f"Qz{secrets.token_hex(8)}"
    texts = {}
    turns = list(messages)
    for index, turn in enumerate(messages):
        if _has_calls(turn) and turn["content"]:
            tag = f"{prefix}{index}z"
            texts[tag] = call_format.preamble.replace(TEXT, turn["content"])
            first, *others = turn["tool_calls"]
            function = {**first["function"], "name": f"{tag}{first['function']['name']}"}
            calls = [{**first, "function": function}, *others]
            turns[index] = {**turn, "content": "", "tool_calls": calls}
    opener = call_format.unmarked_opener or call_format.opener
    *pieces, last = re.split(rf"({prefix}\d+z)", render(turns))
    written = []
    for before, tag in zip(pieces[::2], pieces[1::2], strict=True):
        start = len(before[: before.rfind(opener)].rstrip(" "))
        # A result may repeat its call's name, and so the tag.
        written += [before[:start], texts.pop(tag, ""), before[start:]]
    return "".join([*written, last])


def with_lone_results_as_text(messages: Sequence[Turn]) -> list[Turn]:
    """Give the user each result that follows no call, as happens when a history is cut."""
    turns: list[Turn] = []
    follows_call = False
    for turn in messages:
        if turn.get("role") != "tool":
            follows_call = "tool_calls" in turn
        elif not follows_call:
            turn = {"role": "user", "content": _written_result(turn)}
        turns.append(turn)
    return turns


def as_plain_turns(messages: Sequence[Turn]) -> list[Turn]:
    """Write the calls into the assistant's text, and their results into the user's."""
    turns: list[Turn] = []
    follows_result = False
    for turn in messages:
        message = Message.from_dict(turn)
        is_result = message.role == "tool"
        if message.tool_calls:
            texts = [message.content, *map(_written_call, message.tool_calls)]
            others = {key: value for key, value in turn.items() if key != "tool_calls"}
            turns.append({**others, "content": "\n".join(filter(None, texts))})
        elif is_result or (follows_result and message.role == "user"):
            text = _written_result(turn) if is_result else message.content
            if turns and turns[-1]["role"] == "user":  # some templates want the roles to alternate
                text = f"{Message.from_dict(turns.pop()).content}\n{text}"
            turns.append({"role": "user", "content": text})
        else:
            turns.append(turn)
        follows_result = is_result
    return turns


def with_instructions(messages: Sequence[Turn], tools: Sequence[Tool]) -> list[Turn]:
    """Describe the tools and the default format, after any opening system messages."""
    listed = "\n".join(_json(tool["function"]) for tool in tools)
    instructions = {"role": "system", "content": _INSTRUCTIONS.format(tools=listed)}
    at = 0
    while at < len(messages) and is_system(messages[at]):
        at += 1
    return [*messages[:at], instructions, *messages[at:]]


def with_schema_as_text(tool: Tool) -> Tool:
    """Move the parameters into the description, for a template that fails to walk the schema."""
    function = tool["function"]
    description = f"{function['description']} Parameters: {_json(function['parameters'])}"
    plain = {"description": description, "parameters": {"type": "object", "properties": {}}}
    return {**tool, "function": {**function, **plain}}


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


def _has_calls(turn: Turn) -> bool:
    """Calls in any shape but OpenAI's are left for the template to make sense of."""
    return "tool_calls" in turn and bool(Message.from_dict(turn).tool_calls)


def _text_of(message: Message) -> str:
    content = message.extra.get("content")
    if message.role == "tool" and content == []:
        return "[]"
    is_text_parts = isinstance(content, list | tuple) and all(map(_is_text_part, content))
    if content is None or is_text_parts:
        return message.content
    return _json(content)  # a result that was given as data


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


def _written_call(call: FunctionCall) -> str:
    head = DEFAULT_FORMAT.heads[0].replace(NAME, str(call.name))
    return head + _json(call.arguments) + DEFAULT_FORMAT.tail


def _written_result(turn: Turn) -> str:
    """It is in words, since a small model would answer by copying tags."""
    text = Message.from_dict(turn).content
    return f"The tool {turn.get('name', 'that you called')} returned: {text}"


def _with_short_ids(turn: Turn) -> Turn:
    if _has_calls(turn):
        calls = [{**call, "id": _short_id(call.get("id"))} for call in turn["tool_calls"]]
        return {**turn, "tool_calls": calls}
    if "tool_call_id" in turn:
        return {**turn, "tool_call_id": _short_id(turn["tool_call_id"])}
    return turn


def _short_id(call_id: object) -> str:
    text = str(call_id)
    if len(text) == _ID_LENGTH and text.isalnum():
        return text
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_ID_LENGTH]


def _one_call_a_turn(messages: Sequence[Turn]) -> list[Turn]:
    """Give each of a turn's later calls a turn of its own, after the result of the one before."""
    turns: list[Turn] = []
    waiting: dict[str, Turn] = {}
    for turn in messages:
        if turn.get("role") != "tool":
            turns += waiting.values()
            waiting = {}
        elif turn["tool_call_id"] in waiting:
            turns.append(waiting.pop(turn["tool_call_id"]))
        calls = turn["tool_calls"] if _has_calls(turn) else ()
        if len(calls) < 2:
            turns.append(turn)
            continue
        for number, call in enumerate(calls):
            said = turn if number == 0 else {"role": turn["role"], "content": ""}
            waiting[call.get("id")] = {**said, "tool_calls": [call]}
    return [*turns, *waiting.values()]


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
