"""The one way from a name to a file: as it is, from the store, or fetched and converted."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...errors import StreamersError
from . import hub_cache, store
from .gguf_files import models_among, pick_gguf
from .names import DEFAULT_QUANT, SPEAKER_FILE, SPEAKER_MODEL, ModelName, not_stored, parse_name
from .progress import ModelProgress
from .tokenizer_files import VOCABULARY_FILES, load_vocabulary

Name = str | os.PathLike[str]


def chat_model(model: Name, offline: bool = False, progress: ModelProgress | None = None) -> Path:
    """A GGUF file."""
    name = parse_name(model)
    if isinstance(name.place, Path):
        if name.place.is_file() and name.place.suffix != ".safetensors":
            return name.place
        if files := [file.name for file in name.place.glob("*.gguf")]:
            return name.place / pick_gguf(name, files)[0][0]
    entry = _stored(name, "chat") or _under_another_name(name)
    if not entry and (cached := hub_cache.cached_gguf(name)):
        return cached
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
    entry = _stored(name, "whisper")
    if not entry and (
        cached := hub_cache.cached_with(name, "model.bin", "config.json", "vocabulary.*")
    ):
        return cached
    return (entry or _build(name, "whisper", offline, progress)).path


def tokenizer_file(
    model: Name, offline: bool = False, progress: ModelProgress | None = None, chat: bool = False
) -> Path:
    """A tokenizer.json or a GGUF file, without weights. With `chat`, its template comes too."""
    name = parse_name(model)
    if isinstance(name.place, Path):
        folder = name.place.parent if name.place.suffix in (".bin", ".safetensors") else name.place
        if folder.is_file():
            return folder
        ggufs = models_among([file.name for file in folder.glob("*.gguf")]).values()
        if found := _vocabulary_in(folder) or next((folder / parts[0] for parts in ggufs), None):
            return found
        raise StreamersError(f"{name.given} has no tokenizer.json and no GGUF file.")
    for entry in store.entries():
        if entry.kind not in ("unknown", "damaged", "int8") and _is_of(entry, name):
            if not chat:
                return _vocabulary_in(entry.folder) or entry.path
            if entry.path.suffix == ".gguf" or (entry.folder / "tokenizer_config.json").exists():
                return entry.path
    theirs = hub_cache.cached_with(name, *["tokenizer_config.json"] * chat)
    if cached := (theirs and _vocabulary_in(theirs)) or hub_cache.cached_gguf(name):
        return cached
    kind: store.Kind = "template" if chat else "tokenizer"
    return _build(replace(name, quant="", file=""), kind, offline, progress).path


def speaker_model(offline: bool = False, progress: ModelProgress | None = None) -> Path:
    """The ONNX file that tells voices apart."""
    name = ModelName(SPEAKER_MODEL, SPEAKER_MODEL)
    if not (entry := _stored(name, "speakers")) and (
        cached := hub_cache.cached_with(name, SPEAKER_FILE)
    ):
        return cached / SPEAKER_FILE
    return (entry or _build(name, "speakers", offline, progress)).path


def tokenizer(model: Name, offline: bool = False, progress: ModelProgress | None = None) -> Any:
    """A model's tokenizer, for decoding. Its weights are neither fetched nor read."""
    return load_vocabulary(tokenizer_file(model, offline, progress))


def pull(model: Name, progress: ModelProgress | None = None) -> Path:
    """Make a model of either kind ready for use offline."""
    from .integrity import is_cut_off

    name = parse_name(SPEAKER_MODEL if model == "speakers" else model)
    if name.place == SPEAKER_MODEL:
        return speaker_model(progress=progress)
    for entry in filter(None, (_stored(name, "whisper"), _stored(name, "chat"))):
        if is_cut_off(entry.path):  # the first release's entries state no sizes
            store.remove(entry)
    if _stored(name, "whisper"):
        return whisper_model(model)
    if _stored(name, "chat") or hub_cache.cached_gguf(name):
        return chat_model(model)
    from .sources import is_whisper

    locate: Callable[..., Path] = whisper_model if is_whisper(name) else chat_model
    if is_cut_off(path := locate(model, progress=progress)):
        raise StreamersError(f"{path} is cut off or damaged. Fetch it again.")
    return path


def _vocabulary_in(folder: Path) -> Path | None:
    return next((folder / name for name in VOCABULARY_FILES if (folder / name).is_file()), None)


def _is_of(entry: store.Entry, name: ModelName) -> bool:
    """Whether it came from the repo and revision that `name` has."""
    with suppress(StreamersError):
        other = parse_name(entry.name)
        return (other.place, other.revision) == (name.place, name.revision)
    return False


def _under_another_name(name: ModelName) -> store.Entry | None:
    """One model can be named bare, by its quantization or by its file, and is stored once."""
    if isinstance(name.place, Path):
        twin = _stored(replace(name, quant="" if name.quant else DEFAULT_QUANT), "chat")
        return twin if name.quant in ("", DEFAULT_QUANT) else None
    for entry in store.entries():
        if entry.kind == "chat" and _is_of(entry, name):
            quants = [name.quant] if name.quant else ["Q4_K_M", DEFAULT_QUANT]
            if entry.file == Path(name.file).name if name.file else entry.quant in quants:
                return entry
    return None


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
    if offline and isinstance(name.place, str) and not hub_cache.cached_checkpoint(name):
        raise not_stored(name.given)
    from . import sources

    report = progress or ModelProgress()

    def build(scratch: Path, out: Path) -> tuple[str, str]:
        source = sources.open_source(name, scratch, report)
        return sources.BUILDERS[kind](name, source, scratch, out, report)

    def on_wait() -> None:
        report.on_step(f"Waiting for another run to fetch {name}")

    return store.obtain(str(name), kind, build, on_wait, _version(name))
