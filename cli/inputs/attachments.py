"""Files that go into a prompt."""

import os
import re
import shlex
from pathlib import Path

from streamers import StreamersError

from .text import checked, read_file

_RECORDING = re.compile(
    rb"(?s)RIFF....(WAVE|AVI )|OggS|fLaC|ID3|\xff[\xf1-\xfb]|....ftyp|\x1aE\xdf\xa3"
)


def attached(paths: list[Path]) -> str:
    """Each file under its name."""
    text, empty = "", bool(paths)
    for path in paths:
        try:
            content = read_file(path)
        except StreamersError:
            if not _is_recording(path):
                raise
            raise StreamersError(
                f"{path} is a recording, not text. Pipe its words in:\n"
                f'streamgen transcribe {shlex.quote(str(path))} | streamgen generate "..."'
            ) from None
        name, empty = os.fsencode(path).decode(errors="replace"), empty and not content.strip()
        text = checked(f"{text}File: {name}\n\n{content.strip(chr(10))}\n\n", "the files' text")
    if empty:
        raise StreamersError(f"{paths[0]} is empty, so there is nothing to ask about.")
    return text


def _is_recording(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_RECORDING.match(file.read(12)))
