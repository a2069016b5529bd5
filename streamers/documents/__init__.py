"""Reads the files that people ask about: plain text, PDF and Word, alone or in folders.

The readers are imported when they are needed, so that a prompt without files starts sooner.
`search` finds passages in them: `collection` reads them, `passages` cuts them, and `ranking` orders
those by their `words`. `meaning` can add what an embedding model makes of them.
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
    from .reading import stands_for_many

    given = Path(path)
    if not stands_for_many(given):
        yield given, read_document(given, warn)
        return
    from .selection import Selection

    read_any = False
    for file in Selection(given).checked_files(warn):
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
    from .reading import stands_for_many

    if not stands_for_many(path):
        return [path]
    from .selection import Selection

    return Selection(path).files


def attached(paths: list[Path], warn: Warn = warnings.warn) -> str:
    """The text of all these documents for a prompt, each under its name."""
    from .reading import name_of

    sections = []
    length = 0
    has_words = False
    for path, content in chain.from_iterable(read_documents(each, warn) for each in paths):
        has_words = has_words or bool(content.strip())
        content = content.strip("\n")
        sections.append(f"File: {name_of(path)}\n\n{content}\n\n")
        length += len(sections[-1])
        if length > MAX_CHARACTERS:
            break
    if paths and not has_words:
        raise StreamersError(f"{paths[0]} is empty, so there is nothing to ask about.")
    return checked("".join(sections), "the files' text")
