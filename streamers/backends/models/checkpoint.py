"""Reads a checkpoint as transformers saves it: JSON settings, and weights in safetensors files."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...errors import StreamersError
from ...text_files import read_file

if TYPE_CHECKING:
    from numpy.typing import NDArray


INDEX = "model.safetensors.index.json"
"""In a checkpoint of several files, it says which file has each tensor."""

_TEMPLATES_BY_NAME = {
    "default": "chat_template.jinja",
    "tool_use": "additional_chat_templates/tool_use.jinja",
}
TEMPLATE_FILES = ("tokenizer_config.json", "chat_template.json", *_TEMPLATES_BY_NAME.values())
"""All the files that may hold a template that is used."""
MODULES = "modules.json"
POOLING = "1_Pooling/config.json"
SENTENCE_SETTINGS = "sentence_bert_config.json"
"""These three are what sentence-transformers adds to a checkpoint."""


def read_json(path: Path) -> dict[str, Any]:
    """The file's object, or an empty one if there is no such file."""
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError) as error:
        raise StreamersError(f"{path} is damaged: {error}. Fetch it again.") from error


def weight_files(folder: Path) -> list[str]:
    """The names of the files that the checkpoint's weights should be in."""
    files_by_tensor = read_json(folder / INDEX).get("weight_map")
    return sorted(set(files_by_tensor.values())) if files_by_tensor else ["model.safetensors"]


class Checkpoint:
    """Gives a checkpoint's tensors by name, one at a time, so that memory stays low."""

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

    def __getitem__(self, name: str) -> "NDArray[Any]":
        # The file is opened anew each time, so that only this tensor's pages stay in memory.
        with self._open(self._files[name]) as tensors:
            tensor: NDArray[Any] = tensors.get_tensor(name)
        return tensor

    def _open(self, file: str) -> Any:
        import ml_dtypes  # noqa: F401  teaches NumPy bfloat16
        from safetensors import safe_open

        return safe_open(self.folder / file, framework="numpy")


def chat_templates(folder: Path) -> dict[str, str]:
    """Return each template's source by its name. Files of their own win, as in transformers."""
    given = read_json(folder / "tokenizer_config.json").get("chat_template")
    given = given or read_json(folder / "chat_template.json").get("chat_template")
    templates = {}
    if isinstance(given, str):
        templates["default"] = given
    elif isinstance(given, list):
        templates = {each["name"]: each["template"] for each in given}
    for name, file in _TEMPLATES_BY_NAME.items():
        if (folder / file).is_file():
            templates[name] = read_file(folder / file)
    return templates
