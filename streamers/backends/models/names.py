"""What a model's name means."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, unquote

from ...errors import StreamersError

DEFAULT_CHAT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SPEAKER_MODEL, SPEAKER_FILE = "onnx-community/pyannote-segmentation-3.0", "onnx/model.onnx"
DEFAULT_QUANT = "Q8_0"
WHISPER_REPOS = {
    name: f"openai/whisper-{name}"
    for name in (
        *("tiny", "base", "small", "medium", "large-v1", "large-v2", "large-v3", "large-v3-turbo"),
        *("tiny.en", "base.en", "small.en", "medium.en"),
    )
} | {
    "large-v1": "openai/whisper-large",
    "large": "openai/whisper-large-v3",
    "turbo": "openai/whisper-large-v3-turbo",
}
_ADDRESS = re.compile(r"(?i)(https?://)?(www\.)?(hf|huggingface)\.co/")
_ON_HUB = re.compile(
    r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(/(blob|resolve|tree)/(?P<at>refs/pr/\d+|[^/]+))?"
    r"(/(?P<file>[^:@]*))?(@(?P<before>[^:]+))?(:(?P<quant>\w[\w.-]*))?(@(?P<after>.+))?",
    re.ASCII,
)
_FILES = (".gguf", ".json", ".safetensors", ".bin")


@dataclass(frozen=True)
class ModelName:
    """A local path or a hub repo, with whatever narrows it down."""

    given: str
    place: Path | str
    quant: str = ""
    file: str = ""
    """A GGUF file in the repo, or a folder of them."""
    revision: str = ""

    def __str__(self) -> str:
        parts = zip("/@:", (self.file, self.revision, self.quant), strict=True)
        return str(self.place) + "".join(mark + part for mark, part in parts if part)


def parse_name(model: "str | os.PathLike[str]") -> ModelName:
    given = os.fspath(model)
    if isinstance(model, str) and given in WHISPER_REPOS:
        return ModelName(given, WHISPER_REPOS[given])
    base, _, quant = given.rpartition(":")
    readings = [(given, "")] + [(base, quant.upper())] * bool(re.fullmatch(r"\w[\w.-]*", quant))
    for place, quant in readings:
        path = os.path.expanduser(place)  # noqa: PTH111  Path's versions raise on odd names
        if place and os.path.exists(path):  # noqa: PTH110
            return ModelName(given, Path(path).absolute(), quant)
    if name := _on_hub(given):
        return name
    raise StreamersError(
        f"no model {given!r}: there is no such file or folder.\n"
        "Give a path, a Hugging Face repo (owner/name) or its URL, or a Whisper size such as base."
    )


def _on_hub(given: str) -> ModelName | None:
    address = _ADDRESS.match(given)
    rest, _, query = given[address.end() if address else 0 :].partition("#")[0].partition("?")
    found = _ON_HUB.fullmatch(rest)
    if not found or found["repo"].endswith(_FILES):
        return None
    file = unquote(found["file"] or parse_qs(query).get("show_file_info", [""])[0]).strip("/")
    if file and not address and (not file.endswith(".gguf") or os.path.isdir(rest.split("/")[0])):  # noqa: PTH112
        return None  # a mistyped path
    if not (file.endswith(".gguf") or "/tree/" in rest):
        file = ""  # a page of the repo, or one of a checkpoint's files
    revision = unquote(found["at"] or found["before"] or found["after"] or "main")
    quant = (found["quant"] or "").upper().removesuffix("LATEST")
    return ModelName(given, found["repo"], quant, file, "" if revision == "main" else revision)


def not_stored(name: str) -> StreamersError:
    return StreamersError(
        f"{name} is not stored here, and downloads are off.\n"
        f"Fetch it with: streamgen models pull {name}"
    )


def check_translates(model: str, can: bool = True) -> None:
    """Known sizes are refused before a download. Any other model is judged by its shape."""
    if not can or WHISPER_REPOS.get(model, "").endswith(("turbo", ".en")):
        raise StreamersError(f"{model} can't translate. Use small, medium or large-v3.")
