"""Finds the embedding model that a request names, and keeps the last one loaded."""

import re
import threading
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING

from streamers import StreamersError
from streamers.backends.models import DEFAULT_EMBEDDING_MODEL
from streamers.backends.models.on_disk import model_on_disk, models_on_disk

from .replies import ApiError

if TYPE_CHECKING:
    from streamers import Embedder

_OPENAI_MODEL = re.compile(r"text-embedding-(ada-002|3-small|3-large)")


class Embedders:
    """These are the stored ones, and any that was `named` at the start, with its file.

    Only names are compared, so a request can never open a path or start a download.
    """

    def __init__(self, threads: int | None = None, named: tuple[str, Path] | None = None) -> None:
        self._threads = threads
        self._named: dict[str, Path] = {}
        if named:
            name, path = named
            self._named[Path(name).name if Path(name).exists() else name] = path
        self._lock = threading.Lock()
        self._loaded: tuple[Path, Embedder] | None = None
        if named:  # so that a file that is no such model is refused at the start
            self.loaded(named[1])

    def names(self) -> list[str]:
        stored = [model.name for model in models_on_disk("embedding")]
        return list(dict.fromkeys([*self._named, *stored]))

    def find(self, name: str) -> tuple[str, Path]:
        """Return a model's whole name and its file.

        No name, or one of OpenAI's, means the default. It is never whichever model happens to be
        stored, since two models' vectors can't be compared.
        """
        if not name or _OPENAI_MODEL.fullmatch(name):
            name = next(iter(self._named), DEFAULT_EMBEDDING_MODEL)
        if name in self._named:
            return name, self._named[name]
        try:
            found = model_on_disk(name, "embedding")
        except StreamersError as error:
            advice = f"On the server, run: streamgen models pull {DEFAULT_EMBEDDING_MODEL}"
            if name != DEFAULT_EMBEDDING_MODEL and (names := self.names()):
                advice = f"This route has: {', '.join(names)}."
            raise ApiError(
                f"{error} {advice}", "model", status=HTTPStatus.NOT_FOUND, code="model_not_found"
            ) from None
        return found.name, found.path

    def loaded(self, path: Path) -> "Embedder":
        """The model that this replaces is freed when its last request ends."""
        from streamers import Embedder

        with self._lock:
            if self._loaded is None or self._loaded[0] != path:
                self._loaded = None
                self._loaded = path, Embedder(path, threads=self._threads, offline=True)
            return self._loaded[1]

    def close(self) -> None:
        self._loaded = None
