"""The decoders of tokenizer.json, each as a pure step function over a small hashable state.

The `tokenizers` library passes a list of strings from stage to stage. Here the strings pass one
at a time. A string that a stage builds from many tokens passes in fragments, and `joined` says
that a fragment continues the string before it.
"""

import codecs
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..filters.markers import open_prefix

Fragment = tuple[str, bool]
Step = tuple[Any, list[Fragment]]

CLEAN_UP = (
    (" .", "."),
    (" ?", "?"),
    (" !", "!"),
    (" ,", ","),
    (" ' ", "'"),
    (" n't", "n't"),
    (" 'm", "'m"),
    (" do not", " don't"),
    (" 's", "'s"),
    (" 've", "'ve"),
    (" 're", "'re"),
)
_BYTE_TOKEN = re.compile(r"<0x([0-9a-fA-F+][0-9a-fA-F])>")
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _VISIBLE} | {
    chr(0x100 + rank): byte for rank, byte in enumerate(sorted({*range(256)} - {*_VISIBLE}))
}


def unmap_byte_level(token: str) -> bytes:
    """The bytes behind GPT-2's printable alphabet. A token outside it stands for itself."""
    try:
        return bytes(map(_BYTE_OF.__getitem__, token))
    except KeyError:
        return token.encode()


def fallback_byte(token: str) -> bytes | None:
    """The byte that a token such as `<0x0A>` stands for."""
    match = _BYTE_TOKEN.fullmatch(token)
    return bytes([int(match[1], 16)]) if match else None


class Stage:
    start: Any = None
    merges = False
    """Whether it can send one string in several fragments."""
    takes_fragments = False
    """Whether it is exact after a stage that merges."""

    def feed(self, state: Any, text: str, joined: bool) -> Step:
        raise NotImplementedError

    def finish(self, state: Any) -> str:
        return ""

    def pending_bytes(self, state: Any) -> int:
        return 0


@dataclass
class Utf8(Stage):
    """Tokens are bytes of one UTF-8 string. Holds at most three. State: those, and `started`."""

    to_bytes: Callable[[str], bytes]
    start = (b"", False)
    merges = True

    def feed(self, state: Any, text: str, joined: bool) -> Step:
        return self.feed_bytes(state, self.to_bytes(text))

    def feed_bytes(self, state: Any, data: bytes | bytearray) -> Step:
        data = state[0] + data
        text, used = codecs.utf_8_decode(data, "replace", False)
        return (data[used:], True), [(text, state[1])]

    def finish(self, state: tuple[bytes, bool]) -> str:
        return state[0].decode("utf-8", "replace")

    def pending_bytes(self, state: Any) -> int:
        return len(state[0])


class ByteFallback(Stage):
    """Runs of `<0xNN>` tokens are UTF-8. State: None outside a run, else its held bytes or "bad".

    `tokenizers` turns every byte of an invalid run into U+FFFD. So does this, except for the
    characters that it released before the run went bad.
    """

    merges = True

    def feed(self, state: Any, text: str, joined: bool) -> Step:
        byte = fallback_byte(text)
        if byte is None:
            lost = self.finish(state)
            return None, [(lost, True), (text, False)] if lost else [(text, False)]
        if state == "bad":
            return state, [("\ufffd", True)]
        data = (state or b"") + byte
        try:
            whole, used = codecs.utf_8_decode(data, "strict", False)
        except UnicodeDecodeError:
            return "bad", [("\ufffd" * len(data), state is not None)]
        return data[used:], [(whole, state is not None)]

    def finish(self, state: Any) -> str:
        return "\ufffd" * self.pending_bytes(state)

    def pending_bytes(self, state: Any) -> int:
        return len(state) if isinstance(state, bytes) else 0


class Fuse(Stage):
    start = False
    merges = takes_fragments = True

    def feed(self, state: Any, text: str, joined: bool) -> Step:
        return True, [(text, state)]


class JoinWithSpaces(Stage):
    """What a tokenizer without a decoder does."""

    def feed(self, state: Any, text: str, joined: bool) -> Step:
        return True, [(" " + text if state else text, False)]


@dataclass
class Replace(Stage):
    """A literal replacement. Among fragments it holds a possible start of `old`."""

    old: str
    new: str
    among_fragments: bool
    start = ""
    takes_fragments = True

    def feed(self, state: Any, text: str, joined: bool) -> Step:
        before = [(state, True)] if state and not joined else []
        *parts, last = (state + text if joined else text).split(self.old)
        cut = open_prefix(last, (self.old,)) if self.among_fragments else len(last)
        return last[cut:], [*before, (self.new.join([*parts, last[:cut]]), joined)]

    def finish(self, state: str) -> str:
        return state


@dataclass
class Strip(Stage):
    """Trims each string. State: how many may still go in front, and the held ones at the back."""

    character: str
    front: int
    back: int
    takes_fragments = True

    def feed(self, state: Any, text: str, joined: bool) -> Step:
        front, held = state if joined else (self.front, "")
        leading = len(text[:front]) - len(text[:front].lstrip(self.character))
        text = held + text[leading:]
        cut = max(len(text.rstrip(self.character)), len(text) - self.back)
        return (0 if text else front - leading, text[cut:]), [(text[:cut], joined)]


@dataclass
class Metaspace(Stage):
    """The marker is a space, but nothing in the first string. State: strings seen, up to two."""

    marker: str
    prepended: bool
    start = 0
    takes_fragments = True

    def feed(self, state: Any, text: str, joined: bool) -> Step:
        seen = min(2, state + (not joined))
        space = "" if self.prepended and seen == 1 else " "
        return seen, [(text.replace(self.marker, space), joined)]


@dataclass
class WordPiece(Stage):
    prefix: str
    cleanup: bool

    def feed(self, state: Any, text: str, joined: bool) -> Step:
        if state:
            text = text.removeprefix(self.prefix) if text.startswith(self.prefix) else " " + text
        return True, [(_clean_up(text) if self.cleanup else text, False)]


@dataclass
class Suffix(Stage):
    """The suffix is a space, but nothing in the last token. Holds a token from its suffix on."""

    suffix: str
    merges = True

    def feed(self, state: Any, text: str, joined: bool) -> Step:
        head, suffix, tail = text.partition(self.suffix)
        before = [(state.replace(self.suffix, " "), True)] if state else []
        return suffix + tail, [*before, (head, False)]

    def finish(self, state: str | None) -> str:
        return (state or "").replace(self.suffix, "")


@dataclass
class Ctc(Stage):
    """Equal neighbours collapse. State: the token before."""

    pad: str
    delimiter: str
    cleanup: bool

    def feed(self, state: Any, text: str, joined: bool) -> Step:
        kept = "" if text == state else text.replace(self.pad, "")
        if self.cleanup:
            kept = _clean_up(kept).replace(self.delimiter, " ")
        return text, [(kept, False)] if kept else []


def _clean_up(text: str) -> str:
    for old, new in CLEAN_UP:
        text = text.replace(old, new)
    return text
