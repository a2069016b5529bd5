"""Tells a transcript from audio, by its name and by how it starts, and reads it."""

import io
import json
import os
import re
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Literal

from .. import Scores, StreamersError, TranscriptionRequest, Word
from ..events import ChunkEnd, Gap, Start
from ..text_files import text_blocks
from .alignment import retimed
from .markdown import read_markdown
from .saved import SavedTranscript, sharing_time, split_words
from .subtitles import read_subtitles

_MAX_TIME = 1e9
_SAME_SECONDS = 0.1  # a segment whose times are this close to its words' was not moved
_SEEKS_A_SECOND = 100  # the unit of a segment's `seek`
_SCORE_NAMES = [each.name for each in fields(Scores)]

_Object = dict[str, Any]

_Format = Literal["json", "subtitles", "markdown"]

_MAX_CHARACTERS = 200_000_000
_HEAD_BYTES = 512
_EXTENSIONS: dict[str, _Format] = {
    ".json": "json",
    ".jsonl": "json",
    ".srt": "subtitles",
    ".vtt": "subtitles",
    ".md": "markdown",
    ".markdown": "markdown",
}
_WRITTEN_ONLY = (".docx", ".html")
_OPENINGS: dict[_Format, re.Pattern[str]] = {
    "json": re.compile(r'\s*\{\s*"'),
    "subtitles": re.compile(r"\s*(WEBVTT\s|(\d+\s+)?\d+:\d\d[\d:.,]* *-->)"),
    "markdown": re.compile(r"\s*(#.*\s+)?(\*\*.+\*\*:? *)?(\[\d+:\d\d|[*_]\[speech not)"),
}
_ADVICE: dict[_Format, str] = {
    "json": "Give what -f json or -f jsonl wrote.",
    "subtitles": "A cue starts with a line such as 00:01:02,500 --> 00:01:04,000.",
    "markdown": "A paragraph starts as -f md writes it: **Anna** [05:01]",
}


