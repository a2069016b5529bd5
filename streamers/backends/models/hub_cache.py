"""Finds what other programs have already fetched into Hugging Face's cache. We only ever read it.

Its layout is read directly, since importing the hub's client takes longer than loading a model.
"""

import os
from contextlib import suppress
from pathlib import Path

from ...errors import StreamersError
from .checkpoint import weight_files
from .names import DEFAULT_CHAT_MODEL, READY_DEFAULT, SPEAKER_FILES, ModelName, pick_gguf
from .store import Kind


def snapshot(repo: str, revision: str) -> Path | None:
    """The folder that has the cached files of one branch, tag or commit, if there is one."""
    folder = _cache_folder() / f"models--{repo.replace('/', '--')}"
    commit = revision or "main"
    with suppress(OSError):  # a branch or tag has a file that names its commit
        commit = (folder / "refs" / commit).read_text().strip()
    found = folder / "snapshots" / (commit or "main")
    return found if os.path.isdir(found) else None  # noqa: PTH112  Path's raises on odd names


def cached_with(name: ModelName, *patterns: str) -> Path | None:
    """The repo's cached folder, if it has a file that matches each pattern."""
    if isinstance(name.place, Path):
        return None
    folder = snapshot(name.place, name.revision)
    if folder is None:
        return None
    for pattern in patterns:
        if not any(link.exists() for link in folder.glob(pattern)):
            return None
    return folder


def cached_model(name: ModelName, kind: Kind) -> Path | None:
    """The path of a cached model that needs no conversion."""
    if kind == "chat":
        return cached_gguf(name)
    if kind == "whisper":
        return cached_with(name, "model.bin", "config.json", "vocabulary.*")
    if kind == "speakers":
        file = SPEAKER_FILES[str(name.place)]
        if folder := cached_with(name, file):
            return folder / file
    return None


def cached_gguf(name: ModelName) -> Path | None:
    """The first part of the GGUF model that `name` asks for, if all its parts are cached."""
    if str(name) == DEFAULT_CHAT_MODEL:
        name = READY_DEFAULT
    folder = cached_with(name)
    if folder is None:
        return None
    files = [link.relative_to(folder).as_posix() for link in folder.rglob("*") if link.exists()]
    try:
        model = pick_gguf(name, files)
    except StreamersError:
        return None
    return folder / model.first_part if model.is_whole else None


def cached_checkpoint(name: ModelName) -> Path | None:
    """The repo's cached folder, if it has all that a conversion needs."""
    folder = cached_with(name, "config.json", "tokenizer.json", "tokenizer_config.json")
    return cached_with(name, *weight_files(folder)) if folder else None


def _cache_folder() -> Path:
    if chosen := os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE"):
        return Path(chosen).expanduser()
    user_cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    home = os.environ.get("HF_HOME") or f"{user_cache}/huggingface"
    return Path(home, "hub").expanduser()
