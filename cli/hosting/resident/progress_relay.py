"""Lets `transcribe` show its progress through the next command of its pipeline.

Only the last command of a pipeline draws on the terminal. The commands share a process group, so
its number names a file in the private folder, which holds one line of progress.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from streamers.atomic import replacing
from streamers.events import Event, Start

from .addresses import private_folder

_UPDATE_SECONDS = 0.2
_STALE_SECONDS = 600  # an older file was left by a command that was killed


class ProgressRelay:
    """An output that keeps the file up to date with a transcription's status line."""

    def __init__(self, line: Callable[[], str]) -> None:
        self._line = line
        self._next_update = 0.0
        self._has_written = False

    def __call__(self, event: Event) -> None:
        if time.monotonic() > self._next_update or isinstance(event, Start):
            self._next_update = time.monotonic() + _UPDATE_SECONDS
            with suppress(OSError), replacing(_progress_file()) as file:
                file.write(self._line().encode(errors="replace"))
                self._has_written = True

    def close(self) -> None:
        if self._has_written:
            with suppress(OSError):
                _progress_file().unlink()


def relayed_progress() -> str:
    """Return the line that an earlier command of this pipeline has written, or ""."""
    with suppress(OSError):
        file = _progress_file()
        if file.stat().st_mtime > time.time() - _STALE_SECONDS:
            return file.read_text("utf-8", errors="replace")
    return ""


def _progress_file() -> Path:
    return private_folder() / f"progress-{os.getpgrp()}"
