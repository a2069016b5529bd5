"""Renders a conversation in a model's chat template, as transformers does, but in a sandbox.

Templates differ in which turns they take, and in what order. Some refuse the others and some
silently drop them, so a conversation is first changed as little as lets all of its text be read.
"""

import copy
import json
import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property, partial
from typing import Any, NoReturn

from jinja2.sandbox import ImmutableSandboxedEnvironment

from ....chat.messages import Tool
from ....errors import StreamersError
from ....filters.call_formats import CallFormat, format_hinted_by
from . import tool_turns, turn_forms
from .traits import TemplateTraits
from .turn_forms import Turn

# These blocks mark the assistant's text for training, and render as their content.
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})")
_USUAL_ROLES = (*turn_forms.SYSTEM_ROLES, "user", "assistant", "tool")
_EFFORTS = ("max", "xhigh", "high", "medium", "low", "minimal", "none")
_USUAL_EFFORTS = ("low", "medium", "high")


class _GivenList(list[Any]):
    """Marks a list that a template was given, and did not make."""


class _Sandbox(ImmutableSandboxedEnvironment):
    """Lets a template change only a list of its own, as Kimi's keeps a queue of ids."""

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        if type(obj) is list and attr in ("append", "pop"):
            return True
        return super().is_safe_attribute(obj, attr, value)


