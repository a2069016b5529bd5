"""Makes the files of a store entry: it fetches a ready-made model, or converts a checkpoint."""

import logging
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...errors import StreamersError
from ...interrupt import in_background
from ..hardware import check_fits, memory
from .checkpoint import (
    INDEX,
    MODULES,
    POOLING,
    SENTENCE_SETTINGS,
    TEMPLATE_FILES,
    Checkpoint,
    weight_files,
)
from .hub import ModelFiles, RefusedError, Repo, open_source, read_config
from .hub_cache import cached_checkpoint, cached_with
from .names import (
    CHAT_MEMORY,
    CONVERTED_FILE,
    DEFAULT_CHAT_MODEL,
    GGUF_SETTINGS_BYTES,
    PARAKEET_REPO,
    POOLING_KEY,
    READY_DEFAULT,
    READY_DEFAULT_SHA256,
    SPEAKER_FILES,
    VOCABULARY_FILES,
    VOICE_REPO,
    VOICE_SHA256,
    ModelName,
    models_among,
    no_tokenizer,
    pick_gguf,
)
from .parakeet_files import ARCHITECTURE as PARAKEET
from .parakeet_files import NOTICE
from .projectors import projector_in_repo
from .store import Built, Kind, ModelProgress, Workspace

_SMALL_FILES = (
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    *VOCABULARY_FILES,
    *TEMPLATE_FILES,
    INDEX,
)
"""All that describes a model, apart from its weights."""
_PARAKEET_CREDIT = f"""\
This is {PARAKEET_REPO}, by NVIDIA: https://huggingface.co/{PARAKEET_REPO}
It is under the licence CC BY 4.0: https://creativecommons.org/licenses/by/4.0/
streamgen converted it to ONNX, and rounded its weights to int8.
"""
_GGUF_HEAD_BYTES = 32 << 20  # the largest vocabularies take half of this
_GGUF_TENSOR_COUNT = slice(8, 16)  # its place in the file, after the magic and the version

log = logging.getLogger(__name__)


