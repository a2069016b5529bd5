"""Mends the punctuation and the capitals where a phrase was deleted from a stream of text.

It holds the commas and spaces that a deletion may take along, and a deletion until the next word.
"""

import re

from ..sentences import SPACES, STOPS, has_stop

# These stand in the text, and count as white space.
CHUNK_BREAK = "\x1e"
"""A chunk ends here."""
CHUNK_JOIN = "\x1f"
"""A chunk ended here, and is now one with the next."""
DELETED = "\x1c"
DELETED_CAPITAL = "\x1d"
"""A phrase that started with a capital was deleted here."""

_COMMAS = ",，、،"
_PAUSES = _COMMAS + ";:；：؛—–-"
_QUOTES = "\"'“‘„«「『"
_OPENERS = _QUOTES + "([（¿¡"
_CLOSERS = "\"'”’“»」』)]）"
_MAX_LEAD = 8  # characters before a deletion that may change
_MAX_HELD = 600

_COMMA = re.compile(f"[{_COMMAS}]")
_DELETION = re.compile(f"[{DELETED}{DELETED_CAPITAL}]")
_LEAD = re.compile(
    rf"(?P<pause>[\s{_PAUSES}]*?)(?P<space>\s*)(?P<opener>[{re.escape(_OPENERS)}]*)\Z"
)
# After a space, a mark may belong to the next word, as in "-5" and ".5".
_MARKS = f"[{STOPS}{_PAUSES}]+"
_TRAIL = re.compile(
    rf"(?P<mark>{_MARKS}|[{SPACES}]{_MARKS}(?!\S)|)(?P<closer>[{re.escape(_CLOSERS)}](?!\w)|)"
)
_WORD_START = re.compile(r"(\w)(.?)", re.S)
_NEXT_WORD = re.compile(r"\w.", re.S)


class Mender:
    """Takes text with the marks of deletions, and gives it without them."""

    def __init__(self) -> None:
        self.held = ""
        self._before = ""  # the end of what has been released, without its last spaces
        self._owes_capital = False

    def feed(self, text: str) -> str:
        self.held += text
        return self._release(is_whole=False)

    def finish(self) -> str:
        """Release all that is held. What follows can't take a mark from it, or give it one."""
        text = self._release(is_whole=True) + self._take(len(self.held))
        self._before = ""
        return text

    @property
    def _is_after_sentence(self) -> bool:
        return not self._before or has_stop(self._before)

    def _release(self, is_whole: bool) -> str:
        released = ""
        while deletion := _DELETION.search(self.held):
            rest = self.held[deletion.end() :]
            released += self._take_settled(self.held[: deletion.start()])
            lead = _lead(self.held.partition(deletion[0])[0])
            if not (is_whole or _NEXT_WORD.search(rest) or len(rest) > _MAX_HELD):
                return released
            self.held = self._mended(lead, deletion[0], rest)
        return released + self._take_settled(self.held)

    def _take_settled(self, start: str) -> str:
        """As much of this `start` of the held text as no deletion after it can change."""
        lead = _lead(start)
        text = self._take(lead.start())
        if self._is_after_sentence:  # then its chunk can't be joined to the next
            count = _COMMA.split(lead[0])[0].rfind(CHUNK_BREAK) + 1
            text, self.held = text + self.held[:count], self.held[count:]
        return text

    def _take(self, count: int) -> str:
        text, self.held = self.held[:count], self.held[count:]
        if self._owes_capital and (word := _WORD_START.search(text)):
            self._owes_capital = False
            if not word[2].isupper():  # as in "iPhone"
                text = text[: word.start()] + word[1].title() + text[word.start() + 1 :]
        self._before = (self._before + text).rstrip()[-_MAX_LEAD:]
        return text

    def _opens_sentence(self, lead: re.Match[str]) -> bool:
        return self._is_after_sentence and not _COMMA.search(lead["pause"])

    def _mended(self, lead: re.Match[str], deletion: str, rest: str) -> str:
        """The text from the `lead` of a deletion on, without that deletion."""
        pause, space, opener = lead["pause"], lead["space"], lead["opener"]
        trail = _TRAIL.match(rest)
        assert trail  # all its parts may be empty
        mark, closer = trail["mark"], trail["closer"]
        mark_is_stop = any(stop in mark for stop in STOPS)
        after_mark = rest[len(mark) :]

        if opener and closer:  # nothing is left between them
            return pause + space + opener[:-1] + deletion + mark + rest[trail.end() :]
        if opener.endswith(("¿", "¡")) and mark_is_stop:
            return pause + space + opener[:-1] + deletion + rest

        opens_sentence = self._opens_sentence(lead)
        opens_speech = opener.startswith(tuple(_QUOTES)) or pause.endswith(":")
        if deletion == DELETED_CAPITAL and (opens_sentence or opens_speech):
            self._owes_capital = True
        if opener or (opens_sentence and not space):
            return lead[0] + after_mark.lstrip(SPACES)

        is_comma = not mark.strip(_COMMAS + "-")
        if closer and opens_sentence:
            return _joins(pause + space) + after_mark
        if closer or not (opens_sentence or is_comma):  # the mark goes to the word before
            is_doubled = mark == "." and self._before.endswith(".")
            return _joins(pause + space) + (after_mark if is_doubled else rest)
        if not after_mark[:1].strip() and not _DELETION.match(after_mark):
            space = re.sub(f"[{SPACES}]", "", space)
        return pause + space + after_mark


def _lead(text: str) -> re.Match[str]:
    """The marks and spaces at the end of `text`."""
    found = _LEAD.search(text, max(0, len(text) - _MAX_LEAD))
    assert found  # all its parts may be empty
    return found


def _joins(text: str) -> str:
    """What is left of `text` when the words on both sides of it close up."""
    return CHUNK_JOIN * (text.count(CHUNK_BREAK) + text.count(CHUNK_JOIN))
