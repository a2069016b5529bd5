"""Separates a model's reasoning from its answer.

Most models put it in a span between two tags. Others write a row of messages, each led by a header
that says what it is, as gpt-oss does between `<|channel|>` and `<|message|>`.

A tag opens a span at the end of the prompt, at the start of the output, or anywhere if it is a
token of its own. Elsewhere it is text that the answer quotes.
"""

import re
from dataclasses import dataclass
from typing import Literal

from .call_formats import CallDialect
from .markers import first_marker, open_prefix

SPANS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<seed:think>": "</seed:think>",
    "<mm:think>": "</mm:think>",
    "<think:opensource>": "</think:opensource>",
    "<ifm|think>": "</ifm|think>",
    "[THINK]": "[/THINK]",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|inner_prefix|>": "<|inner_suffix|>",
    "<|channel>thought": "<channel|>",
}
"""The tag that opens each kind of span, and the tag that closes it."""
# Any answer might have these words, so they count only for a model whose template has them.
_WORDED_SPANS = {"Here are my reasoning steps:": "[BEGIN FINAL RESPONSE]"}
# Text that a template may have, and the markers that its model then puts around the answer.
_WRAPPERS = {
    "<response></response>": ("<response>", "</response>"),
    "[BEGIN FINAL RESPONSE]": ("[END FINAL RESPONSE]",),
    "<|START_TEXT|>": ("<|START_TEXT|>", "<|END_TEXT|>"),
    "<|START_RESPONSE|>": ("<|START_RESPONSE|>", "<|END_RESPONSE|>"),
}

_SMOLLM3_SIGN = "Reasoning Mode: "
_LFM_INSTRUCT_SIGN = (
    "keep_past_thinking"  # these templates write only reasoning that they are given
)

MAX_HELD_CHARACTERS = 256
PROMPT_TAIL_IDS = 48  # enough to hold any marker, a byte a token
_REASONING_STATES = ("thinking", "header")  # whose tokens count as thinking

Part = tuple[str, bool]
"""Text, and whether it is reasoning."""


@dataclass(frozen=True)
class Headers:
    """One family's headers.

    A message of reasoning starts with `reasoning`. To end it and start the answer, a model writes
    `between` and then `answer`.
    """

    reasoning: str
    between: str
    answer: str

    @property
    def message_end(self) -> str:
        """The first marker of `between`."""
        return self.between[: self.between.index(">") + 1]

    @property
    def message_start(self) -> str:
        """The rest of `between`."""
        return self.between.removeprefix(self.message_end)


_HARMONY = Headers("<|channel|>", "<|end|><|start|>assistant", "<|channel|>final<|message|>")
HARMONY_REASONING = "<|channel|>analysis<|message|>"
_RECIPIENT_HEADERS = Headers("to=self", "<|eom|><|start|>assistant", " to=user<|message|>")
# In these, `reasoning` and `answer` are each a whole header, with no `<|message|>` after it.
_WHOLE_HEADERS = (
    Headers("<|content_thinking|>", "<|end_message|><|message_model|>", "<|content_text|>"),
    Headers("<|think|>", "<|end|><|begin|>assistant", "<|content|>"),
    Headers("<|open|>think<|sep|>", "<|close|>think<|sep|>", "<|open|>response<|sep|>"),
)
_HEADERS = (_HARMONY, _RECIPIENT_HEADERS, *_WHOLE_HEADERS)
_HEADER_ENDS = (
    "<|message|>",
    *(end for each in _WHOLE_HEADERS for end in (each.reasoning, each.answer)),
)
_MESSAGE_ENDS = ("<|end|>", "<|return|>", "<|call|>", "<|eom|>", "<|end_message|>", "<|close|>")
_HEADER_STARTS = ("<|channel|>", "<|start|>", "<|begin|>", "<|message_model|>", *_HEADER_ENDS)
_RECIPIENTS = ("to=self", "to=user", "to=commentary")
_REASONING_CHANNEL = re.compile(
    r"<\|channel\|>\s*(analysis|commentary)(?!.*<\|channel\|>)", re.DOTALL
)


