"""Text from stdin and from files."""

import codecs
import io
import json
import os
import re
import stat
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from streamers import StreamersError

STDIN = 0
MAX_CHARACTERS = 8_000_000
_PATIENCE_SECONDS = 10
_BLOCK_BYTES = 1 << 18
Warn = Callable[[str], None]


def stdin_has_data() -> bool:
    """False for a terminal, and for a stdin that was closed."""
    try:
        os.fstat(STDIN)
    except OSError:
        return False
    return not os.isatty(STDIN)


def open_stdin() -> io.BufferedReader:
    return io.BufferedReader(io.FileIO(STDIN, closefd=False))


def read_stdin(warn: Warn) -> str:
    file = open_stdin()
    message = (
        f"still waiting for stdin after {_PATIENCE_SECONDS} s. If none is meant, use --no-stdin."
    )
    timer = threading.Timer(_PATIENCE_SECONDS, warn, [message])
    timer.daemon = True
    timer.start()
    is_empty = not file.peek(1)
    timer.cancel()
    if is_empty and stat.S_IFMT(os.fstat(STDIN).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK):
        warn("the pipe on stdin was empty. The command before this one may have failed.")
    return _read(file, "stdin")


def read_file(path: Path) -> str:
    with path.open("rb") as file:
        return _read(file, str(path))


def read_lines() -> Iterator[str | StreamersError]:
    """Each line of stdin as it comes, or what is wrong with it."""
    for line in lines_of(text_blocks(open_stdin(), exact=True)):
        yield _line(line.removesuffix("\n").removesuffix("\r"))


def lines_of(blocks: Iterable[str]) -> Iterator[str]:
    """With their ends. A lone CR ends a line only in text that has no LF, as old Macs saved it."""
    line, fed = "", False
    for block in blocks:
        *whole, rest = block.split("\n")
        for end in whole:
            yield line + end + "\n"
            line, fed = "", True
        line += rest * (len(line) <= MAX_CHARACTERS)
    yield from filter(None, [line] if fed else re.split("(?<=\r)", line))


def text_blocks(file: io.BufferedReader, exact: bool = False, guess: bool = False) -> Iterator[str]:
    """The only place where bytes become text. A bad byte is a surrogate.

    Lines end in LF unless `exact`. UTF-16 needs its mark, unless the text is known to be ASCII.
    """
    data = file.read1(_BLOCK_BYTES)
    while data[:1] >= b"\xef" and len(data) < 4 and (more := file.read1(4)):
        data += more  # the rest of a byte order mark
    encoding = json.detect_encoding(data)
    marked = "utf-8" if encoding.endswith("e") and not guess else encoding
    decoder = codecs.getincrementaldecoder(marked)("surrogateescape")
    decode = decoder.decode if exact else io.IncrementalNewlineDecoder(decoder, True).decode
    try:
        while data:
            yield decode(data, False)
            data = file.read1(_BLOCK_BYTES)
        yield decode(b"", True)
    except UnicodeDecodeError as error:
        name = file.name if isinstance(getattr(file, "name", 0), str) else "the text"
        raise StreamersError(
            f"{name} is damaged {marked.upper()}: {error.reason}. Save it as UTF-8."
        ) from None


def _line(text: str) -> str | StreamersError:
    try:
        return checked(text, "the line")
    except StreamersError as error:
        return error


def _read(file: io.BufferedReader, name: str) -> str:
    text = ""
    for block in text_blocks(file):
        if len(text := text + block) > MAX_CHARACTERS:
            break
    return checked(text, name)


def checked(text: str, name: str) -> str:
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
            f"{name} is not UTF-8 text, at character {error.start}. Save it as plain UTF-8."
        ) from None
    return text
