"""Which files a run's transcripts go to."""

import os
from pathlib import Path

from ..errors import UsageError
from .formats import EXTENSIONS


def plan_targets(
    inputs: list[str], formats: list[str], folder: Path | None, beside: bool
) -> list[dict[str, Path]]:
    """Each input's file for each format. None when the output is stdout."""
    if not (folder or beside):
        if len(formats) > 1 or (len(inputs) > 1 and formats[0] not in ("text", "jsonl")):
            raise UsageError(
                f"that is more than one {','.join(formats)} file. Add -o DIR or --beside."
            )
        return [{} for _ in inputs]
    if beside and "-" in inputs:
        raise UsageError("stdin has no folder to write in. Use -o DIR.")
    targets = []
    owners = {_identity(Path(name)): name for name in inputs}
    for name in inputs:
        path = Path("stdin" if name == "-" else name)
        paths = {each: (folder or path.parent) / (path.stem + EXTENSIONS[each]) for each in formats}
        for target in paths.values():
            if other := owners.get(_identity(target)):
                raise UsageError(
                    f"{name} and {other} both need {target}. Rename one, or run them apart."
                )
            owners[_identity(target)] = name
        targets.append(paths)
    return targets


def _identity(path: Path) -> str:
    return os.path.normcase(path.parent.resolve() / path.name)
