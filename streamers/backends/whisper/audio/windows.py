"""Cutting a recording, at pauses, into windows that Whisper can hear on their own."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from .samples import Samples
from .voice import CERTAIN, FRAME, FRAME_SECONDS, SPEECH, VoiceDetector


def frames(seconds: float) -> int:
    return round(seconds / FRAME_SECONDS)


MAX_FRAMES = frames(29.9)
MARGIN_SECONDS = 0.3  # kept around speech, whose edges the detector hears late
MARGIN_FRAMES = frames(MARGIN_SECONDS)
FIRST_FRAMES = frames(8)  # a short first window gives the first text sooner
_GAP_FRAMES = frames(4)  # Whisper's times are unsure across a longer silence
_PAUSE_FRAMES = frames(0.7)
_BREATH_FRAMES = frames(0.15)
_QUIET = 16  # times below the loudest


def _empty() -> Samples:
    return np.zeros(0, np.float32)


@dataclass(frozen=True)
class Window:
    """A stretch of the recording from frame `first`, with each frame's probability of speech."""

    first: int = 0
    samples: Samples = field(default_factory=_empty)
    voice: Samples = field(default_factory=_empty)
    channel: int = 0

    def __len__(self) -> int:
        return len(self.voice)

    def __getitem__(self, part: slice) -> "Window":
        start, stop, _ = part.indices(len(self))
        samples = self.samples[start * FRAME : stop * FRAME]
        return Window(self.first + start, samples, self.voice[start:stop], self.channel)

    def extended(self, samples: Samples, voice: Samples) -> "Window":
        joined = np.concatenate([self.samples, samples])
        return Window(self.first, joined, np.concatenate([self.voice, voice]), self.channel)

    @property
    def offset(self) -> float:
        return round(self.first * FRAME_SECONDS, 3)

    @property
    def seconds(self) -> float:
        return len(self) * FRAME_SECONDS

    @property
    def spoken(self) -> np.ndarray:
        """The indices of the frames of speech."""
        return np.flatnonzero(self.voice >= SPEECH)

    @property
    def speech_seconds(self) -> float:
        return len(self.spoken) * FRAME_SECONDS

    @property
    def certain_speech_seconds(self) -> float:
        return int((self.voice >= CERTAIN).sum()) * FRAME_SECONDS

    @property
    def has_speech(self) -> bool:
        """Whether there is more than the blip that a click or a breath makes."""
        return len(self.spoken) >= 4 and float(self.voice.max()) >= 0.5

    def without_leading_silence(self) -> "Window":
        start = self.spoken[0] if len(self.spoken) else len(self)
        return self[max(0, start - MARGIN_FRAMES) :]

    def without_trailing_silence(self) -> "Window":
        return self[: self.spoken[-1] + 1 + MARGIN_FRAMES] if len(self.spoken) else self[:0]

    @cached_property
    def _loudness(self) -> Samples:
        loudness = np.abs(self.samples).reshape(-1, FRAME).mean(axis=1)
        return loudness / (loudness.max() + 1e-9)  # type: ignore[no-any-return]

    @property
    def sound(self) -> Samples:
        """The samples, with a quiet speaker among loud ones raised, which Whisper would omit."""
        rows = self.samples.reshape(-1, FRAME)
        peaks = rows.std(axis=1) + 1e-9
        loud = np.flatnonzero(peaks > peaks.max(initial=0) / _QUIET)
        gain = np.ones(len(self), np.float32)
        for start, end in pairwise([-1, *loud, len(self)]):
            part = slice(start + 1, end)
            if (certain := self.voice[part] >= CERTAIN).sum() > frames(1):
                level = np.percentile(peaks[part][certain], 90)
                gain[part] = np.maximum(1, peaks.max() / 2 / np.maximum(level, peaks[part]))
        return self.samples if gain.max(initial=1) == 1 else (rows * gain[:, None]).reshape(-1)

    def passages(self, least: float) -> list["Window"]:
        """Cut at its clearest pauses, into parts that each have `least` seconds of speech."""
        spoken, count = self.spoken, frames(least)
        gaps = np.diff(spoken[count - 1 : max(0, len(spoken) - count + 1)])
        if gaps.max(initial=0) < _BREATH_FRAMES:
            return [self]
        at = count - 1 + int(np.argmax(gaps))
        cut = int(spoken[at] + spoken[at + 1] + 1) // 2
        return [*self[:cut].passages(least), *self[cut:].passages(least)]

    def quietest(self, low: int, high: int) -> tuple[int, float]:
        """The frame from `low` to `high` that is least like speech, and how like speech it is."""
        cost = self.voice[low:high] / 2 + self._loudness[low:high]
        return low + int(cost.argmin()), float(cost.min())

    def halves(self) -> list["Window"]:
        cut = self.best_pause(len(self) // 3, len(self) * 2 // 3)
        return [self[:cut].without_trailing_silence(), self[cut:].without_leading_silence()]

    def best_pause(self, low: int, high: int) -> int:
        """The frame from `low` to `high` at which to cut: a long, quiet and late one."""
        cost = np.convolve(self.voice, np.hanning(_PAUSE_FRAMES + 2), "same") / (_PAUSE_FRAMES / 2)
        cost += np.convolve(self._loudness, np.ones(3) / 6, "same")
        return low + int(np.argmin(cost[low:high] + np.linspace(0.3, 0, high - low)))


class Cutter:
    """Gives one channel's windows that have speech, in order. It starts at the frame `first`."""

    def __init__(self, detector: VoiceDetector, first: int = 0, channel: int = 0) -> None:
        self.held = Window(first, channel=channel)
        self._detector = detector
        self._limit = FIRST_FRAMES

    def feed(self, samples: Samples, last: bool = False) -> Iterator[Window]:
        self.held = self.held.extended(
            *self._detector.feed(samples, last)
        ).without_leading_silence()
        while (
            len(self.held.spoken) and (cut := _next_cut(self.held, self._limit, last)) is not None
        ):
            window = self.held[:cut].without_trailing_silence()
            self.held = self.held[cut:].without_leading_silence()
            if window.has_speech:
                self._limit = MAX_FRAMES
                yield window
        if last:
            self.held = self.held[len(self.held) :]


def _next_cut(held: Window, limit: int, last: bool) -> int | None:
    spoken = held.spoken
    gaps = np.flatnonzero(np.diff(spoken, append=len(held)) > _GAP_FRAMES)
    end = int(spoken[gaps[0]]) + 1 + MARGIN_FRAMES if len(gaps) else None
    if end is not None and end <= MAX_FRAMES:
        return end
    if len(held) > MAX_FRAMES:
        return held.best_pause(limit * 3 // 5, limit)
    return len(held) if last else None
