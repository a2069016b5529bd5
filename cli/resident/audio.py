"""Handing a recording over without handing over the caller's stdin or working directory."""

import os
import stat
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from streamers import TranscriptionRequest

_BLOCK_BYTES = 1 << 16


class Handover:
    """A file goes by its real path. Anything else is copied into a pipe of our own."""

    def __init__(self, request: TranscriptionRequest) -> None:
        self.pipes: list[int] = []
        self.error: OSError | None = None
        self._source = request.audio
        path = _real_path(request.audio)
        self.request = replace(request, audio=path or "", name=request.label)
        if not path:
            reader, self._writer = os.pipe()
            self.pipes.append(reader)

    def start(self) -> None:
        """Once the other process has the pipe."""
        for reader in self.pipes:
            os.close(reader)
            threading.Thread(target=self._copy, daemon=True).start()

    def _copy(self) -> None:
        with suppress(BrokenPipeError), os.fdopen(self._writer, "wb") as pipe:
            try:
                source = self._source
                file = Path(source).open("rb") if isinstance(source, str) else source  # noqa: SIM115
                while block := file.read1(_BLOCK_BYTES):  # type: ignore[union-attr]
                    pipe.write(block)
                    pipe.flush()
            except BrokenPipeError:
                raise
            except OSError as error:
                self.error = error


def _real_path(audio: object) -> str | None:
    """Also of a file that is missing or a folder, for the other process to say so."""
    name = audio if isinstance(audio, str) else "/dev/stdin"
    real = os.path.realpath(name)
    try:
        found = os.stat(name)  # noqa: PTH116
    except OSError:
        return real if isinstance(audio, str) else None
    with suppress(OSError):
        unread = isinstance(audio, str) or os.lseek(0, 0, os.SEEK_CUR) == 0
        plain = stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode)
        if plain and unread and not real.startswith("/dev/fd/") and os.path.samefile(name, real):  # noqa: PTH121
            return real
    return None
