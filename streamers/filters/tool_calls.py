"""Separates a model's calls of tools from its reasoning and its answer.

An opener starts a call at the start of a line, or anywhere if it is a control token. Inside a line
it needs the rest of the call to follow as the template lays it out. In reasoning, in Markdown code,
or with no tool's name after it, it is text that the model quotes.
"""

from typing import Literal

from ..chat.messages import FunctionCall
from ..errors import StreamersError
from .call_arguments import ArgumentScanner, read_arguments
from .call_formats import NAME, CallDialect, Head, without_spaces
from .markers import first_marker, open_prefix
from .thinking import MAX_HELD_CHARACTERS, Part, ThinkingSplitter

_FENCES = ("```", "~~~")
_FENCE_LENGTH = 3

MAX_CALL_CHARACTERS = 4_000_000

Item = Part | FunctionCall


class _Quoting:
    """Knows where the text that it has been fed leaves off. It keeps a few characters at most."""

    def __init__(self) -> None:
        self._line_start = ""  # the first characters after the indent
        self._backticks = 0  # on this line
        self._fence = ""

    @property
    def at_line_start(self) -> bool:
        return not self._line_start

    @property
    def in_code(self) -> bool:
        if self._fence:
            return self._line_start != self._fence
        return self._backticks % 2 == 1

    def feed(self, text: str) -> None:
        first, *others = text.split("\n")
        self._extend_line(first)
        for line in others:
            self._end_line()
            self._extend_line(line)

    def _extend_line(self, text: str) -> None:
        self._line_start = (self._line_start + text).lstrip()[:_FENCE_LENGTH]
        self._backticks += text.count("`")

    def _end_line(self) -> None:
        if self._line_start == self._fence:
            self._fence = ""
        elif not self._fence and self._line_start in _FENCES:
            is_inline = self._backticks == 2 * _FENCE_LENGTH
            self._fence = "" if is_inline else self._line_start
        self._line_start = ""
        self._backticks = 0


