"""Knows a saved transcript among other texts, and gives what was said, when, and by whom."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from ..clocks import clock_seconds
from ..errors import StreamersError
from ..events import ChunkEnd, Heading, Passage
from .passages import passages_of_speech, passages_of_text

_CHARACTERS_A_SECOND = 15
_HEAD = re.compile(r"(?:(?P<speaker>[^\[\n]{1,60}) )?\\?\[(?P<time>\d+(?::\d\d){1,2})\\?\]")
_GAP_NOTE = re.compile(r"\*?\[speech not transcribed, .*\]\*?")
_TIMED_LINE = re.compile(r"\[([\d:]{4,12}\.\d+) --> ([\d:]{4,12}\.\d+)\](.*)")
_LABEL = re.compile(r" ([^:]{1,40}):( .*)")
_TSV_HEADER = re.compile(r"start\tend\t(speaker\t)?text\n")
_TSV_ROW = re.compile(r"(\d{1,12})\t(\d{1,12})\t(?:(.*)\t)?(.*)")
_JSON_SUBTITLES_OR_PAGE = re.compile(r"\s*(\{|<|WEBVTT|[\d\s:.,]{5,40}-->)")
_NO_LETTER = re.compile(r"\W+")


class Speech(NamedTuple):
    """What a transcript holds."""

    chunks: list[ChunkEnd]
    headings: tuple[Heading, ...] = ()
    notes: str = ""
    """What was typed above it."""

    def passages(self, path: str) -> list[Passage]:
        return [
            *passages_of_text(self.notes, path),
            *passages_of_speech(self.chunks, path),
            *(Passage(path, each.text, start=each.start, end=each.start) for each in self.headings),
        ]


def speech_in(text: str, name: str = "-") -> Speech | None:
    """None unless `text` is a transcript with times, in one of the formats that we write."""
    if _JSON_SUBTITLES_OR_PAGE.match(text):
        return _saved(text, name)
    if _TIMED_LINE.match(text):
        return _from_timed_lines(text)
    if _TSV_HEADER.match(text):
        return _from_tsv(text)
    if name.lower().endswith(".docx"):
        lines = text.split("\n")
        return _from_word(lines) if are_mostly_timed(lines) else None
    if are_mostly_timed(text.split("\n\n")):
        return _from_markdown(text, name)
    return None


def speech_in_file(path: Path) -> Speech | None:
    """For JSON, subtitles and the page, which may be far longer than other texts."""
    return _saved(path, str(path))


def _saved(source: Path | str, name: str) -> Speech | None:
    from ..transcripts import read_transcript

    try:
        if isinstance(source, Path):
            saved = read_transcript(source)
        else:
            saved = read_transcript(io.BufferedReader(io.BytesIO(source.encode())), name)
    except StreamersError:
        return None
    if not (saved.has_times and saved.chunks):
        return None
    return Speech(saved.chunks, tuple(each for group in saved.headings.values() for each in group))


def are_mostly_timed(paragraphs: list[str]) -> bool:
    """Notes in which a few paragraphs start as `Anna [05:01]` does are no transcript."""
    bare = (each.strip() for each in paragraphs)
    are_timed = [bool(_HEAD.match(each)) for each in bare if each and not each.startswith("#")]
    return 2 * sum(are_timed) > len(are_timed)


def _from_markdown(text: str, name: str) -> Speech | None:
    lines = text.split("\n")
    timed = [at for at, line in enumerate(lines) if _HEAD.match(line)]
    if not timed or len(timed) > 2 * (text.count("\n\n") + 1):  # a log has times too
        return None
    speech = _saved("\n".join(lines[timed[0] :]), name)
    return speech._replace(notes="\n".join(lines[: timed[0]])) if speech else None


def _from_word(lines: list[str]) -> Speech:
    """A speaker is named only where a turn starts, and no paragraph says when it ends."""
    notes: list[str] = []
    chunks: list[ChunkEnd] = []
    start, speaker = None, None
    for line in lines:
        if head := _HEAD.match(line):
            start, speaker = clock_seconds(head["time"]), head["speaker"] or speaker
            line = line[head.end() :]
        if start is None:
            notes.append(line)
        elif not _GAP_NOTE.fullmatch(line):
            end = round(start + len(line) / _CHARACTERS_A_SECOND, 2)
            chunks.append(ChunkEnd(start, end, f" {line.strip()}", speaker=speaker))
    for at, (chunk, following) in enumerate(pairwise(chunks)):
        if chunk.start < following.start < chunk.end:
            chunks[at] = replace(chunk, end=following.start)
    return Speech(chunks, notes="\n".join(notes))


def _from_timed_lines(text: str) -> Speech | None:
    """What `--timestamps` writes. With speakers, every line has a label."""
    chunks = []
    for line in filter(str.strip, text.split("\n")):
        found = _TIMED_LINE.fullmatch(line)
        if not found or "::" in found[1] + found[2]:
            return None
        chunks.append(ChunkEnd(clock_seconds(found[1]), clock_seconds(found[2]), found[3]))
    labels = [label for chunk in chunks if (label := _LABEL.fullmatch(chunk.text))]
    if len(labels) == len(chunks):
        pairs = zip(chunks, labels, strict=True)
        chunks = [replace(chunk, speaker=label[1], text=label[2]) for chunk, label in pairs]
    return Speech(chunks)


def _from_tsv(text: str) -> Speech | None:
    chunks = []
    for line in filter(str.strip, text.split("\n")[1:]):
        row = _TSV_ROW.fullmatch(line)
        if not row:
            return None
        start, end = int(row[1]) / 1000, int(row[2]) / 1000
        chunks.append(ChunkEnd(start, end, f" {row[4]}", speaker=row[3] or None))
    return Speech(chunks)


class Said:
    """What one transcript says, to tell what another file of the same recording adds to it."""

    def __init__(self, speech: Speech) -> None:
        self._speakers = {chunk.speaker for chunk in speech.chunks if chunk.speaker}
        names = "|".join(re.escape(name) for name in self._speakers)
        self._label = re.compile(rf"(?m)^({names}): ")  # as plain text starts a turn
        typed = [speech.notes, *(heading.text for heading in speech.headings)]
        said = [chunk.text for chunk in speech.chunks]
        self._letters = _NO_LETTER.sub("", "".join([*said, *typed]))

    def not_repeated(self, passages: Iterable[Passage]) -> Iterator[Passage]:
        """Those with other words or another speaker, as a correction or a translation has."""
        for passage in passages:
            letters = _NO_LETTER.sub("", self._label.sub("", passage.text))
            has_new_speaker = passage.speaker and passage.speaker not in self._speakers
            if has_new_speaker or letters not in self._letters:
                yield passage
