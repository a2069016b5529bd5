"""Works out what a model's name means, and which of a repo's or folder's GGUF files it asks for."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, unquote

from ...errors import StreamersError

DEFAULT_CHAT_MODEL = "HuggingFaceTB/SmolLM3-3B:Q4_K_M"
DEFAULT_TOKENIZER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
"""It is not the default model's, because ids that were saved without a name must still decode."""
DEFAULT_EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
CHAT_MEMORY = {
    DEFAULT_CHAT_MODEL: 2_400_000_000,
    "HuggingFaceTB/SmolLM2-360M-Instruct": 700_000_000,
    "HuggingFaceTB/SmolLM2-135M-Instruct": 400_000_000,
}
"""The models that we suggest, best first, and the bytes that each takes with a short prompt."""
K_QUANT = "Q6_K"
"""What a checkpoint is converted to, as benchmarks/kernels.py bears out."""
NARROW_QUANT = "Q8_0"
"""What it is converted to if its widths don't allow a K-quant."""
CONVERTED_QUANTS = (NARROW_QUANT, K_QUANT)
CONVERTED_FILE = "model.gguf"
SPEAKER_MODEL = "onnx-community/pyannote-segmentation-3.0"
VOICE_REPO = "csukuangfj/speaker-embedding-models"
VOICE_REVISION = "0743f301363dec56491a490f6d6cbc9d67f9a3bf"
VOICE_SHA256 = "aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2"
SPEAKER_FILES = {
    SPEAKER_MODEL: "onnx/model.onnx",
    VOICE_REPO: "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
}
"""The segmenter, which hears where a voice changes, and the voice model, which hears whose."""
CTRANSLATE2_VOCABULARIES = ("vocabulary.json", "vocabulary.txt")
VOCABULARY_FILES = ("tokenizer.json", *CTRANSLATE2_VOCABULARIES)
"""The files that a tokenizer can be made from, best first."""
WHISPER_REPOS = {
    "tiny": "openai/whisper-tiny",
    "base": "openai/whisper-base",
    "small": "openai/whisper-small",
    "medium": "openai/whisper-medium",
    "large-v1": "openai/whisper-large",
    "large-v2": "openai/whisper-large-v2",
    "large-v3": "openai/whisper-large-v3",
    "large-v3-turbo": "openai/whisper-large-v3-turbo",
    "tiny.en": "openai/whisper-tiny.en",
    "base.en": "openai/whisper-base.en",
    "small.en": "openai/whisper-small.en",
    "medium.en": "openai/whisper-medium.en",
    "large": "openai/whisper-large-v3",
    "turbo": "openai/whisper-large-v3-turbo",
}
"""Where a repo has two names, it is listed under the first."""
PARAKEET_REPO = "nvidia/parakeet-tdt-0.6b-v3"
SPEECH_REPOS = WHISPER_REPOS | {"parakeet": PARAKEET_REPO}
REPOS_BY_SHORT_NAME = SPEECH_REPOS | {
    "speakers": SPEAKER_MODEL,
    "voice-model": f"{VOICE_REPO}@{VOICE_REVISION}",
}
GGUF_SETTINGS_BYTES = 1 << 16  # a GGUF file starts with its settings
POOLING_KEY = b".pooling_type"
"""Only an embedding model has it among those."""
MANIFEST = "streamgen.json"
"""The file that describes an entry of the store."""

_OUR_FILE_NAME = re.compile(
    r"model\.(gguf|bin|onnx)|(\w+_)?config\.json|(tokenizer|vocabulary)\.\w+"
    r"|chat_template\.(jinja|json)|model\.safetensors\.index\.json"
    r"|(encoder|memory|decoder|predictor|joint)\.(onnx|weights)|parakeet\.json|NOTICE\.txt"
)
_QUANT = re.compile(r"\w[\w.-]*")
_HUB_ADDRESS = re.compile(r"(?i)(https?://)?(www\.)?(hf|huggingface)\.co/")
_HUB_PATH = re.compile(
    r"""
    (?P<repo> \w[\w.-]* / \w[\w.-]* )
    ( /(blob|resolve|tree)/ (?P<url_revision> refs/pr/\d+ | [^/]+ ) )?
    ( / (?P<file> [^:@]* ) )?
    ( @ (?P<revision> [^:]+ ) )?
    ( : (?P<quant> \w[\w.-]* ) )?
    ( @ (?P<late_revision> .+ ) )?
    """,
    re.ASCII | re.VERBOSE,
)
_FILE_ENDINGS = (".gguf", ".json", ".safetensors", ".bin")

PREFERRED_QUANTS = ("Q4_K_M", "Q8_0")
"""Those that are looked for, in this order, when a name states none."""

