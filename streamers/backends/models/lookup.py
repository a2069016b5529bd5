"""Finds the entries of the store that a name stands for, however it is spelt."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...errors import StreamersError
from . import store
from .names import (
    CONVERTED_FILE,
    CONVERTED_QUANTS,
    PREFERRED_QUANTS,
    ModelName,
    parse_name,
    short_name,
)
from .store import Entry, Kind

MAX_LISTED = 5
"""The most names that an error lists."""


def resolve_name(model: str | os.PathLike[str], kinds: Collection[Kind]) -> ModelName:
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
        listed = ", ".join(names[:MAX_LISTED]) + (", ..." if len(names) > MAX_LISTED else "")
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


def stored_under_another_name(name: ModelName) -> Entry | None:
    """One chat model can be named bare, by its quantization or by its file, and is stored once."""
    if isinstance(name.place, Path):
        for quant in ("", *CONVERTED_QUANTS):
            entry = stored_entry(replace(name, quant=quant), "chat")
            if entry and _is_asked_for(entry, name):
                return entry
        return None
    for entry in store.entries():
        if entry.kind == "chat" and is_from_same_repo(entry, name) and _is_asked_for(entry, name):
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
