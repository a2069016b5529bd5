"""Which of a repo's or a folder's GGUF files make the model that a name asks for."""

import re
from contextlib import suppress
from pathlib import Path

from ...errors import StreamersError
from .names import DEFAULT_QUANT, ModelName

_QUANT = re.compile(r"(?i)(?<![a-z0-9])((?:UD-)?(?:(?:I|T)?Q\d\w*|B?F16|F32|MXFP4\w*))(?=[-.])")
_PART = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")
_DRAFTS = "(eagle3|mtp|dflash|dspark)[-_.]"
_SIDECAR = re.compile(rf"(?i)mmproj|(^|/){_DRAFTS}|(^|/)imatrix[^/]*$")
_MAYBE_SIDECAR = re.compile(rf"(?i)imatrix|[-_.]{_DRAFTS}")


def models_among(files: list[str]) -> dict[str, list[str]]:
    """Each model's parts. Projectors, importance matrices and draft heads are no models."""
    ggufs = [file for file in sorted(files) if file.endswith(".gguf") and not _SIDECAR.search(file)]
    ggufs = [file for file in ggufs if "imatrix" not in file.lower() or _QUANT.search(file)]
    models: dict[str, list[str]] = {}
    for file in [file for file in ggufs if not _MAYBE_SIDECAR.search(file)] or ggufs:
        models.setdefault(_PART.sub(".gguf", file), []).append(file)
    return models


def pick_gguf(name: ModelName, files: list[str]) -> tuple[list[str], str]:
    """The parts of the one model that `name` asks for, and its quantization."""
    if name.file in files:
        whole = _PART.sub(".gguf", name.file)
        models = {whole: [file for file in sorted(files) if _PART.sub(".gguf", file) == whole]}
    else:
        models = models_among([f for f in files if not name.file or f.startswith(name.file + "/")])
    for wanted in [name.quant] if name.quant else ["Q4_K_M", DEFAULT_QUANT, ""]:
        named = re.compile(rf"(?i)(^|[-_./]){re.escape(wanted)}[-./]" if wanted else "")
        matches = [model for model in models if named.search(model)]
        matches = [model for model in matches if _quant_of(model) == wanted] or matches
        if len(matches) == 1 or (matches and wanted and isinstance(name.place, str)):
            best = min(matches, key=len)
            return models[best], _quant_of(best)
    choices = ", ".join(sorted({_quant_of(model) or model for model in models_among(files)}))
    raise StreamersError(
        f"{name.given} does not name one GGUF model. It has: {choices or 'none'}.\n"
        f"Name a file, or add the quantization: {name.place}:QUANT"
    )


def is_whole(parts: list[str]) -> bool:
    return len(parts) == (int(found[1]) if (found := _PART.search(parts[0])) else 1)


def size_on_disk(first: Path) -> int:
    """Of all the parts. What can't be read counts for nothing, and the loader explains it."""
    whole = _PART.sub(".gguf", first.name)
    with suppress(OSError):
        parts = [first] if whole == first.name else first.parent.iterdir()
        return sum(each.stat().st_size for each in parts if _PART.sub(".gguf", each.name) == whole)
    return 0


def _quant_of(model: str) -> str:
    return str([*_QUANT.findall(model)[::-1], ""][0]).upper()
