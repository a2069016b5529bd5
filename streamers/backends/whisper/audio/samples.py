"""Audio as a stream of 16 kHz mono blocks."""

from collections.abc import Callable, Generator, Iterator
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

RATE = 16_000
BLOCK = 4 * RATE
Samples = NDArray[np.float32]
Blocks = Generator[Samples, None, None]
Warn = Callable[[str], None]
Recall = Callable[[Callable[[], Samples]], Samples]
"""Gives the result of some work, which a run that is resumed need not do again."""


def work_out(work: Callable[[], Samples]) -> Samples:
    return work()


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


class Array(Audio):
    def __init__(self, samples: Any, channels: bool = False) -> None:
        self.keeps_channels = channels
        if samples.ndim != 1 + channels or samples.dtype.kind != "f":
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
    """Frames of any rate and layout, which may change on the way, to 16 kHz mono."""

    def __init__(self, keeps_channels: bool = False) -> None:
        self._keeps_channels = keeps_channels
        self._shape: object = None
        self._converter: Any = None
        self._parts: list[Samples] = []
        self.waiting = 0
        """How many samples `take` would give."""

    def feed(self, frame: Any) -> None:
        shape = (frame.sample_rate, frame.layout.name, frame.format.name)
        if shape != self._shape:
            self.finish()
            self._shape, self._converter = shape, av.AudioResampler("flt", frame.layout, RATE)
        frame.pts = None
        self._convert(frame)

    def finish(self) -> None:
        if self._converter:
            self._convert(None)
        self._shape = self._converter = None

    def take(self) -> Samples:
        parts, self._parts, self.waiting = self._parts, [], 0
        if self._keeps_channels and parts:
            width = parts[0].shape[1]  # if that changes on the way, the first channels are repeated
            columns = [part[:, np.arange(width) % part.shape[1]] for part in parts]
            return np.nan_to_num(np.concatenate(columns), posinf=0, neginf=0)
        same = len({part.shape[1] for part in parts}) == 1
        mixed = [mix(np.concatenate(parts))] if same else [mix(part) for part in parts]
        return np.concatenate([np.zeros(0, np.float32), *mixed])

    def _convert(self, frame: Any) -> None:
        for out in self._converter.resample(frame):
            channels = out.layout.nb_channels
            samples = np.frombuffer(out.planes[0], np.float32, out.samples * channels)
            self._parts.append(samples.reshape(-1, channels))
            self.waiting += out.samples


def mix(channels: Samples) -> Samples:
    """The mean, unless it cancels the sound, as it does when a channel is wired in reverse."""
    rows = np.ascontiguousarray(np.nan_to_num(channels, posinf=0, neginf=0).T)
    mean: Samples = rows.mean(axis=0)
    power = np.square(rows).sum(axis=1)
    cancelled = np.square(mean).sum() * 4 * len(rows) ** 2 < power.max()
    return rows[power.argmax()] if cancelled else mean
