"""What is stored, under the names that people know it by."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...errors import StreamersError
from . import store
from .names import DEFAULT_QUANT, SPEAKER_MODEL, WHISPER_REPOS, parse_name

_SHORT_NAMES = {repo: name for name, repo in reversed(WHISPER_REPOS.items())}
_SHORT_NAMES[SPEAKER_MODEL] = "speakers"


@dataclass(frozen=True)
class Stored:
    """A model, or one of the caches `prompts`, `progress` and `unfinished`."""

    name: str
    kind: str
    size: int
    """In bytes."""


def stored() -> list[Stored]:
    found = [
        Stored(_SHORT_NAMES.get(entry.name, entry.name), entry.kind, _size([entry.folder]))
        for entry in store.entries()
    ]
    caches = {"prompts": store.prompt_files(), "unfinished": store.unfinished()}
    caches["progress"] = store.progress_files()
    return found + [Stored(name, "cache", _size(paths)) for name, paths in caches.items() if paths]


def remove(*names: str, before: Callable[[Path], None] = lambda folder: None) -> None:
    """Delete what `stored` lists under `names`, calling `before` with each model's folder.

    If one is not there, nothing is deleted.
    """
    models = [name for name in names if name not in ("prompts", "progress", "unfinished")]
    for entry in [entry for name in models for entry in _entries(name)]:
        before(entry.folder)
        store.remove(entry)
    for file in store.prompt_files() * ("prompts" in names) + store.progress_files() * (
        "progress" in names
    ):
        file.unlink(missing_ok=True)
    if "unfinished" in names:
        store.remove_unfinished()


def _entries(name: str) -> list[store.Entry]:
    names = {
        (WHISPER_REPOS | {"speakers": SPEAKER_MODEL}).get(name, name),
        str(Path(name).absolute()),
    }
    with suppress(StreamersError):
        names.add(str(parse_name(name)))
    found = [
        entry
        for entry in store.entries()
        if names
        & {entry.name, f"{entry.name}:{entry.quant}", entry.name.removesuffix(f":{DEFAULT_QUANT}")}
    ]
    if not found:
        raise StreamersError(f"nothing is stored as {name!r}. See: streamgen models list")
    return found


def _size(paths: list[Path]) -> int:
    files = [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]
    return sum(file.lstat().st_size for file in files)
