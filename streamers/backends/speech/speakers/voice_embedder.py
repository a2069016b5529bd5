"""Turns speech into a unit vector that is alike for one voice, and unlike for two.

The network takes Kaldi's log filter banks, as those of 3D-Speaker and WeSpeaker do.
"""

import hashlib
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ....errors import StreamersError
from ..audio.samples import RATE, Samples
from ..audio.voice import levelled
from ..onnx_session import onnx_session

_BANDS = 80
_FRAME = 400
_HOP = 160
_FFT = 512
_PRE_EMPHASIS = 0.97
_TAPER = np.hanning(_FRAME) ** 0.85  # Kaldi's "povey" window
_FEWEST_FRAMES = 50  # a shorter sound is repeated, since the network pools over time
_MAX_BYTES = 1 << 30
_WHAT_FITS = (
    f"Give an ONNX speaker embedding that takes {_BANDS} filter banks of {RATE // 1000} kHz audio, "
    "such as 3D-Speaker's CAM++."
)


class VoiceEmbedder:
    """The model in the file `path`. Making it raises StreamersError if that is no such model."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.identity = self._digest()
        """The file's SHA-256. Only one model's vectors can be compared."""
        try:
            self._session = onnx_session(path)
        except Exception:  # ONNX Runtime's errors share no other base
            raise self._refusal("it is not an ONNX file, or it is damaged") from None
        metadata = self._session.get_modelmeta().custom_metadata_map
        if metadata.get("sample_rate", str(RATE)) != str(RATE):
            raise self._refusal(f"it is for audio at {metadata['sample_rate']!r} Hz")
        if metadata.get("framework") == "nemo":
            raise self._refusal("it takes NeMo's features")
        self._full_scale = 32768 if metadata.get("normalize_samples") == "0" else 1
        self.size = self._tried_size()
        """How many numbers a vector has."""
        noise = np.random.default_rng(0).standard_normal(RATE, np.float32) / 10
        self.of_noise = self.embed(noise.astype(np.float32))
        """What any steady sound gives, such as a hiss or a hum, in which there is no voice."""

    def embed(self, samples: Samples) -> Samples:
        """The unit vector of one voice's speech. A second gives a rough one, and ten a good one."""
        least = _FRAME + (_FEWEST_FRAMES - 1) * _HOP
        sound = np.resize(levelled(samples), max(least, len(samples)))
        vector = self._run(filter_banks(sound * self._full_scale)).reshape(-1)
        # Some exports end in a ReLU. Without this, all their vectors would have a part in common.
        vector = vector - vector.mean()
        return np.asarray(vector / (np.linalg.norm(vector) + 1e-12), np.float32)

    def _run(self, banks: Samples) -> Samples:
        features = banks - banks.mean(axis=0)
        outputs = self._session.run(None, {self._session.get_inputs()[0].name: features[None]})
        return np.asarray(outputs[0], np.float32)

    def _digest(self) -> str:
        try:
            if self._path.exists() and not self._path.is_file():
                raise self._refusal("it is not a file")
            if self._path.stat().st_size > _MAX_BYTES:
                raise self._refusal("it is larger than 1 GB")
            with self._path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise self._refusal(error.strerror or str(error)) from None

    def _tried_size(self) -> int:
        """Run it on two lengths of noise: each must give one vector, of the same size."""
        noise = np.random.default_rng(0).standard_normal((2 * _FEWEST_FRAMES, _BANDS), np.float32)
        try:
            short, long = self._run(noise[:_FEWEST_FRAMES]), self._run(noise)
        except Exception:
            shapes = [each.shape for each in self._session.get_inputs()]
            raise self._refusal(f"it takes inputs of the shapes {shapes}") from None
        is_vector = short.shape == long.shape and short.squeeze().ndim == 1
        if not (is_vector and np.isfinite(long).all() and long.any()):
            raise self._refusal("it does not give one vector for a stretch of speech")
        return long.size

    def _refusal(self, reason: str) -> StreamersError:
        return StreamersError(f"can't use {self._path} as a voice model: {reason}.\n{_WHAT_FITS}")


def load_voice_embedder(path: Path) -> VoiceEmbedder:
    """The last one is kept, until its file changes. Several threads may use it."""
    try:
        stat = path.stat()
    except OSError:
        return VoiceEmbedder(path)  # which says what is wrong
    return _loaded(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns))


@lru_cache(maxsize=1)
def _loaded(path: Path, version: tuple[int, ...]) -> VoiceEmbedder:
    return VoiceEmbedder(path)


def filter_banks(samples: Samples) -> Samples:
    """Kaldi's, with its defaults and no dither: a row for each 10 ms."""
    frames = sliding_window_view(samples.astype(float), _FRAME)[::_HOP]
    frames = frames - frames.mean(axis=1, keepdims=True)
    previous = np.column_stack([frames[:, 0], frames[:, :-1]])
    spectra = np.fft.rfft((frames - _PRE_EMPHASIS * previous) * _TAPER, _FFT)
    energies = np.square(np.abs(spectra)) @ _mel_filters()
    return np.asarray(np.log(np.maximum(energies, np.finfo(np.float32).eps)), np.float32)


@cache
def _mel_filters() -> np.ndarray:
    """Triangles on the mel scale, which is the logarithm of 700 Hz more, from 20 Hz up."""
    edges = np.linspace(np.log(700 + 20), np.log(700 + RATE / 2), _BANDS + 2)
    mels = np.log(700 + np.fft.rfftfreq(_FFT, 1 / RATE))
    return np.array([np.interp(mels, edges[at : at + 3], [0, 1, 0]) for at in range(_BANDS)]).T
