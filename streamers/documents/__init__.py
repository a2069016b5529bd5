"""Reads the files that people ask about: plain text, PDF and Word."""

import os
from collections.abc import Iterator
from pathlib import Path

from .. import StreamersError
from ..text_files import MAX_CHARACTERS, Warn, checked


def attached(paths: list[Path], note: Warn) -> str:
    """The text of each file. A path may be a folder or a pattern, and `note` says what it skips."""
    sections = []
    length = 0
    has_words = False
    for path, content in _contents(paths, note):
        has_words = has_words or bool(content.strip())
        name = os.fsencode(path).decode(errors="replace")
        content = content.strip("\n")
        sections.append(f"File: {name}\n\n{content}\n\n")
        length += len(sections[-1])
        if length > MAX_CHARACTERS:
            break
    if paths and not has_words:
        raise StreamersError(f"{paths[0]} is empty, so there is nothing to ask about.")
    return checked("".join(sections), "the files' text")


def _contents(paths: list[Path], note: Warn) -> Iterator[tuple[Path, str]]:
    for path in paths:
        from .reading import read_document  # a prompt without files starts sooner

        is_pattern = not os.path.lexists(path) and any(mark in str(path) for mark in "*?[")
        if is_pattern or path.is_dir():
            yield from _selected_contents(path, note)
        else:
            yield path, read_document(path, note)


def _selected_contents(given: Path, note: Warn) -> Iterator[tuple[Path, str]]:
    """Among many files, one that can't be read is left out, where alone it would be an error."""
    from .reading import read_document
    from .selection import Selection

    selection = Selection(given)
    left_out = selection.left_out()
    if not selection.files:
        found = f"Left out: {left_out}" if left_out else "Check the name."
        verb = "has" if given.is_dir() else "matches"
        raise StreamersError(f"{given} {verb} no text, PDF or Word files. {found}")
    if left_out:
        note(f"left out of {given}: {left_out}")
    read_any = False
    for path in selection.files:
        try:
            content = read_document(path, note)
        except StreamersError as error:
            note(f"left out: {error}")
            continue
        read_any = True
        yield path, content
    if not read_any:
        raise StreamersError(f"none of the files in {given} could be read.")