class CallSplitter:
    """Sorts text into reasoning, answer and whole calls, with a `ThinkingSplitter` for the first.

    It holds one call, or else a possible start of one and the white space before that. A call that
    is cut short or malformed is left out, and `has_lost_call` says so.
    """

    def __init__(self, calls: CallDialect, thinking: ThinkingSplitter) -> None:
        self.has_lost_call = False
        self._calls = calls
        self._format = calls.format
        self._thinking = thinking
        self._quoting = _Quoting()
        self._state: Literal["text", "head", "arguments", "tail"] = "text"
        self._held = ""
        self._space = ""  # it is layout if a call follows, and text otherwise
        self._items: list[Item] = []
        self._count = 0
        # The call under way.
        self._opener = ""  # empty for one that directly follows another
        self._needed = ""  # what it must start with, white space included
        self._is_control = False
        self._head = Head("", "")
        self._arguments = ArgumentScanner(self._format.syntax)

    def feed(self, text: str, special: str = "") -> list[Item]:
        """Take one token's text, or the name of a special token that is not to be shown."""
        if self._state == "text":
            self._feed_text(text, special)
        elif special and self._state == "head" and not self._heads_from(self._held + special):
            self._scan(text)  # such as the token that ends the answer
        else:
            self._scan(text + special)
        items, self._items = self._items, []
        return items

    def finish(self, text: str) -> list[Item]:
        if self._state == "text":
            self._take_parts(self._thinking.finish(text), is_opener=False)
        else:
            self._scan(text)
        rest = self._space + self._held
        if self._state in ("arguments", "tail") or (rest.strip() and self._is_cut_short()):
            self.has_lost_call = True
        elif rest and not self._is_cut_short():
            self._items.append((rest, False))
        items, self._items = self._items, []
        return items

    @property
    def is_undecided(self) -> bool:
        """Whether it holds text that may yet prove to be answer or call."""
        is_holding = self._state != "text" or bool(self._held or self._space)
        return is_holding or self._thinking.is_undecided

    def take_tokens(self) -> int:
        return self._thinking.take_tokens()

    def open_call(self) -> str | None:
        """Return the first call so far, laid out as its format is, once it is sure to be a call."""
        if self._state == "text":
            return None
        if self._state != "head":
            return self._head.text + self._arguments.text.lstrip()
        heads = self._heads_from(self._held)
        if not heads or len(self._held) < len(self._needed):
            return None
        text = next(iter(heads.values())).text
        end = _after_visible(text, len(without_spaces(self._held)))
        is_unmarked = bool(self._opener) and self._opener == self._format.unmarked_opener
        if is_unmarked and end < len(text.rstrip('": ')):
            return None
        if self._held[-1:].isspace():
            end = len(text) - len(text[end:].lstrip())
        return text[:end]

    def _feed_text(self, text: str, special: str) -> None:
        is_opener = (special or text) == self._format.opener and not self._thinking.is_reasoning
        self._is_control = is_opener and bool(special)
        is_inside_opener = special in self._format.opener[1:-1]  # as DeepSeek's token is
        if self._is_control or is_inside_opener:
            text, special = text + special, ""
        self._take_parts(self._thinking.feed(text, special), is_opener)

    def _take_parts(self, parts: list[Part], is_opener: bool) -> None:
        for text, is_reasoning in parts:
            if is_reasoning:
                self._items.append((text, True))
            else:
                self._scan(text, is_opener)

    def _scan(self, text: str, is_opener: bool = False) -> None:
        """Each step uses up what it can, and returns what is left for the next."""
        while text:
            text, self._held = self._held + text, ""
            if self._state == "text":
                text = self._scan_text(text, self._openers(is_opener))
            elif self._state == "head":
                text = self._scan_head(text)
            elif self._state == "arguments":
                text = self._scan_arguments(text)
            else:
                text = self._scan_tail(text)

    def _openers(self, is_opener: bool) -> list[str]:
        if self._format.header:
            return [self._format.opener] if self._thinking.addresses_tool else []
        openers = [self._format.unmarked_opener] if self._format.unmarked_opener else []
        if is_opener or not self._calls.opener_is_token:
            openers.append(self._format.opener)
        return openers

    def _scan_text(self, text: str, openers: list[str]) -> str:
        found = first_marker(text, openers)
        if not found:
            cut = open_prefix(text, openers)
            self._release(text[:cut])
            self._held = text[cut:]
            return ""
        self._release(text[: found.start])
        needed = self._needed_here(found.marker)
        if needed is None:
            self._release(found.marker)
            return text[found.end :]
        self._expect_head(found.marker, needed)
        return text[found.start :]

    def _needed_here(self, opener: str) -> str | None:
        """Say what a call must start with at this place. None if no call can start here."""
        if self._is_control or self._format.header:
            return opener
        if self._quoting.in_code:
            return None
        if self._quoting.at_line_start:
            return opener
        if self._format.unmarked_opener:
            return None
        before_name = (self._format.start + self._format.heads[0]).split(NAME)[0]
        return before_name[: len(opener) + 1]

    def _expect_head(self, opener: str, needed: str) -> None:
        self._state = "head"
        self._opener = opener
        self._needed = needed

    def _heads_from(self, text: str) -> dict[str, Head]:
        """Pick the heads that `text` starts with, or could grow into."""
        if text[: len(self._needed)] != self._needed[: len(text)]:
            return {}
        heads = self._calls.first_heads if self._opener else self._calls.later_heads
        visible = without_spaces(text[:MAX_HELD_CHARACTERS])
        may_grow = len(text) < MAX_HELD_CHARACTERS
        return {
            start: head
            for start, head in heads.items()
            if visible.startswith(start) or (may_grow and start.startswith(visible))
        }

    def _scan_head(self, text: str) -> str:
        heads = self._heads_from(text)
        if not heads:
            return self._abandon_head(text)
        start, head = next(iter(heads.items()))
        if len(without_spaces(text)) < len(start):
            self._held = text
            return ""
        self._state = "arguments" if head.name else "text"
        self._head = head
        self._arguments = ArgumentScanner(self._format.syntax)
        self._space = ""
        return text[_after_visible(text, len(without_spaces(head.text))) :]

    def _abandon_head(self, text: str) -> str:
        self._state = "text"
        if not self._is_control:
            self._release(self._opener)
        return text.removeprefix(self._opener)

    def _scan_arguments(self, text: str) -> str:
        rest = self._arguments.feed(text)
        if self._arguments.length > MAX_CALL_CHARACTERS:
            raise StreamersError(f"a call is over the limit of {MAX_CALL_CHARACTERS:,} characters.")
        if rest is None:
            return ""
        self._state = "tail"
        return self._scan_tail(rest)

    def _scan_tail(self, text: str) -> str:
        closer = self._format.closer
        at = text.find(closer)
        if at < 0:
            self._held = text[-len(closer) :]
            return ""
        self._report_call()
        self._is_control = False
        self._expect_head("", "")
        return text[at + len(closer) :]

    def _report_call(self) -> None:
        name = self._head.name
        schema = self._calls.schemas[name]
        self._count += 1
        try:
            arguments = read_arguments(self._arguments.text, self._format.syntax, schema)
        except ValueError:
            self.has_lost_call = True
            return
        self._items.append(FunctionCall(name, arguments, f"{self._calls.id_prefix}{self._count}"))

    def _release(self, text: str) -> None:
        self._quoting.feed(text)
        text = self._space + text
        cut = max(len(text.rstrip()), len(text) - MAX_HELD_CHARACTERS)
        self._space = text[cut:]
        if cut:
            self._items.append((text[:cut], False))

    def _is_cut_short(self) -> bool:
        """Say whether what is held at the end of the stream is markup, and not text."""
        if self._calls.required or (self._count and not self._held.strip()):
            return True
        if self._state == "text":  # one character of an opener may well be text
            may_open = self._quoting.at_line_start and not self._quoting.in_code
            return may_open and len(self._held) > 1
        return self.open_call() is not None


def _after_visible(text: str, count: int) -> int:
    """Return the position just after `count` characters that are not white space."""
    position = 0
    while count:
        if not text[position].isspace():
            count -= 1
        position += 1
    return position
