"""Text from stdin and from files."""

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
    text = _as_text(open_stdin())
    while line := text.readline(MAX_CHARACTERS + 1):
        try:
            yield checked(line, "the line").removesuffix("\n")
        except StreamersError as error:
            yield error
            while line and not line.endswith("\n"):
                line = text.readline(MAX_CHARACTERS)


def _read(file: io.BufferedReader, name: str) -> str:
    return checked(_as_text(file).read(MAX_CHARACTERS + 1), name)


def _as_text(file: io.BufferedReader) -> io.TextIOWrapper:
    return io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), "surrogateescape")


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