class ChatTemplate:
    """Turns conversations into the text of a prompt, by running one model's Jinja template."""

    def __init__(
        self,
        source: str,
        bos_token: str,
        eos_token: str,
        has_token: Callable[[str], bool] = lambda marker: True,
    ) -> None:
        environment = _Sandbox(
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
        self.source = source
        self._has_token = has_token
        self._variables: Mapping[str, Any] = {"documents": None}
        self._traits = TemplateTraits(partial(self._run_as_given, thinking=False))

    @property
    def call_format(self) -> CallFormat | None:
        """The format of the model's own calls, if it has one that is known."""
        return self._traits.call_format or self._hinted_format

    @property
    def has_unknown_format(self) -> bool:
        """Whether the template has a way of its own to call tools, which can't be followed."""
        traits = self._traits
        if traits.call_format or traits.only_lists_tools:
            return False
        if traits.lists_tools:
            return not self._hinted_format
        return "tool_calls" in self.source and not format_hinted_by(self.source)

    @property
    def _hinted_format(self) -> CallFormat | None:
        """The format of a template that leaves it to us to list the tools or to write the calls.

        DeepSeek's distilled models have such a template, but not the tokens that it needs.
        """
        hinted = format_hinted_by(self.source)
        if not hinted or (self._traits.lists_tools and self._traits.writes_tool_turns):
            return None
        return hinted if self._has_token(hinted.opener) else None

    def with_variables(self, variables: Mapping[str, Any]) -> "ChatTemplate":
        """Return the same template with these variables set."""
        other = copy.copy(self)
        other._variables = {**self._variables, **variables}
        return other

    def with_effort(self, effort: str) -> "ChatTemplate":
        """Return the same template, set to the nearest reasoning effort that it knows."""
        for level in _nearest_efforts(effort):
            if level in _USUAL_EFFORTS or re.search(rf"""['"]{level}['"]""", self.source):
                other = self._with_exact_effort(level)
                with suppress(StreamersError):
                    other.render([{"role": "user", "content": "Hello"}], thinking=True)
                    return other
        return self._with_exact_effort(effort)

    def _with_exact_effort(self, level: str) -> "ChatTemplate":
        return self.with_variables({"reasoning_effort": level, "reasoning_strength": level})

    def render(self, messages: Sequence[Turn], thinking: bool, tools: Sequence[Tool] = ()) -> str:
        """Return the prompt, up to where the answer starts."""
        if not tools and not tool_turns.has_tool_turns(messages):
            return self._render(messages, thinking, tools)
        traits = self._traits
        if traits.writes_tool_turns and not traits.writes_lone_results:
            messages = tool_turns.with_lone_results_as_text(messages)
        if traits.call_format:
            with suppress(StreamersError):  # such as for arguments that are no JSON object
                fitted = tool_turns.fitted(messages, traits.call_format)
                return self._render_with_tools(fitted, thinking, tools)
            return self._render_with_tools(tool_turns.as_plain_turns(messages), thinking, tools)
        if hinted := self._hinted_format:
            turns = tool_turns.with_calls_as_text(messages, hinted)
            if tools and not traits.lists_tools:
                return self._render(
                    tool_turns.with_instructions(turns, tools, hinted), thinking, ()
                )
            return self._render(turns, thinking, tools)
        if not tools and traits.writes_tool_turns and traits.writes_text_before_calls:
            with suppress(StreamersError):
                return self._render(messages, thinking, tools)
        plain = tool_turns.as_plain_turns(messages)
        if tools and traits.only_lists_tools:
            return self._render(plain, thinking, tools)
        if tools:
            plain = tool_turns.with_instructions(plain, tools)
        return self._render(plain, thinking, ())

    def _render_with_tools(
        self, messages: Sequence[Turn], thinking: bool, tools: Sequence[Tool]
    ) -> str:
        with suppress(StreamersError):
            return self._render(messages, thinking, tools)
        writable = [
            tool if self._traits.writes_tool(tool) else tool_turns.with_schema_as_text(tool)
            for tool in tools
        ]
        return self._render(messages, thinking, writable)

    def _render(self, messages: Sequence[Turn], thinking: bool, tools: Sequence[Tool]) -> str:
        run = partial(self._run, thinking=thinking, tools=tools)
        turns = self._arranged(messages, run)
        text = run(turns)
        if dropped := _first_dropped(turns, run, lambda t: t.get("role") not in _USUAL_ROLES):
            raise StreamersError(
                f"the model's chat template leaves out the role {dropped.get('role')!r:.40}. "
                "Use system, user, assistant or tool."
            )
        return text

    def _arranged(
        self, messages: Sequence[Turn], run: Callable[[Sequence[Turn]], str]
    ) -> Sequence[Turn]:
        """Move the system messages no further than this template needs."""
        if not any(map(turn_forms.is_system, messages)):
            return self._ordered(messages)
        for arrange in (turn_forms.with_system_in_place, turn_forms.with_system_first):
            turns = self._ordered(arrange(messages))
            with suppress(StreamersError):
                if not _first_dropped(turns, run, turn_forms.is_system):
                    return turns
        return self._ordered(turn_forms.with_system_as_user(messages))

    def _ordered(self, messages: Sequence[Turn]) -> Sequence[Turn]:
        if len(messages) > 1 and self._traits.needs_alternation:
            return turn_forms.alternating(messages)
        return messages

    def _run(self, messages: Sequence[Turn], thinking: bool, tools: Sequence[Tool]) -> str:
        traits = self._traits
        tool_list = list(tools) if tools or traits.needs_tool_list else None

        def run(turns: Sequence[Turn]) -> str:
            return self._run_as_given(traits.with_reasoning_in_place(turns), tool_list, thinking)

        call_format = traits.call_format if tool_turns.has_tool_turns(messages) else None
        if call_format and not traits.writes_text_before_calls:
            return tool_turns.with_text_before_calls(run, messages, call_format)
        return run(messages)

    def _run_as_given(
        self, messages: Sequence[Turn], tools: Sequence[Tool] | None, thinking: bool
    ) -> str:
        if self._takes_only_parts:
            messages = [_with_text_as_part(turn) for turn in messages]
        return self._fill_in(messages, tools, thinking)

    @cached_property
    def _takes_only_parts(self) -> bool:
        """Whether it drops a content that is a string, as some templates for pictures do."""
        question = {"role": "user", "content": "QzQuestion"}
        return not self._shows(question) and self._shows(_with_text_as_part(question))

    def _shows(self, question: Turn) -> bool:
        try:
            return "QzQuestion" in self._fill_in([question], [], thinking=False)
        except StreamersError:
            return False

    def _fill_in(
        self, messages: Sequence[Turn], tools: Sequence[Tool] | None, thinking: bool
    ) -> str:
        try:
            messages, tools, variables = _as_given([messages, tools, self._variables])
            return self._template.render(
                {"xml_tools": tools, **variables},  # SmolLM3's name for them
                messages=messages,
                add_generation_prompt=True,
                tools=tools,
                enable_thinking=thinking,
                thinking=thinking,
            )
        except StreamersError:
            raise
        except Exception as error:  # a template is a program, and can fail as any program can
            raise _broken(error) from error


def _as_given(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_given(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return _GivenList(map(_as_given, value))
    return value


def _with_text_as_part(turn: Turn) -> Turn:
    if isinstance(turn.get("content"), str):
        return {**turn, "content": [{"type": "text", "text": turn["content"]}]}
    return turn


def _first_dropped(
    messages: Sequence[Turn],
    run: Callable[[Sequence[Turn]], str],
    is_doubtful: Callable[[Turn], bool],
) -> Turn | None:
    """Render with a tag as each doubtful turn's text, and find one whose tag does not come out."""
    prefix = f"Qz{secrets.token_hex(8)}"
    doubtful = {}
    tagged = list(messages)
    for index, turn in enumerate(messages):
        if is_doubtful(turn):
            tag = f"{prefix}{index}z"
            doubtful[tag] = turn
            tagged[index] = {**turn, "content": tag}
    if not doubtful:
        return None
    shown = set(re.findall(rf"{prefix}\d+z", run(tagged)))
    return next((turn for tag, turn in doubtful.items() if tag not in shown), None)


def _nearest_efforts(effort: str) -> list[str]:
    """All levels, nearest first, and the higher of two as near. None for a template's own word."""
    if effort not in _EFFORTS:
        return []
    wanted = _EFFORTS.index(effort)
    return sorted(_EFFORTS, key=lambda level: abs(_EFFORTS.index(level) - wanted))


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