_QUANT_IN_FILE_NAME = re.compile(
    r"(?i)(?<![a-z0-9])((?:UD-)?(?:(?:I|T)?Q\d\w*|B?F16|F32|MXFP4\w*))(?=[-.])"
)
_PART_ENDING = re.compile(r"-\d{5}-of-(?P<count>\d{5})\.gguf$")
# A sidecar is a GGUF that is no model: a vision projector, an importance matrix or a draft head.
_DRAFT_HEAD = "(eagle3|mtp|dflash|dspark)[-_.]"
_SIDECAR = re.compile(rf"(?i)mmproj|(^|/){_DRAFT_HEAD}|(^|/)imatrix[^/]*$")
_MAYBE_SIDECAR = re.compile(rf"(?i)imatrix|[-_.]{_DRAFT_HEAD}")


@dataclass(frozen=True)
class ModelName:
    """A local path or a hub repo, with whatever narrows it down to one model."""

    given: str
    """The name as the user wrote it, for messages."""
    place: Path | str
    """A `Path` for a local file or folder, and `owner/name` for a repo."""
    quant: str = ""
    file: str = ""
    """A GGUF file in the repo, or a folder of them."""
    revision: str = ""
    """It is empty for the main branch."""

    def __str__(self) -> str:
        """The one spelling under which the model is stored."""
        text = str(self.place)
        if self.file:
            text += f"/{self.file}"
        if self.revision:
            text += f"@{self.revision}"
        if self.quant:
            text += f":{self.quant}"
        return text


READY_DEFAULT = ModelName(
    DEFAULT_CHAT_MODEL,
    "ggml-org/SmolLM3-3B-GGUF",
    file="SmolLM3-Q4_K_M.gguf",
    revision="4965cb60b150737b68a0408c36aeefb65078f894",
)
"""The default model as llama.cpp's makers converted it. It is a third of the checkpoint's size."""
READY_DEFAULT_SHA256 = "8334b850b7bd46238c16b0c550df2138f0889bf433809008cc17a8b05761863e"


def parse_name(model: "str | os.PathLike[str]") -> ModelName:
    """A speech model's short name comes first, then a path that exists, and then a repo."""
    given = os.fspath(model)
    if isinstance(model, str) and given in SPEECH_REPOS:
        return ModelName(given, SPEECH_REPOS[given])
    if name := _on_disk(given) or name_on_hub(given):
        return name
    raise StreamersError(
        f"no model {given!r}: there is no such file or folder.\n"
        "Give a path, a Hugging Face repo (owner/name) or its URL, a part of a stored model's "
        "name, or a Whisper size such as base."
    )


def short_name(name: str) -> str:
    return next((short for short, repo in REPOS_BY_SHORT_NAME.items() if repo == name), name)


class NotStoredError(StreamersError):
    """A model is missing, and downloads are off."""


def not_stored(name: str, others: Sequence[str] = ()) -> NotStoredError:
    """`others` are the stored models that would do instead."""
    advice = f"Fetch it with: streamgen models pull {name}"
    if others:
        flags = " or ".join(f"-m {shlex.quote(other)}" for other in others)
        advice = f"Use what is stored, with {flags}. Or fetch it: streamgen models pull {name}"
    return NotStoredError(f"{name} is not stored here, and downloads are off.\n{advice}")


def no_tokenizer(name: str) -> StreamersError:
    return StreamersError(f"{name} has no tokenizer.json and no GGUF file.")


def is_our_file_name(file: str) -> bool:
    """Whether it is one of the names that we give to an entry's files."""
    return bool(_OUR_FILE_NAME.fullmatch(file))


def check_translates(model: str, can: bool = True) -> None:
    """Refuse a model that can't translate.

    A Whisper size is judged by its name, before any download. For any other model, the caller
    says whether it `can` once it is loaded.
    """
    if not can or WHISPER_REPOS.get(model, "").endswith(("turbo", ".en")):
        raise StreamersError(f"{model} can't translate. Use small, medium or large-v3.")


def _on_disk(given: str) -> ModelName | None:
    if path := _existing_path(given):
        return ModelName(given, path)
    place, _, quant = given.rpartition(":")
    if _QUANT.fullmatch(quant) and (path := _existing_path(place)):
        return ModelName(given, path, quant.upper())
    return None


def _existing_path(text: str) -> Path | None:
    path = os.path.expanduser(text)  # noqa: PTH111  Path's own methods raise on odd names
    return Path(path).absolute() if os.path.exists(path) else None  # noqa: PTH110


