"""Lists the ways in which models write a call of a tool.

A call is a head that names the tool, then its arguments, and then a tail. The same row tells the
filter what to look for, and the grammar what to allow.
"""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from .call_arguments import Syntax, Tags

NAME = "NAME"
"""In a head, it stands for the tool's name."""
TEXT = "TEXT"
"""In a preamble, it stands for the assistant's words."""
ID = "ID"
"""In `before_arguments` or a tail, it stands for nine letters and digits of the model's choice."""
NUMBER = "NUMBER"
"""In `before_arguments` or `call_id`, it stands for the call's number."""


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
    replaces_answer: bool = False
    """Whether that message comes in the place of the answer's, and not after it."""
    preamble: str = TEXT
    """How text that comes before the calls is written, if the template has no place for it."""
    call_id: str = ""
    """The id by which a result must name its call, if the model knows only one form."""
    quote: str = ""
    """What the template puts around a string, which it does not escape."""
    sign: str = ""
    """Rendered text that tells this format from a later one with the same head."""
    hints: tuple[str, ...] = ()
    """Text in the source of a template for this format that leaves out the tools or the calls."""

    @property
    def has_ids(self) -> bool:
        return ID in self.before_arguments + self.tail


_GLM_TAGS = Tags(
    before_key="<arg_key>",
    after_key="</arg_key><arg_value>",
    after_value="</arg_value>",
    end="</tool_call>",
)
_LFM = CallFormat(
    opener="<|tool_call_start|>",
    start="<|tool_call_start|>[",
    heads=("NAME(",),
    syntax="python",
    tail=")",
    between=", ",
    end="]<|tool_call_end|>",
)
_OTHER_TYPES = ("number", "boolean", "null", "array", "object")


