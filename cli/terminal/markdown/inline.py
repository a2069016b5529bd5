"""Reads emphasis, code and links with markdown-it, but keeps what CommonMark would drop.

`2*3*4`, `__init__`, `<tag>`, `&lt;`, `\\(x\\)` and the underscores of an address all stay as text.
"""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.rules_inline.state_inline import Scanned
from markdown_it.token import Token

from ..rows import StyledText, is_wide
from ..streams import inert

_ESCAPED = frozenset("*_~`#|")  # before anything else, a backslash is LaTeX, a path or a regex
_END_OF_OPERAND = re.compile(r"[A-Za-z0-9)\]]")
_WILDCARD = re.compile(r"\*[./]|(?<=/)\*(?!\*)|(?<=/)\*\*/")  # as in *.py, /* and src/**/
_WITHIN_ADDRESS = re.compile(r"://\S*$")
_LONGEST_ADDRESS = 300
_DUNDER = re.compile(r"__[a-z_]+?__")
_PYTHON_NAMES = {
    *(name for kind in (type, int, dict) for name in dir(kind)),
    *(f"__{name}__" for name in ("main", "file", "all", "future", "pycache", "version", "slots")),
    *(f"__{name}__" for name in ("enter", "exit", "next", "getattr", "post_init")),
}

_UNFINISHED_LINK = re.compile(r"\[[^\]]*$|\]\(")
_STYLES = {"em": "italic", "strong": "bold", "s": "struck", "a": "link"}  # by HTML tag


class _Parser(MarkdownIt):
    """An address is only ever shown, so it stays as it was written."""

    def normalizeLink(self, url: str) -> str:
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link

    def validateLink(self, url: str) -> bool:
        return True


class _State(StateInline):
    """Decides where `*`, `_` and `~` may open and close emphasis."""

    def scanDelims(self, start: int, canSplitWord: bool) -> Scanned:
        can_open, can_close, length = super().scanDelims(start, canSplitWord)
        before = self.src[start - 1 : start] or " "
        after = self.src[start + length : start + length + 1] or " "
        if canSplitWord and (is_wide(before) or is_wide(after)):  # no spaces there mark a word
            return Scanned(not after.isspace(), not before.isspace(), length)
        is_in_address = _WITHIN_ADDRESS.search(self.src, max(0, start - _LONGEST_ADDRESS), start)
        if is_in_address or _END_OF_OPERAND.match(before) or _WILDCARD.match(self.src, start):
            can_open = False
        if name := _DUNDER.match(self.src, start):
            can_open = can_open and name[0] not in _PYTHON_NAMES
        return Scanned(can_open, can_close, length)


def _plain_backslash(state: StateInline, silent: bool) -> bool:
    """A rule that takes a backslash for text, unless it escapes one of Markdown's own markers."""
    following = state.src[state.pos + 1 : state.pos + 2]
    if state.src[state.pos] != "\\" or following in _ESCAPED:
        return False
    if not silent:
        state.pending += "\\"
    state.pos += 1
    return True


_parser = _Parser("commonmark", {"html": False, "maxNesting": 4})
_parser.enable("strikethrough").disable(["entity", "newline"])
_parser.inline.ruler.before("escape", "plain_backslash", _plain_backslash)


def parse(source: str) -> tuple[list[StyledText], bool, str]:
    """The styled text, whether markup in it is still open, and what would close that."""
    state = _State(source, _parser, {}, [])
    _parser.inline.tokenize(state)
    for rule in _parser.inline.ruler2.getRules(""):
        rule(state)
    has_open_emphasis = any(each.open and each.end < 0 for each in state.delimiters)
    unread = "".join(token.content if token.type == "text" else "…" for token in state.tokens)
    is_open = has_open_emphasis or "`" in unread or bool(_UNFINISHED_LINK.search(unread))
    missing_end = "`" if unread.count("`") == 1 else ""
    if has_open_emphasis and unread.count("**") == 1:
        missing_end += "**"
    spans = [StyledText(inert(text), style) for text, style in _spans(state.tokens, [])]
    return spans, is_open, missing_end


def _spans(tokens: list[Token], outer_styles: list[str]) -> list[StyledText]:
    spans: list[StyledText] = []
    styles = list(outer_styles)
    links: list[tuple[Token, int]] = []  # each open link, and where its text starts in `spans`
    for token in tokens:
        if token.nesting > 0:
            styles.append(_STYLES[token.tag])
        elif token.nesting < 0:
            styles.pop()
        if token.type == "link_open":
            links.append((token, len(spans)))
        elif token.type == "link_close":
            link, start = links.pop()
            spans += _address(link, "".join(span.text for span in spans[start:]))
        elif token.type == "image":
            spans += _spans(token.children or [], [*styles, "link"])
            spans += _address(token, token.content)
        elif token.type == "code_inline":
            spans.append(StyledText(token.content, " ".join([*styles, "code"])))
        elif token.content:
            spans.append(StyledText(token.content, " ".join(styles)))
    return spans


def _address(link: Token, text: str) -> list[StyledText]:
    """What follows a link's text: its address, unless that is the text, and any title."""
    address = str(link.attrs.get("href") or link.attrs.get("src") or "")
    parts = [] if address in ("", text, f"mailto:{text}") else [address]
    if title := link.attrs.get("title"):
        parts.append(f'"{title}"')
    return [StyledText(f" ({' '.join(parts)})", "dim")] if parts else []
