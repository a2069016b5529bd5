"""Text from stdin and from files."""

import codecs
import io
import json
import os
import stat
import threading
from collections.abc import Callable, Iterator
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
    line = ""
    for block in text_blocks(open_stdin()):
        *whole, rest = block.split("\n")
        for end in whole:
            yield _line(line + end)
            line = ""
        line += rest * (len(line) <= MAX_CHARACTERS)
    if line:
        yield _line(line)


def text_blocks(file: io.BufferedReader) -> Iterator[str]:
    """The only place where bytes become text. Lines end in `\\n`, and a bad byte is a surrogate."""
    data = file.read1(_BLOCK_BYTES)
    while data[:1] >= b"\xef" and len(data) < 4 and (more := file.read1(4)):
        data += more  # the rest of a byte order mark
    decoder = codecs.getincrementaldecoder(json.detect_encoding(data))("surrogateescape")
    lines = io.IncrementalNewlineDecoder(decoder, translate=True)
    while data:
        yield lines.decode(data)
        data = file.read1(_BLOCK_BYTES)
    yield lines.decode(b"", final=True)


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
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise StreamersError(
            f"{name} is not UTF-8 text, at character {error.start}. Save it as UTF-8."
        ) from None
    return text