class Builder:
    """Builds one entry in a workspace. There is a method for each kind of entry."""

    def __init__(
        self, name: ModelName, kind: Kind, workspace: Workspace, progress: ModelProgress
    ) -> None:
        self._name = name
        self._kind = kind
        self._out = workspace.out
        self._progress = progress
        if kind == "chat" and str(name) == DEFAULT_CHAT_MODEL:
            self._source = self._source_of_default(workspace.scratch)
        elif kind == "embedding" and _must_ask_hub(name):
            self._source = Repo(str(name.place), name.revision, workspace.scratch, progress)
        else:
            self._source = open_source(name, workspace.scratch, progress)

    def build(self) -> Built:
        methods = {
            "chat": self._chat,
            "embedding": self._embedding,
            "whisper": self._whisper,
            "parakeet": self._parakeet,
            "speakers": self._speakers,
            "tokenizer": self._tokenizer,
            "template": self._tokenizer_and_template,
        }
        return methods[self._kind]()

    def _source_of_default(self, scratch: Path) -> ModelFiles:
        """The ready GGUF's repo. The checkpoint serves if it is here, or that repo is refused."""
        _check_chat_memory(self._name.given, CHAT_MEMORY[DEFAULT_CHAT_MODEL])
        if not cached_checkpoint(self._name):
            ready = READY_DEFAULT
            try:
                repo = Repo(str(ready.place), ready.revision, scratch, self._progress)
                repo.pin(ready.file, READY_DEFAULT_SHA256)
            except RefusedError:
                log.warning("the hub refuses %s, so the checkpoint will be converted", ready.place)
            else:
                self._name = ready
                return repo
        return open_source(self._name, scratch, self._progress)

    def _chat(self) -> Built:
        source = self._source
        if isinstance(source, Repo) and (self._name.file or models_among(source.files)):
            model = pick_gguf(self._name, source.files)
            _check_chat_memory(self._name.given, source.measure(model.parts).whole)
            files = list(model.parts)
            if projector := projector_in_repo(model.name, source.files):
                files.append(projector)
            self._deliver(source, files, announce=True)
            return Built(Path(model.first_part).name, model.quant)
        from .convert.llama import ARCHITECTURES, LlamaConversion
        from .convert.projector import VISION_ARCHITECTURES

        self._prepare_checkpoint([*ARCHITECTURES, *VISION_ARCHITECTURES])
        with self._explained():  # this refuses before the long download
            conversion = LlamaConversion(source.folder, self._name.quant)
        quant = conversion.quant
        self._fetch_weights(quant, is_chat=True)
        self._progress.on_step(f"Converting {self._name.place} to {quant}")
        target = self._out / CONVERTED_FILE
        with self._explained(), tempfile.TemporaryDirectory(dir=self._out) as temporary:
            in_background(lambda: conversion.write(Path(temporary), target)).result()
        shutil.copyfile(source.folder / "tokenizer.json", self._out / "tokenizer.json")
        return Built(target.name, quant)

    def _embedding(self) -> Built:
        source = self._source
        if isinstance(source, Repo) and (self._name.file or models_among(source.files)):
            model = pick_gguf(self._name, source.files)
            if POOLING_KEY not in source.head(model.first_part, GGUF_SETTINGS_BYTES):
                raise StreamersError(f"{self._name.given} is not an embedding model.")
            check_fits(self._name.given, source.measure(model.parts).whole)
            self._deliver(source, model.parts, announce=True)
            return Built(Path(model.first_part).name, model.quant)
        from .convert.bert import BertConversion

        self._prepare_checkpoint(["bert"])
        source.fetch(self._present([MODULES, POOLING, SENTENCE_SETTINGS]))
        with self._explained():
            conversion = BertConversion(source.folder, self._name.quant)
        self._fetch_weights(conversion.quant)
        self._progress.on_step(f"Converting {self._name.place} to {conversion.quant}")
        target = self._out / CONVERTED_FILE
        with self._explained(), tempfile.TemporaryDirectory(dir=self._out) as temporary:
            in_background(lambda: conversion.write(Path(temporary), target)).result()
        return Built(target.name, conversion.quant)

    def _whisper(self) -> Built:
        source = self._source
        if isinstance(source, Repo) and "model.bin" in source.files:
            # Weights that are stored in float32 take half of that once they are loaded.
            check_fits(self._name.given, source.measure(["model.bin"]).whole // 2)
            self._deliver(source, self._present([*_SMALL_FILES, "model.bin"]), announce=True)
            return Built()
        from .convert.whisper import convert_whisper

        self._prepare_checkpoint(["whisper"])
        self._fetch_weights("float16")
        self._progress.on_step(f"Converting {self._name.given}")
        with self._explained():
            in_background(lambda: convert_whisper(Checkpoint(source.folder), self._out)).result()
        return Built()

    def _parakeet(self) -> Built:
        from .convert.parakeet import check_parakeet, convert_parakeet

        source = self._source
        self._prepare_checkpoint([PARAKEET])
        with self._explained():
            check_parakeet(read_config(source))
        self._fetch_weights("int8")
        self._progress.on_step(f"Converting {self._name.given} to int8")
        with self._explained():
            in_background(lambda: convert_parakeet(Checkpoint(source.folder), self._out)).result()
        if self._name.place == PARAKEET_REPO:
            (self._out / NOTICE).write_text(_PARAKEET_CREDIT)
        return Built()

    def _speakers(self) -> Built:
        repo = self._source
        assert isinstance(repo, Repo)
        file = SPEAKER_FILES[repo.name]
        if repo.name == VOICE_REPO:
            repo.pin(file, VOICE_SHA256)
        self._deliver(repo, [file])
        return Built(Path(file).name)

    def _tokenizer(self) -> Built:
        if vocabularies := self._present(VOCABULARY_FILES):
            self._copy(vocabularies[:1])
            return Built(vocabularies[0])
        models = models_among(self._source.files)
        if not (models and isinstance(self._source, Repo)):
            raise no_tokenizer(self._name.given)
        head = self._source.head(models[0].first_part, _GGUF_HEAD_BYTES)
        (self._out / "vocabulary.gguf").write_bytes(_as_vocabulary_only(head))
        return Built("vocabulary.gguf")

    def _tokenizer_and_template(self) -> Built:
        # The one in a subfolder is for tools, which nothing that reads this entry offers.
        self._copy([file for file in self._present(TEMPLATE_FILES) if "/" not in file])
        return self._tokenizer()

    def _deliver(self, repo: Repo, files: list[str], announce: bool = False) -> None:
        _check_disk(self._name.given, repo.measure(files).missing, self._out)
        repo.deliver(files, self._out, announce)

    def _fetch_weights(self, quant: str, is_chat: bool = False) -> None:
        """Fetch a checkpoint's weights, if there is room to convert and run them as `quant`."""
        source, model = self._source, self._name.given
        if not isinstance(source, Repo):
            return
        files = weight_files(source.folder)
        size = source.measure(files)
        converted = _converted_size(size.whole, read_config(source), quant)
        on_disk = size.missing + converted
        if is_chat:
            _check_chat_memory(model, converted)
            on_disk += size.whole  # llama.cpp quantizes a GGUF copy of the checkpoint
        else:
            check_fits(model, converted)
        _check_disk(model, on_disk, self._out)
        source.fetch(files, announce=True)

    def _present(self, files: Iterable[str]) -> list[str]:
        """Those of `files` that the source has."""
        return [file for file in files if file in self._source.files]

    def _copy(self, files: list[str]) -> None:
        self._source.fetch(files)
        for file in files:
            shutil.copyfile(self._source.folder / file, self._out / file)

    def _prepare_checkpoint(self, architectures: list[str]) -> None:
        """Refuse a checkpoint that is not of one of `architectures`, or fetch its small files."""
        found = read_config(self._source).get("model_type")
        if not found:
            problem = "is not a model that this can load"
        elif found not in architectures:
            problem = f"has the architecture {found!r}"
        elif not self._present(["model.safetensors", INDEX]):
            problem = "has no model.safetensors"
        elif not self._present(["tokenizer.json"]):
            problem = "has no tokenizer.json"
        else:
            self._source.fetch(self._present(_SMALL_FILES))
            return
        raise StreamersError(f"{self._name.given} {problem}.\n{self._remedy(architectures, found)}")

    def _remedy(self, architectures: list[str], found: str | None) -> str:
        if "whisper" in architectures:
            return "Use a Whisper size such as base, a Whisper checkpoint or a CTranslate2 folder."
        if PARAKEET in architectures:
            return "Only Parakeet's TDT models are converted. Use parakeet, or a Whisper size."
        if found in ("whisper", PARAKEET):
            return "It is a speech model: use it to transcribe."
        if found == "bert" and self._kind == "chat":
            return "It writes no text. Use a chat model."
        search = f"{Path(self._name.place).name} GGUF"
        return (
            f"Only {', '.join(architectures)} are converted. Use a GGUF: look under Quantizations "
            f'on the model\'s page, or search huggingface.co for "{search}".'
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn a failed conversion into an error that says what to do."""
        try:
            yield
        except (StreamersError, OSError):
            raise
        except Exception as error:  # a damaged checkpoint can fail anywhere, in any library's way
            first_line = str(error).partition("\n")[0]
            reason = f"it lacks {error}" if isinstance(error, KeyError) else first_line
            if isinstance(self._source, Repo):
                advice = "`streamgen models remove unfinished` deletes any weights that arrived."
            else:
                advice = "If the checkpoint is damaged, fetch it again."
            raise StreamersError(
                f"can't convert {self._name.given}: {reason}.\n"
                f"Use a GGUF or CTranslate2 copy of it. {advice}"
            ) from error


def _must_ask_hub(name: ModelName) -> bool:
    """transformers caches an embedding model without the files that say how it pools."""
    return isinstance(name.place, str) and not cached_with(name, MODULES, POOLING)


def _as_vocabulary_only(head: bytes) -> bytes:
    """Make the start of a GGUF file, which has the vocabulary, into a file that loads alone.

    It then says that it has no tensors, and the key that counts a model's parts is renamed.
    """
    data = bytearray(head.replace(b"split.count", b"split.COUNT", 1))
    data[_GGUF_TENSOR_COUNT] = bytes(8)
    return bytes(data)


def _converted_size(checkpoint_bytes: int, config: dict[str, Any], quant: str) -> int:
    """The least that a checkpoint comes to as `quant`, whose first number is a weight's bits."""
    dtype = config.get("dtype") or config.get("torch_dtype")
    stored_bits = 16 if dtype in ("float16", "bfloat16") else 32
    bits = int(re.findall(r"\d+", quant)[0])
    return checkpoint_bytes * bits // stored_bits


def _check_chat_memory(model: str, size: int) -> None:
    """A chat model may be split between the machine's memory and that of its GPUs."""
    if size > memory().total:
        from ..llama import native  # it is slow to load, and most models fit without it

        own_memory = [gpu.total_bytes() for gpu in native.gpus() if not gpu.shares_memory]
        check_fits(model, size, gpu_bytes=sum(own_memory), others=CHAT_MEMORY)


def _check_disk(model: str, size: int, folder: Path) -> None:
    disk = shutil.disk_usage(folder)
    if disk.total and size > disk.free:  # some network file systems state no sizes
        raise StreamersError(
            f"{model} needs {size / 1e9:.2f} GB more on the disk, "
            f"and {disk.free / 1e9:.2f} GB is free.\n"
            "Free some space, or set STREAMGEN_CACHE_DIR to a folder on another disk."
        )
