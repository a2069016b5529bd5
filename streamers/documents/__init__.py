"""Reads the files that people ask about: plain text, PDF and Word, alone or in folders.

The readers are imported when they are needed, so that a prompt without files starts sooner.
"""

import os
import warnings
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from ..errors import StreamersError
from ..text_files import MAX_CHARACTERS, Warn, checked

__all__ = ["attached", "files_of", "read_document", "read_documents"]


def read_document(path: str | os.PathLike[str], warn: Warn = warnings.warn) -> str:
    """The text of one file. `warn` is told of pages that are left out."""
    from .reading import text_of

    return text_of(Path(path), warn)


def read_documents(
    path: str | os.PathLike[str], warn: Warn = warnings.warn
) -> Iterator[tuple[Path, str]]:
    """The path and text of a file, or of each in a folder or a pattern such as `src/*.py`.

    Among many files, one that can't be read is left out, where alone it would be an error. So are
    hidden, ignored, generated and secret ones. `warn` is told of them.
    """
    given = Path(path)
    if not _stands_for_many(given):
        yield given, read_document(given, warn)
        return
    from .selection import Selection

    selection = Selection(given)
    left_out = selection.left_out()
    if not selection.files:
        found = f"Left out: {left_out}" if left_out else "Check the name."
        verb = "has" if given.is_dir() else "matches"
        raise StreamersError(f"{given} {verb} no text, PDF or Word files. {found}")
    if left_out:
        warn(f"left out of {given}: {left_out}")
    read_any = False
    for file in selection.files:
        try:
            content = read_document(file, warn)
        except StreamersError as error:
            warn(f"left out: {error}")
            continue
        read_any = True
        yield file, content
    if not read_any:
        raise StreamersError(f"none of the files in {given} could be read.")


def files_of(path: Path) -> list[Path]:
    """The files that `read_documents` would read."""
    if not _stands_for_many(path):
        return [path]
    from .selection import Selection

    return Selection(path).files


def attached(paths: list[Path], warn: Warn = warnings.warn) -> str:
    """The text of all these documents for a prompt, each under its name."""
    sections = []
    length = 0
    has_words = False
    for path, content in chain.from_iterable(read_documents(each, warn) for each in paths):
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


def _stands_for_many(path: Path) -> bool:
    is_pattern = not os.path.lexists(path) and any(mark in str(path) for mark in "*?[")
    return is_pattern or path.is_dir()
