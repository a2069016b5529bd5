"""Our own `json` or `jsonl` transcript, which someone may have corrected."""

import io
import json
import os
import re
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from streamers import Scores, StreamersError, TranscriptionRequest, Word
from streamers.events import ChunkEnd, Start

from .text import text_blocks

_MAX_CHARACTERS = 200_000_000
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


def read_transcript(request: TranscriptionRequest) -> tuple[Start, list[ChunkEnd]]:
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
        return _from_events(
            [json.loads(line) for line in text.split("\n") if line.strip()], request.label
        )
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        reason = "it is not UTF-8" if isinstance(error, UnicodeError) else reason
        raise StreamersError(
            f"can't read {request.label} as a transcript: {reason}.\n"
            "Give what -f json or -f jsonl wrote."
        ) from None


def _from_whole(whole: dict[str, Any], name: str) -> tuple[Start, list[ChunkEnd]]:
    first, chunks = str(whole.get("text", "")), []
    for each in whole["segments"]:
        scores = Scores(**{key: each[key] for key in vars(Scores()) if key in each})
        chunk = _chunk(
            {"language": whole.get("language")} | each,
            each["text"] if each["text"] in first else "",
        )
        chunks.append(
            replace(
                chunk,
                chunk_tokens=tuple(each.get("tokens", ())),
                scores=scores,
                offset=each.get("seek", 0) / 100,
            )
        )
    return Start("", file=name, language=whole.get("language")), chunks


def _from_events(events: list[dict[str, Any]], name: str) -> tuple[Start, list[ChunkEnd]]:
    starts = [each for each in events if each["type"] == "start" and "file" in each]
    if len(starts) != 1:
        raise ValueError(f"it has the events of {len(starts)} recordings, not of one")
    chunks, streamed = [], ""
    for event in events:
        if event["type"] == "text":
            streamed += event["text"]
        elif event["type"] == "chunk_end":
            chunks.append(_chunk(event, streamed))
            streamed = ""
    known = {key: starts[0].get(key) for key in ("file", "language", "duration")}
    return Start(starts[0].get("model", ""), **known), chunks


def _chunk(fields: dict[str, Any], witness: str) -> ChunkEnd:
    """The text is there up to three times. The copy that differs is the correction."""
    start, end, text = _time(fields["start"]), _time(fields["end"]), fields["text"]
    words = [
        Word(each["word"], _time(each["start"]), _time(each["end"]), each.get("probability", 1.0))
        for each in fields.get("words") or ()
    ]
    spoken = "".join(word.word for word in words)
    if words and witness == text:
        text = spoken
    elif words and spoken == text and witness.strip():
        text = witness
    speaker = " ".join(fields["speaker"].split()) if fields.get("speaker") else None
    timed = (
        _retimed(text, words or [Word(text, start, max(start, end), 1.0)])
        if text != spoken
        else words
    )
    timed = [replace(word, speaker=speaker) for word in timed]
    return ChunkEnd(
        start, end, text, tuple(timed), speaker=speaker, language=fields.get("language")
    )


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
