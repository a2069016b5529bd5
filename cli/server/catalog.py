"""Finds the model that a request names. No name can open a path or start a download."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from http import HTTPStatus
from pathlib import Path
from typing import Generic

from streamers import StreamersError
from streamers.backends.models.names import NotStoredError
from streamers.backends.models.on_disk import ModelFile, chat_model_on_disk, chat_models_on_disk

from .loaded import Backend, ServedModel
from .replies import ApiError

LONGEST_NAME = 1000
_MOST_LISTED = 20


class Catalog(Generic[Backend]):
    """This has the models of one kind: those that the server `started` with, and the stored ones.

    The disk is read each time, so that a model can be used as soon as it has been pulled.
    """

    def __init__(
        self,
        started: Sequence[ModelFile],
        load: Callable[[ModelFile], Backend],
        list_stored: Callable[[], Sequence[ModelFile]] = chat_models_on_disk,
        find_stored: Callable[[str], ModelFile] = chat_model_on_disk,
    ) -> None:
        self._started = started
        self._load = load
        self._list_stored = list_stored
        self._find_stored = find_stored

    def started(self) -> list[ServedModel[Backend]]:
        return [self._served(file) for file in self._started]

    def all(self) -> list[ServedModel[Backend]]:
        """Return the models, with the default first. A started one has only the name it got."""
        started = {file.path for file in self._started}
        others = [file for file in self._list_stored() if file.path not in started]
        return self._one_for_each_name([*self._started, *others])

    def _one_for_each_name(self, files: Sequence[ModelFile]) -> list[ServedModel[Backend]]:
        by_name: dict[str, ServedModel[Backend]] = {}
        for model in map(self._served, files):
            by_name.setdefault(model.name, model)
        return list(by_name.values())

    def find(self, name: str) -> ServedModel[Backend]:
        """No name means the first that the server started with."""
        name = name.strip()
        for file in self._started:
            if name in ("", file.name, public_name(file.name)):
                return self._served(file)
        try:
            if 0 < len(name) <= LONGEST_NAME:
                return self._served(self._find_stored(name))
        except NotStoredError:
            pass
        except StreamersError:  # its words may have the folder that a model was converted from
            known = self._one_for_each_name([*self._started, *self._list_stored()])
            fitting = [model for model in known if name.lower() in model.name.lower()]
            if len(fitting) == 1:
                return fitting[0]
            if fitting:
                listed = _listed(sorted(model.name for model in fitting))
                raise ApiError(
                    f"{name!r} fits several models: {listed}. Name one.", "model"
                ) from None
        advice = "To store another, run: streamgen models pull NAME"
        raise not_served(name, [model.name for model in self.all()], advice)

    def _served(self, file: ModelFile) -> ServedModel[Backend]:
        return ServedModel(public_name(file.name), file.path, partial(self._load, file))


def not_served(name: str, names: list[str], advice: str) -> ApiError:
    message = f"the model {name!r:.200} is not served. This route has: {_listed(names)}. {advice}"
    return ApiError(message, "model", status=HTTPStatus.NOT_FOUND, code="model_not_found")


def _listed(names: list[str]) -> str:
    more = ["and more"] if len(names) > _MOST_LISTED else []
    return ", ".join(names[:_MOST_LISTED] + more) or "none"


def public_name(name: str) -> str:
    """Return the name that clients see. A local model has its file's, so that no path is told."""
    if name.startswith(("/", ".", "~")):
        return name.rstrip("/").rpartition("/")[2]
    return name


def context_length(path: Path, ctx_size: int | None = None) -> int | None:
    """Return the most tokens that a request can use, or None if the file can't be read."""
    try:
        trained = _trained_length(path, path.stat().st_mtime_ns)
    except OSError:
        return None
    return min(trained, ctx_size or trained) if trained else None


@lru_cache(1024)
def _trained_length(path: Path, changed_at: int) -> int | None:
    from streamers.backends.llama.native.model import trained_length_of

    return trained_length_of(path)
