"""Cutting a recording, at pauses, into windows that Whisper can hear on their own."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .samples import Samples
from .voice import CERTAIN, FRAME, FRAME_SECONDS, SPEECH, VoiceDetector


def frames(seconds: float) -> int:
    return round(seconds / FRAME_SECONDS)


MAX_FRAMES = frames(29.9)
MARGIN_FRAMES = frames(0.3)  # kept around speech, whose edges the detector hears late
FIRST_FRAMES = frames(8)  # a short first window gives the first text sooner
_GAP_FRAMES = frames(4)  # Whisper's times are unsure across a longer silence
_PAUSE_FRAMES = frames(0.7)


def _empty() -> Samples:
    return np.zeros(0, np.float32)


@dataclass(frozen=True)
class Window:
    """A stretch of the recording from frame `first`, with each frame's probability of speech."""

    first: int = 0
    samples: Samples = field(default_factory=_empty)
    voice: Samples = field(default_factory=_empty)

    def __len__(self) -> int:
        return len(self.voice)

    def __getitem__(self, part: slice) -> "Window":
        start, stop, _ = part.indices(len(self))
        samples = self.samples[start * FRAME : stop * FRAME]
        return Window(self.first + start, samples, self.voice[start:stop])

    def extended(self, samples: Samples, voice: Samples) -> "Window":
        joined = np.concatenate([self.samples, samples])
        return Window(self.first, joined, np.concatenate([self.voice, voice]))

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


def cut_windows(blocks: Iterable[Samples], detector: VoiceDetector) -> Iterator[Window]:
    """The windows that have speech, in order, then an empty one that marks the end."""
    held, limit, failures = Window(), FIRST_FRAMES, list[Exception]()
    for samples, last in _with_end(blocks, failures):
        held = held.extended(*detector.feed(samples, last))
        while len(held := held.without_leading_silence()) and len(held.spoken):
            cut = _next_cut(held, limit, last)
            if cut is None:
                break
            window, held = held[:cut].without_trailing_silence(), held[cut:]
            if window.has_speech:
                limit = MAX_FRAMES
                yield window
    yield held[len(held) :]
    if failures:  # only now, so that the audio before it is not lost
        raise failures[0]


def _next_cut(held: Window, limit: int, last: bool) -> int | None:
    spoken = held.spoken
    gaps = np.flatnonzero(np.diff(spoken, append=len(held)) > _GAP_FRAMES)
    end = int(spoken[gaps[0]]) + 1 + MARGIN_FRAMES if len(gaps) else None
    if end is not None and end <= MAX_FRAMES:
        return end
    if len(held) > MAX_FRAMES:
        return held.best_pause(limit * 3 // 5, limit)
    return len(held) if last else None


def _with_end(
    blocks: Iterable[Samples], failures: list[Exception]
) -> Iterator[tuple[Samples, bool]]:
    try:
        yield from ((block, False) for block in blocks)
    except Exception as error:
        failures.append(error)
    yield _empty(), True
