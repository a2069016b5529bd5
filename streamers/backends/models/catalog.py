"""Lists and removes what is stored, under the names that people know it by."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...errors import StreamersError
from . import store
from .names import DEFAULT_QUANT, SPEAKER_MODEL, SPEECH_REPOS, ModelName, parse_name
from .store import Entry, Kind
from .stored_prompts import forget_all_prompts, prompt_files

_REPOS_BY_SHORT_NAME = SPEECH_REPOS | {"speakers": SPEAKER_MODEL}
_CACHES = {
    "prompts": prompt_files,
    "unfinished": store.unfinished,
    "progress": store.progress_files,
}
"""For each cache, the function that lists its files or folders."""

CHAT_KINDS: tuple[Kind, ...] = ("chat",)
SPEECH_KINDS: tuple[Kind, ...] = ("whisper", "parakeet")
MODEL_KINDS = CHAT_KINDS + SPEECH_KINDS
_MAX_LISTED = 5


@dataclass(frozen=True)
class Stored:
    """A stored model, or one of the caches `prompts`, `progress` and `unfinished`."""

    name: str
    kind: str
    size: int
    """In bytes."""


def stored() -> list[Stored]:
    """Every stored model, and then each cache that is not empty."""
    found = [
        Stored(_short_name(entry.name), entry.kind, _size([entry.folder]))
        for entry in store.entries()
    ]
    for name, list_paths in _CACHES.items():
        if paths := list_paths():
            found.append(Stored(name, "cache", _size(paths)))
    return found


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


def _short_name(name: str) -> str:
    return next((short for short, repo in _REPOS_BY_SHORT_NAME.items() if repo == name), name)


def _entries_named(name: str) -> list[Entry]:
    """The entries that a name could mean, as a short name, a path or anything that `-m` takes."""
    meanings = [_REPOS_BY_SHORT_NAME.get(name, name), str(Path(name).absolute())]
    with suppress(StreamersError):
        meanings.append(str(parse_name(name)))
    found = [
        entry
        for entry in store.entries()
        if any(spelling in meanings for spelling in _spellings(entry))
    ]
    if not found:
        if meant := names_with_part(name, MODEL_KINDS):
            raise StreamersError(f"to delete a model, give its whole name: {', '.join(meant)}")
        raise StreamersError(f"nothing is stored as {name!r}. See: streamgen models list")
    return found


def _spellings(entry: Entry) -> list[str]:
    """The entry's name as it is stored, with its quantization, and without the default one."""
    return [entry.name, f"{entry.name}:{entry.quant}", entry.name.removesuffix(f":{DEFAULT_QUANT}")]


def _size(paths: list[Path]) -> int:
    files = [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]
    return sum(file.lstat().st_size for file in files)


def resolve_name(model: "str | os.PathLike[str]", kinds: Collection[Kind]) -> ModelName:
    """What `parse_name` gives, or else the one stored model of these kinds that has this part.

    A part is tried last, so what is stored never changes the meaning of a path or a repo's name.
    """
    try:
        return parse_name(model)
    except StreamersError:
        names = names_with_part(model, kinds) if isinstance(model, str) else []
        if not names:
            raise
    if len(names) > 1:
        listed = ", ".join(names[:_MAX_LISTED]) + (", ..." if len(names) > _MAX_LISTED else "")
        raise StreamersError(
            f"{model!r} is a part of {len(names)} stored models' names. Give more of one:\n{listed}"
        )
    return parse_name(names[0])


def names_with_part(part: str, kinds: Collection[Kind]) -> list[str]:
    """The stored names that have `part`, in any case. One that it is the whole end of is preferred.

    Without that, `owner/model` could not be told from `owner/model-Instruct`.
    """
    part = part.strip().lower()
    if not part:
        return []
    having, ending = set(), set()
    for entry in store.entries():
        if entry.kind not in kinds:
            continue
        spellings = [entry.name.lower()]
        if ":" in part and entry.quant:
            spellings.append(f"{entry.name}:{entry.quant}".lower())
        if any(part in spelling for spelling in spellings):
            having.add(entry.name)
        if any(spelling.endswith(f"/{part}") for spelling in spellings):
            ending.add(entry.name)
    return sorted(ending or having)
