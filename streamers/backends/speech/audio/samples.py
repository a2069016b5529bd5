"""Defines audio as a stream of blocks of 16 kHz samples, and what is done to any such audio."""

from collections.abc import Callable, Generator, Iterator
from functools import cache

import av
import numpy as np
from numpy.typing import NDArray

RATE = 16_000
BLOCK = 4 * RATE
Samples = NDArray[np.float32]
Blocks = Generator[Samples, None, None]
Warn = Callable[[str], None]
Recall = Callable[[Callable[[], Samples]], Samples]
"""Gives the result of some work: by doing it, or in a resumed run from the stored progress."""


def always_compute(work: Callable[[], Samples]) -> Samples:
    """The `Recall` of a run that stores no progress."""
    return work()


def silence(length: int = 0, channels: int | None = None) -> Samples:
    """`length` zeros, in a column for each channel if `channels` is given."""
    return np.zeros(length if channels is None else (length, channels), np.float32)


class Audio:
    """A source of blocks. `duration` is None while it is not known."""

    duration: float | None = None
    keeps_channels = False
    """If set, each block has a column for each channel."""

    def seek(self, seconds: float) -> float:
        """Before reading, move to `seconds` if that can be done. Gives where it now is."""
        return 0.0

    def blocks(self, warn: Warn) -> Iterator[Samples]:
        raise NotImplementedError

    def close(self) -> None:
        """Let go of the file or the device."""


class ArrayAudio(Audio):
    """Samples that are already in memory."""

    def __init__(self, samples: np.ndarray, channels: bool = False) -> None:
        self.keeps_channels = channels
        dimensions = 2 if channels else 1
        if samples.ndim != dimensions or samples.dtype.kind != "f":
            raise ValueError(
                f"samples must be floats at 16 kHz, in one row or a column a channel, "
                f"not {samples.dtype}{samples.shape}"
            )
        self._samples = samples
        self.duration = len(samples) / RATE

    def blocks(self, warn: Warn) -> Iterator[Samples]:
        for start in range(0, len(self._samples), BLOCK):
            yield np.nan_to_num(self._samples[start : start + BLOCK].astype(np.float32))


class Resampler:
    """Converts frames of any rate and layout, which may change on the way, to 16 kHz samples."""

    def __init__(self, keeps_channels: bool = False) -> None:
        self._keeps_channels = keeps_channels
        self._input_format: tuple[int, str, str] | None = None
        self._converter: av.AudioResampler | None = None
        self._parts: list[Samples] = []
        self.waiting = 0
        """How many samples `take` would give."""

    def feed(self, frame: av.AudioFrame) -> None:
        input_format = (frame.sample_rate, frame.layout.name, frame.format.name)
        if input_format != self._input_format:
            self.finish()
            self._input_format = input_format
            # More threads would gain nothing, and would live on until a garbage collection.
            self._converter = av.AudioResampler("flt", frame.layout, RATE, threads=1)
        frame.pts = None
        self._convert(frame)

    def finish(self) -> None:
        """Convert the last few samples, which the filter holds back."""
        self._convert(None)
        self._input_format = None
        self._converter = None

    def take(self) -> Samples:
        parts, self._parts = self._parts, []
        self.waiting = 0
        if not parts:
            return silence()
        width = parts[0].shape[1]
        if self._keeps_channels:
            # If the number of channels falls on the way, the first ones are repeated.
            columns = [part[:, np.arange(width) % part.shape[1]] for part in parts]
            return np.nan_to_num(np.concatenate(columns), posinf=0, neginf=0)
        if all(part.shape[1] == width for part in parts):
            return mix(np.concatenate(parts))
        return np.concatenate([mix(part) for part in parts])

    def _convert(self, frame: av.AudioFrame | None) -> None:
        if self._converter is None:
            return
        for out in self._converter.resample(frame):
            channels = out.layout.nb_channels
            samples = out.to_ndarray()  # one row, with the channels interleaved
            self._parts.append(samples.reshape(-1, channels).astype(np.float32, copy=False))
            self.waiting += out.samples


def mix(channels: Samples) -> Samples:
    """The mean, unless it cancels the sound, as it does when a channel is wired in reverse."""
    rows = np.ascontiguousarray(np.nan_to_num(channels, posinf=0, neginf=0).T)
    mean: Samples = rows.mean(axis=0)
    power = np.square(rows).sum(axis=1)
    cancelled = np.square(mean).sum() * 4 * len(rows) ** 2 < power.max()
    return rows[power.argmax()] if cancelled else mean


@cache
def mel_filters(bands: int, fft_size: int) -> Samples:
    """Triangles of equal area on Slaney's mel scale: linear to 1 kHz, logarithmic above.

    faster-whisper's are the same, but importing it takes 30 ms, and 100 ms with CTranslate2.
    """
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    hertz = np.fft.rfftfreq(fft_size, 1 / RATE)
    triangles = [np.interp(hertz, edges[band : band + 3], [0, 1, 0]) for band in range(bands)]
    return np.asarray(triangles * (2 / (edges[2:] - edges[:-2]))[:, None], np.float32)
