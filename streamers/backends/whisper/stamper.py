"""Writes recognised text to a call's streamer, between timestamp ids that never run backwards."""

from dataclasses import replace
from queue import SimpleQueue

from ...chunk import Scores
from ...whisper_text_streamer import WINDOW_TICKS
from ..relay import Relay
from .model import TICK_SECONDS
from .words import TimedWord


class Stamper:
    def __init__(
        self, relay: Relay, first_stamp: int, duration: float | None, with_words: bool
    ) -> None:
        self.listener = relay.listener
        self.language: str | None = None
        self.reached = 0.0
        self._relay = relay
        self._first_stamp = first_stamp
        self._duration = duration
        self._warnings: SimpleQueue[str] = SimpleQueue()
        self._with_words = with_words
        self._offset = 0.0
        self._time = 0.0  # the latest that has been given to a timestamp or a word
        self.reach(0.0)

    @property
    def stopped(self) -> bool:
        return self._relay.stopped

    def begin(self, language: str, probability: float, prompt: list[int]) -> None:
        self.language = language
        self.listener.on_input_tokens(len(prompt))
        self.listener.on_cached_input_tokens(0)
        self.listener.on_language(language, probability)
        self._relay.put_prompt(prompt)

    def open(self, offset: float, start: float) -> None:
        """Start a chunk at `start`, in a window that starts at `offset`."""
        self._offset = offset
        self._stamp(start)

    def write(self, timed: TimedWord, scores: Scores) -> None:
        start = max(timed.word.start, self._time)
        self._time = max(start, timed.word.end)
        words = [replace(timed.word, start=start, end=self._time)] if self._with_words else []
        for token_id in timed.ids:
            if not self.stopped:
                self._relay.put(token_id, words=words, scores=scores)
            words = []

    def flush(self) -> None:
        self._relay.flush()

    def close(self) -> None:
        self._stamp(self._time)

    def reach(self, seconds: float) -> None:
        self.reached = seconds
        self.pass_warnings()
        self.listener.on_progress(min(seconds, self._duration or seconds), self._duration)

    def warn(self, message: str) -> None:
        """From any thread. Warnings queue, so that listeners hear from the calling one alone."""
        self._warnings.put(message)

    def pass_warnings(self) -> None:
        while not self._warnings.empty():
            self.listener.on_warning(self._warnings.get())

    def _stamp(self, seconds: float) -> None:
        ticks = round((seconds - self._offset) / TICK_SECONDS)
        while ticks < 0 or round(self._offset + ticks * TICK_SECONDS, 6) < self._time:
            ticks += 1
        ticks = min(ticks, WINDOW_TICKS)
        self._time = round(self._offset + ticks * TICK_SECONDS, 6)
        if not self.stopped:
            self._relay.put(self._first_stamp + ticks, offset=self._offset)
