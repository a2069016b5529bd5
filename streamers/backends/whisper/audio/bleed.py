"""Silencing a voice in the microphones that it only bleeds into."""

import numpy as np

from .samples import Samples
from .voice import FRAME

_AROUND = 6  # frames on each side that a judgement rests on
_ALIKE = 0.6
_BAND = slice(4, 128)  # 125 Hz to 4 kHz
_TAPER = np.hanning(FRAME).astype(np.float32)[:, None]


def without_bleed(block: Samples) -> Samples:
    """A channel is silenced where a louder one has the same spectrum over time.

    Loudness alone would also silence a soft speaker who talks across a loud one.
    """
    padded = np.pad(block, ((0, -len(block) % FRAME), (0, 0)))
    rows = padded.reshape(-1, FRAME, block.shape[1])
    spectra = np.abs(np.fft.rfft(rows * _TAPER, axis=1))[:, _BAND]
    power = _nearby(np.square(spectra).sum(axis=1)) * (1 - 1e-3 * np.arange(block.shape[1]))
    # Differences between neighbouring bands keep a voice's harmonics, and drop a room's colour.
    shapes = np.diff(np.sqrt(spectra), axis=1)
    products = _nearby(np.einsum("tfa,tfb->tab", shapes, shapes))
    lengths = np.sqrt(np.einsum("taa->ta", products)) + 1e-12
    alike = products / lengths[:, :, None] / lengths[:, None, :] > _ALIKE
    bled = (alike & (power[:, :, None] < power[:, None, :])).any(axis=2)
    own = _nearby(~bled * 1.0) > _AROUND
    silenced: Samples = (rows * own[:, None, :]).reshape(padded.shape)[: len(block)]
    return silenced


def _nearby(values: np.ndarray) -> np.ndarray:
    padded = np.pad(values, [(_AROUND, _AROUND)] + [(0, 0)] * (values.ndim - 1), "edge")
    return np.asarray(
        np.lib.stride_tricks.sliding_window_view(padded, 2 * _AROUND + 1, axis=0).sum(axis=-1)
    )
