"""Reads a transcript that `-f md` wrote, as people and their editors leave it.

It has times only where paragraphs start, so those of its words are estimates.
"""

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from ..clocks import clock_seconds
from ..events import Gap, Heading, Start
from ..sentences import has_stop
from .saved import SavedTranscript
from .turns import is_name, is_numbered, may_be_name, runs_on
from .words import (
    chunk_of,
    join_lines,
    sentence_starts,
    sharing_time,
    speaking_seconds,
    split_words,
)

_CLOCK = r"\d{1,4}(?::[0-5]\d){1,2}(?:[.,]\d+)?"
_TIME = rf"(?P<bracket>\\?[\[(])(?P<time>{_CLOCK})\\?[\])]:?"
_BOLD_NAME = r"(?P<bold>\*\*|__)(?P<name>(?:\\.|[^\\]){1,200}?)(?P=bold)(?P<colon>:?)"
_PLAIN_NAME = r"(?P<name>[^\W\d](?:[\w.'’-]| (?![\[(])){0,40})(?P<colon>:?)"
_NAME_AND_TIME = re.compile(rf"{_BOLD_NAME}\s*{_TIME}")  # as we write it
_TIME_ALONE = re.compile(_TIME)
_TIME_AND_NAME = re.compile(rf"{_TIME}\s*{_BOLD_NAME}")
_NAME_ALONE = re.compile(_BOLD_NAME)
_PLAIN_NAME_AND_TIME = re.compile(rf"{_PLAIN_NAME}\s*(?=\\?\[){_TIME}")
_UNFINISHED = re.compile(r"[\w,—–-]")

_GAP = re.compile(
    rf"[*_]?\\?\[speech\s+not\s+transcribed,\s+({_CLOCK})\s+to\s+({_CLOCK})\\?\][*_]?", re.I
)
_FRONT_MATTER = re.compile(r"\A---\n\w+:.*?\n---(?P<rest>)\n", re.S)
_COMMENT = re.compile(r"(?<!\\)<!--(?:(?!<!--).)*?-->(?P<rest>(?:(?!<!--)[^\n])*)", re.S)
_HEADING = re.compile(r"(#{1,6})(\s.*|)")
_RULE = re.compile(r"[-=*_ ]{3,}")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_SLOWEST = 1.5  # times as long as usual. A paragraph that has more time is followed by silence.


class _Line(NamedTuple):
    """A line that has text."""

    number: int
    text: str
    follows_blank: bool


class _TypedHeading(NamedTuple):
    """A heading on the line `number`."""

    number: int
    text: str
    level: int


class _Head(NamedTuple):
    """What a paragraph's first line says, and the `rest` of that line."""

    time: float | None
    speaker: str | None
    rest: str
    has_colon: bool


@dataclass
class _Paragraph:
    """A paragraph with what its head says, which starts on the line `number`."""

    number: int
    time: float | None = None
    speaker: str | None = None
    lines: list[str] = field(default_factory=list)
    has_chunks: bool = False


def read_markdown(text: str, name: str) -> SavedTranscript:
    saved = SavedTranscript(Start("", file=name), paragraph_starts=set())
    paragraphs, headings, gaps = _parse(text)
    saved.gaps = sorted(gaps.values(), key=lambda gap: gap.start)
    timed = [paragraph for paragraph in paragraphs if paragraph.time is not None]
    saved.has_times = bool(timed) or not paragraphs
    if timed:
        paragraphs = _without_preamble(paragraphs, timed, saved.doubts)
    for before, after in pairwise(timed):
        if (after.time or 0) < (before.time or 0):
            saved.doubts.append(f"the time on line {after.number} is before the one above it")
    for before, after in pairwise(paragraphs):
        after.speaker = after.speaker or before.speaker
    _add_chunks(saved, paragraphs)
    _add_headings(saved, headings, paragraphs, gaps)
    return saved


def _parse(text: str) -> tuple[list[_Paragraph], list[_TypedHeading], dict[int, Gap]]:
    """The gaps are given by the numbers of their lines."""
    text = _COMMENT.sub(_blanked, _FRONT_MATTER.sub(_blanked, text))
    lines: list[_Line] = []
    headings = []
    gaps = {}
    follows_blank = True
    rows = [*map(str.strip, text.split("\n")), ""]
    for number, (line, below) in enumerate(pairwise(rows), 1):
        if gap := _GAP.match(line):
            gaps[number] = Gap(clock_seconds(gap[1]), clock_seconds(gap[2]))
            line, follows_blank = line[gap.end() :].strip(), True
        if heading := _heading(_Line(number, line, follows_blank), below):
            headings.append(heading)
        if heading or not line or _RULE.fullmatch(line):
            follows_blank = True
            continue
        lines.append(_Line(number, line, follows_blank))
        follows_blank = False
    return _paragraphs(lines), [each for each in headings if each.text], gaps


