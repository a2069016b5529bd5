"""Reads a transcript that `-f json` or `-f jsonl` wrote, and that someone may have edited."""

import json
from dataclasses import fields, replace
from typing import Any

from .. import Scores, Word
from ..events import ChunkEnd, Gap, Start
from ..formats.json_formats import SEEKS_A_SECOND
from .alignment import retimed
from .saved import SavedTranscript
from .words import sharing_time, split_words

_MAX_TIME = 1e9
_SAME_SECONDS = 0.1  # a segment whose times are this close to its words' was not moved
_SCORE_NAMES = [each.name for each in fields(Scores)]

_Object = dict[str, Any]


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
            offset=segment.get("seek", 0) / SEEKS_A_SECOND,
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
