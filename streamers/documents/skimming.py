"""Takes the bare words out of a recording's transcripts, to tell whether they are worth reading.

Their own readers time every word and work out who speaks, which for a year of recordings takes
minutes.
"""

import html
import json
import re
from itertools import groupby
from pathlib import Path

from ..errors import StreamersError
from ..text_files import Warn
from .reading import text_of
from .spoken import are_mostly_timed

_CUE_TIMES = re.compile(r"\n(?:\d+\n)?[\d:.,]++ *-->.*")
_TIMES = re.compile(r"\[[\d:.]++(?: --> [\d:.]++)?\]|\n\d++\t\d++\t")
_VOICE = re.compile(r"<v ([^<>]*)>")
_TAG = re.compile(r"<button>[\d:]+|</?[\w.][^<>]*>")
_WORD = re.compile(r"\w+")
_UNEXPECTED_CONTENT = (
    AttributeError, LookupError, OSError, RecursionError, StreamersError, TypeError, ValueError,
)  # fmt: skip


def skimmed(files: list[Path], warn: Warn) -> str | None:
    """The words of the first file, and any more that the others have. None if it is no transcript.

    A file that can't be skimmed is left to its reader, which will say what is wrong.
    """
    try:
        first = _words(files[0], warn, must_be_timed=True)
        others = [_words(file, warn) for file in files[1:]] if first else []
    except _UNEXPECTED_CONTENT:
        return None
    if not others:
        return first or None
    known = set(_WORD.findall(first))
    more = dict.fromkeys(word for word in _WORD.findall(" ".join(others)) if word not in known)
    return " ".join([first, *more])


def _words(file: Path, warn: Warn, must_be_timed: bool = False) -> str:
    suffix = file.suffix.lower()
    if must_be_timed and suffix in (".docx", ".txt", ".tsv"):  # which are quick to read
        return ""
    text = text_of(file, warn)
    if suffix == ".json":
        return _of_segments(json.loads(text)["segments"])
    if suffix == ".jsonl":
        lines = (line for line in text.split("\n") if '"chunk_end"' in line)
        return _of_segments([json.loads(line) for line in lines])
    if suffix in (".srt", ".vtt"):
        return _without_tags(_CUE_TIMES.sub("", f"\n{text}")).replace("\n", " ")
    if suffix in (".html", ".htm"):
        start = text.index("<main data-")
        return _without_tags(text[start : text.index("</main>", start)])
    if must_be_timed and not are_mostly_timed(text.split("\n\n")):
        return ""
    return _TIMES.sub(" ", text)


def _of_segments(segments: list[dict[str, str]]) -> str:
    turns = groupby(segments, key=lambda segment: segment.get("speaker") or "")
    return "\n\n".join(
        speaker + " " + "".join(each["text"] for each in turn) for speaker, turn in turns
    )


def _without_tags(text: str) -> str:
    return html.unescape(_TAG.sub("", _VOICE.sub(r"\1 ", text)))