@dataclass(frozen=True)
class Dialect:
    """Says which markers to expect of a model, going by its chat template."""

    template: str = ""
    opens: bool = True
    """Whether the output may open reasoning that the prompt has not."""
    calls: CallDialect | None = None
    """The calls of tools that the output may have."""
    wants_reasoning: bool = True
    """If not, no room is left for it before a call, though it is still split off if it comes."""
    starts_turn: bool = False
    """Whether the output is a new turn of a chat, and does not continue a text."""

    @property
    def reasons_unasked(self) -> bool:
        """Whether to leave reasoning on by default. SmolLM3, the default model, answers at once."""
        return _SMOLLM3_SIGN not in self.template

    @property
    def opening(self) -> str:
        """The text with which the template's model would open its reasoning, if it may."""
        if not (self.opens and self.wants_reasoning):
            return ""
        for tag, end in self.spans.items():
            if end in self.template:
                return tag
        return HARMONY_REASONING if self.headers == _HARMONY else ""

    @property
    def tool_recipients(self) -> tuple[str, ...]:
        """What, in a header, addresses the message to a tool."""
        if self.calls and self.calls.format.header:
            return (self.calls.format.opener,)
        return ()

    @property
    def spans(self) -> dict[str, str]:
        """Each tag that may open a span, and the tag that closes it."""
        worded = {tag: end for tag, end in _WORDED_SPANS.items() if end in self.template}
        return worded | SPANS

    @property
    def header_starts(self) -> tuple[str, ...]:
        """What a header may start with. Plain words count only if the template has them."""
        if _RECIPIENT_HEADERS.reasoning in self.template:
            return _HEADER_STARTS + _RECIPIENTS
        return _HEADER_STARTS + self.tool_recipients

    @property
    def wrappers(self) -> tuple[str, ...]:
        """Markers around the answer, which are dropped."""
        return tuple(
            tag for sign, tags in _WRAPPERS.items() if sign in self.template for tag in tags
        )

    @property
    def headers(self) -> Headers | None:
        """The headers that the template knows of, unless it knows of a span."""
        if self.span:
            return None
        return next((each for each in _HEADERS if each.reasoning in self.template), None)

    @property
    def span(self) -> tuple[str, str] | None:
        """The span that the template writes.

        A closing tag alone is no sign of one: models that never reason share templates that cut
        earlier answers at that tag.
        """
        if _LFM_INSTRUCT_SIGN in self.template:
            return None
        for tag, end in self.spans.items():
            if end in self.template and (tag in self.template or tag in _WORDED_SPANS):
                return tag, end
        return None


def _headers_of(header: str) -> Headers | None:
    """The convention of a header that leads reasoning. None for one that leads the answer."""
    if "<|channel|>" in header:
        return _HARMONY if _REASONING_CHANNEL.search(header) else None
    header = header.replace("to=commentary", "to=self")
    return next((each for each in _HEADERS if each.reasoning in header), None)


def closing(closer: str) -> str:
    """A span's end, laid out as models write it."""
    return f"\n{closer}\n\n" if closer.startswith(("</", "[BEGIN")) else closer


