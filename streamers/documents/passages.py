"""Cuts a text, or what was said, into passages of a few sentences that know their place.

Sizes are in bytes of UTF-8. Unlike words or characters, those take a model about as long to read
in one script as in another.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from ..events import ChunkEnd, Passage
from ..sentences import CLOSING_MARKS, STOPS, binds_next, has_stop
from .notation import STRUCK_OUT

_TEXT_BYTES = 850  # about 135 English words
_SPEECH_BYTES = 450  # about half a minute, so that a remark is never far from its passage's time
_LEAST_BYTES = 100  # a shorter paragraph is read with the next
_LEAST_UNFINISHED_BYTES = 300  # of one that leads on, as a heading or a question does
_UNWRAPPED_LINE_BYTES = 160  # a longer line is a paragraph
_SILENCE_SECONDS = 10

_INK = re.compile(r"\S")
_LINE_END = re.compile(r"\n(?P<blank_line>[^\S\n]*\n)?")
_SENTENCE_END = re.compile(
    rf"[{STOPS}](?:(?<=[。！？])[”」』）]*+|[{re.escape(CLOSING_MARKS)}]*+\s)\s*+(?![a-z])"
)


def passages_of_text(text: str, path: str) -> Iterator[Passage]:
    line, counted = 1, 0
    for start, end in _spans(text, _TEXT_BYTES):
        line += text.count("\n", counted, start)
        counted = start
        yield Passage(path, text[start:end].rstrip(), line=line)


def passages_of_page(text: str, path: str, page: int) -> Iterator[Passage]:
    for start, end in _spans(text, _TEXT_BYTES):
        is_struck = text.rfind(STRUCK_OUT, 0, start) > text.rfind("]", 0, start)
        mark = STRUCK_OUT if is_struck else ""
        yield Passage(path, mark + text[start:end].rstrip(), page=page)


def passages_of_speech(chunks: Sequence[ChunkEnd], path: str) -> Iterator[Passage]:
    """A passage has one speaker, and the times of the chunks that it is in."""
    for turn in _turns(chunks):
        text = "".join(chunk.text for chunk in turn).replace("\n", " ")
        ends = list(accumulate(len(chunk.text) for chunk in turn))
        for start, end in _spans(text, _SPEECH_BYTES):
            said = text[start:end].rstrip()
            first = turn[bisect_right(ends, start)]
            last = turn[bisect_right(ends, start + len(said) - 1)]
            yield Passage(path, said, start=first.start, end=last.end, speaker=first.speaker)


def passages_of_skimmed_speech(text: str, path: str) -> Iterator[Passage]:
    for start, end in _spans(text, _SPEECH_BYTES):
        yield Passage(path, text[start:end].rstrip())


def shared_length(before: Passage, after: Passage) -> int:
    """How many characters `after` repeats from the end of the passage before it."""
    starts = _sentence_starts(before.text, 0, len(before.text))
    last_sentence = before.text[starts[-1] :] if starts else ""
    return len(last_sentence) if after.text.startswith(last_sentence) else 0


def _turns(chunks: Sequence[ChunkEnd]) -> list[list[ChunkEnd]]:
    turns: list[list[ChunkEnd]] = []
    for chunk in chunks:
        last = turns[-1][-1] if turns else None
        if last and last.speaker == chunk.speaker and chunk.start - last.end < _SILENCE_SECONDS:
            turns[-1].append(chunk)
        else:
            turns.append([chunk])
    return turns


def _spans(text: str, size: int) -> Iterator[tuple[int, int]]:
    """Where each passage starts and ends."""
    text = text.encode(errors="replace").decode()  # JSON can spell half of a character
    position = 0
    while ink := _INK.search(text, position):
        start = ink.start()
        fitting = text[start : start + size].encode()[:size].decode(errors="ignore")
        limit = start + len(fitting)
        if paragraph_end := _paragraph_end(text, start, limit):
            end = position = paragraph_end
        elif not _INK.search(text, limit):
            end = position = limit
        else:
            end, position = _cut_in_paragraph(text, start, limit)
        yield start, end


def _paragraph_end(text: str, start: int, limit: int) -> int | None:
    """The first one after which the text from `start` can stand alone."""
    line_start = start
    for found in _LINE_END.finditer(text, start, limit + 2):
        end = found.start()
        if found["blank_line"] or len(text[line_start:end].encode()) > _UNWRAPPED_LINE_BYTES:
            passage = text[start:end].rstrip()
            is_finished = has_stop(passage) and not passage.endswith(("?", "？"))
            if len(passage.encode()) >= (_LEAST_BYTES if is_finished else _LEAST_UNFINISHED_BYTES):
                return end
        line_start = found.end()
    return None


def _cut_in_paragraph(text: str, start: int, limit: int) -> tuple[int, int]:
    """Where this passage ends, and where the next starts.

    The next repeats this one's last sentence, unless that is long, for the sake of a "he" or an
    "it" that follows.
    """
    third = (limit - start) // 3
    starts = _sentence_starts(text, start, limit + 1)
    if starts and starts[-1] > start + third:
        end = starts[-1]
        repeats = len(starts) > 1 and end - starts[-2] < third and starts[-2] > start + third
        return end, starts[-2] if repeats else end
    for mark in ("\n", "，", "、", " "):
        if (found := text.rfind(mark, start + third, limit)) >= 0:
            return found + 1, found + 1
    return limit, limit


def _sentence_starts(text: str, start: int, end: int) -> list[int]:
    """Those after `start` and before `end`."""
    starts = []
    for found in _SENTENCE_END.finditer(text, start, end):
        last_word = text[max(start, found.start() - 10) : found.start() + 1].split()[-1]
        is_a_label = last_word[:-1].isdecimal() and len(last_word) <= 3  # "2." or "am 15. Mai"
        if found.end() < end and not (is_a_label or binds_next(last_word)):
            starts.append(found.end())
    return starts
