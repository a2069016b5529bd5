"""Reads ollama's store: a manifest for each name, which lists layers that are files in blobs/."""

import glob
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from .model import AppModel

SERVICE_FOLDERS = (
    "/usr/share/ollama/.ollama/models",
    "/var/lib/ollama",
    "/var/lib/ollama/models",
    "/var/lib/ollama/.ollama/models",
    "/var/snap/ollama/common/models",
)
"""Where the installer and Linux's packages keep the models of an ollama that runs as a service."""
ADVICE = "Let ollama run it, with: --remote http://localhost:11434/v1"

_OWN_HOSTS = ("registry.ollama.ai", "ollama.com")
_HUB_HOSTS = ("hf.co", "huggingface.co")
_LAYER_PREFIX = "application/vnd.ollama.image."


def models() -> list[AppModel]:
    found: dict[str, AppModel] = {}
    for folder in _folders():
        for model in _models_in(folder):
            found.setdefault(model.name.lower(), model)
    return list(found.values())


def is_blob(path: Path) -> bool:
    return path.parent.name == "blobs" and path.name.startswith("sha256-")


def _folders() -> list[Path]:
    chosen = os.environ.get("OLLAMA_MODELS")
    folders = [chosen] if chosen else ["~/.ollama/models", *SERVICE_FOLDERS]
    return [Path(folder).expanduser().absolute() for folder in folders]


def _models_in(folder: Path) -> Iterator[AppModel]:
    for layout in ("manifests-v2", "manifests"):
        # Path.glob raises where a folder belongs to another user, as a service's may.
        for file in sorted(glob.glob("*/*/*/*", root_dir=folder / layout)):  # noqa: PTH207
            with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
                layers = _layers(folder, folder / layout / file)
                yield _model(_names(*Path(file).parts), layers)


def _layers(folder: Path, manifest_file: Path) -> dict[str, list[Path]]:
    """The files of each kind of layer, such as `model` or `projector`."""

    def blob(reference: dict[str, Any]) -> Path:
        return folder / "blobs" / Path(reference["digest"].replace(":", "-")).name

    manifest = json.loads(manifest_file.read_bytes())
    # A manifest may list one for each engine, of which only some have been fetched.
    for variant in manifest.get("manifests") or []:
        if variant.get("format") == "gguf" and blob(variant).exists():
            manifest = json.loads(blob(variant).read_bytes())
            break
    layers: dict[str, list[Path]] = {}
    for layer in manifest.get("layers") or []:
        layers.setdefault(layer["mediaType"].removeprefix(_LAYER_PREFIX), []).append(blob(layer))
    return layers


def _names(host: str, user: str, model: str, tag: str) -> list[str]:
    """Each name that ollama takes for it. The first is the one that ollama lists."""
    if host in _OWN_HOSTS:
        places = [f"{user}/{model}", *(f"{each}/{user}/{model}" for each in _OWN_HOSTS)]
        if user == "library":
            places.insert(0, model)
    else:
        places = [f"{host}/{user}/{model}"]
        if host in _HUB_HOSTS:
            places += [f"{each}/{user}/{model}" for each in _HUB_HOSTS] + [f"{user}/{model}"]
    names = [f"{place}:{tag}" for place in places]
    return names + places if tag == "latest" else names


def _model(names: list[str], layers: dict[str, list[Path]]) -> AppModel:
    weights = layers.get("model", [])
    if len(weights) != 1:  # it runs in ollama's cloud or on MLX, or is in parts
        return AppModel("ollama", names, problem=f"is not stored as one GGUF file.\n{ADVICE}")
    if "adapter" in layers:
        return AppModel("ollama", names, problem=f"has an adapter, which is not read.\n{ADVICE}")
    if not weights[0].is_file():
        return AppModel("ollama", names, problem="has lost its weights. Pull it again with ollama.")
    return AppModel(
        "ollama",
        names,
        weights[0],
        projector=next(iter(layers.get("projector", [])), None),
        instructions=[*layers.get("system", []), *layers.get("messages", [])],
    )
