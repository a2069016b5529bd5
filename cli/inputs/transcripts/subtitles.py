"""Reads SRT and WebVTT as a transcript, with a chunk for each cue."""

import io
from dataclasses import replace
from itertools import groupby

from streamers.events import ChunkEnd, Start

from .cues import CueReader, Times, WrittenCue
from .repeats import TimedText, without_highlights, without_rolling
from .saved import SavedTranscript, chunk_of
from .turns import Turn, labelled_speakers, turns_of
from .words import clock_seconds, join_lines, sharing_time, split_words


def read_subtitles(text: str, name: str) -> SavedTranscript:
    """Raises ValueError with what is wrong."""
    reader = CueReader(io.StringIO(text))
    format = reader.format
    cues = without_rolling(without_highlights(_timed(list(reader)), format), format)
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


def _timed(written: list[WrittenCue]) -> list[TimedText]:
    """Whole cues, in order of time."""
    cues = []
    for times, parts in groupby(written, key=lambda cue: cue.times):
        start, end = _seconds(times.start, times), _seconds(times.end, times)
        if end < start:
            raise ValueError(f"the cue on line {times.line} ends before it starts")
        cues.append(TimedText(start, end, "\n".join(part.text for part in parts)))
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
