"""Writes grammars in Lark, and turns a grammar that a tool brings into a regular expression."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from .constraints import LAYOUT

JSON_OPTIONS: Any = {**LAYOUT, "lenient": True, "coerce_one_of": True}
NOTHING = '""'
_MARKER = re.compile(
    r'(<\|"\|>|<[|/]?\w+\|?>|\[[A-Z_]+\]|<｜[\w▁]+｜>|｜DSML｜|<(?:function|param)(?= name=))'
)
_MAX_CHARACTERS = 100_000
_NESTING_LIMITS = (8, 4, 2, 1)  # the first whose pattern is short enough is used
_NO_TEXT = r"[^\s\S]"
_TOKEN = re.compile(
    r"""
      (?P<skipped> [ \t\r]+ | (?://|\#)[^\n]* | ->[ \t]*\w+ | \n\s*(?=\|) )
    | (?P<head> ^[?!]?(?P<defined>\w+)(?:\.-?\d+)?[ \t]*: )
    | (?P<imported> %import[ \t]+common\.(?P<common>\w+)(?:[ \t]*->[ \t]*(?P<alias>\w+))? )
    | (?P<ignore> %ignore\b )
    | (?P<range> "(?P<low>[^"\\]|\\\w+)"[ ]*\.\.[ ]*"(?P<high>[^"\\]|\\\w+)" )
    | (?P<string> (?P<quoted>"(?:[^"\\\n]|\\.)*")(?P<any_case>i?) )
    | (?P<regex> /(?P<source>(?:[^/\\\n]|\\.)+)/(?P<flags>[imsux]*) )
    | (?P<repeat> ~[ ]*(?P<fewest>\d+)(?:[ ]*\.\.[ ]*(?P<most>\d+))? )
    | (?P<operator> [|()\[\]*+?] | \{\d+(?:,\d*)?\} )
    | (?P<name> \w+ )
    | (?P<newline> \n )
    | (?P<unknown> . )
    """,
    re.VERBOSE | re.MULTILINE,
)
_BRACKETS = {"(": "(?:", "[": "(?:", "]": ")?"}
_DECIMAL = r"(?:[0-9]+\.[0-9]*|\.[0-9]+)"
_FLOAT = rf"(?:[0-9]+[eE][+-]?[0-9]+|{_DECIMAL}(?:[eE][+-]?[0-9]+)?)"
_COMMON = {
    "DIGIT": "[0-9]",
    "HEXDIGIT": "[0-9a-fA-F]",
    "INT": "[0-9]+",
    "SIGNED_INT": "[+-]?[0-9]+",
    "DECIMAL": _DECIMAL,
    "FLOAT": _FLOAT,
    "SIGNED_FLOAT": f"[+-]?{_FLOAT}",
    "NUMBER": f"{_FLOAT}|[0-9]+",
    "SIGNED_NUMBER": f"[+-]?(?:{_FLOAT}|[0-9]+)",
    "ESCAPED_STRING": r'"(?:[^"\\\n]|\\.)*"',
    "LCASE_LETTER": "[a-z]",
    "UCASE_LETTER": "[A-Z]",
    "LETTER": "[a-zA-Z]",
    "WORD": "[a-zA-Z]+",
    "CNAME": "[_a-zA-Z][_a-zA-Z0-9]*",
    "WS_INLINE": r"[ \t]+",
    "WS": r"[ \t\f\r\n]+",
    "CR": r"\r",
    "LF": r"\n",
    "NEWLINE": r"(?:\r?\n)+",
}


class LarkWriter:
    """Builds a grammar from the bottom up. Each method returns an expression for later rules."""

    def __init__(self, token_of: Callable[[str], int | None]) -> None:
        self._token_of = token_of
        self._rules: list[str] = []
        self._names = 0

    def grammar(self, start: str) -> str:
        return "\n".join([f"start: {start}", *self._rules])

    def new_name(self) -> str:
        self._names += 1
        return f"r{self._names}"

    def rule(self, body: str, name: str | None = None) -> str:
        name = name or self.new_name()
        self._rules.append(f"{name}: {body}")
        return name

    def terminal(self, body: str) -> str:
        """Make one lexeme of the body, which may then use `&` and `~`."""
        return self.rule(body, self.new_name().upper())

    def one_of(self, options: list[str]) -> str:
        return self.rule(" | ".join(options))

    def json(self, schema: dict[str, Any]) -> str:
        return self.rule("%json " + json.dumps({**schema, "x-guidance": JSON_OPTIONS}))

    def markup(self, text: str) -> str:
        """Match fixed text. A marker in it that has a token must be written with that token."""
        parts = []
        while text:
            plain, token, text = self._cut_at_token(text)
            if plain:
                parts.append(literal(plain))
            if token:
                parts.append(token)
        return " ".join(parts) or NOTHING

    def ended_by(self, body: str, end: str) -> str:
        """Match a terminal's body and then markup. One lexeme takes both, up to any token."""
        plain, token, rest = self._cut_at_token(end)
        return f"{self.terminal(f'({body}) {literal(plain)}')} {token} {self.markup(rest)}"

    def _cut_at_token(self, text: str) -> tuple[str, str, str]:
        """Give the text before the first marker that has a token, that token, and the rest."""
        for marker in _MARKER.finditer(text):
            if (token := self._token_of(marker[0])) is not None:
                return text[: marker.start()], f"<[{token}]>", text[marker.end() :]
        return text, "", ""


def literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


class _Name(str):
    """Stands, among the pieces of a definition's pattern, for another definition."""


class _TooLong(ValueError):
    pass


@lru_cache(64)
def pattern_of(grammar: str) -> str:
    """Return the pattern as one group. A ValueError's words can follow "a grammar".

    As a string's `pattern`, a grammar can be enforced in every format of calls, even where JSON
    escapes the text. No regular expression nests without end, so a rule may hold itself only a few
    levels deep.
    """
    definitions = _definitions(grammar)
    for limit in _NESTING_LIMITS:
        with suppress(_TooLong, RecursionError):
            return _Expander(definitions, limit).whole()
    raise ValueError(f"whose rules, written out, are over {_MAX_CHARACTERS:,} characters")


def _definitions(grammar: str) -> dict[str, list[str]]:
    """Read each rule and terminal as pieces of a pattern. What is ignored is under `%ignore`."""
    definitions: dict[str, list[str]] = {}
    pieces: list[str] | None = None
    lines = "\n".join(line.strip() for line in grammar.split("\n"))
    for token in _TOKEN.finditer(lines):
        match token.lastgroup:
            case "skipped":
                pass
            case "newline":
                pieces = None
            case "head":
                pieces = definitions[token["defined"]] = []
            case "imported" if token["common"] in _COMMON:
                definitions[token["alias"] or token["common"]] = [_COMMON[token["common"]]]
            case "ignore":
                pieces = definitions.setdefault("%ignore", [])
                pieces += ["|"] if pieces else []
            case _ if pieces is not None and (piece := _piece(token)):
                pieces.append(piece)
            case _:
                line = lines.count("\n", 0, token.start()) + 1
                raise ValueError(f"that can't be read at {token[0]!r:.40}, in line {line}")
    return definitions


def _piece(token: re.Match[str]) -> str | None:
    match token.lastgroup:
        case "name":
            return _Name(token[0])
        case "operator":
            return _BRACKETS.get(token[0], token[0])
        case "repeat":
            return f"{{{token['fewest']},{token['most'] or token['fewest']}}}"
        case "regex":
            return f"(?{token['flags']}:{token['source']})"
        case "string":
            return f"(?{token['any_case']}:{_exactly(token['quoted'])})"
        case "range":
            low, high = (_exactly(f'"{token[end]}"') for end in ("low", "high"))
            return f"(?:[{low}-{high}])"
    return None


def _exactly(quoted: str) -> str:
    try:
        text = json.loads(quoted, strict=False)
    except ValueError:
        raise ValueError(f"with a bad escape in {quoted:.40}") from None
    return re.sub(r"[^\w ]", lambda found: f"\\x{{{ord(found[0]):x}}}", text)


class _Expander:
    """Writes each name's definition in its place."""

    def __init__(self, definitions: dict[str, list[str]], nesting_limit: int) -> None:
        self._definitions = definitions
        self._nesting_limit = nesting_limit
        self._gap = ""  # what may come between terminals
        if "%ignore" in definitions:
            self._gap = self._expanded("%ignore", ()) + "*"

    def whole(self) -> str:
        return f"(?:{self._gap}{self._expanded('start', ())})"

    def _expanded(self, name: str, within: tuple[str, ...]) -> str:
        if name not in self._definitions:
            raise ValueError(f"that does not define {name:.40}")
        if within.count(name) > self._nesting_limit:
            return _NO_TEXT
        pattern = ""
        for piece in self._definitions[name]:
            if isinstance(piece, _Name):
                is_terminal, piece = piece.isupper(), self._expanded(piece, (*within, name))
            else:
                is_terminal = piece.startswith("(?") and piece.endswith(")")
            if is_terminal and self._gap and not name.isupper():
                piece = f"(?:{piece}{self._gap})"
            pattern += piece
            if len(pattern) > _MAX_CHARACTERS:
                raise _TooLong
        return f"(?:{pattern})"
