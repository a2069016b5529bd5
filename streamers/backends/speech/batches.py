"""Reads a recording into batches of windows, on the reading thread.

Where each speaker has a channel, what one microphone hears of the others is silenced first.
"""

import math
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from .audio.samples import Blocks, Samples, silence
from .audio.voice import FRAME, Voice
from .audio.windows import Window, WindowCutter
from .recognizer import Language
from .speakers.timeline import Timeline
from .speakers.tracker import VoiceTracker
from .words import Segment

MOST_FIRST_WINDOWS = 4
_FIRST_SPEECH_SECONDS = 3  # gathered into the first batch, to tell the language by
_WINDOW_SECONDS = 27  # on average

_AROUND = 6  # frames on each side that a judgement rests on
_SAME_VOICE = 0.6  # the cosine of two spectra, above which they are one voice
_BAND = slice(4, 128)  # 125 Hz to 4 kHz
_TAPER = np.hanning(FRAME).astype(np.float32)[:, None]


@dataclass(frozen=True)
class WindowBatch:
    """Windows that one worker recognizes together."""

    windows: list[Window]
    reached: float
    """No later batch has speech before this time."""
    speakers: Future[Timeline] | None = None
    """It comes once some more of the recording is heard, and before the next batch does."""
    heard: Sequence[Voice] = ()
    """What the voice detector has given since the batch before."""


@dataclass(frozen=True)
class BatchResult:
    """What came of a batch. The journal stores these fields by name."""

    segments: list[Segment]
    reached: float
    language: Language | None
    """The one that the recording opens in, if this is its first speech."""
    last_language: str | None
    warnings: list[str]


@dataclass(frozen=True)
class BatchPlan:
    """How a recording's windows are divided into batches."""

    most_windows: int
    workers: int
    most_first_windows: int = MOST_FIRST_WINDOWS

    def is_full(self, windows: list[Window], batches_before: int, end: float | None) -> bool:
        """The first batch is small, for the first text. The rest share the recording evenly.

        A decoding step costs much the same for one window as for several, so batches are as few
        as memory allows, and a multiple of the workers, so that those finish together.
        """
        if batches_before == 0:
            speech = sum(window.speech_seconds for window in windows)
            return speech >= _FIRST_SPEECH_SECONDS or len(windows) >= self.most_first_windows
        if len(windows) >= self.most_windows:
            return True
        seconds_left = (end or 0) - windows[0].offset
        if seconds_left <= 0:  # a pipe, whose writer may be slow
            return len(windows) >= 2 * batches_before
        batches_left = math.ceil(seconds_left / _WINDOW_SECONDS / self.most_windows)
        while (batches_before - 1 + batches_left) % self.workers:  # the first does not count
            batches_left += 1
        seconds_taken = windows[-1].end - windows[0].offset
        has_its_share = seconds_taken + _WINDOW_SECONDS / 2 > seconds_left / batches_left
        return batches_left > 1 and has_its_share