def _heading(line: _Line, below: str) -> _TypedHeading | None:
    """`## Text`, or text that is underlined. Under speech, such a line is only a rule."""
    if _RULE.fullmatch(line.text):
        return None
    if found := _HEADING.fullmatch(line.text):
        text, level = re.sub(r"\s#+$", "", found[2]), len(found[1])
    elif line.follows_blank and _UNDERLINE.fullmatch(below) and not _may_be_speech(line):
        text, level = line.text, 1 if "=" in below else 2
    else:
        return None
    return _TypedHeading(line.number, _plain(text.strip()), level)


def _may_be_speech(line: _Line) -> bool:
    return bool(has_stop(line.text) or _timed(line.text) or _doubtful_head(line))


def _blanked(found: re.Match[str]) -> str:
    """The rest of its last line, with the line ends that keep the later lines' numbers."""
    return found["rest"] + "\n" * found[0].count("\n")


def _paragraphs(lines: list[_Line]) -> list[_Paragraph]:
    paragraphs: list[_Paragraph] = []
    for (number, text, follows_blank), head in zip(lines, _heads_of(lines), strict=True):
        has_only_head = bool(paragraphs) and not paragraphs[-1].lines
        if head:
            paragraphs.append(_Paragraph(number, head.time, head.speaker))
            text = head.rest
        elif follows_blank and not has_only_head:
            paragraphs.append(_Paragraph(number))
        if text.strip("\\"):  # a backslash alone is a line break
            paragraphs[-1].lines.append(text)
    return paragraphs


def _without_preamble(
    paragraphs: list[_Paragraph], timed: list[_Paragraph], doubts: list[str]
) -> list[_Paragraph]:
    """Leave out notes above the transcript, such as `Date: 3 May`. A sentence is speech."""
    speakers = {paragraph.speaker for paragraph in timed if paragraph.speaker}
    first = next(
        index
        for index, paragraph in enumerate(paragraphs)
        if paragraph.time is not None or paragraph.speaker in speakers or _is_speech(paragraph)
    )
    if first:
        number = paragraphs[first].number
        doubts.append(f"the text above line {number} is no speech, and is left out")
    return paragraphs[first:]


def _is_speech(paragraph: _Paragraph) -> bool:
    if not paragraph.lines:  # a name on a line of its own
        return True
    return has_stop(_plain_text(paragraph.lines))


def _add_chunks(saved: SavedTranscript, paragraphs: list[_Paragraph]) -> None:
    """Add a chunk for each sentence. A paragraph with no time shares that of the one before."""
    assert saved.paragraph_starts is not None
    passages: list[list[_Paragraph]] = []
    for paragraph in paragraphs:
        if paragraph.time is not None or not passages:
            passages.append([])
        passages[-1].append(paragraph)
    starts = _distinct([passage[0].time or 0.0 for passage in passages])
    limits = sorted([*starts, *(gap.start for gap in saved.gaps or ()), math.inf])
    following = dict(pairwise(limits))

    for passage, start in zip(passages, starts, strict=True):
        texts = [split_words(_plain_text(paragraph.lines)) for paragraph in passage]
        all_texts = [text for each in texts for text in each]
        slowness = 1 if following[start] == math.inf else _SLOWEST
        end = min(following[start], round(start + speaking_seconds(all_texts) * slowness, 2))
        words = iter(sharing_time(all_texts, start, end))
        for paragraph, own_texts in zip(passage, texts, strict=True):
            if not own_texts:
                continue
            paragraph.has_chunks = True
            saved.paragraph_starts.add(len(saved.chunks))
            for first, last in pairwise([0, *sentence_starts(own_texts), len(own_texts)]):
                sentence = [next(words) for _ in range(first, last)]
                saved.chunks.append(chunk_of(sentence, paragraph.speaker))


