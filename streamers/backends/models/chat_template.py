"""Renders a conversation in a model's chat template, as transformers does, but in a sandbox.

Templates differ in where they take a system message: anywhere, only first, or nowhere. Some refuse
the others and some silently drop them, so system messages are moved to where they will be read.
They also differ in what they know of tools, which a trial conversation shows.
"""

import copy
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any, NoReturn

from jinja2.sandbox import ImmutableSandboxedEnvironment

from ...errors import StreamersError
from ...filters.call_formats import CallFormat, format_shown_in
from ...messages import FunctionCall
from ...tools import Tool, read_tools
from . import tool_turns
from .tool_turns import Turn

# These blocks mark the assistant's text for training, and render as their content.
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})")
_SYSTEM_ROLES = ("system", "developer")
_SEPARATOR = "\n\n"
_TRIAL_CALL = FunctionCall("QzTool", {"QzKey": "QzValue"}, "QzCallId1")
_TRIAL_TOOLS = read_tools([{"name": _TRIAL_CALL.name, "description": "QzDescription"}])
_TRIAL_TURNS = tool_turns.tidied(
    [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "tool_calls": [_TRIAL_CALL.to_dict()]},
        {"role": "tool", "content": "QzResult"},
    ]
)


class ChatTemplate:
    """Turns conversations into the text of a prompt, by running one model's Jinja template."""

    def __init__(self, source: str, bos_token: str, eos_token: str) -> None:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _to_json
        environment.globals |= {
            "raise_exception": _refuse,
            "strftime_now": lambda pattern: datetime.now().strftime(pattern),
            "bos_token": bos_token,
            "eos_token": eos_token,
        }
        try:
            self._template = environment.from_string(_GENERATION_TAG.sub(r"\1with\2", source))
        except Exception as error:
            raise _broken(error) from error
        self._variables: Mapping[str, Any] = {"documents": None}

    def with_variables(self, variables: Mapping[str, Any]) -> "ChatTemplate":
        """Return the same template with these variables set, such as `reasoning_effort`."""
        if not variables:
            return self
        other = copy.copy(self)
        other._variables = {**self._variables, **variables}
        return other

    def render(self, messages: Sequence[Turn], thinking: bool, tools: Sequence[Tool] = ()) -> str:
        """Return the prompt, up to where the answer starts."""
        if not tools and not tool_turns.has_tool_turns(messages):
            return self._render(messages, thinking, tools)
        if self.call_format:
            with suppress(StreamersError):  # such as for a result that follows no call
                fitted = tool_turns.fitted(messages, self.call_format)
                return self._render_with_tools(fitted, thinking, tools)
            return self._render_with_tools(tool_turns.as_plain_turns(messages), thinking, tools)
        if not tools and self._writes_tool_turns:
            with suppress(StreamersError):
                return self._render(messages, thinking, tools)
        plain = tool_turns.as_plain_turns(messages)
        if tools:
            plain = tool_turns.with_instructions(plain, tools)
        return self._render(plain, thinking, ())

    @cached_property
    def call_format(self) -> CallFormat | None:
        """The format of the template's own calls, if it takes tools and the format is known."""
        if not self._writes_tool_turns or "QzDescription" not in self._trial:
            return None
        return format_shown_in(self._trial, _TRIAL_CALL.name)

    @property
    def _writes_tool_turns(self) -> bool:
        return "QzValue" in self._trial and "QzResult" in self._trial

    @cached_property
    def _trial(self) -> str:
        try:
            return self._run(_TRIAL_TURNS, False, _TRIAL_TOOLS)
        except StreamersError:
            return ""

    def _render_with_tools(
        self, messages: Sequence[Turn], thinking: bool, tools: Sequence[Tool]
    ) -> str:
        with suppress(StreamersError):
            return self._render(messages, thinking, tools)
        return self._render(messages, thinking, [self._as_writable(tool) for tool in tools])

    def _as_writable(self, tool: Tool) -> Tool:
        try:
            self._run(_TRIAL_TURNS, False, [tool])
        except StreamersError:
            return tool_turns.with_schema_as_text(tool)
        return tool

    def _render(self, messages: Sequence[Turn], thinking: bool, tools: Sequence[Tool]) -> str:
        return self._run(self._arrange(messages, thinking), thinking, tools)

    def _arrange(self, messages: Sequence[Turn], thinking: bool) -> Sequence[Turn]:
        """Move the system messages no further than this template needs."""
        instructions = [turn for turn in messages if _is_system(turn)]
        if not instructions:
            return messages
        in_place = _merge_neighbours(messages)
        if self._shows_system_messages(in_place, thinking):
            return in_place
        (merged,) = _merge_neighbours(instructions)
        others = [turn for turn in messages if not _is_system(turn)]
        if self._shows_system_messages([merged, *others], thinking):
            return [merged, *others]
        return _fold_into_user_turn(_text_of(merged), others)

    def _shows_system_messages(self, messages: Sequence[Turn], thinking: bool) -> bool:
        """Render with a tag in place of each system message, and see that every tag comes out."""
        tags = []
        tagged = list(messages)
        for index, turn in enumerate(messages):
            if _is_system(turn):
                tags.append(f"QzSystem{index}zQ")
                tagged[index] = {**turn, "content": tags[-1]}
        try:
            shown = set(re.findall(r"QzSystem\d+zQ", self._run(tagged, thinking)))
        except StreamersError:
            return False
        return all(tag in shown for tag in tags)

    def _run(self, messages: Sequence[Turn], thinking: bool, tools: Sequence[Tool] = ()) -> str:
        try:
            return self._template.render(
                self._variables,
                messages=messages,
                add_generation_prompt=True,
                tools=list(tools) or None,
                enable_thinking=thinking,
                thinking=thinking,
            )
        except StreamersError:
            raise
        except Exception as error:  # a template is a program, and can fail as any program can
            raise _broken(error) from error


