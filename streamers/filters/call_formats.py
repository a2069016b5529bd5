"""Lists the ways in which models write a call of a tool.

A call is a head that names the tool, then its arguments, and then a tail. The same row tells the
filter what to look for, and the grammar what to allow.
"""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

NAME = "NAME"
"""In a head, it stands for the tool's name."""
TEXT = "TEXT"
"""In a preamble, it stands for the assistant's words."""
ID = "ID"
"""In `before_arguments` or a tail, it stands for nine letters and digits of the model's choice."""

Syntax = Literal["json", "xml", "gemma"]


@dataclass(frozen=True, kw_only=True)
class CallFormat:
    """Describes one family's calls, laid out as its chat template writes them."""

    opener: str
    """The marker with which the first call starts."""
    heads: tuple[str, ...]
    syntax: Syntax = "json"
    tail: str = ""
    closer: str = ""
    """The end of the tail, at which the call is whole."""
    between: str | None = None
    """What parts one call from the next. None if an answer can have only one."""
    start: str = ""
    end: str = ""
    """`start` and `end` go around all of an answer's calls."""
    before_arguments: str = ""
    unmarked_opener: str = ""
    """Plain text that starts a call only if a whole head follows."""
    header: str = ""
    """If the head is part of a message's header, the text that leads up to it."""
    preamble: str = TEXT
    """How text that comes before the calls is written, if the template has no place for it."""

    @property
    def has_ids(self) -> bool:
        return ID in self.before_arguments + self.tail


FORMATS = {
    "json": CallFormat(
        opener="<tool_call>",
        heads=('<tool_call>\n{"name": "NAME", "arguments": ',),
        tail="}\n</tool_call>",
        closer="</tool_call>",
        between="\n",
    ),
    "xml": CallFormat(
        opener="<tool_call>",
        heads=("<tool_call>\n<function=NAME>\n",),
        syntax="xml",
        tail="</function>\n</tool_call>",
        closer="</tool_call>",
        between="\n",
    ),
    "mistral": CallFormat(opener="[TOOL_CALLS]", heads=("[TOOL_CALLS]NAME[ARGS]",), between=""),
    "mistral with ids": CallFormat(
        opener="[TOOL_CALLS]",
        heads=("[TOOL_CALLS]NAME[CALL_ID]",),
        before_arguments="ID[ARGS]",
        between="",
    ),
    "mistral list": CallFormat(
        opener="[TOOL_CALLS]",
        start="[TOOL_CALLS][",
        heads=('{"name": "NAME", "arguments": ',),
        tail=', "id": "ID"}',
        closer="}",
        between=", ",
        end="]",
    ),
    "gpt-oss": CallFormat(
        opener="to=functions",
        header="<|channel|>commentary ",
        preamble="<|channel|>commentary<|message|>TEXT<|end|><|start|>assistant",
        heads=(
            "to=functions.NAME <|constrain|>json<|message|>",
            "to=functions.NAME json<|message|>",
            "to=functions.NAME<|message|>",
            "to=functions.NAME<|channel|>commentary <|constrain|>json<|message|>",
            "to=functions.NAME<|channel|>commentary json<|message|>",
            "to=functions.NAME<|channel|>commentary<|message|>",
        ),
    ),
    "gemma 4": CallFormat(
        opener="<|tool_call>",
        heads=("<|tool_call>call:NAME{",),
        syntax="gemma",
        tail="}<tool_call|>",
        closer="<tool_call|>",
        between="",
    ),
    "llama 3": CallFormat(
        opener="<|python_tag|>",
        unmarked_opener="{",
        heads=(
            '{"name": "NAME", "parameters": ',
            '{"type": "function", "name": "NAME", "parameters": ',
            '<|python_tag|>{"name": "NAME", "parameters": ',
            '<|python_tag|>{"type": "function", "name": "NAME", "parameters": ',
        ),
        tail="}",
        closer="}",
    ),
}
DEFAULT_FORMAT = FORMATS["json"]
"""A model is taught this one if its template has none of these."""


@dataclass(frozen=True)
class Head:
    """Holds the text that starts a call of the tool with this name."""

    text: str
    name: str


@dataclass(frozen=True)
class CallDialect:
    """Says which calls to expect in one answer."""

    format: CallFormat
    schemas: Mapping[str, Any]
    """The parameters of each tool that may be called, by its name."""
    required: bool = False
    opener_is_token: bool = False
    """If the vocabulary has a token for the opener, a model that spells it out is quoting it."""
    id_prefix: str = field(default_factory=lambda: f"call_{secrets.token_hex(10)}")
    """It is fixed here, so that all the streamers of one answer give a call the same id."""

    @cached_property
    def first_heads(self) -> dict[str, Head]:
        """The ways in which the first call can start, by their text without white space."""
        return self._heads(self.format.start)

    @cached_property
    def later_heads(self) -> dict[str, Head]:
        return {} if self.format.between is None else self._heads(self.format.between)

    def _heads(self, lead: str) -> dict[str, Head]:
        heads = [
            Head(lead + head.replace(NAME, name), name)
            for name in self.schemas
            for head in self.format.heads
        ]
        return {without_spaces(head.text): head for head in heads}


def format_shown_in(text: str, name: str) -> CallFormat | None:
    """Find the format in which a rendered conversation calls the tool with this name."""
    text = without_spaces(text)
    for call_format in FORMATS.values():
        if any(head in text for head in CallDialect(call_format, {name: {}}).first_heads):
            return call_format
    return None


def without_spaces(text: str) -> str:
    return "".join(text.split())
