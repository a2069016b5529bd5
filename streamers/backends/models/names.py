"""What a model's name means."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from ...errors import StreamersError

DEFAULT_CHAT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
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
_REPO = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_QUANT = re.compile(r"(?i)(?<![a-z0-9])((?:I|T)?Q\d\w*|B?F16|F32|MXFP4\w*)(?=[-.])")
_PART = re.compile(r"-\d{5}-of-\d{5}\.gguf$")


@dataclass(frozen=True)
class ModelName:
    """A local path or a hub repo, with the quantization asked for, if any."""

    given: str
    place: Path | str
    quant: str = ""

    def __str__(self) -> str:
        return f"{self.place}:{self.quant}" if self.quant else str(self.place)


def parse_name(model: "str | os.PathLike[str]") -> ModelName:
    given = os.fspath(model)
    if isinstance(model, str) and given in WHISPER_REPOS:
        return ModelName(given, WHISPER_REPOS[given])
    base, _, quant = given.rpartition(":")
    readings = [(given, "")] + [(base, quant.upper())] * bool(base and quant.isidentifier())
    for place, quant in readings:
        path = os.path.expanduser(place)  # noqa: PTH111  Path's versions raise on odd names
        if place and os.path.exists(path):  # noqa: PTH110
            return ModelName(given, Path(path).absolute(), quant)
    place, quant = readings[-1]
    if _REPO.fullmatch(place) and not place.endswith((".gguf", ".json", ".safetensors", ".bin")):
        return ModelName(given, place, quant)
    raise StreamersError(
        f"no model {given!r}: there is no such file or folder.\n"
        "Give a path, a Hugging Face repo (owner/name), or a Whisper size such as base."
    )


def pick_gguf(name: ModelName, files: list[str]) -> tuple[list[str], str]:
    """The parts of the one GGUF model among `files` that `name` asks for, and its quant."""
    models: dict[str, list[str]] = {}
    for file in sorted(files):
        if file.endswith(".gguf") and "mmproj" not in file.lower():
            models.setdefault(_PART.sub(".gguf", file), []).append(file)
    quants = {model: [*_QUANT.findall(model)[::-1], ""][0].upper() for model in models}
    for wanted in [name.quant] if name.quant else ["Q4_K_M", DEFAULT_QUANT, None]:
        matches = [model for model in models if wanted in (None, quants[model])]
        if len(matches) == 1 or (matches and wanted and isinstance(name.place, str)):
            best = min(matches, key=len)
            return models[best], quants[best]
    choices = ", ".join(sorted({quant or model for model, quant in quants.items()}))
    raise StreamersError(
        f"{name.given} does not name one GGUF model. It has: {choices or 'none'}.\n"
        f"Name a file, or add the quantization: {name.place}:QUANT"
    )


def not_stored(name: str) -> StreamersError:
    return StreamersError(
        f"{name} is not stored here, and downloads are off.\n"
        f"Fetch it with: streamgen models pull {name}"
    )


def check_translates(model: str, multilingual: bool = True) -> None:
    """turbo was trained without translation, and silently transcribes instead."""
    name = model.rstrip("/").rpartition("/")[2].lower()
    if not multilingual or "turbo" in name or name.endswith(".en"):
        raise StreamersError(f"{model} can't translate. Use small, medium or large-v3.")
