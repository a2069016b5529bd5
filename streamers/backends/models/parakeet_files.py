"""Knows a Parakeet model by its name or files, and says what a converted one's folder holds."""

from dataclasses import dataclass
from pathlib import Path

from ...errors import StreamersError
from .checkpoint import read_json
from .names import ModelName

ARCHITECTURE = "parakeet_tdt"
ENCODER = "encoder.onnx"
PREDICTOR = "predictor.onnx"
JOINT = "joint.onnx"
SETTINGS = "parakeet.json"
NOTICE = "NOTICE.txt"
FORMAT = 1
MAX_FRAMES = 400
"""The most that the encoder takes at once, which is 32 s."""


@dataclass(frozen=True)
class ParakeetSettings:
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


def read_settings(folder: Path) -> ParakeetSettings:
    fields = read_json(folder / SETTINGS)
    try:
        if fields["format"] > FORMAT:
            raise StreamersError(f"{folder} was made by a later streamgen. Upgrade to use it.")
        return ParakeetSettings(**fields)
    except (KeyError, TypeError) as error:
        raise StreamersError(f"{folder / SETTINGS} is damaged. Fetch the model again.") from error