def name_on_hub(given: str) -> ModelName | None:
    """The repo that a name or an address stands for, if it has the form of one."""
    address = _HUB_ADDRESS.match(given)
    rest = given[address.end() :] if address else given
    path, _, query = rest.partition("#")[0].partition("?")
    found = _HUB_PATH.fullmatch(path)
    if not found or found["repo"].endswith(_FILE_ENDINGS):
        return None
    shown_file = parse_qs(query).get("show_file_info", [""])[0]
    file = unquote(found["file"] or shown_file).strip("/")
    if file and not address:
        owner = path.partition("/")[0]
        if not file.endswith(".gguf") or os.path.isdir(owner):  # noqa: PTH112
            return None  # it is a mistyped path
    if not (file.endswith(".gguf") or "/tree/" in path):
        file = ""  # it is a page of the repo, or one of a checkpoint's files
    revision = unquote(found["url_revision"] or found["revision"] or found["late_revision"] or "")
    quant = (found["quant"] or "").upper().removesuffix("LATEST")  # Ollama's name for the default
    return ModelName(given, found["repo"], quant, file, "" if revision == "main" else revision)


@dataclass(frozen=True)
class GgufModel:
    """One model, which may be split over several files."""

    name: str
    """Its file's name, without any part number."""
    parts: list[str]

    @property
    def first_part(self) -> str:
        """The file that llama.cpp is given. It finds the others."""
        return self.parts[0]

    @property
    def quant(self) -> str:
        """The quantization that its name states, if it does."""
        found: list[str] = _QUANT_IN_FILE_NAME.findall(self.name)
        return found[-1].upper() if found else ""

    @property
    def is_whole(self) -> bool:
        ending = _PART_ENDING.search(self.first_part)
        return len(self.parts) == (int(ending["count"]) if ending else 1)


def models_among(files: list[str]) -> list[GgufModel]:
    """The models that `files` make. A file that may be a sidecar counts only if all may be."""
    ggufs = [file for file in files if file.endswith(".gguf") and not _is_sidecar(file)]
    certain = [file for file in ggufs if not _MAYBE_SIDECAR.search(file)]
    return _group_parts(certain or ggufs)


def pick_gguf(name: ModelName, files: list[str]) -> GgufModel:
    """The one model that `name` asks for. Otherwise an error lists the choices."""
    models = _candidates(name, files)
    for quant in [name.quant] if name.quant else PREFERRED_QUANTS:
        matches = _with_quant(models, quant)
        # A repo's matches are variants of one model, but a user's folder may hold several models.
        if len(matches) == 1 or (matches and isinstance(name.place, str)):
            return min(matches, key=lambda model: len(model.name))
    if not name.quant:  # the only model will do, or the only one that states no quantization
        plain = [model for model in models if not model.quant] or models
        if len(plain) == 1:
            return plain[0]
    choices = sorted({model.quant or model.name for model in models_among(files)})
    raise StreamersError(
        f"{name.given} does not name one GGUF model. It has: {', '.join(choices) or 'none'}.\n"
        f"Name a file, or add the quantization: {name.place}:QUANT"
    )


def parts_on_disk(first_part: Path) -> list[Path]:
    """The files of a model, which may be split into several."""
    name = _without_part_number(first_part.name)
    if name == first_part.name:
        return [first_part]
    return [file for file in first_part.parent.iterdir() if _without_part_number(file.name) == name]


def size_on_disk(first_part: Path) -> int:
    """The bytes in all of a model's parts. If they can't be read it is 0, and loading says why."""
    try:
        return sum(part.stat().st_size for part in parts_on_disk(first_part))
    except OSError:
        return 0


def _candidates(name: ModelName, files: list[str]) -> list[GgufModel]:
    """The models that are left once the name's file or folder is taken into account."""
    if name.file in files:
        return [model for model in _group_parts(files) if name.file in model.parts]
    if name.file:
        return models_among([file for file in files if file.startswith(f"{name.file}/")])
    return models_among(files)


def _with_quant(models: list[GgufModel], quant: str) -> list[GgufModel]:
    """Those of exactly that quantization, or else those that have it as a word in their name."""
    word = re.compile(rf"(?i)(^|[-_./]){re.escape(quant)}[-./]")
    matches = [model for model in models if word.search(model.name)]
    return [model for model in matches if model.quant == quant] or matches


def _is_sidecar(file: str) -> bool:
    if _SIDECAR.search(file):
        return True
    # With a quantization in its name, it is a model that was made with an importance matrix.
    return "imatrix" in file.lower() and not _QUANT_IN_FILE_NAME.search(file)


def _group_parts(files: list[str]) -> list[GgufModel]:
    parts: dict[str, list[str]] = {}
    for file in sorted(files):
        parts.setdefault(_without_part_number(file), []).append(file)
    return [GgufModel(name, parts[name]) for name in parts]


def _without_part_number(file: str) -> str:
    return _PART_ENDING.sub(".gguf", file)
