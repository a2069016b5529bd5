"""Recognises a recording's windows on several workers, and gives the results in order."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from ....background import in_background
from ..audio.samples import Blocks
from ..audio.voice import VoiceDetector
from ..audio.windows import FIRST_FRAMES, Window, cut_windows
from .model import FULL_SECONDS, SHORT_SECONDS, WhisperModel
from .recognizer import Recognizer, Segment

_WINDOW_SECONDS = 27  # on average
_SURE = 0.9
_LANGUAGE_SECONDS = 3  # of speech, gathered into the first batch to tell the language by

Language = tuple[str, float]
Result = tuple[list[Segment], float]
"""A batch's segments, and the time in the recording that it reaches."""


class Batches:
    """`take` gives the results. Reading stays a few batches ahead, so memory is flat."""

    def __init__(
        self,
        model: WhisperModel,
        blocks: Blocks,
        detector: VoiceDetector,
        duration: float | None,
        language: str | None,
        make_recognizer: Callable[[str], Recognizer],
    ) -> None:
        self.language: Future[Language] = Future()
        if language:
            self.language.set_result((language, 1.0))
        self._model = model
        self._blocks = blocks
        self._detector = detector
        self._duration = duration
        self.make_recognizer = make_recognizer
        self._results: SimpleQueue[Future[Result] | None] = SimpleQueue()
        self._workers = threading.Semaphore(model.workers)
        self._unread = threading.Semaphore(3 * model.workers)
        self._closed = False
        self._reading = in_background(self._read)

    def take(self) -> Result | None:
        """The next result. After the last comes None, or the error that ended the reading."""
        if (result := self._results.get()) is None:
            return self._reading.result()
        result.add_done_callback(lambda _: self._unread.release())
        return result.result()

    def close(self) -> None:
        self._closed = True
        self._unread.release()

    def _read(self) -> None:
        try:
            batch: list[Window] = []
            count = 0
            for window in cut_windows(self._blocks, self._detector):
                if self._closed:
                    return
                batch.append(window)
                if not window.has_speech or self._is_full(batch, count):
                    self._start(batch, first=count == 0)
                    batch, count = [], count + 1
        finally:
            self._results.put(None)
            self._blocks.close()

    def _is_full(self, batch: list[Window], count: int) -> bool:
        """The first batch is small, for the first text. The rest share the recording evenly.

        A decoding step costs much the same for one window as for several, so batches are as few
        as memory allows, and a multiple of the workers, so that those finish together.
        """
        largest, workers = self._model.batch_size, self._model.workers
        if count == 0:
            speech = sum(window.speech_seconds for window in batch)
            return (
                self.language.done() or speech >= _LANGUAGE_SECONDS or len(batch) >= min(4, largest)
            )
        left = (self._duration or 0) - batch[0].offset
        if left <= 0:  # a pipe, whose writer may be slow
            return len(batch) >= min(largest, 2 * count)
        batches = math.ceil(left / _WINDOW_SECONDS / largest)
        batches += (1 - count - batches) % workers
        taken = batch[-1].offset + batch[-1].seconds - batch[0].offset
        return len(batch) >= largest or (
            batches > 1 and taken + _WINDOW_SECONDS / 2 > left / batches
        )

    def _start(self, batch: list[Window], first: bool) -> None:
        self._unread.acquire()
        self._workers.acquire()
        if not self._closed:
            result = in_background(lambda: self._recognize(batch, first), awaited=True)
            result.add_done_callback(lambda _: self._workers.release())
            self._results.put(result)

    def _recognize(self, batch: list[Window], first: bool) -> Result:
        reached = batch[-1].offset + batch[-1].seconds
        windows = [window for window in batch if window.has_speech]
        if not windows:
            return [], reached
        try:
            sounds = [window.samples for window in windows]
            encoded = self._encode_first(windows) if first else self._model.encode(sounds)
        except Exception as error:
            if not self.language.done():
                self.language.set_exception(error)
            raise
        return self.make_recognizer(self.language.result()[0]).recognize(windows, encoded), reached

    def _encode_first(self, windows: list[Window]) -> list[Any]:
        """Also finds the language. A long recording opens in a short context, to show text soon."""
        is_long = (self._duration or 0) > FULL_SECONDS
        hurried = is_long and all(len(window) <= FIRST_FRAMES for window in windows)
        for seconds in (SHORT_SECONDS, FULL_SECONDS)[not hurried :]:
            encoded = self._model.encode([window.samples for window in windows], seconds)
            if self.language.done():
                break
            found = detect_language(self._model, windows, encoded)
            if found[1] >= _SURE or seconds == FULL_SECONDS:
                self.language.set_result(found)
                break
        return encoded


def detect_language(model: WhisperModel, windows: list[Window], encoded: list[Any]) -> Language:
    """The likeliest language, each window counting by its speech."""
    votes: dict[str, float] = defaultdict(float)
    total = sum(window.speech_seconds for window in windows)
    for window, states in zip(windows, encoded, strict=True):
        for code, probability in model.languages(states).items():
            votes[code] += probability * window.speech_seconds / total
    return max(votes.items(), key=lambda vote: vote[1])
