"""Finds out what a chat template can write, by rendering small trial conversations in it.

One of them shows which row of `filters/call_formats.py` the template follows. That row drives both
the `CallSplitter`, which takes calls out of the stream, and the grammar that keeps them valid.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

from ....chat.messages import FunctionCall, Tool, read_tools
from ....errors import StreamersError
from ....filters.call_formats import DEFAULT_FORMAT, CallFormat, format_shown_in
from .turn_forms import REASONING, REASONING_FIELDS, Turn, tidied

_CALL = FunctionCall("QzTool", {"QzKey": "QzValue"}, "QzCallId1")
_TOOLS = read_tools([{"name": _CALL.name, "description": "QzDescription"}])
_QUESTION, _CALLING, _RESULT = tidied(
    [
        {"role": "user", "content": "QzQuestion"},
        {"role": "assistant", "tool_calls": [_CALL.to_dict()]},
        {"role": "tool", "content": "QzResult"},
    ]
)
_ANSWER = {"role": "assistant", "content": "QzAnswer"}
_REPLY = {"role": "user", "content": "QzReply"}

Renderer = Callable[[Sequence[Turn], Sequence[Tool] | None], str]
"""Renders these messages and tools just as they are."""


class TemplateTraits:
    """Answers questions about one template. Each trial is made once, when it is first needed."""

    def __init__(self, run: Renderer) -> None:
        self._run = run

    @cached_property
    def call_format(self) -> CallFormat | None:
        """The format of the template's own calls, if it takes tools and the format is known."""
        if not self.writes_tool_turns or "QzDescription" not in self._tool_loop:
            return None
        return format_shown_in(self._tool_loop, _CALL.name)

    @property
    def writes_tool_turns(self) -> bool:
        return "QzValue" in self._tool_loop and "QzResult" in self._tool_loop

    @cached_property
    def lists_tools(self) -> bool:
        return "QzDescription" in self._trial([_QUESTION], _TOOLS)

    @cached_property
    def only_lists_tools(self) -> bool:
        """Whether it offers tools in the default format, but writes no calls, as SmolLM3's does."""
        if self.writes_tool_turns:
            return False
        offer = self._trial([_QUESTION], _TOOLS)
        return "QzDescription" in offer and DEFAULT_FORMAT.opener + '\n{"name": ' in offer

    def writes_tool(self, tool: Tool) -> bool:
        return bool(self._trial([_QUESTION, _CALLING, _RESULT], [tool]))

    @cached_property
    def writes_text_before_calls(self) -> bool:
        """Whether what the assistant says before a call is there, in later exchanges too."""
        calling = {**_CALLING, "content": "QzSaid"}
        text = self._trial([_QUESTION, calling, _RESULT, _ANSWER, _REPLY], _TOOLS)
        return 0 <= text.find("QzSaid") < text.find("QzValue")

    @cached_property
    def writes_lone_results(self) -> bool:
        """Whether it writes a tool's result that follows no call."""
        return "QzResult" in self._trial([_QUESTION, _RESULT], _TOOLS)

    @cached_property
    def needs_alternation(self) -> bool:
        """Whether it refuses or drops a turn unless the user and the assistant take turns."""
        orders: tuple[list[Turn], ...] = (
            [_QUESTION, _REPLY],
            [_QUESTION, _ANSWER, {**_ANSWER, "content": "QzMore"}, _REPLY],
            [_ANSWER, _REPLY],
        )
        return not all(map(self._shows, orders))

    @cached_property
    def needs_tool_list(self) -> bool:
        """Whether having no tools must be given as an empty list, and not as None."""
        return not self._attempt([_QUESTION], None) and bool(self._attempt([_QUESTION], []))

    def with_reasoning_in_place(self, messages: Sequence[Turn]) -> list[Turn]:
        """Put each answer's reasoning where this template looks for it."""
        return [self._placed(t) if t.get("role") == "assistant" else t for t in messages]

    def _placed(self, answer: Turn) -> Turn:
        reasoning = answer.get(REASONING)
        if not reasoning:
            return {**answer, REASONING: ""} if self._needs_reasoning else answer
        if self._reads_reasoning_parts and isinstance(answer["content"], str):
            return {**answer, "content": _reasoned_parts(reasoning, answer["content"])}
        return {**answer, **dict.fromkeys(REASONING_FIELDS, reasoning)}

    @cached_property
    def _needs_reasoning(self) -> bool:
        """Whether it refuses an answer that has no such field."""
        if self._attempt([_QUESTION, _ANSWER, _REPLY], []):
            return False
        return bool(self._attempt([_QUESTION, {**_ANSWER, REASONING: ""}, _REPLY], []))

    @cached_property
    def _reads_reasoning_parts(self) -> bool:
        """Whether it takes reasoning as a part of the content, as Mistral's templates do."""
        answer = {**_ANSWER, "content": _reasoned_parts("QzThought", "QzAnswer")}
        return "[THINK]QzThought" in self._attempt([_QUESTION, answer, _REPLY], [])

    @cached_property
    def _tool_loop(self) -> str:
        return self._trial([_QUESTION, _CALLING, _RESULT], _TOOLS)

    def _shows(self, messages: Sequence[Turn]) -> bool:
        text = self._trial(messages, [])
        return all(turn["content"] in text for turn in messages)

    def _trial(self, messages: Sequence[Turn], tools: Sequence[Tool]) -> str:
        return self._attempt(self.with_reasoning_in_place(messages), tools)

    def _attempt(self, messages: Sequence[Turn], tools: Sequence[Tool] | None) -> str:
        """Return what is rendered, which is nothing if the template refuses."""
        try:
            return self._run(messages, tools)
        except StreamersError:
            return ""


def _reasoned_parts(reasoning: str, text: str) -> list[dict[str, str]]:
    return [{"type": "thinking", "thinking": reasoning}, {"type": "text", "text": text}]
