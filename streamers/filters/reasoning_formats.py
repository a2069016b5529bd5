"""How models mark their reasoning.

Most put it in a span between two tags. Others write a row of messages, each led by a header that
says what it is, as gpt-oss does between `<|channel|>` and `<|message|>`.
"""

import re
from dataclasses import dataclass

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
_WORDED_SPANS = {"Here are my reasoning steps:": "[BEGIN FINAL RESPONSE]"}
_WRAPPERS = {
    "<response></response>": ("<response>", "</response>"),
    "[BEGIN FINAL RESPONSE]": ("[END FINAL RESPONSE]",),
    "<|START_TEXT|>": ("<|START_TEXT|>", "<|END_TEXT|>"),
    "<|START_RESPONSE|>": ("<|START_RESPONSE|>", "<|END_RESPONSE|>"),
}


@dataclass(frozen=True)
class Headers:
    """A message of reasoning starts with `reasoning`. `between` and then `answer` lead on."""

    reasoning: str
    between: str
    answer: str


HEADERS = (
    Headers("<|channel|>", "<|end|><|start|>assistant", "<|channel|>final<|message|>"),
    Headers("to=self", "<|eom|><|start|>assistant", " to=user<|message|>"),
    Headers("<|content_thinking|>", "<|end_message|><|message_model|>", "<|content_text|>"),
    Headers("<|think|>", "<|end|><|begin|>assistant", "<|content|>"),
    Headers("<|open|>think<|sep|>", "<|close|>think<|sep|>", "<|open|>response<|sep|>"),
)
HEADER_ENDS = (
    "<|message|>",
    *(end for each in HEADERS[2:] for end in (each.reasoning, each.answer)),
)
MESSAGE_ENDS = ("<|end|>", "<|return|>", "<|call|>", "<|eom|>", "<|end_message|>", "<|close|>")
_HEADER_STARTS = ("<|channel|>", "<|start|>", "<|begin|>", "<|message_model|>", *HEADER_ENDS)
_CHANNEL = re.compile(r"<\|channel\|>\s*(analysis|commentary)(?!.*<\|channel\|>)", re.DOTALL)


@dataclass(frozen=True)
class Dialect:
    """What to expect of a model. Markers of plain words count only if its template has them."""

    template: str = ""
    opens: bool = True
    """Whether the output may open reasoning that the prompt has not."""

    @property
    def spans(self) -> dict[str, str]:
        return {tag: end for tag, end in _WORDED_SPANS.items() if end in self.template} | SPANS

    @property
    def header_starts(self) -> tuple[str, ...]:
        return _HEADER_STARTS + ("to=self", "to=user", "to=commentary") * (
            "to=self" in self.template
        )

    @property
    def wrappers(self) -> tuple[str, ...]:
        """Markers around the answer, which are dropped."""
        return tuple(
            tag for sign, tags in _WRAPPERS.items() if sign in self.template for tag in tags
        )

    @property
    def headers(self) -> Headers | None:
        return next(
            (each for each in HEADERS if each.reasoning in self.template and not self.span), None
        )

    @property
    def span(self) -> tuple[str, str] | None:
        """The span that the template knows of."""
        return next(((tag, end) for tag, end in self.spans.items() if end in self.template), None)


def headers_of(header: str) -> Headers | None:
    """The convention of a header that leads reasoning. None for one that leads the answer."""
    if "<|channel|>" in header:
        return HEADERS[0] if _CHANNEL.search(header) else None
    header = header.replace("to=commentary", "to=self")
    return next((each for each in HEADERS if each.reasoning in header), None)


def closing(closer: str) -> str:
    """A span's end, laid out as models write it."""
    return f"\n{closer}\n\n" if closer.startswith(("</", "[BEGIN")) else closer
