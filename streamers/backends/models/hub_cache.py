"""What other programs have already fetched into Hugging Face's cache. It is only ever read.

Its layout is read directly, since importing the hub's client takes longer than loading a model.
"""

import os
from contextlib import suppress
from pathlib import Path

from ...errors import StreamersError
from .checkpoint import weight_files
from .gguf_files import is_whole, pick_gguf
from .names import ModelName


def snapshot(repo: Path | str, revision: str = "") -> Path | None:
    home = (
        os.environ.get("HF_HOME") or f"{os.environ.get('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    )
    hub = os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    folder = Path(hub).expanduser() / f"models--{str(repo).replace('/', '--')}"
    with suppress(OSError):
        revision = (folder / "refs" / (revision or "main")).read_text().strip()
    found = folder / "snapshots" / (revision or "main")
    return found if isinstance(repo, str) and os.path.isdir(found) else None  # noqa: PTH112


def cached_gguf(name: ModelName) -> Path | None:
    if folder := snapshot(name.place, name.revision):
        files = [each.relative_to(folder).as_posix() for each in folder.rglob("*") if each.exists()]
        with suppress(StreamersError):
            parts, _ = pick_gguf(name, files)
            return folder / parts[0] if is_whole(parts) else None
    return None


def cached_with(name: ModelName, *files: str) -> Path | None:
    """The repo's folder, if it has a file that matches each pattern."""
    folder = snapshot(name.place, name.revision)
    found = folder and all(any(each.exists() for each in folder.glob(file)) for file in files)
    return folder if found else None


def cached_checkpoint(name: ModelName) -> Path | None:
    folder = cached_with(name, "config.json", "tokenizer.json", "tokenizer_config.json")
    return folder and cached_with(name, *weight_files(folder))
