"""Finds what a name stands for in our store or another app's, however it is spelt."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ...errors import StreamersError
from . import store
from .names import (
    CONVERTED_FILE,
    CONVERTED_QUANTS,
    PREFERRED_QUANTS,
    SPEECH_REPOS,
    ModelName,
    parse_name,
    short_name,
)
from .store import Entry, Kind

if TYPE_CHECKING:
    from .apps import AppModel

MAX_LISTED = 5
"""The most names that an error lists."""
APP_KINDS = ("chat", "embedding")
"""The kinds of model that other apps store."""


def resolve_name(model: str | os.PathLike[str], kinds: Collection[Kind]) -> ModelName:
    """What `parse_name` gives, or what `by_short_name` does, or the file of another app's model.

    A path keeps its meaning whatever is stored, and so does a repo that we have.
    """
    if not isinstance(model, str) or model in SPEECH_REPOS:
        return parse_name(model)
    try:
        name = parse_name(model)
    except StreamersError:
        if found := by_short_name(model, kinds):
            return found
        raise
    if isinstance(name.place, Path) or not _may_be_an_apps(kinds) or _is_repo_here(name, kinds):
        return name
    return in_another_app(model) or name


def by_short_name(model: str, kinds: Collection[Kind]) -> ModelName | None:
    """Our one model that has this part, or else another app's that has this name or part."""
    ours = names_with_part(model, kinds)
    if len(ours) == 1:
        return parse_name(ours[0])
    if _may_be_an_apps(kinds) and (found := in_another_app(model)):
        return found
    _check_is_one(model, ours)
    from . import apps

    return _file_of(model, apps.with_part(model, kinds))


def in_another_app(model: str) -> ModelName | None:
    """The file of the model that ollama or LM Studio has under this whole name."""
    from . import apps

    return _file_of(model, apps.named(model))


def _file_of(given: str, found: "list[AppModel]") -> ModelName | None:
    _check_is_one(given, [each.name for each in found])
    return ModelName(found[0].name, found[0].path_for_use()) if found else None


def _check_is_one(given: str, names: list[str]) -> None:
    if len(names) > 1:
        listed = ", ".join(names[:MAX_LISTED]) + (", ..." if len(names) > MAX_LISTED else "")
        raise StreamersError(
            f"{given!r} is a part of {len(names)} stored models' names. Give more of one:\n{listed}"
        )


def _may_be_an_apps(kinds: Collection[Kind]) -> bool:
    return any(kind in APP_KINDS for kind in kinds)


def _is_repo_here(name: ModelName, kinds: Collection[Kind]) -> bool:
    if any(stored_entry(name, kind) for kind in kinds) or stored_under_another_name(name):
        return True
    from .hub_cache import cached_gguf

    return cached_gguf(name) is not None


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


def stored_names(kinds: Collection[Kind]) -> list[str]:
    """The models of these kinds that can be used offline, under the names that `-m` takes."""
    names = set()
    for entry in store.entries():
        with suppress(StreamersError):  # a local checkpoint may have gone, or changed
            if entry.kind in kinds and stored_entry(parse_name(entry.name), entry.kind):
                names.add(short_name(entry.name))
    return sorted(names)


def stored_entry(name: ModelName, kind: Kind) -> Entry | None:
    return store.find(str(name), kind, version_of(name))


def stored_under_another_name(name: ModelName, kind: Kind = "chat") -> Entry | None:
    """One GGUF model can be named bare, by its quantization or by its file, and is stored once."""
    if isinstance(name.place, Path):
        for quant in ("", *CONVERTED_QUANTS):
            entry = stored_entry(replace(name, quant=quant), kind)
            if entry and _is_asked_for(entry, name):
                return entry
        return None
    for entry in store.entries():
        if entry.kind == kind and is_from_same_repo(entry, name) and _is_asked_for(entry, name):
            return entry
    return None


def is_from_same_repo(entry: Entry, name: ModelName) -> bool:
    try:
        stored_name = parse_name(entry.name)
    except StreamersError:  # it came from a local checkpoint that is gone
        return False
    return stored_name.place == name.place and stored_name.revision == name.revision


def version_of(name: ModelName) -> str:
    """A string that changes when a local checkpoint does. It is part of a stored entry's name."""
    if not isinstance(name.place, Path):
        return ""
    folder = name.place if name.place.is_dir() else name.place.parent
    patterns = ("*.json", "*.jinja", "*.safetensors")
    files = sorted(file for pattern in patterns for file in folder.glob(pattern))
    return repr([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])


def _is_asked_for(entry: Entry, name: ModelName) -> bool:
    if name.file:
        return entry.file == Path(name.file).name
    if name.quant:
        return entry.quant == name.quant
    is_our_choice = entry.file == CONVERTED_FILE and entry.quant in CONVERTED_QUANTS
    return is_our_choice or entry.quant in PREFERRED_QUANTS
