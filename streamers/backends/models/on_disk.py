"""Finds models by name alone, for callers who may neither name a path nor start a download."""

from dataclasses import dataclass
from pathlib import Path

from . import apps, store
from .lookup import by_short_name, in_another_app, stored_entry, stored_under_another_name
from .names import ModelName, NotStoredError, name_on_hub
from .store import Kind


@dataclass(frozen=True)
class ModelFile:
    """A model's GGUF file, and a name by which `-m` finds it."""

    name: str
    path: Path


def models_on_disk(kind: Kind) -> list[ModelFile]:
    """Ours, and then other apps'. What was converted from a folder has no name but its path."""
    ours = [
        ModelFile(entry.name, entry.path)
        for entry in store.entries()
        if entry.kind == kind and not Path(entry.name).is_absolute()
    ]
    others = [
        ModelFile(model.name, model.path)
        for model in apps.app_models()
        if model.path and model.kind == kind
    ]
    return ours + others


def model_on_disk(model: str, kind: Kind) -> ModelFile:
    """The one of `models_on_disk` that `-m` would take this name for.

    It raises `NotStoredError` if there is none, and says why if the name fits several.
    """
    name = name_on_hub(model) or by_short_name(model, [kind])
    path = _file_of(name, kind) if name else None
    matches = [each for each in models_on_disk(kind) if each.path == path]
    if not name or not matches:
        raise NotStoredError(f"no {kind} model is stored as {model!r:.200}.")
    # ollama may have one file under several names.
    return next((each for each in matches if each.name == name.given), matches[0])


def chat_models_on_disk() -> list[ModelFile]:
    return models_on_disk("chat")


def chat_model_on_disk(model: str) -> ModelFile:
    return model_on_disk(model, "chat")


def _file_of(name: ModelName, kind: Kind) -> Path | None:
    if isinstance(name.place, Path):
        return name.place
    if entry := stored_entry(name, kind) or stored_under_another_name(name, kind):
        return entry.path
    found = in_another_app(name.given)
    return Path(found.place) if found else None
