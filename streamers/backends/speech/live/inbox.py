"""Holds live audio between the thread that reads it and the one that recognizes it."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ....background import in_background
from ..audio.samples import RATE, Blocks, Samples, silence

MAX_STEP_SECONDS = 10  # with one more block and the buffer, this still fits in a window
_LOOK_SECONDS = 0.15  # how often to listen for a pause
_STALL_SECONDS = 0.6  # without audio, beyond the writer's usual gaps, that count as a pause
_LONGEST_USUAL_GAP_SECONDS = 7
_GAP_HALF_LIFE_SECONDS = 30  # of audio, over which a long gap is half forgotten
_MAX_WAITING_SECONDS = 120  # past this the writer of a pipe waits
# Audio that was on its way when the end was asked for, in pipes and in FFmpeg, is still taken in.
_LAST_CALL_SECONDS = 0.3
_MAX_LATE_SECONDS = 60


@dataclass(frozen=True)
class Arrival:
    """The audio for one step."""

    samples: Samples
    waiting_seconds: float
    """How much more has arrived already."""
    is_last: bool


class Inbox:
    """Reads `blocks` on a thread, and keeps the audio that has not been taken yet.

    `on_block` gets each block's level, and the seconds of audio so far. A source that can't wait,
    such as a microphone, is read however much is waiting.
    """

    def __init__(
        self, blocks: Blocks, on_block: Callable[[float, float], None], can_wait: bool
    ) -> None:
        self._on_block = on_block
        self._room_seconds = _MAX_WAITING_SECONDS if can_wait else math.inf
        self._blocks: deque[Samples] = deque()
        self._sample_count = 0
        self._ended = False
        self._last_arrival = -math.inf
        self._usual_gap = 0.0
        self._changed = threading.Condition()
        self.reading = in_background(lambda: self._read(blocks))

    def take(self) -> Arrival:
        """Wait a moment for audio, and take up to a step of it. There may be none."""
        with self._changed:
            enough = _LOOK_SECONDS * RATE
            self._changed.wait_for(
                lambda: self._ended or self._sample_count >= enough, 2 * _LOOK_SECONDS
            )
            taken = []
            count = 0
            while self._blocks and count < MAX_STEP_SECONDS * RATE:
                taken.append(self._blocks.popleft())
                count += len(taken[-1])
            self._sample_count -= count
            self._changed.notify_all()
            samples = np.concatenate(taken) if taken else silence()
            return Arrival(samples, self._sample_count / RATE, self._ended and not self._blocks)

    @property
    def stalled_seconds(self) -> float:
        """How long no audio has come for, or 0 if that is nothing unusual for this writer."""
        seconds = time.monotonic() - self._last_arrival
        return seconds if seconds > _STALL_SECONDS + self._usual_gap else 0

    def finish(self) -> None:
        """Take in what is on its way, and then no more. All that is waiting can still be taken."""
        with self._changed:
            self._room_seconds += _MAX_LATE_SECONDS
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._ended, _LAST_CALL_SECONDS)
        self._end()

    def discard(self) -> None:
        """Take in no more, and drop what is waiting."""
        with self._changed:
            self._blocks.clear()
            self._sample_count = 0
            self._end()

    def _end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _read(self, blocks: Blocks) -> None:
        received = 0
        try:
            for block in blocks:
                self._note_arrival(block)
                received += len(block)
                level = _level(block)
                with self._changed:
                    if self._ended:
                        return
                    self._on_block(level, received / RATE)
                    self._blocks.append(block)
                    self._sample_count += len(block)
                    self._changed.notify_all()
                    self._changed.wait_for(
                        lambda: self._ended or self._sample_count < self._room_seconds * RATE
                    )
                    if self._ended:
                        return
        finally:
            self._end()
            blocks.close()

    def _note_arrival(self, block: Samples) -> None:
        """Some writers send a second or more at a time, and cut words where they do."""
        now = time.monotonic()
        gap = now - self._last_arrival
        self._last_arrival = now
        self._usual_gap *= 0.5 ** (len(block) / RATE / _GAP_HALF_LIFE_SECONDS)
        if gap < _LONGEST_USUAL_GAP_SECONDS:
            self._usual_gap = max(self._usual_gap, gap)


def _level(block: Samples) -> float:
    """The peak, from 0 at -60 dB to 1 at full scale."""
    decibels = 20 * math.log10(np.abs(block).max(initial=1e-3))
    return min(1, 1 + decibels / 60)
