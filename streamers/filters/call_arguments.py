"""Finds where a call's arguments end, and reads them, in each syntax that models write."""

import json
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from ..schemas import json_type, types_of

TYPE = "TYPE"
"""In `after_key`, it stands for a word that gives the value's type."""

GEMMA_QUOTE = '<|"|>'
CDATA_START, CDATA_END = "<![CDATA[", "]]>"

_LONGEST_MARK = 32
_GEMMA_PART = re.compile(
    r'<\|"\|>(?P<string>.*?)<\|"\|>|(?P<key>[^\s{}\[\],:<][^{}\[\],:<]*)(?=:)|\bNone\b', re.DOTALL
)
_PYTHON_PART = re.compile(
    r"""
      (?P<string> "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' )
    | (?P<key> (?<![\w$.-]) [\w$.-]+ (?==) )
    | True | False | None | =
    """,
    re.DOTALL | re.VERBOSE,
)
_PYTHON_ESCAPE = re.compile(r"""\\(?:[\\'"bfnrt]|x\w{2}|u\w{4}|U\w{8})""")
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null", "=": ":"}


@dataclass(frozen=True, kw_only=True, eq=False)
class Tags:
    """Describes arguments that each have tags around them. A string there has no quotes."""

    before_key: str
    after_key: str
    after_value: str
    layout: str = ""
    """The white space that follows each argument."""
    layout_if_none: str = ""
    """White space that may stand in the place of no arguments."""
    end: str
    """The tag that follows the last argument."""
    type_words: Mapping[str, str] = field(default_factory=dict)
    """What stands for TYPE, by a schema's name for the type."""
    has_cdata: bool = False
    """Whether a string may be put in XML's CDATA."""
    others: Literal["json", "python"] = "json"
    """How a value that is no string is written."""

    def before_value(self, kind: str) -> str:
        return self.after_key.replace(TYPE, self.type_words.get(kind, ""))


Syntax = Literal["json", "gemma", "python"] | Tags


@dataclass(frozen=True)
class _Marks:
    """Holds the patterns that give a syntax its structure."""

    outside: re.Pattern[str]
    inside: Mapping[str, re.Pattern[str]]
    """What to look for in a string, by the quote that opened it."""
    depth: int
    """How many brackets the call's head has opened already."""


def _escaping(quote: str) -> re.Pattern[str]:
    return re.compile(rf"\\.|(?P<unquote>{quote})", re.DOTALL)


def _ending_at(mark: str) -> re.Pattern[str]:
    return re.compile(f"(?P<unquote>{re.escape(mark)})")


@cache
def _marks_of(syntax: Syntax) -> _Marks:
    if syntax == "json":
        return _Marks(
            re.compile(r'(?P<quote>")|(?P<open>\{)|(?P<close>\})'), {'"': _escaping('"')}, 0
        )
    if syntax == "python":
        outside = re.compile(r"""(?P<quote>["'])|(?P<close>\))""")
        return _Marks(outside, {quote: _escaping(quote) for quote in "\"'"}, 1)
    if syntax == "gemma":
        outside = re.compile(r'(?P<quote><\|"\|>)|(?P<open>\{)|(?P<close>\})')
        return _Marks(outside, {GEMMA_QUOTE: _ending_at(GEMMA_QUOTE)}, 1)
    quote, unquote = syntax.before_key, syntax.after_value
    if syntax.has_cdata:
        quote, unquote = CDATA_START, CDATA_END + syntax.after_value
    outside = re.compile(f"(?P<quote>{re.escape(quote)})|(?P<close>{re.escape(syntax.end)})")
    return _Marks(outside, {quote: _ending_at(unquote)}, 1)


class ArgumentScanner:
    """Collects one call's arguments as they arrive, and looks at each piece only once."""

    def __init__(self, syntax: Syntax) -> None:
        self.length = 0
        self._marks = _marks_of(syntax)
        self._depth = self._marks.depth
        self._pattern = self._marks.outside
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
                self._pattern = self._marks.inside[found[0]]
            elif found.lastgroup == "unquote":
                self._pattern = self._marks.outside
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


def read_arguments(text: str, syntax: Syntax, schema: Any) -> dict[str, Any]:
    """Read the text that an `ArgumentScanner` collected. Raise ValueError if it is malformed."""
    if isinstance(syntax, Tags):
        return _read_tagged(text, syntax, schema)
    if syntax == "gemma":
        return dict(_loads("{" + _GEMMA_PART.sub(_gemma_part_as_json, text)))
    if syntax == "python":
        return dict(_loads_python("{" + text.removesuffix(")") + "}"))
    return dict(_loads(text[text.index("{") :]))  # an id may come first


def _read_tagged(text: str, tags: Tags, schema: Any) -> dict[str, Any]:
    properties = schema.get("properties")
    known = properties if isinstance(properties, dict) else {}
    arguments = {}
    position = 0
    for found in _tagged_argument(tags).finditer(text):
        types = types_of(known.get(found["key"]), schema)
        arguments[found["key"]] = _tagged_value(found, tags, types)
        position = found.end()
    if tags.before_key in text[position:]:
        raise ValueError("an argument has no end")
    return arguments


@cache
def _tagged_argument(tags: Tags) -> re.Pattern[str]:
    before_key, after_key, after_value, end = map(
        re.escape, (tags.before_key, tags.after_key, tags.after_value, tags.end)
    )
    after_key = after_key.replace("\n", "\n?").replace(TYPE, r"(?P<type>\w+)")
    value = "(?P<value>.*?)"
    if tags.has_cdata:
        value = f"(?:{re.escape(CDATA_START)}(?P<cdata>.*?){re.escape(CDATA_END)}|{value})"
    what_follows = rf"(?=\s*(?:{before_key}|{end}))"  # since JSON may quote the closing tag
    pattern = rf"{before_key}(?P<key>[^\n]*?){after_key}{value}{after_value}{what_follows}"
    return re.compile(pattern, re.DOTALL)


def _tagged_value(found: re.Match[str], tags: Tags, types: set[str]) -> Any:
    """Strings have no quotes here, so unless the tag says, only the schema tells 42 from "42"."""
    text = found["value"]
    if text is None:
        return found["cdata"]
    if tags.type_words:
        return text if found["type"] == tags.type_words["string"] else _loads(text)
    try:
        is_python = tags.others == "python" or text in _PYTHON_WORDS
        value = _loads_python(text) if is_python else _loads(text)
    except ValueError:
        if "string" not in types:
            raise
        return text
    if "string" not in types:
        return value
    kind = json_type(value)
    is_allowed = kind in types or (kind == "integer" and "number" in types)
    return value if is_allowed and kind != "string" else text


def _loads_python(text: str) -> Any:
    """Read a Python literal. Templates mix these with JSON, so its words are taken too."""
    return _loads(_PYTHON_PART.sub(_python_part_as_json, text))


def _python_part_as_json(found: re.Match[str]) -> str:
    if found.lastgroup == "key":
        return json.dumps(found[0])
    if found.lastgroup == "string":
        return json.dumps(_PYTHON_ESCAPE.sub(_unescaped, found[0][1:-1]))
    return _PYTHON_WORDS[found[0]]


def _unescaped(escape: re.Match[str]) -> str:
    return escape[0].encode().decode("unicode_escape")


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
