"""Gives a repo on the hub and a folder on disk one interface, as sources of a model's files."""

import tempfile
from pathlib import Path
from typing import Any, Protocol

from .checkpoint import read_json
from .hub import Repo
from .hub_cache import cached_checkpoint, cached_with
from .names import WHISPER_REPOS, ModelName
from .progress import ModelProgress


class Source(Protocol):
    """A source lists its `files`, and `fetch` makes some of them readable in `folder`.

    Only a `Repo`'s files may be moved, since only those are our own downloads.
    """

    folder: Path
    files: list[str]

    def fetch(self, files: list[str]) -> None: ...


class _LocalFolder:
    """A checkpoint that is on disk already: the user's, or one in Hugging Face's cache."""

    def __init__(self, path: Path) -> None:
        self.folder = path.parent if path.suffix == ".safetensors" else path
        self.files = [file.name for file in self.folder.glob("*")] if self.folder.is_dir() else []

    def fetch(self, files: list[str]) -> None:
        """There is nothing to do."""


def open_source(name: ModelName, scratch: Path, progress: ModelProgress) -> Source:
    """The source of the files that `name` stands for. Any downloads go into `scratch`."""
    if isinstance(name.place, Path):
        return _LocalFolder(name.place)
    if not name.file and (cached := cached_checkpoint(name)):
        return _LocalFolder(cached)
    return Repo(name.place, name.revision, scratch, progress)


def read_config(source: Source) -> dict[str, Any]:
    """The source's config.json, or an empty one if it has none."""
    if "config.json" not in source.files:
        return {}
    source.fetch(["config.json"])
    return read_json(source.folder / "config.json")


def is_whisper(name: ModelName) -> bool:
    """Whether `name` is a Whisper model. This fetches config.json at most."""
    if name.place in WHISPER_REPOS.values() or cached_with(name, "model.bin"):
        return True
    with tempfile.TemporaryDirectory() as scratch:
        source = open_source(name, Path(scratch), ModelProgress())
        return "model.bin" in source.files or read_config(source).get("model_type") == "whisper"
