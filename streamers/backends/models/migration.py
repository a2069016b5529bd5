"""Opens what earlier releases put in the model store. No other module knows how that differs.

An entry is brought up to date as it is read, and nothing is written. So a store that is read-only
still opens, and so does one that an earlier release goes on using.
"""

import json
from pathlib import Path
from typing import Any

from .names import MANIFEST, is_our_file_name, parts_on_disk


def with_files_listed(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Complete a manifest that lists no files: one of the first release's, or a damaged one.

    Only the model's file, and the names that we give, count as ours. But when it was given a
    .safetensors file, the first release moved the model files that lay beside that into the entry.
    """
    if "files" in fields:
        return fields
    files = {file.name for file in folder.glob("*") if is_our_file_name(file.name)}
    if fields.get("file"):
        files |= {part.name for part in parts_on_disk(folder / fields["file"])}
    has_users_files = ".safetensors" in fields["name"]
    return fields | {"files": sorted(files), "has_users_files": has_users_files}


def tokenizer_beside(model: Path) -> dict[str, Any] | None:
    """The tokenizer.json that a GGUF file was converted from, if we converted it.

    The first two releases did not record in the file where its tokenizer adds a dummy space.
    """
    if model.name != "model.gguf" or not model.with_name(MANIFEST).exists():
        return None
    try:
        return dict(json.loads(model.with_name("tokenizer.json").read_bytes()))
    except (OSError, ValueError):
        return None
