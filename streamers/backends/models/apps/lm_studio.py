"""Reads LM Studio's folder of models, which has publisher/repo/file.gguf as Hugging Face does."""

import glob
import json
from contextlib import suppress
from pathlib import Path

from ..names import GgufModel, models_among
from .model import AppModel

_UNREADABLE = (OSError, ValueError, LookupError, TypeError, AttributeError)


def models() -> list[AppModel]:
    home = _home()
    folder = _models_folder(home)
    catalog = _catalog_names(home)
    found = []
    for repo in _matches(folder, "*/*"):
        files = _matches(folder / repo, "*.gguf") + _matches(folder / repo, "*/*.gguf")
        projectors = [folder / repo / file for file in files if "mmproj" in file.lower()]
        for model in models_among(files):
            path = folder / repo / model.first_part
            if model.is_whole and path.is_file():
                names = _names(repo, model, catalog.get(repo.lower(), []))
                projector = projectors[0] if projectors else None
                found.append(AppModel("LM Studio", names, path, model.quant, projector))
    return found


def _names(repo: str, model: GgufModel, catalog_names: list[str]) -> list[str]:
    """LM Studio's own names for it, and those that it has on Hugging Face."""
    repo_key = repo.lower().removesuffix("-gguf")
    keys = [*catalog_names, repo_key.partition("/")[2], repo_key]
    names = [*keys, repo, f"{repo}/{model.first_part}"]
    if not model.quant:
        return names
    return [*(f"{key}@{model.quant.lower()}" for key in keys), f"{repo}:{model.quant}", *names]


def _home() -> Path:
    with suppress(*_UNREADABLE):
        pointer = Path("~/.lmstudio-home-pointer").expanduser()
        if pointed_to := pointer.read_text("utf-8-sig").strip():
            return Path(pointed_to.strip('"'))
    former = Path("~/.cache/lm-studio").expanduser()
    return former if _matches(former, "models") else Path("~/.lmstudio").expanduser()


def _models_folder(home: Path) -> Path:
    with suppress(*_UNREADABLE):
        if chosen := json.loads((home / "settings.json").read_bytes())["downloadsFolder"]:
            return Path(chosen).expanduser().absolute()
    return home / "models"


def _catalog_names(home: Path) -> dict[str, list[str]]:
    """For each repo, in lower case, its names in LM Studio's catalog, such as qwen/qwen3-8b."""
    names: dict[str, list[str]] = {}
    folder = home / "hub/models"
    for name in _matches(folder, "*/*"):
        with suppress(*_UNREADABLE):
            manifest = json.loads((folder / name / "manifest.json").read_bytes())
            for dependency in manifest["dependencies"]:
                if dependency["purpose"] == "baseModel":
                    for repo in dependency["modelKeys"]:
                        names.setdefault(repo.lower(), []).append(name)
    return names


def _matches(folder: Path, pattern: str) -> list[str]:
    """Unlike Path.glob, this never raises, and leaves out hidden files."""
    found = glob.glob(pattern, root_dir=folder)  # noqa: PTH207
    return sorted(Path(file).as_posix() for file in found)