def _is_system(turn: Turn) -> bool:
    return turn.get("role") in _SYSTEM_ROLES


def _merge_neighbours(messages: Sequence[Turn]) -> list[Turn]:
    """Make one `system` message of each run of system and developer messages."""
    merged: list[Turn] = []
    for turn in messages:
        if not _is_system(turn):
            merged.append(turn)
        elif merged and _is_system(merged[-1]):
            merged[-1] = {**merged[-1], "content": _join(_text_of(merged[-1]), _text_of(turn))}
        else:
            merged.append({**turn, "role": "system"})
    return merged


def _fold_into_user_turn(instructions: str, messages: Sequence[Turn]) -> list[Turn]:
    """Put the instructions at the start of the user's opening turn, making one if there is none."""
    if not messages or messages[0].get("role") != "user":
        return [{"role": "user", "content": instructions}, *messages]
    first, *rest = messages
    content = first.get("content")
    if isinstance(content, list):
        content = [{"type": "text", "text": instructions + _SEPARATOR}, *content]
    else:
        content = _join(instructions, _text_of(first))
    return [{**first, "content": content}, *rest]


def _text_of(turn: Turn) -> str:
    """Return a message's content, which may be a list of parts, as one text."""
    content = turn.get("content") or ""
    if isinstance(content, list):
        texts = (part.get("text", "") if isinstance(part, Mapping) else part for part in content)
        return "\n".join(map(str, texts))
    return str(content)


def _join(first: str, second: str) -> str:
    return _SEPARATOR.join(text for text in (first, second) if text)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Stand in for Jinja's own filter, which escapes HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> NoReturn:
    raise StreamersError(f"the model's chat template refused: {' '.join(str(message).split())}")


def _broken(error: Exception) -> StreamersError:
    return StreamersError(
        f"the model's chat template failed: {' '.join(str(error).split())}.\n"
        "Write the prompt in the model's own format and pass it raw."
    )
