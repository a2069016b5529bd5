"""A stored Whisper's weights in int8, which a CPU loads five times as fast as it converts them."""

import shutil
from contextlib import suppress
from pathlib import Path

from ...errors import StreamersError
from . import store
from .whisper_weights import is_float16, write_int8


def int8_copy(folder: Path) -> Path:
    """Made on first use. It is `folder` itself for a user's own model, or if there is no room."""
    weights = folder / "model.bin"

    def build(scratch: Path, out: Path) -> tuple[str, str]:
        write_int8(weights, out / weights.name)
        for file in (folder / "config.json", *folder.glob("vocabulary.*")):
            shutil.copyfile(file, out / file.name)
        return "", ""

    for entry in store.entries():
        if entry.kind == "whisper" and entry.folder == folder and is_float16(weights):
            version = f"{folder.name} {weights.stat().st_mtime_ns}"
            with suppress(StreamersError):
                found = store.find(entry.name, "int8", version)
                return (
                    found or store.obtain(entry.name, "int8", build, lambda: None, version)
                ).path
    return folder
