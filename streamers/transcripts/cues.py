"""Reads the cues of SRT and WebVTT as they arrive, and keeps every character around their text.

A subtitle library would give the text too, but it numbers and lays out a file anew, and passes
over what it can't read.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal

Format = Literal["srt", "vtt"]

_MAX_BLOCK_CHARACTERS = 1_000_000
_MAX_LINES_WITHOUT_CUE = 10_000
_TIME = r"\d{1,4}(?::\d{1,3}){1,3}(?:[.,]\d{1,9})?"
_TIMES = re.compile(rf"(?P<start>{_TIME})\s*(?P<arrow>[-–—]*[>→])\s*(?P<end>{_TIME})(?!\S)")
_BROKEN_TIMES = re.compile(r"\S{0,20}\d:\S{0,20}\s*-->|-->\s*\d+:")
_TIMES_WITHOUT_ARROW = re.compile(r"\d+:\d\d:\d\d[\d.,]*[-–—=>→\s]+\d+:\d\d:\S+$(?<![.!?])")
_VTT_ASIDE = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")


@dataclass(frozen=True)
class Times:
    """A cue's times as they were written, and the number of their line."""

    start: str
    end: str
    line: int


@dataclass(frozen=True)
class WrittenCue:
    """A file is each cue's `before`, `text` and `after`, and then the reader's `tail`."""

    before: str
    """Its number and its times, and any notes or styles above them."""
    text: str
    after: str
    """The text's last line end, and the blank line."""
    times: Times
    """If a blank line cuts a cue's text, each part comes on its own, with the same times."""


@dataclass
class _Block:
    """Lines up to a blank one, or up to the next cue."""

    lines: list[str] = field(default_factory=list)
    times: Times | None = None
    text_start: int = 0


class CueReader:
    """Takes lines with their ends, and raises ValueError where they are not subtitles."""

    def __init__(self, lines: Iterable[str], format: Format = "srt") -> None:
        lines = iter(lines)
        head = []
        for line in lines:
            head.append(line)
            if _bare(line) or len(head) > _MAX_LINES_WITHOUT_CUE:
                break
        self._has_header = _bare("".join(head)).startswith("WEBVTT")
        self._lines = chain(head, lines)
        self.format: Format = "vtt" if self._has_header else format
        self.tail = ""
        """What follows the last cue. It is known only at the end."""

    def __iter__(self) -> Iterator[WrittenCue]:
        kept: list[str] = []  # lines that are no part of any text
        number: list[str] = []  # a number alone, which is the next cue's if times follow it
        times: Times | None = None
        next_number = ""
        for block in self._blocks():
            said = _bare("".join(block.lines))
            if block.times:
                times = block.times
                head = number + block.lines[: block.text_start]
                yield _cue(kept + head, block.lines[block.text_start :], times)
                name = _bare(head[0])
                next_number = str(int(name) + 1) if _is_number(name) else ""
                kept, number = [], []
                continue
            if times and number and said:
                yield _cue(kept, number, times)
                kept, number = [], []
            if number or (times and _is_number(said)):
                number += block.lines
            elif times and said and not self._is_aside(said):
                yield _cue(kept, block.lines, times)
                kept = []
            else:
                kept += block.lines
            if len(kept) + len(number) > _MAX_LINES_WITHOUT_CUE:
                raise ValueError(f"it has no cues in {_MAX_LINES_WITHOUT_CUE:,} lines")
        if times and number and _bare(number[0]) != next_number:  # else the file was cut off
            yield _cue(kept, number, times)
            kept, number = [], []
        self.tail = "".join(kept + number)
        if not times and _bare(self.tail) and not self._has_header:
            raise ValueError("it has no cues")

    def _blocks(self) -> Iterator[_Block]:
        block = _Block()
        size = 0
        for number, line in enumerate(self._lines, 1):
            if times := self._times(_bare(line), number, block):
                name = [block.lines.pop()] if self._ends_with_name(block) else []
                yield block
                block, size = _Block(name, times, len(name) + 1), 0
            block.lines.append(line)
            size += len(line)
            if size > _MAX_BLOCK_CHARACTERS:
                raise ValueError(f"it has no cues in {_MAX_BLOCK_CHARACTERS:,} characters")
            if not _bare(line) and not self._opens_with_empty_row(block):
                yield block
                block, size = _Block(), 0
        yield block

    def _times(self, line: str, number: int, block: _Block) -> Times | None:
        """The times on this line, which follows those of `block`, if it starts a cue."""
        may_be_speech = block.times is not None and not self._ends_with_name(block)
        if found := _TIMES.match(line):
            is_exact = not found["start"].replace(":", "").isdecimal()
            if is_exact or found["arrow"] == "-->" or not may_be_speech:
                return Times(found["start"], found["end"], number)
        is_broken = _BROKEN_TIMES.match(line) or (
            _TIMES_WITHOUT_ARROW.match(line) and not may_be_speech
        )
        if is_broken and not self._is_aside(_bare(block.lines[0]) if block.lines else ""):
            raise ValueError(f"line {number} has no two times that can be read: {line:.60}")
        return None

    def _ends_with_name(self, block: _Block) -> bool:
        """Whether its last line would be the number or the identifier of a cue that followed."""
        if len(block.lines) == block.text_start:
            return False
        return _is_number(_bare(block.lines[-1])) or (
            self.format == "vtt" and len(block.lines) == 1
        )

    def _opens_with_empty_row(self, block: _Block) -> bool:
        """In WebVTT a line with a space is text. Captions that roll start with one."""
        is_first_row = block.times is not None and len(block.lines) == block.text_start + 1
        return self.format == "vtt" and is_first_row and bool(block.lines[-1].strip("\r\n"))

    def _is_aside(self, text: str) -> bool:
        return self.format == "vtt" and bool(_VTT_ASIDE.match(text))


def _cue(before: list[str], lines: list[str], times: Times) -> WrittenCue:
    rest = "".join(lines)
    text = rest.rstrip()
    return WrittenCue("".join(before), text, rest[len(text) :], times)


def _bare(text: str) -> str:
    """Files that were joined have a byte order mark where each of them began."""
    return text.replace("\ufeff", "").strip()


def _is_number(text: str) -> bool:
    return text.isdecimal() and len(text) < 10
