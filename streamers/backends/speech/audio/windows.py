"""Cuts a recording, at pauses, into windows that a recognizer can take one at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from .samples import Samples, silence
from .voice import CERTAIN, FRAME, FRAME_SECONDS, LIKELY, SPEECH, Voice, VoiceDetector, frames

MAX_FRAMES = frames(29.9)
MARGIN_SECONDS = 0.3  # kept around speech, whose edges the detector hears late
MARGIN_FRAMES = frames(MARGIN_SECONDS)
_FIRST_WINDOW_FRAMES = frames(8)  # a short first window gives the first text sooner
_GAP_FRAMES = frames(4)  # a longer silence ends a window, since times are unsure across it
_PAUSE_FRAMES = frames(0.7)
_BREATH_FRAMES = frames(0.15)
BLIP_FRAMES = 4  # fewer frames of speech are a click or a breath
_QUIET = 16  # a quiet speaker is this many times below the loudest
_EARLY_CUT_COST = 0.3


@dataclass(frozen=True)
class Window:
    """A stretch of the recording from frame `first`, with each frame's probability of speech."""

    first: int = 0
    samples: Samples = field(default_factory=silence)
    voice: Samples = field(default_factory=silence)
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
        """Where it starts in the recording, in seconds."""
        return round(self.first * FRAME_SECONDS, 3)

    @property
    def seconds(self) -> float:
        return len(self) * FRAME_SECONDS

    @property
    def end(self) -> float:
        return self.offset + self.seconds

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
        return len(self.spoken) >= BLIP_FRAMES and float(self.voice.max()) >= LIKELY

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
        """The samples, with a quiet speaker among loud ones raised, whom a model would omit."""
        rows = self.samples.reshape(-1, FRAME)
        levels = rows.std(axis=1) + 1e-9
        loudest = levels.max(initial=0)
        loud_frames = np.flatnonzero(levels > loudest / _QUIET)
        gain = np.ones(len(self), np.float32)
        for before, after in pairwise([-1, *loud_frames, len(self)]):
            quiet = slice(before + 1, after)
            is_speech = self.voice[quiet] >= CERTAIN
            if is_speech.sum() > frames(1):
                level = np.percentile(levels[quiet][is_speech], 90)
                gain[quiet] = np.maximum(1, loudest / 2 / np.maximum(level, levels[quiet]))
        if gain.max(initial=1) == 1:
            return self.samples
        return (rows * gain[:, None]).reshape(-1)

    def passages(self, least: float) -> list["Window"]:
        """Cut at its clearest pauses, into parts that each have `least` seconds of speech."""
        spoken = self.spoken
        margin = frames(least) - 1
        gaps = np.diff(spoken[margin : max(0, len(spoken) - margin)])
        if gaps.max(initial=0) < _BREATH_FRAMES:
            return [self]
        before_gap = margin + int(np.argmax(gaps))
        cut = int(spoken[before_gap] + spoken[before_gap + 1] + 1) // 2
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
        earliness = np.linspace(_EARLY_CUT_COST, 0, high - low)
        return low + int(np.argmin(cost[low:high] + earliness))


def joined(parts: Sequence[Window]) -> Window:
    """One window with the audio of all, which starts where the first does."""
    samples = np.concatenate([part.samples for part in parts])
    voice = np.concatenate([part.voice for part in parts])
    return Window(parts[0].first, samples, voice, parts[0].channel)


class WindowCutter:
    """Cuts one channel into the windows that have speech. It starts at the frame `first`."""

    def __init__(self, detector: VoiceDetector, first: int = 0, channel: int = 0) -> None:
        self.held = Window(first, channel=channel)
        """The audio that is in no window yet."""
        self._heard: list[Voice] = []
        self._detector = detector
        self._limit = _FIRST_WINDOW_FRAMES

    def feed(self, samples: Samples, last: bool = False) -> Iterator[Window]:
        samples, voice = self._detector.feed(samples, last)
        self._heard.append(Voice(self.held.first + len(self.held), voice))
        self.held = self.held.extended(samples, voice).without_leading_silence()
        while (cut := self._next_cut(last)) is not None:
            window = self.held[:cut].without_trailing_silence()
            self.held = self.held[cut:].without_leading_silence()
            if window.has_speech:
                self._limit = MAX_FRAMES
                yield window
        if last:
            self.held = self.held[len(self.held) :]

    def take_heard(self) -> list[Voice]:
        """What the detector has given since the last call, also for audio that is in no window."""
        heard, self._heard = self._heard, []
        return heard

    def _next_cut(self, last: bool) -> int | None:
        """The frame at which the next window ends, or None until more audio has come."""
        held = self.held
        spoken = held.spoken
        if not len(spoken):
            return None
        long_gaps = np.flatnonzero(np.diff(spoken, append=len(held)) > _GAP_FRAMES)
        if len(long_gaps):
            end_of_speech = int(spoken[long_gaps[0]]) + 1 + MARGIN_FRAMES
            if end_of_speech <= MAX_FRAMES:
                return end_of_speech
        if len(held) > MAX_FRAMES:
            return held.best_pause(self._limit * 3 // 5, self._limit)
        return len(held) if last else None
