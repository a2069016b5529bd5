"""Finds the embedding model that a request names."""

import re
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING

from streamers import StreamersError
from streamers.backends.models import DEFAULT_EMBEDDING_MODEL
from streamers.backends.models.on_disk import ModelFile, model_on_disk, models_on_disk

from .loaded import ServedModel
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
        self._found: dict[str, ModelFile] = {}  # a look-up can take as long as a short text does
        if named:
            name, path = named
            self._named[Path(name).name if Path(name).exists() else name] = path

    def started(self) -> "list[ServedModel[Embedder]]":
        return [self._served(name, path) for name, path in self._named.items()]

    def files(self) -> dict[str, Path]:
        """Return them by name. One that the server started with has only the name it got."""
        files = dict(self._named)
        for stored in models_on_disk("embedding"):
            if stored.path not in self._named.values():
                files.setdefault(stored.name, stored.path)
        return files

    def find(self, name: str) -> "ServedModel[Embedder]":
        """No name, or one of OpenAI's, means the default.

        That is never whichever model is stored, since two models' vectors can't be compared.
        """
        if not name or _OPENAI_MODEL.fullmatch(name):
            name = next(iter(self._named), DEFAULT_EMBEDDING_MODEL)
        if name in self._named:
            return self._served(name, self._named[name])
        found = self._found.get(name)
        if not (found and found.path.exists()):
            found = self._found[name] = self._stored(name)
        return self._served(found.name, found.path)

    def _stored(self, name: str) -> ModelFile:
        try:
            return model_on_disk(name, "embedding")
        except StreamersError:  # its words may have a path of this machine's
            advice = f"On the server, run: streamgen models pull {DEFAULT_EMBEDDING_MODEL}"
            if name != DEFAULT_EMBEDDING_MODEL and (names := self.files()):
                advice = f"This route has: {', '.join(names)}."
            message = f"{name!r:.200} does not name one stored embedding model. {advice}"
            raise ApiError(
                message, "model", status=HTTPStatus.NOT_FOUND, code="model_not_found"
            ) from None

    def _served(self, name: str, path: Path) -> "ServedModel[Embedder]":
        def load() -> "Embedder":
            from streamers import Embedder

            return Embedder(path, threads=self._threads, offline=True)

        return ServedModel(name, path, load, "embedding")
