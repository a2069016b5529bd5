"""Finds the heads of a Markdown transcript's paragraphs: `**Anna** [05:01]`, or a part of that.

Speech may look like one, as in `**Never** touch it` and `Look at [01:30]`.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from .labels import has_ended, is_name, is_numbered, may_be_name, runs_on
from .words import clock_seconds

CLOCK = r"\d{1,4}(?::[0-5]\d){1,2}(?:[.,]\d+)?"
_TIME = rf"(?P<bracket>\\?[\[(])(?P<time>{CLOCK})\\?[\])]:?"
_BOLD_NAME = r"(?P<bold>\*\*|__)(?P<name>(?:\\.|[^\\]){1,200}?)(?P=bold)(?P<colon>:?)"
_PLAIN_NAME = r"(?P<name>[^\W\d](?:[\w.'’-]| (?![\[(])){0,40})(?P<colon>:?)"
_NAME_AND_TIME = re.compile(rf"{_BOLD_NAME}\s*{_TIME}")  # as we write it
_TIME_ALONE = re.compile(_TIME)
_TIME_AND_NAME = re.compile(rf"{_TIME}\s*{_BOLD_NAME}")
_NAME_ALONE = re.compile(_BOLD_NAME)
_PLAIN_NAME_AND_TIME = re.compile(rf"{_PLAIN_NAME}\s*(?=\\?\[){_TIME}")
_UNFINISHED = re.compile(r"[\w,—–-]")


class Line(NamedTuple):
    """A line that has text."""

    number: int
    text: str
    follows_blank: bool


class Head(NamedTuple):
    """What a paragraph's first line says, and the `rest` of that line."""

    time: float | None
    speaker: str | None
    rest: str
    has_colon: bool


def heads_of(lines: Sequence[Line]) -> list[Head | None]:
    """The head of each line that has one."""
    speakers = _speakers(lines)
    timed = [(line, found) for line in lines if (found := _timed(line.text))]
    brackets = {"[", *(found["bracket"] for _, found in timed[:1])}
    has_blank_lines = any(line.follows_blank for line, _ in timed[1:])

    heads: list[Head | None] = []
    before = ""
    for line in lines:
        head = _doubtful_head(line)
        if found := _NAME_AND_TIME.match(line.text):
            head = _head(found)
        elif not (head and head.speaker in speakers and _is_label(head, before)):
            found = _TIME_ALONE.match(line.text)
            was_wrapped = has_blank_lines and not (line.follows_blank or has_ended(before))
            if found and found["bracket"] in brackets and not (was_wrapped and before):
                head = _head(found)
            else:
                head = None
        heads.append(head)
        before = head.rest if head else line.text
    return heads


def plain(markdown: str) -> str:
    """The text without its escapes and emphasis. Any other markup stays as it was typed."""
    (inline,) = _parser().parseInline(markdown)
    return "".join(
        "\n" if token.type in ("softbreak", "hardbreak") else token.content
        for token in inline.children
    )


def _speakers(lines: Sequence[Line]) -> set[str | None]:
    """Those who have a head as we write it, and the names in other heads that are clearly such."""
    sure: set[str | None] = set()
    likely: Counter[str | None] = Counter()
    for at, line in enumerate(lines):
        if found := _NAME_AND_TIME.match(line.text):
            sure.add(_head(found).speaker)
        elif (head := _doubtful_head(line)) and head.speaker:
            name = head.speaker
            if is_numbered(name) or (head.has_colon and may_be_name(name)):
                sure.add(name)
            elif is_name(name) and _has_own_words(head, lines, at):
                likely[name] += 1
    # One such name in a transcript that has no others is speech, unless it is the first word.
    starts_with_name = bool(lines) and not _TIME_ALONE.match(lines[0].text)
    if sure or likely.total() > 1 or starts_with_name:
        return sure | set(likely)
    return set()


def _has_own_words(head: Head, lines: Sequence[Line], at: int) -> bool:
    """Whether the `head` of the line `at` is followed by words whose sentence it is no part of."""
    if not head.rest:
        following = lines[at + 1] if at + 1 < len(lines) else None
        return following is not None and not (following.follows_blank and _timed(following.text))
    if head.rest[0].islower():  # one speaker may finish another's sentence
        return at > 0 and bool(_UNFINISHED.match(lines[at - 1].text[-1]))
    return head.rest[0] not in ",.;!?"


def _is_label(head: Head, before: str) -> bool:
    """A speaker's name may also start a sentence about them."""
    if head.has_colon:
        return True
    return not (runs_on(head.rest, before) or head.rest.startswith(tuple(",;!?'’")))


def _timed(text: str) -> re.Match[str] | None:
    return _NAME_AND_TIME.match(text) or _TIME_ALONE.match(text)


def _doubtful_head(line: Line) -> Head | None:
    """A head with a name that may be speech."""
    found = _TIME_AND_NAME.match(line.text)
    if line.follows_blank:
        found = found or _NAME_ALONE.match(line.text) or _PLAIN_NAME_AND_TIME.match(line.text)
    return _head(found) if found else None


def _head(found: re.Match[str]) -> Head:
    parts = found.groupdict()
    time, name = parts.get("time"), plain(parts.get("name", ""))
    return Head(
        clock_seconds(time) if time else None,
        " ".join(name.removesuffix(":").split()) or None,
        found.string[found.end() :].strip(),
        has_colon=bool(parts.get("colon")) or name.endswith(":"),
    )


@cache
def _parser() -> Any:
    from markdown_it import MarkdownIt

    return MarkdownIt("zero").enable(["escape", "entity", "emphasis", "newline"])
