"""Reads and writes the standard streams. What a terminal gets is styled, and harmless to it."""

import errno
import io
import os
import stat
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from streamers import Interrupt
from streamers.chat.messages import Part
from streamers.errors import OutputError, StreamersError
from streamers.text_files import STDIN, Warn, open_stdin, read_text, starts_a_picture, write_all

STDOUT, STDERR = 1, 2
_CONTROL_PICTURES = 0x2400  # Unicode has a symbol for each C0 control, such as ␛
_C0_CONTROLS = [code for code in range(0x20) if chr(code) not in "\n\t"]
_C1_CONTROLS = range(0x7F, 0xA0)  # with DEL
_DIRECTION_CONTROLS = [*range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_VISIBLE = {
    **{code: chr(_CONTROL_PICTURES + code) for code in _C0_CONTROLS},
    **{code: f"\\x{code:02x}" for code in _C1_CONTROLS},
    **{code: f"\\u{code:04x}" for code in _DIRECTION_CONTROLS},
}
_PATIENCE_SECONDS = 10

MARKDOWN = "markdown"
"""Not a style of its own: a screen reads such text as Markdown."""

_ATTRIBUTES = {"bold": "1", "dim": "2", "italic": "3", "link": "4", "struck": "9", "comment": "2"}
# Markdown has no background, and no yellow or blue, which a light or a dark one would hide.
_CODES = {
    **_ATTRIBUTES,
    "heading1": "1;4;35",  # bold, underlined magenta
    "heading2": "1;35",
    "heading3": "1",
    "marker": "35",
    "code": "36",  # cyan
    "keyword": "35",
    "name": "36",
    "string": "32",  # green
    "deleted": "31",  # red
    "time": "36",  # cyan
    "even": "30;46",  # black on cyan
    "odd": "30;43",  # black on yellow
    "unsure": "33",  # yellow
    "doubtful": "31",  # red
    "speaker0": "1;36",  # bold, and cyan
    "speaker1": "1;35",  # magenta
    "speaker2": "1;32",  # green
    "speaker3": "1;33",  # yellow
    "speaker4": "1;34",  # blue
    "speaker5": "1;31",  # red
}
_SPEAKER_COLOURS = 6
# Under NO_COLOR, italics (3) and underlining (4) stand in.
_CODES_WITHOUT_COLOUR = {
    **_ATTRIBUTES,
    "heading1": "1;4",
    "heading2": "1;4",
    "heading3": "1",
    "code": "1",
    "keyword": "1",
    "odd": "4",
    "unsure": "3",
    "doubtful": "4",
}


ReadSoFar = Callable[[], tuple[int, int | None]]
"""Gives the bytes that have been read and, if it is known, the size of the whole input."""


class ReaderGone(BaseException):
    """Whoever read stdout has closed it. Like Ctrl-C, it is no error to handle on the way."""


def hold_closed_descriptors() -> None:
    """Fill the place of a closed stdin, stdout or stderr, or a file that we open would take it.

    They are opened for reading, so writing to them still fails.
    """
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= STDERR:
        pass
    os.close(descriptor)


def stdout_is_the_screen() -> bool:
    """Whether stdout is the terminal that the panel is drawn on."""
    return os.isatty(STDOUT) and os.path.sameopenfile(STDOUT, STDERR)


def in_foreground(terminal: int = STDERR) -> bool:
    if sys.platform == "win32":
        return True
    try:
        return os.tcgetpgrp(terminal) == os.getpgrp()
    except OSError:  # not our controlling terminal, so no job control applies
        return True


def is_dumb() -> bool:
    """Whether the terminal knows no escape codes."""
    return os.environ.get("TERM") in ("dumb", "unknown")


def speaker_style(number: int) -> str:
    return f"speaker{number % _SPEAKER_COLOURS}"


def paint(text: str, style: str) -> str:
    """`text` in the styles that `style` lists, as far as the terminal and the user allow."""
    codes = _CODES_WITHOUT_COLOUR if os.environ.get("NO_COLOR") else _CODES
    chosen = ";".join(codes[name] for name in style.split() if name in codes)
    if not (text and chosen) or is_dumb():
        return text
    return f"\x1b[{chosen}m{text}\x1b[0m"


def inert(text: str) -> str:
    """`text` with the characters that a terminal would obey made visible."""
    return text.replace("\r\n", "\n").translate(_VISIBLE)


def write_stdout(text: str | bytes) -> None:
    """Write `text` as it is. Text that we did not make goes through `Console.write`."""
    try:
        write_all(STDOUT, text)
    except BrokenPipeError:
        raise ReaderGone from None
    except OSError as error:
        if sys.platform == "win32" and error.errno == errno.EINVAL:  # its word for a closed pipe
            raise ReaderGone from None
        raise OutputError(f"can't write the output: {error.strerror}") from error


def write_stderr(text: str) -> None:
    """Write a message. If that fails there is nowhere to say so."""
    with suppress(OSError):
        write_all(STDERR, inert(text))


def stdin_has_data() -> bool:
    """False for a terminal, and for a stdin that was closed."""
    try:
        os.fstat(STDIN)
    except OSError:
        return False
    return not os.isatty(STDIN)


def read_stdin(warn: Warn) -> Part:
    """The text or picture on stdin. It warns if nothing comes for long, or if a pipe is empty."""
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
    if starts_a_picture(file.peek()):
        from streamers.pictures import picture_in

        return picture_in(file, "the picture on stdin")
    try:
        return read_text(file, "stdin")
    except StreamersError as error:
        raise StreamersError(f"{error}\nGive a PDF or Word file with --file.") from None


class _InterruptibleFile(io.FileIO):
    def __init__(self, path: Path | None, interrupt: Interrupt) -> None:
        super().__init__(path or STDIN, closefd=path is not None)
        self._interrupt = interrupt
        self._size = os.fstat(self.fileno()).st_size if self.seekable() else None
        self._done = 0

    def readinto(self, buffer: Any) -> int:
        self._interrupt.check()
        if self._size:  # a file on disk never keeps us waiting
            data = self.read(len(buffer))
        else:
            data = self._interrupt.wait_for(lambda: self.read(len(buffer)))
        buffer[: len(data)] = data
        self._done += len(data)
        return len(data)

    def read_so_far(self) -> tuple[int, int | None]:
        return self._done, self._size


def open_input(path: Path | None, interrupt: Interrupt) -> tuple[io.BufferedReader, ReadSoFar]:
    """Open a file, or stdin for None. Opening a FIFO waits too."""
    file = interrupt.wait_for(lambda: _InterruptibleFile(path, interrupt))
    return io.BufferedReader(file), file.read_so_far
