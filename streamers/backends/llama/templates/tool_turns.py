"""Puts tools, calls and their results into a form that a chat template can write."""

import hashlib
import re
import secrets
from collections.abc import Callable, Mapping, Sequence

from ....chat.messages import FunctionCall, Message, Tool
from ....filters.call_formats import DEFAULT_FORMAT, NAME, NUMBER, TEXT, CallFormat
from .turn_forms import Turn, as_json, is_system

OWN_TAGS = ("<tool_call>", "</tool_call>")
"""The tags with which calls are written for a template that can't write them."""

_ID_LENGTH = 9  # Mistral's templates refuse any other
_INSTRUCTIONS = """\
You have these tools, each described by a line of JSON:
{tools}

If a tool is needed, call it in this form, and its result will be sent to you:
{form}
Otherwise, answer the user in plain words."""


def has_tool_turns(messages: Sequence[Turn]) -> bool:
    return any(_has_calls(turn) or turn.get("role") == "tool" for turn in messages)


def fitted(messages: Sequence[Turn], call_format: CallFormat) -> Sequence[Turn]:
    """Meet the demands that the templates of this format make of tidied messages."""
    if call_format.has_ids:
        messages = [_with_short_ids(turn) for turn in messages]
    if call_format.call_id:
        messages = _with_numbered_ids(messages, call_format.call_id)
    if call_format.quote:
        messages = [_with_escaped_strings(turn, call_format.quote) for turn in messages]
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


def with_calls_as_text(messages: Sequence[Turn], call_format: CallFormat) -> list[Turn]:
    """Write the calls into the assistant's text, and leave their results to the template."""
    turns = []
    for turn in messages:
        if _has_calls(turn):
            message = Message.from_dict(turn)
            calls = [_written_call(call, call_format) for call in message.tool_calls]
            text = call_format.start + (call_format.between or "").join(calls) + call_format.end
            others = {key: value for key, value in turn.items() if key != "tool_calls"}
            turn = {**others, "content": message.content + text}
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


def with_instructions(
    messages: Sequence[Turn], tools: Sequence[Tool], call_format: CallFormat = DEFAULT_FORMAT
) -> list[Turn]:
    """Describe the tools and a format that has JSON, after any opening system messages."""
    head = re.sub(f'"?{NAME}"?', "<the tool's name>", call_format.heads[0])
    form = f"{call_format.start}{head}<a JSON object>{call_format.tail}{call_format.end}"
    listed = "\n".join(as_json(tool["function"]) for tool in tools)
    instructions = {"role": "system", "content": _INSTRUCTIONS.format(tools=listed, form=form)}
    at = 0
    while at < len(messages) and is_system(messages[at]):
        at += 1
    return [*messages[:at], instructions, *messages[at:]]


def with_schema_as_text(tool: Tool) -> Tool:
    """Move the parameters into the description, for a template that fails to walk the schema."""
    function = tool["function"]
    description = f"{function['description']} Parameters: {as_json(function['parameters'])}"
    plain = {"description": description, "parameters": {"type": "object", "properties": {}}}
    return {**tool, "function": {**function, **plain}}


def _has_calls(turn: Turn) -> bool:
    """Calls in any shape but OpenAI's are left for the template to make sense of."""
    return "tool_calls" in turn and bool(Message.from_dict(turn).tool_calls)


def _written_call(call: FunctionCall, call_format: CallFormat = DEFAULT_FORMAT) -> str:
    arguments = as_json(call.arguments)
    if call_format.syntax == "python" and isinstance(call.arguments, Mapping):
        arguments = ", ".join(
            f"{key}={value if isinstance(value, bool | None) else as_json(value)}"
            for key, value in call.arguments.items()
        )
    return call_format.heads[0].replace(NAME, str(call.name)) + arguments + call_format.tail


def _with_escaped_strings(turn: Turn, quote: str) -> Turn:
    """Make each string argument such that putting it between two quotes gives valid Python."""
    if not _has_calls(turn):
        return turn
    escapes = str.maketrans({"\\": "\\\\", "\n": "\\n", "\r": "\\r", quote: "\\" + quote})
    calls = []
    for call in Message.from_dict(turn).tool_calls:
        arguments = call.arguments
        if isinstance(arguments, Mapping):
            arguments = {
                key: value.translate(escapes) if isinstance(value, str) else value
                for key, value in arguments.items()
            }
        calls.append(FunctionCall(call.name, arguments, call.id).to_dict())
    return {**turn, "tool_calls": calls}


def _with_numbered_ids(messages: Sequence[Turn], form: str) -> list[Turn]:
    """Name each call by its tool and its place in the turn, as the template does."""
    turns = []
    ids: dict[str, str] = {}
    for turn in messages:
        if _has_calls(turn):
            calls = []
            for number, call in enumerate(turn["tool_calls"]):
                new_id = form.replace(NUMBER, str(number)).replace(NAME, call["function"]["name"])
                ids[call["id"]] = new_id
                calls.append({**call, "id": new_id})
            turn = {**turn, "tool_calls": calls}
        elif turn.get("tool_call_id") in ids:
            turn = {**turn, "tool_call_id": ids[turn["tool_call_id"]]}
        turns.append(turn)
    return turns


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
