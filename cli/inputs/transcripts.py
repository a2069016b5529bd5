"""Our own `json` or `jsonl` transcript, which someone may have corrected."""

import io
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from streamers import Scores, StreamersError, TranscriptionRequest, Word
from streamers.events import ChunkEnd, Start

from .text import text_blocks

_MAX_CHARACTERS = 200_000_000
_SAME_SECONDS = 0.1
_OPENS_JSON = re.compile(rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*\{[\s\0]*\"")


def is_transcript(request: TranscriptionRequest) -> bool:
    audio = request.audio
    if request.live or request.pcm_rate or audio is None:
        return False
    if isinstance(audio, io.BufferedReader):
        head = os.pread(audio.fileno(), 64, audio.tell()) if audio.seekable() else audio.peek(64)
        return bool(_OPENS_JSON.match(head))
    with suppress(OSError):  # which reading it as audio explains
        if (path := Path(str(audio))).is_file():
            with path.open("rb") as file:
                return path.suffix.lower() in (".json", ".jsonl") or bool(
                    _OPENS_JSON.match(file.read(64))
                )
    return False


@dataclass
class Saved:
    """The text is there up to three times. A segment's own counts, and its words give the times."""

    start: Start
    chunks: list[ChunkEnd] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def add(self, fields: dict[str, Any], **more: Any) -> None:
        start, end, text = _time(fields["start"]), _time(fields["end"]), _text(fields["text"])
        if end < start:
            raise ValueError(f"the segment at {start} s ends before it starts")
        words = [
            Word(_text(w["word"]), _time(w["start"]), _time(w["end"]), w.get("probability", 1.0))
            for w in fields.get("words") or ()
        ]
        if "".join(word.word for word in words) != text:
            if words:
                self.doubts.append(f"at {start} s the text differs from its words, and is used")
            words = _retimed(text, words or [Word(text, start, end, 1.0)])
        speaker = " ".join(_text(fields.get("speaker") or "").split()) or None
        timed = tuple(replace(word, speaker=speaker) for word in _within(words, start, end))
        more |= {"speaker": speaker, "language": fields.get("language", self.start.language)}
        self.chunks.append(ChunkEnd(start, end, text, timed, **more))


def read_transcript(request: TranscriptionRequest) -> Saved:
    audio, text = request.audio, ""
    with audio if isinstance(audio, io.BufferedReader) else Path(str(audio)).open("rb") as file:
        for block in text_blocks(file):
            if len(text := text + block) > _MAX_CHARACTERS:
                raise StreamersError(
                    f"{request.label} is over the limit of {_MAX_CHARACTERS:,} characters."
                )
    try:
        text.encode()
        first, end = json.JSONDecoder().raw_decode(text := text.strip())
        if "segments" in first and end == len(text):
            return _from_whole(first, request.label)
        return _from_events(_objects(text))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        reason = "it is not UTF-8" if isinstance(error, UnicodeError) else reason
        raise StreamersError(
            f"can't read {request.label} as a transcript: {reason}.\n"
            "Give what -f json or -f jsonl wrote."
        ) from None


def _from_whole(whole: dict[str, Any], name: str) -> Saved:
    saved = Saved(Start("", file=name, language=whole.get("language")))
    for each in whole["segments"]:
        scores = Scores(**{key: each[key] for key in vars(Scores()) if key in each})
        ids, offset = tuple(each.get("tokens", ())), each.get("seek", 0) / 100
        saved.add(each, chunk_tokens=ids, scores=scores, offset=offset)
    return saved


def _objects(text: str) -> list[dict[str, Any]]:
    objects = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            objects += [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            raise ValueError(f"{error.msg}: line {number} column {error.colno}") from None
    return objects


def _from_events(events: list[dict[str, Any]]) -> Saved:
    starts = [each for each in events if each["type"] == "start" and "file" in each]
    if len(starts) != 1:
        raise ValueError(f"it has the events of {len(starts)} recordings, not of one")
    known = {key: starts[0].get(key) for key in ("file", "language", "duration")}
    saved = Saved(Start(starts[0].get("model", ""), **known))
    for event in events:
        if event["type"] == "chunk_end":
            saved.add(event)
    if events[-1].get("finish_reason") != "stop":
        saved.doubts.append("the run that wrote it did not finish")
    return saved


def _within(words: list[Word], start: float, end: float) -> list[Word]:
    """Stretched to a segment whose times have been changed."""
    if not words or max(abs(words[0].start - start), abs(words[-1].end - end)) < _SAME_SECONDS:
        return words
    first, pace = words[0].start, (end - start) / max(0.01, words[-1].end - words[0].start)
    return [
        replace(w, start=start + (w.start - first) * pace, end=start + (w.end - first) * pace)
        for w in words
    ]


def _retimed(text: str, old: list[Word]) -> list[Word]:
    """Words that stayed keep their times. The others share those of what they replace."""
    new, words = re.findall(r"\s*\S+", text), []
    matcher = SequenceMatcher(
        None, [word.word.strip() for word in old], [each.strip() for each in new]
    )
    for kind, low, high, first, last in matcher.get_opcodes():
        if kind == "equal":
            words += [
                replace(a, word=b) for a, b in zip(old[low:high], new[first:last], strict=True)
            ]
            continue
        time = old[low].start if low < len(old) else old[-1].end
        pace = (old[high - 1].end - time if high > low else 0) / max(
            1, sum(map(len, new[first:last]))
        )
        for each in new[first:last]:
            words.append(Word(each, round(time, 2), round(time := time + pace * len(each), 2), 1.0))
    return words


def _time(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value < 1e9:
        raise ValueError(f"{value!r:.30} is not a time in seconds")
    return float(value)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{json.dumps(value):.30} is not text")
    return value
