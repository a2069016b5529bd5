"""Lists the ways in which models mark their reasoning.

Most put it in a span between two tags. Others write a row of messages, each led by a header that
says what it is, as gpt-oss does between `<|channel|>` and `<|message|>`.
"""

import re
from dataclasses import dataclass

from .call_formats import CallDialect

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
HEADERS = (_HARMONY, _RECIPIENT_HEADERS, *_WHOLE_HEADERS)
HEADER_ENDS = (
    "<|message|>",
    *(end for each in _WHOLE_HEADERS for end in (each.reasoning, each.answer)),
)
MESSAGE_ENDS = ("<|end|>", "<|return|>", "<|call|>", "<|eom|>", "<|end_message|>", "<|close|>")
_HEADER_STARTS = ("<|channel|>", "<|start|>", "<|begin|>", "<|message_model|>", *HEADER_ENDS)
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
        return next((each for each in HEADERS if each.reasoning in self.template), None)

    @property
    def span(self) -> tuple[str, str] | None:
        """The span that the template writes.

        A closing tag alone is no sign of one: models that never reason share templates that cut
        earlier answers at that tag.
        """
        for tag, end in self.spans.items():
            if end in self.template and (tag in self.template or tag in _WORDED_SPANS):
                return tag, end
        return None


def headers_of(header: str) -> Headers | None:
    """The convention of a header that leads reasoning. None for one that leads the answer."""
    if "<|channel|>" in header:
        return _HARMONY if _REASONING_CHANNEL.search(header) else None
    header = header.replace("to=commentary", "to=self")
    return next((each for each in HEADERS if each.reasoning in header), None)


def closing(closer: str) -> str:
    """A span's end, laid out as models write it."""
    return f"\n{closer}\n\n" if closer.startswith(("</", "[BEGIN")) else closer
