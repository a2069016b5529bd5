"""How `transcribe` shows its progress through the command after it, which owns the terminal.

The commands of a pipeline share a process group, which names a file that holds one line.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from . import places

_FRESH_SECONDS = 600


def post(line: str | None) -> None:
    """None takes it down."""
    with suppress(OSError):
        _file().write_text(line, errors="replace") if line else _file().unlink()


def posted() -> str:
    with suppress(OSError):
        if _file().stat().st_mtime > time.time() - _FRESH_SECONDS:
            return _file().read_text(errors="replace")
    return ""


def _file() -> Path:
    return places.folder() / f"progress-{os.getpgrp()}"
