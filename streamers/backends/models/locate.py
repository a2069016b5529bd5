"""Turns a model's name into a path on this machine.

Each function tries the same places in order: the user's own files, our store, and Hugging Face's
cache. Only then is the model fetched or converted, and stored.

Every run looks for its model, so what a stored chat model does not need is imported where it is
used.
"""

import logging
import os
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...errors import StreamersError
from . import store
from .lookup import (
    MAX_LISTED,
    is_from_same_repo,
    resolve_name,
    stored_entry,
    stored_names,
    stored_under_another_name,
    version_of,
)
from .names import (
    DEFAULT_CHAT_MODEL,
    SPEAKER_MODEL,
    VOCABULARY_FILES,
    VOICE_REPO,
    VOICE_REVISION,
    ModelName,
    NotStoredError,
    models_among,
    no_tokenizer,
    not_stored,
    parse_name,
    pick_gguf,
)
from .speech_default import AUTO, LISTENER, PARAKEET, WHISPER, choose_speech_model, models_of_auto
from .store import MODEL_KINDS, SPEECH_KINDS, Kind, ModelProgress

Name = str | os.PathLike[str]
log = logging.getLogger(__name__)

_SUBSTITUTES: dict[Kind, Collection[Kind]] = {
    "chat": ["chat"],
    "whisper": ["whisper"],
    "parakeet": SPEECH_KINDS,
}
"""The kinds of model that can do the work of each kind."""


def chat_model(model: Name, offline: bool = False, progress: ModelProgress | None = None) -> Path:
    """The path of a chat model's GGUF file."""
    name = resolve_name(model, ["chat"])
    if file := _users_gguf(name):
        return file
    if entry := stored_entry(name, "chat") or stored_under_another_name(name):
        return entry.path
    return _obtain(name, "chat", offline, progress)


def embedding_model(
    model: Name, offline: bool = False, progress: ModelProgress | None = None
) -> Path:
    """The path of an embedding model's GGUF file."""
    from .checkpoint import MODULES, POOLING
    from .hub_cache import cached_gguf, cached_with

    name = resolve_name(model, ["embedding"])
    if file := _users_gguf(name):
        return file
    if entry := stored_entry(name, "embedding") or stored_under_another_name(name, "embedding"):
        return entry.path
    if file := cached_gguf(name):
        return file
    if offline and isinstance(name.place, str) and not cached_with(name, MODULES, POOLING):
        raise _not_stored(name, "embedding")
    return _obtain(name, "embedding", offline, progress)


def speech_model(
    model: Name,
    offline: bool = False,
    progress: ModelProgress | None = None,
    *,
    device: str = "auto",
    compute_type: str | None = None,
) -> Path:
    """The path of a Whisper's or a Parakeet's folder.

    A Parakeet is refused, before any download, for a `device` or `compute_type` that it lacks.
    """
    from .parakeet_files import check_runs_on, is_converted, is_parakeet

    if model == AUTO:
        model = choose_speech_model(device, compute_type)
    if model == AUTO:
        return _start_of_auto(offline, progress)
    name = resolve_name(model, SPEECH_KINDS)
    if not is_parakeet(name):
        return whisper_model(model, offline, progress)
    check_runs_on(name, device, compute_type)
    if name.quant:
        raise StreamersError(f"a Parakeet model takes no :{name.quant}. It always runs in int8.")
    if isinstance(name.place, Path) and is_converted(name.place):
        return name.place
    return _obtain(name, "parakeet", offline, progress)


def stored_speech_model(model: str) -> Path | None:
    """The folder of a speech model that has a short name, if it is ready for use."""
    kind: Kind = "parakeet" if model == PARAKEET else "whisper"
    name = parse_name(model)
    if entry := stored_entry(name, kind):
        return entry.path
    from .hub_cache import cached_model

    return cached_model(name, kind)


