"""Reads text from stdin and from files, whole or line by line."""

import codecs
import io
import json
import os
import re
import select
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

from . import StreamersError

STDIN = 0
MAX_CHARACTERS = 8_000_000
_BLOCK_BYTES = 1 << 18
_LF = re.compile(r"\n")
_LONE_CR = re.compile(r"\r(?=[^\n])")
_ANY_END = re.compile(r"\n|\r(?=[^\n])")
_FIRST_END_IS_CR = re.compile(r"[^\r\n]*\r+[^\r\n]")
Warn = Callable[[str], None]


def open_stdin() -> io.BufferedReader:
    return open(STDIN, "rb", closefd=False)  # unlike FileIO, it reads a Windows console as UTF-8


def read_file(path: Path) -> str:
    with path.open("rb") as file:
        return _read(file, str(path))


def lines_of(blocks: Iterable[str], first_end_decides: bool = False) -> Iterator[str]:
    """The lines of a text, with their ends. One past the limit comes cut, but still too long.

    A lone CR ends lines only in a text that was saved that way, as old Macs did. That is one with
    no LF within the limit of a line or, if the `first_end_decides`, one whose first line has it.
    """
    blocks = iter(blocks)
    start = ""
    for block in blocks:
        start += block
        has_lone_cr = first_end_decides and _LONE_CR.search(start)
        if "\n" in block or has_lone_cr or len(start) > MAX_CHARACTERS:
            break
    if first_end_decides:
        ends_at_cr = bool(_FIRST_END_IS_CR.match(start))
    else:
        ends_at_cr = "\n" not in start and "\r" in start
    return _split(chain([start], blocks), _ANY_END if ends_at_cr else _LF)


def _split(blocks: Iterable[str], line_end: re.Pattern[str]) -> Iterator[str]:
    held = ""
    for block in blocks:
        if held.endswith("\r"):  # only this block can tell whether an LF follows it
            held, block = held[:-1], "\r" + block
        start = 0
        for end in line_end.finditer(block):
            yield held + block[start : end.end()]
            held, start = "", end.end()
        if len(held) <= MAX_CHARACTERS:
            held += block[start:]
        elif block.endswith("\r"):
            held += "\r"
    if held:
        yield held


def text_blocks(file: io.BufferedReader, exact: bool = False, guess: bool = False) -> Iterator[str]:
    """Decode a file as it arrives. Lines end in LF, unless the text must be `exact`.

    UTF-16 needs its byte order mark, unless we may `guess`, which is safe for text that is known
    to be ASCII.
    """
    data = first_bytes(file)
    encoding = json.detect_encoding(data)
    if encoding.endswith(("-le", "-be")) and not guess:
        encoding = "utf-8"
    yield from decoded_blocks(data, file, encoding, exact)


def first_bytes(file: io.BufferedReader) -> bytes:
    """A file's first block, with the whole of any byte order mark."""
    data = file.read1(_BLOCK_BYTES)
    while data[:1] >= b"\xef" and len(data) < 4 and (more := file.read1(4)):
        data += more
    return data


def decoded_blocks(
    data: bytes, file: io.BufferedReader, encoding: str, exact: bool
) -> Iterator[str]:
    """The text of `data` and of the rest of its file. A bad byte becomes a surrogate.

    This is the only place where bytes become text.
    """
    decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
    decode = decoder.decode if exact else io.IncrementalNewlineDecoder(decoder, True).decode
    try:
        while data:
            yield decode(data, False)
            data = file.read1(_BLOCK_BYTES)
        yield decode(b"", True)
    except UnicodeDecodeError as error:
        name = file.name if isinstance(getattr(file, "name", 0), str) else "the text"
        raise StreamersError(
            f"{name} is damaged {encoding.upper()}: {error.reason}. Save it as UTF-8."
        ) from None


def _read(file: io.BufferedReader, name: str) -> str:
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
