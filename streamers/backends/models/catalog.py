"""Lists and removes what is stored, under the names that people know it by."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...errors import StreamersError
from . import apps, store
from .lookup import names_with_part
from .names import CONVERTED_QUANTS, REPOS_BY_SHORT_NAME, parse_name, short_name, size_on_disk
from .store import MODEL_KINDS, Entry
from .stored_prompts import forget_all_prompts, prompt_files

_CACHES = {
    "prompts": prompt_files,
    "unfinished": store.unfinished,
    "progress": store.progress_files,
}
"""For each cache, the function that lists its files or folders."""


@dataclass(frozen=True)
class Stored:
    """A stored model, or one of the caches `prompts`, `progress` and `unfinished`."""

    name: str
    kind: str
    size: int
    """In bytes."""
    app: str = ""
    """The other app that stored it, if we did not."""


def stored() -> list[Stored]:
    """Every stored model, and then each cache that is not empty."""
    found = [
        Stored(short_name(entry.name), entry.kind, _size([entry.folder]))
        for entry in store.entries()
    ]
    for name, list_paths in _CACHES.items():
        if paths := list_paths():
            found.append(Stored(name, "cache", _size(paths)))
    return found


def stored_by_other_apps() -> list[Stored]:
    """The models of ollama and LM Studio that we can use."""
    return [
        Stored(model.name, model.kind, size_on_disk(model.path), model.app)
        for model in apps.app_models()
        if model.path
    ]


def remove(*names: str, before: Callable[[Path], None] = lambda folder: None) -> None:
    """Delete what `stored` lists under `names`, calling `before` with each model's folder.

    If one of the models is not there, nothing is deleted.
    """
    entries = [entry for name in names if name not in _CACHES for entry in _entries_named(name)]
    for entry in entries:
        before(entry.folder)
        store.remove(entry)
    for name in names:
        if name == "unfinished":
            store.remove_unfinished()
        elif name == "prompts":
            forget_all_prompts()
        elif name in _CACHES:
            for file in _CACHES[name]():
                file.unlink(missing_ok=True)


def _entries_named(name: str) -> list[Entry]:
    """The entries that a name could mean, as a short name, a path or anything that `-m` takes."""
    meanings = [REPOS_BY_SHORT_NAME.get(name, name), str(Path(name).absolute())]
    with suppress(StreamersError):
        meanings.append(str(parse_name(name)))
    found = [
        entry
        for entry in store.entries()
        if any(spelling in meanings for spelling in _spellings(entry))
    ]
    if not found:
        if theirs := apps.named(name):
            app = theirs[0].app
            raise StreamersError(
                f"{theirs[0].name} is {app}'s, and streamgen only reads it. Remove it with {app}."
            )
        if meant := names_with_part(name, MODEL_KINDS):
            raise StreamersError(f"to delete a model, give its whole name: {', '.join(meant)}")
        raise StreamersError(f"nothing is stored as {name!r}. See: streamgen models list")
    return found


def _spellings(entry: Entry) -> list[str]:
    """The entry's name as it is stored, with its quantization, and without a default one."""
    bare = [entry.name.removesuffix(f":{quant}") for quant in CONVERTED_QUANTS]
    return [entry.name, f"{entry.name}:{entry.quant}", *bare]


def _size(paths: list[Path]) -> int:
    files = [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]
    return sum(file.lstat().st_size for file in files)
