"""Highlights code a line at a time, with Pygments."""

import re
from functools import lru_cache
from typing import Any

from ..rows import Row, cells
from ..streams import inert

# By the start of the name of a token's type. The first that matches counts.
_STYLES = {
    "Token.Comment.Preproc": "keyword",
    "Token.Comment": "comment",
    "Token.Keyword.Type": "name",
    "Token.Keyword": "keyword",
    "Token.Operator.Word": "keyword",
    "Token.Literal.String": "string",
    "Token.Literal.Number": "name",
    "Token.Name.Function": "name",
    "Token.Name.Class": "name",
    "Token.Name.Builtin": "name",
    "Token.Name.Decorator": "name",
    "Token.Name.Attribute": "name",
    "Token.Name.Tag": "keyword",
    "Token.Generic.Inserted": "string",
    "Token.Generic.Deleted": "deleted",
    "Token.Generic.Heading": "bold",
    "Token.Generic.Subheading": "bold",
    "Token.Generic.Prompt": "comment",
}
_SPANS_LINES = ("Token.Literal.String", "Token.Comment.Multiline")
_COMMENT_ENDS = "*/ -->\n"  # some lexers know a comment only once they see its end
_LONGEST_HIGHLIGHTED = 500  # characters in a line
_MAX_CONTEXT_CHARACTERS = 1000


class Highlighter:
    """Takes the lines of one block. `info` is what followed its fence.

    A lexer can't be resumed, and lexing the block again for each line would be quadratic. So each
    line is lexed after just two others: the last that was not indented, and the one that opened
    the string or comment that it is in.
    """

    def __init__(self, info: str) -> None:
        self._info = info
        self._language = re.split(r"[\s,:{]", info.lower())[0]
        self._outer_line = ""
        self._opening_lines = ""

    @property
    def knows_all_of_info(self) -> bool:
        """Whether the info is only a language's name, which the highlighting then stands for."""
        return self._info.lower() == self._language and _lexer(self._language) is not None

    def row(self, line: str) -> Row:
        line = inert(line)
        lexer = _lexer(self._language) if self._language else None
        if lexer is None or len(line) > _LONGEST_HIGHLIGHTED:
            return cells(line)
        is_outermost = bool(line[:1].strip()) and not self._opening_lines
        if is_outermost:
            self._outer_line = ""
        types = _types(lexer, self._outer_line + self._opening_lines, line + "\n")
        if not types[-1].startswith(_SPANS_LINES):
            self._opening_lines = ""
            if is_outermost:
                self._outer_line = line + "\n"
        elif not (self._opening_lines and all(each.startswith(_SPANS_LINES) for each in types)):
            self._opening_lines += line + "\n"
            if len(self._opening_lines) > _MAX_CONTEXT_CHARACTERS:
                self._opening_lines = ""
        pairs = zip(line, types, strict=False)
        return [cell for character, kind in pairs for cell in cells(character, _style(kind))]


def _types(lexer: Any, context: str, line: str) -> list[str]:
    """The name of the token type of each character of `line`.

    Only the types are taken from the lexer, so it can't change the text.
    """
    types: list[str] = []
    for _, kind, text in lexer.get_tokens_unprocessed(context + line + _COMMENT_ENDS):
        types += [str(kind)] * len(text)
    types = types[len(context) : len(context) + len(line)]
    return types + [""] * (len(line) - len(types))


@lru_cache(maxsize=256)
def _style(kind: str) -> str:
    return next((style for start, style in _STYLES.items() if kind.startswith(start)), "")


@lru_cache(maxsize=32)
def _lexer(language: str) -> Any:
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        return get_lexer_by_name(language, startinline=True)  # PHP often comes without its tag
    except ClassNotFound:
        return None
