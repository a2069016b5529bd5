"""Reads SRT and WebVTT as a transcript, with a chunk for each cue."""

import io
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

from ..clocks import clock_seconds
from ..events import ChunkEnd, Start
from .cues import CueReader, Format, Times, WrittenCue
from .saved import SavedTranscript
from .turns import Turn, labelled_speakers, plain_lines, turns_of
from .words import chunk_of, join_lines, sharing_time, split_words

_FLASH_SECONDS = 0.05  # a cue that is too brief to be read only moves the lines up
_LONGEST_BREAK_SECONDS = 0.5  # between two cues that roll


class _TimedCue(NamedTuple):
    """A cue's times in seconds, and its text with any markup."""

    start: float
    end: float
    text: str


def read_subtitles(text: str, name: str) -> SavedTranscript:
    """Raises ValueError with what is wrong."""
    reader = CueReader(io.StringIO(text))
    format = reader.format
    cues = _without_rolling(_without_highlights(_timed(list(reader)), format), format)
    speakers = labelled_speakers((cue.text for cue in cues), format)
    saved = SavedTranscript(Start("", file=name))
    speaker = None
    for cue in cues:
        said = _by_speaker(turns_of(cue.text, format, speakers))
        shares = sharing_time([" ".join(lines) for _, lines in said], cue.start, cue.end)
        for (named, lines), share in zip(said, shares, strict=True):
            speaker = named or speaker  # a label may be given only where it changes
            if lines:
                saved.chunks.append(_chunk(lines, share.start, share.end, speaker))
    return saved


def _timed(written: list[WrittenCue]) -> list[_TimedCue]:
    """Whole cues, in order of time."""
    cues = []
    for times, parts in groupby(written, key=lambda cue: cue.times):
        start, end = _seconds(times.start, times), _seconds(times.end, times)
        if end < start:
            raise ValueError(f"the cue on line {times.line} ends before it starts")
        cues.append(_TimedCue(start, end, "\n".join(part.text for part in parts)))
    return sorted(cues, key=lambda cue: cue.start)


def _seconds(time: str, times: Times) -> float:
    if time.count(":") == 3:
        whole, _, fraction = time.rpartition(":")
        if len(fraction) != 3:
            raise ValueError(f"{time} on line {times.line} counts frames, whose rate is not known")
        time = f"{whole}.{fraction}"
    return round(clock_seconds(time), 3)


def _by_speaker(turns: list[Turn]) -> list[tuple[str | None, list[str]]]:
    """The lines of each speaker that is named. A dash without a name stays in the text."""
    said: list[tuple[str | None, list[str]]] = []
    for turn in turns:
        if turn.speaker or not said:
            said.append((turn.speaker, []))
        lines = list(turn.lines)
        if lines and not turn.is_named_by_label:
            lines[0] = turn.label + lines[0]
        said[-1][1].extend(lines)
    return said


def _chunk(lines: list[str], start: float, end: float, speaker: str | None) -> ChunkEnd:
    words = sharing_time(split_words(join_lines(lines)), start, end)
    return replace(chunk_of(words, speaker), lines=tuple(lines))


def _without_highlights(cues: list[_TimedCue], format: Format) -> list[_TimedCue]:
    """Make one cue again of the copies that underline one word after another."""
    joined: list[_TimedCue] = []
    last_underlined = -1
    for cue in cues:
        before, tag, _ = cue.text.partition("<u>")
        underlined = len("".join(plain_lines(before, format))) if tag else -1
        # Each copy underlines a later word, or none. Otherwise the same thing is said again.
        goes_on = underlined > last_underlined or (not tag and last_underlined >= 0)
        if joined and goes_on and _is_copy(cue, joined[-1], format):
            joined[-1] = joined[-1]._replace(end=cue.end)
            last_underlined = max(last_underlined, underlined)
        else:
            joined.append(cue)
            last_underlined = underlined
    return joined


def _is_copy(cue: _TimedCue, before: _TimedCue, format: Format) -> bool:
    is_same = plain_lines(cue.text, format) == plain_lines(before.text, format)
    return is_same and cue.start == before.end


def _without_rolling(cues: list[_TimedCue], format: Format) -> list[_TimedCue]:
    """Leave each cue only its new text, if most cues start with the last lines of the one before.

    Where only a few do, someone has said the same thing twice.
    """
    cues = [cue for cue in cues if cue.text.strip()]
    unrolled = cues[:1]
    grown = flashes = 0
    for before, cue in pairwise(cues):
        new = _new_text(before, cue, format)
        if new is None:
            unrolled.append(cue)
        elif new:
            grown += 1
            unrolled.append(cue._replace(text=new))
        else:
            flashes += cue.end - cue.start <= _FLASH_SECONDS
            unrolled[-1] = unrolled[-1]._replace(end=max(cue.end, unrolled[-1].end))
    rolls = (flashes > 0 or grown > 1) and 2 * (grown + flashes) >= len(cues) - 1
    return unrolled if rolls else cues


def _new_text(before: _TimedCue, cue: _TimedCue, format: Format) -> str | None:
    """What follows the lines that `cue` has from the one before. None if it has none."""
    if cue.start - before.end > _LONGEST_BREAK_SECONDS:
        return None
    shown = plain_lines(before.text, format)
    rows = [row.strip() for row in cue.text.split("\n") if plain_lines(row, format)]
    lines = plain_lines(cue.text, format)
    for count in range(min(len(shown), len(lines), 4), 0, -1):  # no screen rolls more rows
        if shown[-count:] == lines[:count]:
            return "\n".join(rows[count:])
        # Live captions may also grow by a word at a time.
        last = shown[-1] + " "
        if shown[-count:-1] == lines[: count - 1] and rows[count - 1].startswith(last):
            return "\n".join([rows[count - 1].removeprefix(last), *rows[count:]])
    return None
