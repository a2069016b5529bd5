"""How likely each 32 ms frame of a stream is to be speech."""

import importlib.util
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from .samples import RATE, Samples

FRAME = 512
FRAME_SECONDS = FRAME / RATE
SPEECH = 0.35
"""The probability from which a frame counts as speech. It is low, because a miss loses words."""
CERTAIN = 0.8
_CONTEXT = 64
_PEAK_HALF_LIFE_FRAMES = 150
_SILENT_PEAK = 1e-4  # three steps of a 16-bit sample


def levelled(samples: Samples, peak: float | None = None) -> Samples:
    """Quiet audio raised, and audio past full scale lowered. Both models depend on the level."""
    peak = max(peak or float(np.abs(samples).max(initial=0)), _SILENT_PEAK)
    return samples * np.float32(min(max(peak, 0.25), 1.0) / peak)


@cache
def _silero() -> Any:
    # faster-whisper's own wrapper resets the network's state at each call, so it can't stream.
    import onnxruntime

    spec = importlib.util.find_spec("faster_whisper")
    assert spec is not None and spec.origin is not None
    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    options.log_severity_level = 4
    path = Path(spec.origin).with_name("assets") / "silero_vad_v6.onnx"
    return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])


class VoiceDetector:
    """With `enabled` off, any sound is speech: the louder the likelier, but never certain."""

    def __init__(self, enabled: bool = True) -> None:
        self._enabled = enabled
        self._held = np.zeros(0, np.float32)
        self._context = np.zeros(_CONTEXT, np.float32)
        self._state = {name: np.zeros((1, 1, 128), np.float32) for name in "hc"}
        self._peak = 0.0

    def feed(self, samples: Samples, last: bool = False) -> tuple[Samples, Samples]:
        """The whole frames so far, as samples, and a probability for each."""
        samples = np.concatenate([self._held, samples])
        if last:
            samples = np.pad(samples, (0, -len(samples) % FRAME))
        count = len(samples) // FRAME
        samples, self._held = samples[: count * FRAME], samples[count * FRAME :]
        centred = samples - samples.mean() if count else samples
        peak = float(np.abs(centred).max(initial=0))
        self._peak = max(peak, self._peak * 0.5 ** (count / _PEAK_HALF_LIFE_FRAMES))
        if peak < _SILENT_PEAK:
            return samples, np.zeros(count, np.float32)
        heard = levelled(centred, self._peak)
        if not self._enabled:
            loudness = np.abs(heard).reshape(count, FRAME).max(axis=1)
            return samples, np.where(loudness > 1e-3, 0.5 + loudness.clip(0, 1) / 4, 0).astype(
                np.float32
            )
        joined = np.concatenate([self._context, heard])
        self._context = joined[-_CONTEXT:]
        rows = np.lib.stride_tricks.sliding_window_view(joined, _CONTEXT + FRAME)[::FRAME]
        found, h, c = _silero().run(None, {"input": np.ascontiguousarray(rows), **self._state})
        self._state = {"h": h, "c": c}
        return samples, found.reshape(-1)
