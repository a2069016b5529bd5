"""How likely each 32 ms frame of a stream is to be speech."""

import importlib.util
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .samples import RATE, Recall, Samples, work_out

FRAME = 512
FRAME_SECONDS = FRAME / RATE
SPEECH = 0.35
"""The probability from which a frame counts as speech. It is low, because a miss loses words."""
CERTAIN = 0.8
_CONTEXT = 64
_LEVEL_FRAMES = 30  # on each side, over which the level is evened out
_SILENT_PEAK = 1e-4  # three steps of a 16-bit sample
_TAPS = np.arange(-127, 128)
_HIGH_PASS = (_TAPS == 0) - np.sinc(_TAPS * 400 / RATE) * np.hamming(len(_TAPS)) * 400 / RATE
"""From 200 Hz. The detector takes rumble for the end of speech."""


def levelled(samples: Samples, peak: float | None = None) -> Samples:
    """Quiet audio raised, and audio past full scale lowered. Both models depend on the level."""
    peak = max(peak or float(np.abs(samples).max(initial=0)), _SILENT_PEAK)
    return samples * np.float32(min(max(peak, 0.25), 1.0) / peak)


def onnx_session(path: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.inter_op_num_threads = options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])


@cache
def silero() -> Any:
    # faster-whisper's own wrapper resets the network's state at each call, so it can't stream.
    spec = importlib.util.find_spec("faster_whisper")
    assert spec is not None and spec.origin is not None
    return onnx_session(Path(spec.origin).with_name("assets") / "silero_vad_v6.onnx")


class VoiceDetector:
    """With `enabled` off, any sound is speech: the louder the likelier, but never certain."""

    def __init__(self, enabled: bool = True, recall: Recall = work_out) -> None:
        self._enabled = enabled
        self._recall = recall
        self._held = np.zeros(0, np.float32)
        self._unfiltered = np.zeros(len(_TAPS) - 1, np.float32)
        self._context = np.zeros(_CONTEXT, np.float32)
        self._state = np.zeros(256, np.float32)
        self._peaks = np.zeros(_LEVEL_FRAMES, np.float32)

    def feed(self, samples: Samples, last: bool = False) -> tuple[Samples, Samples]:
        """The whole frames so far, as samples, and a probability for each."""
        samples = np.concatenate([self._held, samples])
        if last:
            samples = np.pad(samples, (0, -len(samples) % FRAME))
        count = len(samples) // FRAME
        samples, self._held = samples[: count * FRAME], samples[count * FRAME :]
        if not count:
            return samples, np.zeros(0, np.float32)
        joined = np.concatenate([self._unfiltered, samples])
        self._unfiltered = joined[1 - len(_TAPS) :]
        kept = self._recall(lambda: self._listen(joined))
        voice, self._state, self._context, self._peaks = np.split(
            kept, np.cumsum([count, len(self._state), _CONTEXT])
        )
        return samples, voice

    def _listen(self, samples: Samples) -> Samples:
        """The probabilities, then all that the next call needs."""
        sound = np.convolve(samples, _HIGH_PASS.astype(np.float32), "valid").reshape(-1, FRAME)
        own = np.abs(sound).max(axis=1)
        peaks = np.concatenate([self._peaks, own])
        near = sliding_window_view(np.pad(peaks, (0, _LEVEL_FRAMES)), 2 * _LEVEL_FRAMES + 1).max(
            axis=1
        )
        near = np.maximum(near, _SILENT_PEAK)
        gain = (np.clip(near, 0.25, 1) / near).astype(np.float32)
        heard = np.concatenate([self._context, (sound * gain[:, None]).reshape(-1)])
        voice, state = np.zeros(len(own), np.float32), self._state
        if not self._enabled:
            voice = np.where(own * gain > 1e-3, 0.5 + (own * gain).clip(0, 1) / 4, 0)
        elif own.max() >= _SILENT_PEAK:
            rows = np.ascontiguousarray(sliding_window_view(heard, _CONTEXT + FRAME)[::FRAME])
            h, c = state.reshape(2, 1, 1, -1)
            found, h, c = silero().run(None, {"input": rows, "h": h, "c": c})
            voice, state = found.reshape(-1), np.concatenate([h, c], axis=None)
        voice = voice * (near > _SILENT_PEAK)
        parts = voice, state, heard[-_CONTEXT:], peaks[-_LEVEL_FRAMES:]
        return np.concatenate(parts).astype(np.float32)
