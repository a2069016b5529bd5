"""Input whose every read is a safe point to stop at."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from streamers import Interrupt

from .text import STDIN


def open_input(
    path: Path | None, interrupt: Interrupt
) -> tuple[io.BufferedReader, Callable[[], tuple[int, int | None]]]:
    """A file or stdin, and a function that gives the bytes read and, if known, the bytes in all."""

    class File(io.FileIO):
        done = 0

        def readinto(self, buffer: Any) -> int:
            interrupt.check()
            read = super().read
            data = read(len(buffer)) if size else interrupt.wait_for(lambda: read(len(buffer)))
            buffer[: len(data)], self.done = data, self.done + len(data)
            return len(data)

    file = interrupt.wait_for(lambda: File(path or STDIN, closefd=bool(path)))
    size = os.fstat(file.fileno()).st_size if file.seekable() else None
    return io.BufferedReader(file), lambda: (file.done, size)
