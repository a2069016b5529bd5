"""The one way from a name to a file: as it is, from the store, or fetched and converted."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...errors import StreamersError
from . import store
from .names import DEFAULT_QUANT, ModelName, not_stored, parse_name, pick_gguf
from .progress import ModelProgress
from .tokenizer_files import load_vocabulary

Name = str | os.PathLike[str]


def chat_model(model: Name, offline: bool = False, progress: ModelProgress | None = None) -> Path:
    """A GGUF file."""
    name = parse_name(model)
    if isinstance(name.place, Path):
        if name.place.is_file() and name.place.suffix != ".safetensors":
            return name.place
        if files := [file.name for file in name.place.glob("*.gguf")]:
            return name.place / pick_gguf(name, files)[0][0]
    # A bare name and the name with the default quantization can share an entry.
    twin = ModelName(name.given, name.place, "" if name.quant else DEFAULT_QUANT)
    entry = _stored(name, "chat")
    if not entry and name.quant in ("", DEFAULT_QUANT):
        entry = _stored(twin, "chat")
        entry = entry if entry and entry.quant == DEFAULT_QUANT else None
    return (entry or _build(name, "chat", offline, progress)).path


def whisper_model(
    model: Name, offline: bool = False, progress: ModelProgress | None = None
) -> Path:
    """A CTranslate2 folder."""
    name = parse_name(model)
    if isinstance(name.place, Path):
        folder = name.place.parent if name.place.name == "model.bin" else name.place
        if (folder / "model.bin").is_file():
            return folder
    if name.quant:
        raise StreamersError(f"a Whisper model takes no :{name.quant}. Choose a compute type.")
    return (_stored(name, "whisper") or _build(name, "whisper", offline, progress)).path


def tokenizer_file(
    model: Name, offline: bool = False, progress: ModelProgress | None = None
) -> Path:
    """A tokenizer.json or a GGUF file. Of a hub repo, nothing else is fetched."""
    name = parse_name(model)
    if isinstance(name.place, Path):
        folder = name.place.parent if name.place.suffix in (".bin", ".safetensors") else name.place
        if folder.is_file():
            return folder
        if found := [*folder.glob("tokenizer.json"), *sorted(folder.glob("*.gguf"))]:
            return next((file for file in found if "mmproj" not in file.name), found[0])
        raise StreamersError(f"{name.given} has no tokenizer.json and no GGUF file.")
    for entry in store.entries():
        if entry.name.partition(":")[0] == name.place and entry.kind != "unknown":
            beside = entry.folder / "tokenizer.json"
            return beside if beside.exists() else entry.path
    return _build(ModelName(name.given, name.place), "tokenizer", offline, progress).path


def tokenizer(model: Name, offline: bool = False, progress: ModelProgress | None = None) -> Any:
    """A model's tokenizer, for decoding. Its weights are neither fetched nor read."""
    return load_vocabulary(tokenizer_file(model, offline, progress))


def pull(model: Name, progress: ModelProgress | None = None) -> Path:
    """Make a model of either kind ready for use offline."""
    name = parse_name(model)
    if _stored(name, "whisper"):
        return whisper_model(model)
    if _stored(name, "chat"):
        return chat_model(model)
    from .sources import is_whisper

    locate: Callable[..., Path] = whisper_model if is_whisper(name) else chat_model
    return locate(model, progress=progress)


def _version(name: ModelName) -> str:
    """Changes when a local checkpoint does."""
    if not isinstance(name.place, Path):
        return ""
    folder = name.place if name.place.is_dir() else name.place.parent
    files = [file for kind in ("json", "jinja", "safetensors") for file in folder.glob(f"*.{kind}")]
    return repr([(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in sorted(files)])


def _stored(name: ModelName, kind: store.Kind) -> store.Entry | None:
    return store.find(str(name), kind, _version(name))


def _build(
    name: ModelName, kind: store.Kind, offline: bool, progress: ModelProgress | None
) -> store.Entry:
    if offline and isinstance(name.place, str):
        raise not_stored(name.given)
    from . import sources

    report = progress or ModelProgress()

    def build(scratch: Path, out: Path) -> tuple[str, str]:
        source = sources.open_source(name, scratch, report)
        return sources.BUILDERS[kind](name, source, scratch, out, report)

    def on_wait() -> None:
        report.on_step(f"Waiting for another run to fetch {name}")

    return store.obtain(str(name), kind, build, on_wait, _version(name))
