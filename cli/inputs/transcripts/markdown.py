"""Reads a transcript that `-f md` wrote, as people and their editors leave it.

It has times only where paragraphs start, so those of its words are estimates.
"""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

from streamers.events import Gap, Start

from .heads import CLOCK, Line, heads_of, plain
from .labels import has_ended
from .saved import SavedTranscript, chunk_of
from .words import (
    clock_seconds,
    join_lines,
    sentence_starts,
    sharing_time,
    speaking_seconds,
    split_words,
)

_GAP = re.compile(
    rf"[*_]?\\?\[speech\s+not\s+transcribed,\s+({CLOCK})\s+to\s+({CLOCK})\\?\][*_]?", re.I
)
_FRONT_MATTER = re.compile(r"\A---\n\w+:.*?\n---(?P<rest>)\n", re.S)
_COMMENT = re.compile(r"(?<!\\)<!--(?:(?!<!--).)*?-->(?P<rest>(?:(?!<!--)[^\n])*)", re.S)
_HEADING_OR_RULE = re.compile(r"#{1,6}\s.*|[-=*_ ]{3,}")
_SLOWEST = 1.5  # times as long as usual. A paragraph that has more time is followed by silence.


@dataclass
class _Paragraph:
    """A paragraph with what its head says, which starts on the line `number`."""

    number: int
    time: float | None = None
    speaker: str | None = None
    lines: list[str] = field(default_factory=list)


def read_markdown(text: str, name: str) -> SavedTranscript:
    saved = SavedTranscript(Start("", file=name), paragraph_starts=set())
    paragraphs, saved.gaps = _parse(text, saved.doubts)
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
    return saved


def _parse(text: str, doubts: list[str]) -> tuple[list[_Paragraph], list[Gap]]:
    text = _COMMENT.sub(_blanked, _FRONT_MATTER.sub(_blanked, text))
    lines: list[Line] = []
    gaps = []
    follows_blank = True
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if gap := _GAP.match(line):
            gaps.append(Gap(clock_seconds(gap[1]), clock_seconds(gap[2])))
            line, follows_blank = line[gap.end() :].strip(), True
        if not line or _HEADING_OR_RULE.fullmatch(line):
            if lines and line.startswith("#"):
                doubts.append(f"the heading on line {number} is no speech, and is left out")
            follows_blank = True
            continue
        lines.append(Line(number, line, follows_blank))
        follows_blank = False
    return _paragraphs(lines), sorted(gaps, key=lambda gap: gap.start)


def _blanked(found: re.Match[str]) -> str:
    """The rest of its last line, with the line ends that keep the later lines' numbers."""
    return found["rest"] + "\n" * found[0].count("\n")


def _paragraphs(lines: list[Line]) -> list[_Paragraph]:
    paragraphs: list[_Paragraph] = []
    for (number, text, follows_blank), head in zip(lines, heads_of(lines), strict=True):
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
    return has_ended(_plain_text(paragraph.lines))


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
            saved.paragraph_starts.add(len(saved.chunks))
            for first, last in pairwise([0, *sentence_starts(own_texts), len(own_texts)]):
                sentence = [next(words) for _ in range(first, last)]
                saved.chunks.append(chunk_of(sentence, paragraph.speaker))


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
    return join_lines(plain("\n".join(lines)).split("\n"))