def whisper_model(
    model: Name, offline: bool = False, progress: ModelProgress | None = None
) -> Path:
    """The path of a Whisper model's CTranslate2 folder."""
    name = resolve_name(model, ["whisper"])
    if isinstance(name.place, Path):
        folder = name.place.parent if name.place.name == "model.bin" else name.place
        if (folder / "model.bin").is_file():
            return folder
    if name.quant:
        raise StreamersError(f"a Whisper model takes no :{name.quant}. Choose a compute type.")
    return _obtain(name, "whisper", offline, progress)


def speaker_model(offline: bool = False, progress: ModelProgress | None = None) -> Path:
    """The path of the ONNX model that hears where a voice changes."""
    return _obtain(ModelName(SPEAKER_MODEL, SPEAKER_MODEL), "speakers", offline, progress)


def voice_model(offline: bool = False, progress: ModelProgress | None = None) -> Path:
    """The path of the ONNX model that tells voices apart."""
    name = ModelName("voice-model", VOICE_REPO, revision=VOICE_REVISION)
    return _obtain(name, "speakers", offline, progress)


def tokenizer_file(
    model: Name, offline: bool = False, progress: ModelProgress | None = None, chat: bool = False
) -> Path:
    """The path of a model's tokenizer.json, or of a GGUF file. No weights are fetched.

    With `chat`, the chat template is in that file or beside it.
    """
    if model == AUTO:  # it spells every transcript in a multilingual Whisper's ids
        model = WHISPER if stored_speech_model(WHISPER) else LISTENER
    name = resolve_name(model, [*MODEL_KINDS, "tokenizer", "template"])
    if isinstance(name.place, Path):
        return _local_tokenizer(name.place, name.given)
    if found := _stored_tokenizer(name, chat) or _cached_tokenizer(name, chat):
        return found
    whole_repo = replace(name, quant="", file="")
    return _obtain(whole_repo, "template" if chat else "tokenizer", offline, progress)


def tokenizer(model: Name, offline: bool = False, progress: ModelProgress | None = None) -> Any:
    """A model's tokenizer, for decoding. Its weights are neither fetched nor read."""
    from .tokenizer_files import load_vocabulary

    return load_vocabulary(tokenizer_file(model, offline, progress))


def pull(model: Name, progress: ModelProgress | None = None) -> Path:
    """Make a model of any kind ready for use offline, and return its path."""
    from .hub_cache import cached_gguf
    from .parakeet_files import is_parakeet

    if model == AUTO:
        paths = [pull(each, progress) for each in models_of_auto()]
        return paths[-1]
    if model == "voice-model":
        return voice_model(progress=progress)
    name = resolve_name(SPEAKER_MODEL if model == "speakers" else model, MODEL_KINDS)
    if name.place == SPEAKER_MODEL:
        return _pull_speaker_models(progress)
    if is_parakeet(name):
        return speech_model(model, progress=progress)
    locators: dict[Kind, Callable[..., Path]] = {
        "whisper": whisper_model,
        "embedding": embedding_model,
        "chat": chat_model,
    }
    for kind in locators:
        entry = stored_entry(name, kind)
        if entry and _is_cut_off(entry.path):  # a file's size does not show all damage
            store.remove(entry)
        elif entry:
            return entry.path
    if cached_gguf(name) or str(name) == DEFAULT_CHAT_MODEL:
        return chat_model(model)
    from .hub import kind_of

    locate = chat_model if stored_under_another_name(name) else locators[kind_of(name)]
    path = locate(model, progress=progress)
    if _is_cut_off(path):
        raise StreamersError(f"{path} is cut off or damaged. Fetch it again.")
    return path


def _pull_speaker_models(progress: ModelProgress | None) -> Path:
    segmenter = speaker_model(progress=progress)
    try:
        voice_model(progress=progress)
    except StreamersError as error:
        log.warning("without the voice model, a weaker method tells speakers apart: %s", error)
    return segmenter


