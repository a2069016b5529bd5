"""Tells a transcript from audio, by its name and by how it starts, and reads it."""

import io
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, Literal, cast

from .. import StreamersError
from ..text_files import text_blocks
from .json_files import read_json
from .markdown import read_markdown
from .page import read_page, read_page_archive
from .saved import SavedTranscript
from .subtitles import read_subtitles

_Format = Literal["json", "subtitles", "markdown", "page", "page archive"]

_MAX_CHARACTERS = 200_000_000
_HEAD_BYTES = 512
_EXTENSIONS: dict[str, _Format] = {
    ".json": "json",
    ".jsonl": "json",
    ".srt": "subtitles",
    ".vtt": "subtitles",
    ".md": "markdown",
    ".markdown": "markdown",
    ".html": "page",
    ".htm": "page",
    ".mhtml": "page archive",
}
_WRITTEN_ONLY = (".docx",)
_OPENINGS: dict[_Format, re.Pattern[str]] = {
    "json": re.compile(r'\s*\{\s*"'),
    "subtitles": re.compile(r"\s*(WEBVTT\s|(\d+\s+)?\d+:\d\d[\d:.,]* *-->)"),
    "markdown": re.compile(r"\s*(#.*\n\s*)*(\*\*.+\*\*:? *)?(\[\d+:\d\d|[*_]\[speech not)"),
    "page": re.compile(r"\s*<(!DOCTYPE html|html)\b", re.I),
    "page archive": re.compile(r"From: <Saved by "),
}
_ADVICE: dict[_Format, str] = {
    "json": "Give what -f json or -f jsonl wrote.",
    "subtitles": "A cue starts with a line such as 00:01:02,500 --> 00:01:04,000.",
    "markdown": "A paragraph starts as -f md writes it: **Anna** [05:01]",
    "page": "Give what -f html wrote. For a page from a later version, upgrade streamgen.",
    "page archive": "Give a page that -f html wrote.",
}

_READERS: dict[_Format, Callable[[str, str], SavedTranscript]] = {
    "json": read_json,
    "subtitles": read_subtitles,
    "markdown": read_markdown,
    "page": read_page,
    "page archive": read_page_archive,
}


def is_transcript(source: object, expects_audio: bool = False) -> bool:
    """Whether `source`, a path or an open binary file, is a transcript and not audio.

    Raw samples may start with any bytes, and a live stream is not waited for. So a caller that
    `expects_audio` is only told of a file that is both named as a transcript and starts as one.
    """
    if isinstance(source, io.BufferedReader):
        return not expects_audio and _opens_as_transcript(_peek(source))
    if not isinstance(source, str | os.PathLike):
        return False
    path = Path(source)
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


def read_transcript(
    source: str | os.PathLike[str] | BinaryIO, name: str = "the transcript"
) -> SavedTranscript:
    """Read a transcript in the format that it starts as, or else that its name says.

    `source` is a path, or a file that `open(path, "rb")` gave, which messages call `name`.
    """
    if isinstance(source, str | os.PathLike):
        with Path(source).open("rb") as file:
            return read_transcript(file, os.fspath(source))
    suffix = Path(name).suffix.lower()
    if suffix in _WRITTEN_ONLY:
        raise StreamersError(
            f"can't read {name}: streamgen only writes {suffix} files.\n"
            "Correct the transcript in md, html, srt, vtt or json, and export that again."
        )
    text = _read_text(cast(io.BufferedReader, source), name)
    format = _format_of(text[:_HEAD_BYTES]) or _EXTENSIONS.get(suffix)
    if format is None:
        raise StreamersError(
            f"{name} is not a transcript. Give one in json, jsonl, srt, vtt, md or html."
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


def _read_text(file: io.BufferedReader, name: str) -> str:
    """A transcript with each word's times may be far longer than other texts."""
    blocks = []
    length = 0
    for block in text_blocks(file):
        if "\0" in block:
            raise StreamersError(
                f"{name} is not a transcript: it has NUL characters, as binary files do.\n"
                "Give one in json, jsonl, srt, vtt, md or html, saved as UTF-8."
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
