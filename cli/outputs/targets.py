"""Which files a run's transcripts go to."""

import os
from dataclasses import dataclass
from pathlib import Path

from ..errors import UsageError
from .formats import EXTENSIONS


@dataclass(frozen=True)
class Naming:
    folder: Path | None
    beside: bool
    file: Path | None
    suffix: str

    @property
    def warning(self) -> str | None:
        if (
            self.folder
            and self.folder.suffix.lower() in EXTENSIONS.values()
            and not self.folder.is_dir()
        ):
            return f"-o makes a folder, {self.folder}/. For a file of that name, use --output-file"
        return None

    def path(self, name: str, format: str) -> Path:
        source = Path("stdin" if name == "-" else name)
        return self.file or (self.folder or source.parent) / (
            source.stem + self.suffix + EXTENSIONS[format]
        )


def plan_targets(inputs: list[str], formats: list[str], naming: Naming) -> list[dict[str, Path]]:
    """Each input's file for each format. It has none when the output is stdout."""
    if not (naming.folder or naming.beside):
        streams = not naming.file and formats[0] in ("text", "jsonl")
        if len(formats) > 1 or (len(inputs) > 1 and not streams):
            raise UsageError(
                f"that is more than one {','.join(formats)} file. Use -o DIR or --beside."
            )
        if not naming.file:
            return [{} for _ in inputs]
    if naming.beside and "-" in inputs:
        raise UsageError("stdin has no folder to write in. Use -o DIR.")
    targets = [{format: naming.path(name, format) for format in formats} for name in inputs]
    owners = {_identity(Path(name)): name for name in inputs}
    for name, paths in zip(inputs, targets, strict=True):
        for target in paths.values():
            if other := owners.get(_identity(target)):
                raise UsageError(
                    f"{name} would replace itself. Use --suffix."
                    if other == name
                    else f"{name} and {other} both need {target}. Rename one, or run them apart."
                )
            owners[_identity(target)] = name
    return targets


def _identity(path: Path) -> str:
    return os.path.normcase(path.parent.resolve() / path.name)