class ThinkingSplitter:
    """Sorts text into reasoning and answer, and counts the reasoning's tokens.

    It holds at most a possible marker, and the white space before the first one. Its state is
    `start` until the output shows whether it opens with reasoning.
    """

    def __init__(self, prompt: str = "", dialect: Dialect | None = None) -> None:
        dialect = dialect or Dialect()
        self._spans = dialect.spans if dialect.opens else {}
        self._recipients = dialect.tool_recipients
        has_headers = dialect.opens or self._recipients
        self._openers = (*self._spans, *dialect.header_starts) if has_headers else ()
        self.addresses_tool = False
        """Whether a header has named a tool. From that name on, all is passed on as answer."""
        self._wrappers = dialect.wrappers
        self._state: Literal["start", "thinking", "header", "answer"] = "start"
        self._awaited: tuple[str, ...] = ()  # the markers that end this state
        self._held = ""
        self._way_out = ""
        # White space after a marker is layout, not text. So it is after a label like `Assistant:`.
        self._trim = dialect.starts_turn and prompt.endswith(":")
        self._undecided_tokens = 0
        self._thinking_tokens = 0
        self._follow_prompt(prompt, dialect)

    def feed(self, text: str, special: str = "") -> list[Part]:
        """Take one token's text, or the name of a special token that is not to be shown."""
        in_plain_answer = self._state == "answer" and self._awaited == self._wrappers
        if in_plain_answer and (special or text) in self._spans:
            self._state = "start"  # a tag that is a token of its own opens a span anywhere
        if special and self._is_marker(special):
            text += special
        before = self._state
        parts = self._scan(self._held + text)
        self._undecided_tokens += 1
        if (
            before in _REASONING_STATES
            or self._state in _REASONING_STATES
            or any(is_reasoning for _, is_reasoning in parts)
        ):
            self._thinking_tokens += self._undecided_tokens
        if self._state != "start":
            self._undecided_tokens = 0
        return parts

    def finish(self, text: str) -> list[Part]:
        parts = self._scan(self._held + text)
        held, self._held = self._held, ""
        return parts + self._release(held)

    @property
    def is_undecided(self) -> bool:
        return self._state == "start"

    @property
    def is_reasoning(self) -> bool:
        return self._state == "thinking"

    def way_out(self) -> str:
        """The text that would end the reasoning under way, if any is, and start the answer."""
        return self._way_out if self._state == "thinking" else ""

    def take_tokens(self) -> int:
        """How many tokens proved to be reasoning or its markers since the last call."""
        tokens, self._thinking_tokens = self._thinking_tokens, 0
        return tokens

    def _follow_prompt(self, prompt: str, dialect: Dialect) -> None:
        """Start inside the span or the message that the prompt leaves open, if it leaves one."""
        for tag, closer in dialect.spans.items():
            if prompt.rstrip().endswith(tag):
                self._enter_span(closer)
                return
        if prompt.endswith(_HEADER_ENDS):
            last_end = max(prompt.rfind(marker) for marker in _MESSAGE_ENDS)
            self._enter_message(prompt[last_end + 1 :])

    def _is_marker(self, special: str) -> bool:
        if self._state == "start":
            return any(tag.startswith(self._held.lstrip() + special) for tag in self._openers)
        return self._state == "header" or special in self._awaited

    def _scan(self, text: str) -> list[Part]:
        self._held = ""
        if self._state == "start":
            return self._scan_start(text)
        parts: list[Part] = []
        while found := first_marker(text, self._awaited):
            parts += self._release(text[: found.start])
            if found.marker in self._recipients:
                self.addresses_tool = True
                self._enter("answer")
                return parts + self._release(text[found.start :])
            if found.marker in _HEADER_ENDS:
                self._enter_message(text[: found.end])
            elif found.marker in _MESSAGE_ENDS:
                self._enter("header", *_HEADER_ENDS, *self._recipients)
            else:
                self._enter("answer", *self._wrappers)
            text = text[found.end :]
        if self._state == "header" and len(text) >= MAX_HELD_CHARACTERS:
            self._enter("answer")  # no header is this long
        cut = 0 if self._state == "header" else open_prefix(text, self._awaited)
        self._held = text[cut:]
        return parts + self._release(text[:cut])

    def _scan_start(self, text: str) -> list[Part]:
        """Decide whether the output opens with reasoning, or hold it until that shows."""
        body = text.lstrip()
        opener = next((tag for tag in self._openers if body.startswith(tag)), None)
        if opener in self._spans:
            self._enter_span(self._spans[opener])
            return self._scan(body.removeprefix(opener))
        if opener:
            self._enter("header", *_HEADER_ENDS, *self._recipients)
            return self._scan(body)
        if len(text) < MAX_HELD_CHARACTERS and any(tag.startswith(body) for tag in self._openers):
            self._held = text
            return []
        self._state = "answer"  # no marker was passed, so its white space is not trimmed
        self._awaited = self._wrappers
        return self._scan(text)

    def _release(self, text: str) -> list[Part]:
        if self._trim:
            text = text.lstrip()
            self._trim = not text
        if not text or self._state == "header":
            return []
        return [(text, self._state == "thinking")]

    def _enter(self, state: Literal["thinking", "header", "answer"], *awaited: str) -> None:
        self._state = state
        self._awaited = awaited
        self._trim = True

    def _enter_span(self, closer: str) -> None:
        self._enter("thinking", closer)
        self._way_out = closing(closer)

    def _enter_message(self, header: str) -> None:
        headers = _headers_of(header)
        self._enter("thinking" if headers else "answer", *_MESSAGE_ENDS)
        self._way_out = headers.between + headers.answer if headers else ""