class WindowBatcher:
    """Cuts each channel into windows, follows the voices, and gathers the windows into batches.

    `end` is where the recording ends, if that is known.
    """

    def __init__(
        self,
        new_cutter: Callable[[int], WindowCutter],
        tracker: VoiceTracker | None,
        plan: BatchPlan,
        end: float | None,
    ) -> None:
        self._new_cutter = new_cutter
        self._tracker = tracker
        self._plan = plan
        self._end = end
        self._cutters = [new_cutter(0)]
        self._windows: list[Window] = []
        self._batches_given = 0
        self._unlabelled: tuple[Future[Timeline], float] | None = None  # and how far it reaches

    def batches(self, blocks: Blocks) -> Generator[WindowBatch, None, None]:
        """An error in reading is raised only after the audio before it has been given."""
        try:
            yield from self._read(blocks)
        finally:
            if self._unlabelled:  # the reading was given up, and the writer may be waiting
                self._unlabelled[0].cancel()

    def _read(self, blocks: Blocks) -> Generator[WindowBatch, None, None]:
        failure = None
        with closing(blocks):
            while True:
                try:
                    block = next(blocks)
                except StopIteration:
                    break
                except Exception as error:
                    failure = error
                    break
                yield from self._feed(block, last=False)
        yield from self._feed(silence(), last=True)
        self._label_last_batch()
        if failure:
            raise failure

    def _feed(self, block: Samples, last: bool) -> Generator[WindowBatch, None, None]:
        channels = list(_without_bleed(block).T) if block.ndim > 1 else [block]
        while len(self._cutters) < len(channels):
            self._cutters.append(self._new_cutter(len(self._cutters)))
        if self._tracker:
            self._tracker.feed(block)
            if self._unlabelled and self._tracker.has_heard_beyond(self._unlabelled[1]):
                self._label_last_batch()
        # With several channels, a batch ends only once all of them have had the block.
        is_mono = len(self._cutters) == 1
        for number, cutter in enumerate(self._cutters):
            for window in cutter.feed(channels[number % len(channels)], last):
                self._windows.append(window)
                if is_mono and self._is_full():
                    yield self._take_batch()
        if last or (not is_mono and self._is_full()):
            yield self._take_batch()

    def _is_full(self) -> bool:
        if not self._windows:
            return False
        return self._plan.is_full(self._windows, self._batches_given, self._end)

    def _take_batch(self) -> WindowBatch:
        windows, self._windows = self._windows, []
        heard = [voice for cutter in self._cutters for voice in cutter.take_heard()]
        self._batches_given += 1
        reached = min(cutter.held.offset for cutter in self._cutters)
        if not self._tracker:
            return WindowBatch(windows, reached, heard=heard)
        self._label_last_batch()
        speakers: Future[Timeline] = Future()
        self._unlabelled = speakers, reached
        if self._tracker.has_heard_beyond(reached):
            self._label_last_batch()
        return WindowBatch(windows, reached, speakers, heard)

    def _label_last_batch(self) -> None:
        if self._tracker and self._unlabelled:
            speakers, reached = self._unlabelled
            self._tracker.settle(reached)
            timeline = self._tracker.timeline
            speakers.set_result(Timeline(list(timeline.stretches), timeline.prints))
            self._unlabelled = None
            timeline.forget(reached)


def _without_bleed(block: Samples) -> Samples:
    """A channel is silenced where a louder one has the same spectrum over time.

    Loudness alone would also silence a soft speaker who talks across a loud one.
    """
    channels = block.shape[1]
    padded = np.pad(block, ((0, -len(block) % FRAME), (0, 0)))
    frames = padded.reshape(-1, FRAME, channels)
    spectra = np.abs(np.fft.rfft(frames * _TAPER, axis=1))[:, _BAND]

    tie_break = 1 - 1e-3 * np.arange(channels)  # of two equal channels, the first is kept
    power = _nearby(np.square(spectra).sum(axis=1)) * tie_break
    is_softer = power[:, :, None] < power[:, None, :]
    is_bleed = (is_softer & (_similarity(spectra) > _SAME_VOICE)).any(axis=2)

    is_kept = _nearby(np.where(is_bleed, 0.0, 1.0)) > _AROUND  # by most of the frames around
    kept = np.where(is_kept[:, None, :], frames, np.float32(0))
    return kept.reshape(padded.shape)[: len(block)]


def _similarity(spectra: np.ndarray) -> np.ndarray:
    """For each frame and each pair of channels, the cosine of their spectra."""
    # Differences between neighbouring bands keep a voice's harmonics, and drop a room's colour.
    shapes = np.diff(np.sqrt(spectra), axis=1)
    products = _nearby(np.einsum("tfa,tfb->tab", shapes, shapes))
    lengths = np.sqrt(np.einsum("taa->ta", products)) + 1e-12
    return np.asarray(products / lengths[:, :, None] / lengths[:, None, :])


def _nearby(values: np.ndarray) -> np.ndarray:
    """Each frame's values, summed with those of the frames around it."""
    padded = np.pad(values, [(_AROUND, _AROUND)] + [(0, 0)] * (values.ndim - 1), "edge")
    return np.asarray(
        np.lib.stride_tricks.sliding_window_view(padded, 2 * _AROUND + 1, axis=0).sum(axis=-1)
    )