def read_json(text: str, name: str) -> SavedTranscript:
    """Raises ValueError with what is wrong."""
    text = text.strip()
    try:
        first, end = json.JSONDecoder().raw_decode(text)
        if "segments" in first and end == len(text):
            saved = _from_document(first, name)
        else:
            saved = _from_events(_json_lines(text))
    except KeyError as error:
        raise ValueError(f"it lacks {error}") from None
    except (TypeError, AttributeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    saved.chunks.sort(key=lambda chunk: chunk.start)
    return saved


def _from_document(document: _Object, name: str) -> SavedTranscript:
    start = Start("", file=name, language=_language(document.get("language")))
    saved = SavedTranscript(start, gaps=_gaps(document.get("gaps") or []))
    for segment in document["segments"]:
        chunk = replace(
            _chunk(segment, saved),
            chunk_tokens=tuple(segment.get("tokens", ())),
            scores=Scores(**{key: segment[key] for key in _SCORE_NAMES if key in segment}),
            offset=segment.get("seek", 0) / _SEEKS_A_SECOND,
        )
        saved.chunks.append(chunk)
    return saved


def _json_lines(text: str) -> list[_Object]:
    objects = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            objects.append(json.loads(line))
        except json.JSONDecodeError as error:
            raise ValueError(f"{error.msg}: line {number} column {error.colno}") from None
    return objects


def _from_events(events: list[_Object]) -> SavedTranscript:
    starts = [event for event in events if event["type"] == "start" and "file" in event]
    if len(starts) != 1:
        raise ValueError(f"it has the events of {len(starts)} recordings, not of one")
    start = Start(
        starts[0].get("model", ""),
        file=_text(starts[0]["file"]),
        language=_language(starts[0].get("language")),
        duration=starts[0].get("duration"),
    )
    saved = SavedTranscript(start, gaps=_gaps([each for each in events if each["type"] == "gap"]))
    for event in events:
        if event["type"] == "chunk_end":
            saved.chunks.append(_chunk(event, saved))
    if events[-1].get("finish_reason") != "stop":
        saved.doubts.append("the run that wrote it did not finish")
    return saved


def _chunk(segment: _Object, saved: SavedTranscript) -> ChunkEnd:
    """Read a segment. Its own text, times and speaker count, and its words only share the time."""
    start, end = _time(segment["start"]), _time(segment["end"])
    text = _text(segment["text"])
    if end < start:
        raise ValueError(f"the segment at {start} s ends before it starts")
    speaker = " ".join(_text(segment.get("speaker") or "").split()) or None
    words = [_word(each, speaker) for each in segment.get("words") or ()]
    if not words:
        words = [
            replace(word, speaker=speaker) for word in sharing_time(split_words(text), start, end)
        ]
    elif "".join(word.word for word in words) != text:
        saved.doubts.append(f"at {start} s the text differs from its words, and is used")
        words = retimed(text, words)
    language = _language(segment.get("language", saved.start.language))
    words = _stretched(words, start, end)
    return ChunkEnd(start, end, text, tuple(words), speaker=speaker, language=language)


def _word(word: _Object, speaker: str | None) -> Word:
    text, start, end = _text(word["word"]), _time(word["start"]), _time(word["end"])
    probability = word.get("probability")
    return Word(
        text, start, end, probability if isinstance(probability, int | float) else 1.0, speaker
    )


def _gaps(objects: list[_Object]) -> list[Gap]:
    gaps = [Gap(_time(each["start"]), _time(each["end"])) for each in objects]
    return sorted(gaps, key=lambda gap: gap.start)


def _stretched(words: list[Word], start: float, end: float) -> list[Word]:
    """The words, moved to fill their segment if its times have been changed."""
    if not words or max(abs(words[0].start - start), abs(words[-1].end - end)) < _SAME_SECONDS:
        return words
    old_start = words[0].start
    scale = (end - start) / max(0.01, words[-1].end - old_start)

    def moved(seconds: float) -> float:
        return start + (seconds - old_start) * scale

    return [replace(word, start=moved(word.start), end=moved(word.end)) for word in words]


def _time(value: object) -> float:
    if isinstance(value, bool) or not (isinstance(value, int | float) and 0 <= value < _MAX_TIME):
        raise ValueError(f"{value!r:.30} is not a time in seconds")
    return float(value)


def _language(value: object) -> str | None:
    return None if value is None else _text(value)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{json.dumps(value):.30} is not text")
    return value


_READERS: dict[_Format, Callable[[str, str], SavedTranscript]] = {
    "json": read_json,
    "subtitles": read_subtitles,
    "markdown": read_markdown,
}


def is_transcript(request: TranscriptionRequest) -> bool:
    """Whether the request's input is a transcript and not audio."""
    audio = request.audio
    # Raw samples may start with any bytes, and a live stream is not waited for.
    expects_audio = bool(request.live or request.pcm_rate)
    if isinstance(audio, io.BufferedReader):
        return not expects_audio and _opens_as_transcript(_peek(audio))
    if audio is None:
        return False
    path = Path(str(audio))
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            opens_as_one = _opens_as_transcript(file.read(_HEAD_BYTES))
    except OSError:  # reading it as audio will explain this
        return False
    is_named_as_one = path.suffix.lower() in (*_EXTENSIONS, *_WRITTEN_ONLY)
    if expects_audio:
        return is_named_as_one and opens_as_one
    return is_named_as_one or opens_as_one


def read_transcript(request: TranscriptionRequest) -> SavedTranscript:
    """Read the request's input, in the format that it starts as, or else that its name says."""
    name = request.label
    suffix = Path(name).suffix.lower()
    if suffix in _WRITTEN_ONLY:
        raise StreamersError(
            f"can't read {name}: streamgen only writes {suffix} files.\n"
            "Correct the transcript in md, srt, vtt or json, and export that again."
        )
    text = _read_text(request)
    format = _format_of(text[:_HEAD_BYTES]) or _EXTENSIONS.get(suffix)
    if format is None:
        raise StreamersError(
            f"{name} is not a transcript. Give one in json, jsonl, srt, vtt or md."
        )
    try:
        return _READERS[format](text, name)
    except ValueError as error:
        raise StreamersError(
            f"can't read {name} as a transcript: {error}.\n{_ADVICE[format]}"
        ) from None


def _opens_as_transcript(head: bytes) -> bool:
    return _format_of(head.decode(json.detect_encoding(head), "replace")) is not None


def _format_of(head: str) -> _Format | None:
    return next((format for format, opening in _OPENINGS.items() if opening.match(head)), None)


def _peek(file: io.BufferedReader) -> bytes:
    """The first bytes. A file is left where it was, also for another process that is handed it."""
    if not file.seekable():
        return file.peek(_HEAD_BYTES)[:_HEAD_BYTES]
    position = file.tell()
    head = os.read(file.fileno(), _HEAD_BYTES)
    os.lseek(file.fileno(), position, os.SEEK_SET)
    return head


def _read_text(request: TranscriptionRequest) -> str:
    audio, name = request.audio, request.label
    blocks = []
    length = 0
    with audio if isinstance(audio, io.BufferedReader) else Path(str(audio)).open("rb") as file:
        for block in text_blocks(file):
            if "\0" in block:
                raise StreamersError(
                    f"{name} is not a transcript: it has NUL characters, as binary files and "
                    "UTF-16 without a mark do.\n"
                    "Give one in json, jsonl, srt, vtt or md, saved as UTF-8."
                )
            blocks.append(block)
            length += len(block)
            if length > _MAX_CHARACTERS:
                raise StreamersError(f"{name} is over the limit of {_MAX_CHARACTERS:,} characters.")
    text = "".join(blocks)
    try:
        text.encode()  # a bad byte was read as a surrogate, which fails here
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise StreamersError(
            f"can't read {name} as a transcript: it is not UTF-8, at line {line}. Save it as UTF-8."
        ) from None
    return text
