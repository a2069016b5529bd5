"""Says which projector goes with a model: the GGUF file with which it sees pictures."""

import re
from pathlib import Path

from . import apps
from .names import GgufModel, models_among

VISION_MODELS = ("Qwen/Qwen3-VL-2B-Instruct-GGUF", "HuggingFaceTB/SmolVLM-500M-Instruct")
"""The default model for pictures, and the one that serves where the hub refuses it."""
CONVERTED_PROJECTOR = "mmproj.gguf"
_PREFERRED_QUANTS = ("Q8_0", "F16", "BF16", "F32")


def projector_beside(model: Path) -> Path | None:
    """The projector in a model's folder. With other models there, it must be named after it."""
    if apps.ollama.is_blob(model):
        return apps.projector_of(model)
    files = [file.name for file in model.parent.glob("*.gguf") if file.exists()]
    is_alone = len({_stem(each) for each in models_among(files)}) <= 1
    projector = _best(_named_after(model.name, files) or (_projectors(files) if is_alone else []))
    return model.with_name(projector) if projector else None


def projector_in_repo(model: str, files: list[str]) -> str | None:
    """The one of a repo's files to fetch with `model`. A repo's models are all variants of one."""
    return _best(_named_after(model, files) or _projectors(files))


def _projectors(files: list[str]) -> list[GgufModel]:
    names = [file for file in files if file.endswith(".gguf") and "mmproj" in file.lower()]
    return [GgufModel(name, [name]) for name in sorted(names)]


def _named_after(model: str, files: list[str]) -> list[GgufModel]:
    stem = _stem(GgufModel(model, [model]))
    return [projector for projector in _projectors(files) if _stem(projector) == stem]


def _stem(file: GgufModel) -> str:
    """What the names of a model and its projector have in common, in any quantization."""
    name = Path(file.name).stem.lower().replace(file.quant.lower(), "")
    return re.sub(r"mmproj|-\d{5}-of-\d{5}|[\W_]", "", name)


def _best(projectors: list[GgufModel]) -> str | None:
    for quant in _PREFERRED_QUANTS:
        for projector in projectors:
            if projector.quant == quant:
                return projector.name
    return projectors[0].name if projectors else None