def _start_of_auto(offline: bool, progress: ModelProgress | None) -> Path:
    """Fetch the one model that `auto` always needs. Give the largest of its models that is here."""
    try:
        listener = whisper_model(LISTENER, offline, progress)
    except NotStoredError:
        raise not_stored(AUTO, stored_names(SPEECH_KINDS)[:MAX_LISTED]) from None
    return stored_speech_model(PARAKEET) or stored_speech_model(WHISPER) or listener


def _local_tokenizer(path: Path, given: str) -> Path:
    if path.suffix in (".bin", ".safetensors"):
        path = path.parent
    if path.is_file():
        return path
    if vocabulary := _vocabulary_in(path):
        return vocabulary
    if models := models_among(_gguf_files_in(path)):
        return path / models[0].first_part
    raise no_tokenizer(given)


def _stored_tokenizer(name: ModelName, chat: bool) -> Path | None:
    """Any entry from the same repo will do, whatever it was stored for."""
    for entry in store.entries():
        if entry.kind in ("unknown", "damaged", "int8") or not is_from_same_repo(entry, name):
            continue
        if not chat:
            return _vocabulary_in(entry.folder) or entry.path
        if entry.path.suffix == ".gguf" or (entry.folder / "tokenizer_config.json").exists():
            return entry.path
    return None


def _cached_tokenizer(name: ModelName, chat: bool) -> Path | None:
    from . import hub_cache

    needed = ["tokenizer_config.json"] if chat else []
    folder = hub_cache.cached_with(name, *needed)
    if folder and (vocabulary := _vocabulary_in(folder)):
        return vocabulary
    return hub_cache.cached_gguf(name)


def _users_gguf(name: ModelName) -> Path | None:
    """The file that the name is, or the one that it picks from a folder."""
    if isinstance(name.place, Path):
        if name.place.is_file() and name.place.suffix != ".safetensors":
            return name.place
        if files := _gguf_files_in(name.place):
            return name.place / pick_gguf(name, files).first_part
    return None


def _gguf_files_in(folder: Path) -> list[str]:
    return [file.name for file in folder.glob("*.gguf")]


def _vocabulary_in(folder: Path) -> Path | None:
    return next((folder / name for name in VOCABULARY_FILES if (folder / name).is_file()), None)


def _obtain(name: ModelName, kind: Kind, offline: bool, progress: ModelProgress | None) -> Path:
    """The model in our store, or else in Hugging Face's cache, or else one that is built now."""
    if entry := stored_entry(name, kind):
        return entry.path
    from .hub_cache import cached_checkpoint, cached_model

    if cached := cached_model(name, kind):
        return cached
    if offline and isinstance(name.place, str) and not cached_checkpoint(name):
        raise _not_stored(name, kind)
    from .builder import Builder  # it imports the hub's client, which is slow

    progress = progress or ModelProgress()
    try:
        entry = store.obtain(
            str(name),
            kind,
            build=lambda workspace: Builder(name, kind, workspace, progress).build(),
            version=version_of(name),
            on_wait=lambda: progress.on_step(f"Waiting for another run to fetch {name}"),
        )
    except NotStoredError as error:  # HF_HUB_OFFLINE is set
        raise _not_stored(name, kind) from error
    return entry.path


def _not_stored(name: ModelName, kind: Kind) -> NotStoredError:
    return not_stored(name.given, stored_names(_SUBSTITUTES.get(kind, ()))[:MAX_LISTED])


def _is_cut_off(model: Path) -> bool:
    """`model` is a GGUF file or a CTranslate2 folder."""
    if model.is_dir():
        from .whisper_weights import tensor_shapes

        try:
            tensor_shapes(model / "model.bin")
        except ValueError:
            return True
        return False
    from ..llama.native import DamagedModelError, LlamaModel

    try:
        LlamaModel(model)
    except StreamersError as error:
        return isinstance(error, DamagedModelError)
    return False
