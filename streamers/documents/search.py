"""Finds the passages of files and texts that best match a query."""

import os
import re
import sqlite3
import warnings
from collections.abc import Iterable
from dataclasses import replace

from ..events import Passage
from ..text_files import Warn
from . import read_documents


class SearchIndex:
    """Holds passages in memory, and can be searched many times."""

    def __init__(self, paths: Iterable[str | os.PathLike[str]] = (), warn: Warn = warnings.warn):
        self.passages: list[Passage] = []
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        self._database.execute("CREATE VIRTUAL TABLE terms USING fts5(text, tokenize=porter)")
        self.add_files(paths, warn)

    def add_files(
        self, paths: Iterable[str | os.PathLike[str]], warn: Warn = warnings.warn
    ) -> None:
        for given in paths:
            for path, text in read_documents(given, warn):
                self.add_text(text, str(path))

    def add_text(self, text: str, name: str = "-") -> None:
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                row = (len(self.passages), line)
                self._database.execute("INSERT INTO terms(rowid, text) VALUES (?, ?)", row)
                self.passages.append(Passage(name, line, line=number))

    def search(self, query: str, limit: int = 5) -> list[Passage]:
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query))
        if not words:
            return []
        rows = self._database.execute(
            "SELECT rowid, -rank FROM terms(?) ORDER BY rank LIMIT ?", (words, limit)
        )
        return [replace(self.passages[row], score=score) for row, score in rows]
