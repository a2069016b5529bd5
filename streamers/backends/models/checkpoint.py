"""Reads a checkpoint as transformers saves it: JSON settings, and weights in safetensors files."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...errors import StreamersError
from .names import ModelName

if TYPE_CHECKING:
    from numpy.typing import NDArray


INDEX = "model.safetensors.index.json"
"""In a checkpoint of several files, it says which file has each tensor."""

_FILES = {"default": "chat_template.jinja", "tool_use": "additional_chat_templates/tool_use.jinja"}
TEMPLATE_FILES = ("tokenizer_config.json", "chat_template.json", *_FILES.values())
"""All the files that may hold a template that is used."""

ARCHITECTURE = "parakeet_tdt"
ENCODER = "encoder.onnx"
PREDICTOR = "predictor.onnx"
JOINT = "joint.onnx"
SETTINGS = "parakeet.json"
NOTICE = "NOTICE.txt"
FORMAT = 1
MAX_FRAMES = 400
"""The most that the encoder takes at once, which is 32 s."""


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
    for name, file in _FILES.items():
        if (folder / file).is_file():
            templates[name] = (folder / file).read_text("utf-8-sig")
    return templates


@dataclass(frozen=True)
class Settings:
    """What it takes to run the graphs."""

    bands: int
    """Of the spectrogram."""
    layers: int
    width: int
    """These two are the predictor's."""
    blank: int
    """The id that stands for no token. It is the last, and the durations' scores follow its own."""
    durations: list[int]
    """The numbers of frames that a step may move on by."""
    format: int = FORMAT


def is_parakeet(name: ModelName) -> bool:
    """A folder is judged by its files. A repo is judged by its name, so that nothing is fetched."""
    if isinstance(name.place, str):
        return "parakeet" in name.place.rpartition("/")[2].lower()
    folder = name.place if name.place.is_dir() else name.place.parent
    if (folder / "model.bin").exists():
        return False
    model_type = read_json(folder / "config.json").get("model_type")
    return model_type == ARCHITECTURE or is_converted(name.place)


def check_runs_on(name: ModelName, device: str, compute_type: str | None) -> None:
    """Refuse all but int8 on the CPU, which is how the graphs are made."""
    if device not in ("auto", "cpu"):
        raise StreamersError(
            f"{name.given} runs only on the CPU, not on {device}. "
            "Choose the device cpu, or use a Whisper, such as turbo."
        )
    if compute_type not in (None, "auto", "int8", "int8_float32"):
        raise StreamersError(
            f"{name.given} runs only in int8, not in {compute_type}. "
            "Leave the compute type out, or use a Whisper, such as small."
        )


def is_converted(folder: Path) -> bool:
    return (folder / SETTINGS).is_file()


def size_of_graphs(folder: Path) -> int:
    """The bytes that are loaded: each graph, which holds its small tensors, and its weights."""
    graphs = [folder / name for name in (ENCODER, PREDICTOR, JOINT)]
    files = [*graphs, *(graph.with_suffix(".weights") for graph in graphs)]
    return sum(file.stat().st_size for file in files if file.exists())


def read_settings(folder: Path) -> Settings:
    fields = read_json(folder / SETTINGS)
    try:
        if fields["format"] > FORMAT:
            raise StreamersError(f"{folder} was made by a later streamgen. Upgrade to use it.")
        return Settings(**fields)
    except (KeyError, TypeError) as error:
        raise StreamersError(f"{folder / SETTINGS} is damaged. Fetch the model again.") from error