def _dsml(block: str) -> CallFormat:
    """DeepSeek's versions differ in the name of the block that holds the calls."""
    return CallFormat(
        opener=f"<｜DSML｜{block}>",
        start=f"<｜DSML｜{block}>\n",
        heads=('<｜DSML｜invoke name="NAME">\n',),
        syntax=Tags(
            before_key='<｜DSML｜parameter name="',
            after_key='" string="TYPE">',
            after_value="</｜DSML｜parameter>",
            layout="\n",
            layout_if_none="\n",
            end="</｜DSML｜invoke>",
            type_words={"string": "true"} | dict.fromkeys(("integer", *_OTHER_TYPES), "false"),
        ),
        tail="</｜DSML｜invoke>\n",
        between="",
        end=f"</｜DSML｜{block}>",
    )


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
        syntax=Tags(
            before_key="<parameter=",
            after_key=">\n",
            after_value="\n</parameter>",
            layout="\n",
            end="</function>",
        ),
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
        replaces_answer=True,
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
    "glm 4.6": CallFormat(
        opener="<tool_call>",
        heads=("<tool_call>NAME\n",),
        syntax=replace(_GLM_TAGS, after_key="</arg_key>\n<arg_value>", layout="\n"),
        tail="</tool_call>",
        between="\n",
        sign="</arg_key>\n<arg_value>",
    ),
    "glm 4.7": CallFormat(
        opener="<tool_call>",
        heads=("<tool_call>NAME",),
        syntax=_GLM_TAGS,
        tail="</tool_call>",
        between="",
        sign="</arg_key><arg_value>",
    ),
    "lfm 2.5": replace(_LFM, quote="'", sign="='"),
    "lfm 2": replace(_LFM, quote='"', hints=("List of tools: ",)),
    "deepseek r1": CallFormat(
        opener="<｜tool▁calls▁begin｜>",
        start="<｜tool▁calls▁begin｜>",
        heads=("<｜tool▁call▁begin｜>function<｜tool▁sep｜>NAME\n```json\n",),
        tail="\n```<｜tool▁call▁end｜>",
        closer="<｜tool▁call▁end｜>",
        between="\n",
        end="<｜tool▁calls▁end｜>",
        hints=("<｜tool▁sep｜>", "```json"),
    ),
    "deepseek 3.1": CallFormat(
        opener="<｜tool▁calls▁begin｜>",
        start="<｜tool▁calls▁begin｜>",
        heads=("<｜tool▁call▁begin｜>NAME<｜tool▁sep｜>",),
        tail="<｜tool▁call▁end｜>",
        closer="<｜tool▁call▁end｜>",
        between="",
        end="<｜tool▁calls▁end｜>",
        hints=("<｜tool▁sep｜>",),
    ),
    "deepseek 3.2": _dsml("function_calls"),
    "deepseek 4": _dsml("tool_calls"),
    "kimi 2": CallFormat(
        opener="<|tool_calls_section_begin|>",
        start="<|tool_calls_section_begin|>",
        heads=("<|tool_call_begin|>functions.NAME:",),
        before_arguments="NUMBER<|tool_call_argument_begin|>",
        tail="<|tool_call_end|>",
        closer="<|tool_call_end|>",
        between="",
        end="<|tool_calls_section_end|>",
        call_id="functions.NAME:NUMBER",
    ),
    "kimi 3": CallFormat(
        opener="<|open|>tools",
        header="<|close|>response<|sep|>",
        start="<|open|>tools<|sep|>",
        heads=('<|open|>call tool="NAME" index="',),
        before_arguments='NUMBER"<|sep|>',
        syntax=Tags(
            before_key='<|open|>argument key="',
            after_key='" type="TYPE"<|sep|>',
            after_value="<|close|>argument<|sep|>",
            end="<|close|>call<|sep|>",
            type_words={"integer": "number"} | {kind: kind for kind in ("string", *_OTHER_TYPES)},
        ),
        tail="<|close|>call<|sep|>",
        between="",
        end="<|close|>tools<|sep|>",
    ),
    "minicpm 5": CallFormat(
        opener="<function",
        heads=('<function name="NAME">',),
        syntax=Tags(
            before_key='<param name="',
            after_key='">',
            after_value="</param>",
            end="</function>",
            has_cdata=True,
            others="python",
        ),
        tail="</function>",
        between="\n",
    ),
}
DEFAULT_FORMAT = FORMATS["json"]
"""A model is taught this one if its template has none of these."""


@dataclass(frozen=True)
class Head:
    """Holds the text that starts a call of the tool with this name, or with none ends the calls."""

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
        """The same for what can follow a call."""
        heads = {} if self.format.between is None else self._heads(self.format.between)
        if self.format.end:
            heads[without_spaces(self.format.end)] = Head(self.format.end, "")
        return heads

    def _heads(self, lead: str) -> dict[str, Head]:
        heads = {}
        for form in self.format.heads:
            # If a head ends with the name, only the next tag tells it from a longer name.
            follower = "<" if form.rstrip().endswith(NAME) else ""
            for name in self.schemas:
                text = lead + form.replace(NAME, name)
                heads[without_spaces(text) + follower] = Head(text, name)
        return heads


def format_shown_in(text: str, name: str) -> CallFormat | None:
    """Find the format in which a rendered conversation calls the tool with this name."""
    visible = without_spaces(text)
    for call_format in FORMATS.values():
        heads = CallDialect(call_format, {name: {}}).first_heads
        if call_format.sign in text and any(head in visible for head in heads):
            return call_format
    return None


def format_hinted_by(source: str) -> CallFormat | None:
    """Find the format of a template that can't render a whole use of a tool."""
    for call_format in FORMATS.values():
        if call_format.hints and all(hint in source for hint in call_format.hints):
            return call_format
    return None


def without_spaces(text: str) -> str:
    return "".join(text.split())


UNKNOWN_FORMAT_WARNING = (
    "this model's own format of tool calls is not supported. "
    "It is taught a generic one, and may call tools less reliably."
)
