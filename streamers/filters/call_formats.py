"""Lists the ways in which models write a call of a tool, and reads a call's arguments.

A call is a head that names the tool, then its arguments, and then a tail. The same row tells the
filter what to look for, and the grammar what to allow.
"""

import json
import re
import secrets
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from ..schemas import json_type, types_of

NAME = "NAME"
"""In a head, it stands for the tool's name."""
TEXT = "TEXT"
"""In a preamble, it stands for the assistant's words."""
ID = "ID"
"""In `before_arguments` or a tail, it stands for nine letters and digits of the model's choice."""

Syntax = Literal["json", "xml", "gemma"]

GEMMA_QUOTE = '<|"|>'
XML_VALUE_END = "\n</parameter>"

_LONGEST_MARK = len(XML_VALUE_END)
_XML_PARAMETER = re.compile(r"<parameter=([^>\n]*)>\n?(.*?)\n</parameter>", re.DOTALL)
_GEMMA_PART = re.compile(
    r'<\|"\|>(?P<string>.*?)<\|"\|>|(?P<key>[^\s{}\[\],:<][^{}\[\],:<]*)(?=:)|\bNone\b', re.DOTALL
)
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}  # which some templates write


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


@dataclass(frozen=True)
class _Marks:
    """Holds the patterns that give a syntax its structure, outside a string and inside one."""

    outside: re.Pattern[str]
    inside: re.Pattern[str]
    depth: int
    """How many brackets the call's head has opened already."""


_MARKS = {
    "json": _Marks(
        re.compile(r'(?P<quote>")|(?P<open>\{)|(?P<close>\})'),
        re.compile(r'\\.|(?P<quote>")', re.DOTALL),
        depth=0,
    ),
    "xml": _Marks(
        re.compile("(?P<quote><parameter=)|(?P<close></function>)"),
        re.compile(f"(?P<quote>{XML_VALUE_END})"),
        depth=1,
    ),
    "gemma": _Marks(
        re.compile(r'(?P<quote><\|"\|>)|(?P<open>\{)|(?P<close>\})'),
        re.compile(r'(?P<quote><\|"\|>)'),
        depth=1,
    ),
}


class ArgumentScanner:
    """Collects one call's arguments as they arrive, and looks at each piece only once."""

    def __init__(self, syntax: Syntax) -> None:
        self.length = 0
        self._marks = _MARKS[syntax]
        self._depth = self._marks.depth
        self._in_string = False
        self._scanned: list[str] = []
        self._held = ""  # it may be the start of a mark

    @property
    def text(self) -> str:
        return "".join(self._scanned) + self._held

    def feed(self, text: str) -> str | None:
        """Return what follows the arguments, or None if they have not ended."""
        self.length += len(text)
        text = self._held + text
        position = 0
        while found := self._pattern.search(text, position):
            position = found.end()
            if found.lastgroup == "quote":
                self._in_string = not self._in_string
            elif found.lastgroup == "open":
                self._depth += 1
            elif found.lastgroup == "close":
                self._depth -= 1
                if self._depth <= 0:
                    self._held = text[:position]
                    return text[position:]
        cut = max(position, len(text) - _LONGEST_MARK)
        self._scanned.append(text[:cut])
        self._held = text[cut:]
        return None

    @property
    def _pattern(self) -> re.Pattern[str]:
        return self._marks.inside if self._in_string else self._marks.outside


def read_arguments(text: str, syntax: Syntax, schema: Any) -> dict[str, Any]:
    """Read the text that an `ArgumentScanner` collected. Raise ValueError if it is malformed."""
    if syntax == "xml":
        properties = schema.get("properties")
        known = properties if isinstance(properties, dict) else {}
        return {
            key: _xml_value(value, types_of(known.get(key), schema))
            for key, value in _XML_PARAMETER.findall(text)
        }
    if syntax == "gemma":
        return dict(_loads("{" + _GEMMA_PART.sub(_gemma_part_as_json, text)))
    return dict(_loads(text[text.index("{") :]))  # an id may come first


def _xml_value(text: str, types: set[str]) -> Any:
    """Strings have no quotes here, so only the schema can tell 42 from "42"."""
    try:
        value = _loads(_PYTHON_WORDS.get(text, text))
    except ValueError:
        return text
    if "string" not in types:
        return value
    kind = json_type(value)
    is_allowed = kind in types or (kind == "integer" and "number" in types)
    return value if is_allowed and kind != "string" else text


def _gemma_part_as_json(found: re.Match[str]) -> str:
    return json.dumps(found[found.lastgroup]) if found.lastgroup else "null"


def _loads(text: str) -> Any:
    try:
        return json.loads(text, strict=False, parse_float=_finite, parse_constant=_refuse)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _finite(number: str) -> float:
    """Python would read 1e999 as infinity, which can't be written as JSON again."""
    return max(-sys.float_info.max, min(float(number), sys.float_info.max))


def _refuse(word: str) -> None:
    raise ValueError(f"{word} is not JSON")
