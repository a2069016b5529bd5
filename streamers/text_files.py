"""Turns the bytes of files and pipes into text, and text into the bytes of a descriptor."""

import codecs
import io
import json
import os
import re
import select
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from .errors import StreamersError

STDIN = 0
MAX_CHARACTERS = 8_000_000
_BLOCK_BYTES = 1 << 18
# PNG, JPEG, GIF, TIFF, WebP, BMP, HEIC and AVIF
_PICTURE = re.compile(
    rb"(?s)\x89PNG|\xff\xd8\xff|GIF8[79]a.{0,800}\0|II\*\0|MM\0\*|RIFF....WEBP|BM....\0\0\0\0"
    rb"|\0...ftyp(hei[cx]|hev[cx]|m[is]f1|avi[fs])"
)
Warn = Callable[[str], None]


def open_stdin() -> io.BufferedReader:
    return open(STDIN, "rb", closefd=False)  # unlike FileIO, it reads a Windows console as UTF-8


def text_blocks(
    file: io.BufferedReader, exact: bool = False, encoding: str | None = None
) -> Iterator[str]:
    """Decode a file as it arrives. This is the only place where bytes become text.

    Lines end in LF, unless the text must be `exact`. No block ends within a CRLF. A bad byte
    becomes a surrogate, which `checked` finds.
    """
    encoding = encoding or encoding_of(file)
    characters = codecs.getincrementaldecoder(encoding)("surrogateescape")
    decoder = io.IncrementalNewlineDecoder(characters, translate=not exact)
    try:
        while data := file.read1(_BLOCK_BYTES):
            yield decoder.decode(data)
        yield decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        name = file.name if isinstance(getattr(file, "name", 0), str) else "the text"
        raise StreamersError(
            f"{name} is damaged {encoding.upper()}: {error.reason}. Save it as UTF-8."
        ) from None


def encoding_of(file: io.BufferedReader) -> str:
    """UTF-8, or the encoding that the file's next bytes show. It takes none of them."""
    return json.detect_encoding(file.peek(4))


def starts_a_picture(head: bytes) -> bool:
    return bool(_PICTURE.match(head))


def lines_of(blocks: Iterable[str]) -> Iterator[str]:
    """The lines of `text_blocks`, with their ends. One past the limit is cut, yet too long."""
    line = ""
    for block in blocks:
        for part in io.StringIO(block, newline=""):
            if len(line) <= MAX_CHARACTERS:
                line += part
            if part.endswith(("\n", "\r")):
                yield line
                line = ""
    if line:
        yield line


def read_file(path: Path) -> str:
    with path.open("rb") as file:
        return read_text(file, str(path))


def read_text(file: io.BufferedReader, name: str) -> str:
    """All the text of an open file, `checked`. Errors call it `name`."""
    text = ""
    for block in text_blocks(file):
        text += block
        if len(text) > MAX_CHARACTERS:
            break
    return checked(text, name)


def checked(
    text: str, name: str, encoding: str = "UTF-8", advice: str = "Save it as plain UTF-8."
) -> str:
    """The text, if it has no bad byte and is within the limit. Errors call it `name`."""
    if len(text) > MAX_CHARACTERS:
        raise StreamersError(
            f"{name} is over the limit of {MAX_CHARACTERS:,} characters. Cut it up."
        )
    if "\0" in text:
        raise StreamersError(
            f"{name} has NUL characters: it is binary, or UTF-16 without a mark. Save it as UTF-8."
        )
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise StreamersError(
            f"{name} is not {encoding} text, at character {error.start}. {advice}"
        ) from None
    return text


def write_all(descriptor: int, text: str | bytes) -> None:
    """Write all of `text`, and wait for the reader if need be."""
    data = memoryview(text.encode(errors="backslashreplace") if isinstance(text, str) else text)
    while data:
        try:
            data = data[_write_some(descriptor, data) :]
        except BlockingIOError:  # a parent, often Node.js, left the pipe non-blocking
            select.select([], [descriptor], [])


def _write_some(descriptor: int, data: memoryview) -> int:
    if sys.platform == "win32" and os.isatty(descriptor):
        # The console would read the bytes in its code page. Python's file for it takes UTF-8.
        with open(descriptor, "wb", buffering=0, closefd=False) as console:
            return console.write(data)
    return os.write(descriptor, data)