def _add_headings(
    saved: SavedTranscript,
    headings: list[_TypedHeading],
    paragraphs: list[_Paragraph],
    gaps: dict[int, Gap],
) -> None:
    """Put each above the next speech, with the time of that or of a gap that comes sooner."""
    numbers = [paragraph.number for paragraph in paragraphs if paragraph.has_chunks]
    first_chunks = [*sorted(saved.paragraph_starts or ()), len(saved.chunks)]
    starts = {number: gap.start for number, gap in gaps.items()}
    for number, chunk in zip(numbers, first_chunks, strict=False):
        starts.setdefault(number, saved.chunks[chunk].start)
    timed_lines = sorted(starts)
    times = [*(starts[number] for number in timed_lines), saved.end]
    for number, text, level in headings:
        heading = Heading(times[bisect_right(timed_lines, number)], text, level)
        saved.headings.setdefault(first_chunks[bisect_right(numbers, number)], []).append(heading)


def _distinct(times: list[float]) -> list[float]:
    """Paragraphs that start in the same second each get a part of it."""
    counts = Counter(times)
    seen: Counter[float] = Counter()
    distinct = []
    for time in times:
        distinct.append(round(time + seen[time] / counts[time], 3))
        seen[time] += 1
    return distinct


def _plain_text(lines: list[str]) -> str:
    return join_lines(_plain("\n".join(lines)).split("\n"))


def _heads_of(lines: Sequence[_Line]) -> list[_Head | None]:
    """The head of each line that has one: `**Anna** [05:01]`, or a part of that.

    Speech may look like one, as in `**Never** touch it` and `Look at [01:30]`.
    """
    speakers = _speakers(lines)
    timed = [(line, found) for line in lines if (found := _timed(line.text))]
    brackets = {"[", *(found["bracket"] for _, found in timed[:1])}
    has_blank_lines = any(line.follows_blank for line, _ in timed[1:])

    heads: list[_Head | None] = []
    before = ""
    for line in lines:
        head = _doubtful_head(line)
        if found := _NAME_AND_TIME.match(line.text):
            head = _head(found)
        elif not (head and head.speaker in speakers and _is_label(head, before)):
            found = _TIME_ALONE.match(line.text)
            was_wrapped = has_blank_lines and not (line.follows_blank or has_stop(before))
            if found and found["bracket"] in brackets and not (was_wrapped and before):
                head = _head(found)
            else:
                head = None
        heads.append(head)
        before = head.rest if head else line.text
    return heads


def _plain(markdown: str) -> str:
    """The text without its escapes and emphasis. Any other markup stays as it was typed."""
    (inline,) = _parser().parseInline(markdown)
    return "".join(
        "\n" if token.type in ("softbreak", "hardbreak") else token.content
        for token in inline.children
    )


def _speakers(lines: Sequence[_Line]) -> set[str | None]:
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


def _has_own_words(head: _Head, lines: Sequence[_Line], at: int) -> bool:
    """Whether the `head` of the line `at` is followed by words whose sentence it is no part of."""
    if not head.rest:
        following = lines[at + 1] if at + 1 < len(lines) else None
        return following is not None and not (following.follows_blank and _timed(following.text))
    if head.rest[0].islower():  # one speaker may finish another's sentence
        return at > 0 and bool(_UNFINISHED.match(lines[at - 1].text[-1]))
    return head.rest[0] not in ",.;!?"


def _is_label(head: _Head, before: str) -> bool:
    """A speaker's name may also start a sentence about them."""
    if head.has_colon:
        return True
    return not (runs_on(head.rest, before) or head.rest.startswith(tuple(",;!?'’")))


def _timed(text: str) -> re.Match[str] | None:
    return _NAME_AND_TIME.match(text) or _TIME_ALONE.match(text)


def _doubtful_head(line: _Line) -> _Head | None:
    """A head with a name that may be speech."""
    found = _TIME_AND_NAME.match(line.text)
    if line.follows_blank:
        found = found or _NAME_ALONE.match(line.text) or _PLAIN_NAME_AND_TIME.match(line.text)
    return _head(found) if found else None


def _head(found: re.Match[str]) -> _Head:
    parts = found.groupdict()
    time, name = parts.get("time"), _plain(parts.get("name", ""))
    return _Head(
        clock_seconds(time) if time else None,
        " ".join(name.removesuffix(":").split()) or None,
        found.string[found.end() :].strip(),
        has_colon=bool(parts.get("colon")) or name.endswith(":"),
    )


@cache
def _parser() -> Any:
    from markdown_it import MarkdownIt

    return MarkdownIt("zero").enable(["escape", "entity", "emphasis", "newline"])
