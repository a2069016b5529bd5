"""Runs a converted Parakeet's three graphs on ONNX Runtime."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ...errors import StreamersError
from ...interrupt import in_background
from ..hardware import check_fits
from ..models.parakeet_files import ENCODER, JOINT, PREDICTOR, read_settings, size_of_graphs
from ..models.tokenizer_files import load_tokenizer
from ..speech.audio.samples import Samples, mel_filters
from ..speech.onnx_session import onnx_session

_HOP = 160
_FFT = 512
_TAPER = np.hanning(400).astype(np.float32)
_PRE_EMPHASIS = 0.97
_LEAST_POWER = 2**-24
_LEAST_SPREAD = 1e-5

_CONTROL = re.compile(r"<.+>")
_WORD_START = "▁"
_ALPHABETS = (
    (re.compile("[\u0400-\u04ff]"), {"bg", "ru", "uk"}),
    (re.compile("[\u0370-\u03ff]"), {"el"}),
)
"""The letters and languages of each but the Latin one, in which any language may write a name."""

FRAME_SECONDS = 0.08
"""From one of the encoder's frames to the next."""


@dataclass(frozen=True)
class PredictorState:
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
        encoder = in_background(lambda: _session(folder / ENCODER, threads), awaited=True)
        self.tokenizer = load_tokenizer(folder / "tokenizer.json")
        self.vocabulary = TokenMasks(self.tokenizer, self.settings.blank)
        self._predictor = _session(folder / PREDICTOR, threads=1)
        self._joint = _session(folder / JOINT, threads=1)
        self._encoder = encoder.result()
        state = np.zeros((2 * self.settings.layers, self.settings.width), np.float32)
        self.empty_context = self._predict(self.settings.blank, state)

    def encode(self, samples: Samples) -> Samples:
        """A row for each `FRAME_SECONDS` of the audio."""
        features = log_mel(samples, self.settings.bands)
        (frames,) = self._encoder.run(None, {"features": features[None, None]})
        return np.asarray(frames[0])

    def extended(self, context: PredictorState, token_id: int) -> PredictorState:
        return self._predict(token_id, context.state)

    def logits(self, frame: Samples, context: PredictorState) -> tuple[Samples, Samples]:
        """The scores of each token, the blank last, and of each of the settings' durations."""
        (logits,) = self._joint.run(None, {"frame": frame[None], "summary": context.summary})
        first_duration = self.settings.blank + 1
        return logits[0, :first_duration], logits[0, first_duration:]

    def _predict(self, token_id: int, state: Samples) -> PredictorState:
        token = np.array([token_id], np.int64)
        return PredictorState(*self._predictor.run(None, {"token": token, "state": state}))


def _session(path: Path, threads: int) -> Any:
    try:
        return onnx_session(path, threads, spins=False)
    except Exception as error:  # ONNX Runtime's errors share no narrower class
        raise StreamersError(
            f"can't load {path}: {str(error).splitlines()[0]}\n"
            "Remove the model with `streamgen models remove`, and fetch it again."
        ) from error


def log_mel(samples: Samples, bands: int) -> Samples:
    """A row of `bands` for each 10 ms. Each band has a mean of 0 and a standard deviation of 1."""
    emphasized = samples.copy()
    emphasized[1:] -= _PRE_EMPHASIS * samples[:-1]
    padded = np.pad(emphasized, len(_TAPER) // 2)
    pieces = sliding_window_view(padded, len(_TAPER))[::_HOP][: len(samples) // _HOP]
    spectrum = np.fft.rfft(pieces * _TAPER, _FFT)
    power = np.square(spectrum.real) + np.square(spectrum.imag)
    mel = np.log(power @ mel_filters(bands, _FFT).T + _LEAST_POWER)
    spread = mel.std(axis=0, ddof=1) + _LEAST_SPREAD
    return np.asarray((mel - mel.mean(axis=0)) / spread, np.float32)


class TokenMasks:
    """Gives masks over the tokens of a model whose last id is `blank`, which no mask rules out.

    The model can't be told a language. But it can be kept to the language's alphabet, which matters
    in a short clip: a name on its own may otherwise come out in Cyrillic.
    """

    def __init__(self, tokenizer: Any, blank: int) -> None:
        pieces = [tokenizer.id_to_token(token_id) for token_id in range(blank)]

        def matching(pattern: re.Pattern[str]) -> NDArray[np.bool_]:
            return np.array([*(bool(pattern.search(piece)) for piece in pieces), False])

        self._control = matching(_CONTROL)
        self._alphabets = [(matching(letters), codes) for letters, codes in _ALPHABETS]
        self.inside_word = np.array([*(piece[0] != _WORD_START for piece in pieces), False])
        """The tokens that can't open a text, since they would join the word before it."""

    def ruled_out(self, languages: list[str]) -> NDArray[np.bool_]:
        """The tokens that are no text in `languages`, or in any language if that is empty."""
        mask = self._control
        for letters, codes in self._alphabets:
            if languages and codes.isdisjoint(languages):
                mask = mask | letters
        return mask
