"""Runs a converted Parakeet's three graphs on ONNX Runtime."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import StreamersError
from ..hardware import check_fits
from ..models.parakeet_files import ENCODER, JOINT, PREDICTOR, read_settings, size_of_graphs
from ..models.tokenizer_files import load_tokenizer
from ..speech.audio.samples import Samples
from ..speech.onnx_session import onnx_session
from .features import log_mel
from .vocabulary import Vocabulary

FRAME_SECONDS = 0.08
"""From one of the encoder's frames to the next."""


@dataclass(frozen=True)
class Context:
    """What the predictor makes of the tokens so far."""

    summary: Samples
    state: Samples


class ParakeetModel:
    """A loaded model, which several threads may run at once.

    The encoder runs on the calling thread, and on `threads` - 1 others that all callers share.
    """

    def __init__(self, folder: Path, threads: int) -> None:
        self.settings = read_settings(folder)
        check_fits("Parakeet", size_of_graphs(folder))
        files = [(file.name, file.stat()) for file in sorted(folder.glob("*.weights"))]
        self.identity = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in files]
        self.tokenizer = load_tokenizer(folder / "tokenizer.json")
        self.vocabulary = Vocabulary(self.tokenizer, self.settings.blank)
        self._encoder = _session(folder / ENCODER, threads)
        self._predictor = _session(folder / PREDICTOR, threads=1)
        self._joint = _session(folder / JOINT, threads=1)
        state = np.zeros((2 * self.settings.layers, self.settings.width), np.float32)
        self.empty_context = self._predict(self.settings.blank, state)

    def encode(self, samples: Samples) -> Samples:
        """A row for each `FRAME_SECONDS` of the audio."""
        features = log_mel(samples, self.settings.bands)
        (frames,) = self._encoder.run(None, {"features": features[None, None]})
        return np.asarray(frames[0])

    def extended(self, context: Context, token_id: int) -> Context:
        return self._predict(token_id, context.state)

    def logits(self, frame: Samples, context: Context) -> tuple[Samples, Samples]:
        """The scores of each token, the blank last, and of each of the settings' durations."""
        (logits,) = self._joint.run(None, {"frame": frame[None], "summary": context.summary})
        first_duration = self.settings.blank + 1
        return logits[0, :first_duration], logits[0, first_duration:]

    def _predict(self, token_id: int, state: Samples) -> Context:
        token = np.array([token_id], np.int64)
        return Context(*self._predictor.run(None, {"token": token, "state": state}))


def _session(path: Path, threads: int) -> Any:
    try:
        return onnx_session(path, threads, spins=False)
    except Exception as error:  # ONNX Runtime's errors share no narrower class
        raise StreamersError(
            f"can't load {path}: {str(error).splitlines()[0]}\n"
            "Remove the model with `streamgen models remove`, and fetch it again."
        ) from error
