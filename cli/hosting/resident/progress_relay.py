"""Lets `transcribe` show its progress through the next command of its pipeline.

Only the last command of a pipeline draws on the terminal. The commands share a process group, so
its number names a file in the private folder, which holds one line of progress.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from streamers.events import Event, Start

from ...transcribe.panel import TranscriptionPanel
from .addresses import private_folder

_UPDATE_SECONDS = 0.2
_STALE_SECONDS = 600  # an older file was left by a command that was killed


class ProgressRelay:
    """This output keeps the file up to date with a transcription's status line."""

    def __init__(self, view: TranscriptionPanel) -> None:
        self._view = view
        self._next_update = 0.0
        self._has_written = False

    def __call__(self, event: Event) -> None:
        self._view(event)
        if time.monotonic() > self._next_update or isinstance(event, Start):
            self._next_update = time.monotonic() + _UPDATE_SECONDS
            with suppress(OSError):
                self._write(self._view.line())

    def close(self) -> None:
        if self._has_written:
            with suppress(OSError):
                _progress_file().unlink()

    def _write(self, line: str) -> None:
        file = _progress_file()
        unfinished = file.with_suffix(".new")
        unfinished.write_text(line, errors="replace")
        unfinished.replace(file)
        self._has_written = True


def relayed_progress() -> str:
    """Return the line that an earlier command of this pipeline has written, or ""."""
    with suppress(OSError):
        file = _progress_file()
        if file.stat().st_mtime > time.time() - _STALE_SECONDS:
            return file.read_text(errors="replace")
    return ""


def _progress_file() -> Path:
    return private_folder() / f"progress-{os.getpgrp()}"
