"""A folder means the recordings in it."""

import os
from pathlib import Path

from streamers import StreamersError

_SOUND = "aac ac3 aif aiff amr ape au caf flac m4a m4b mka mp2 mp3 oga ogg opus w64 wav wma wv"
_VIDEO = "3gp avi flv m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts webm wmv"


def recordings_among(names: list[str]) -> list[str]:
    return [each for name in names for each in (_within(name) if os.path.isdir(name) else [name])]  # noqa: PTH112


def _within(folder: str) -> list[str]:
    """By name. Hidden files and the folders in it are passed over."""
    kinds = {f".{each}" for each in f"{_SOUND} {_VIDEO}".split()}
    files = [file for file in Path(folder).iterdir() if file.suffix.lower() in kinds]
    if not (found := sorted(str(f) for f in files if f.name[0] != "." and not f.is_dir())):
        raise StreamersError(f"the folder {folder} has no recordings. Name the files themselves.")
    return found
