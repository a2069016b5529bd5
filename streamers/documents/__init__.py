"""Reads the files that people ask about: plain text, PDF and Word, alone or in folders.

The readers are imported when they are needed, so that a prompt without files starts sooner.
`search` finds passages in them: `collection` reads them, `passages` cuts them, and `ranking` orders
those by their `words`. `meaning` can add what an embedding model makes of them.
"""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path

from ..text_files import Warn

__all__ = ["files_of", "read_document", "read_documents"]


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

    yield from Selection(given).documents(warn)


def files_of(path: Path) -> list[Path]:
    """The files that a question about this path would read."""
    from .reading import stands_for_many

    if not stands_for_many(path):
        return [path]
    from .selection import Selection

    selection = Selection(path)
    return selection.files or selection.pictures
