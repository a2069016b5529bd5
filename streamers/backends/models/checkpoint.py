"""A safetensors checkpoint, read a tensor at a time."""

import json
from pathlib import Path
from typing import Any

from ...errors import StreamersError

INDEX = "model.safetensors.index.json"


def read_json(path: Path) -> dict[str, Any]:
    """The file's object, or an empty one if there is no such file."""
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError) as error:
        raise StreamersError(f"{path} is damaged: {error}. Fetch it again.") from error


def weight_files(folder: Path) -> list[str]:
    return sorted({*read_json(folder / INDEX).get("weight_map", {}).values()}) or [
        "model.safetensors"
    ]


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config = read_json(folder / "config.json")
        self.shapes: dict[str, list[int]] = {}
        self.dtypes: dict[str, str] = {}
        self._files: dict[str, str] = {}
        for file in weight_files(folder):
            if not (folder / file).is_file():
                raise StreamersError(f"{folder} lacks {file}. Fetch the checkpoint again.")
            with self._open(file) as tensors:
                for name in tensors.keys():  # noqa: SIM118  not a dict
                    self._files[name] = file
                    self.shapes[name] = tensors.get_slice(name).get_shape()
                    self.dtypes[name] = tensors.get_slice(name).get_dtype()

    def __getitem__(self, name: str) -> Any:
        # Opened anew each time, so that the pages of one tensor are all that is ever resident.
        with self._open(self._files[name]) as tensors:
            return tensors.get_tensor(name)

    def _open(self, file: str) -> Any:
        import ml_dtypes  # noqa: F401  teaches NumPy bfloat16
        from safetensors import safe_open

        return safe_open(self.folder / file, framework="numpy")
