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


def not_stored(name: str) -> StreamersError:
    return StreamersError(
        f"{name} is not stored here, and downloads are off.\n"
        f"Fetch it with: streamgen models pull {name}"
    )
