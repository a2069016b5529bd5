"""Writes recognised text to a call's streamer, between timestamp ids that never run backwards."""

from collections.abc import Sequence
from dataclasses import replace
from queue import SimpleQueue

from ...chunk import Scores, Word
from ...whisper_text_streamer import WINDOW_TICKS
from ..relay import Relay
from .model import TICK_SECONDS


class Stamper:
    def __init__(
        self, relay: Relay, first_stamp: int, duration: float | None, warnings: "SimpleQueue[str]"
    ) -> None:
        self.listener = relay.listener
        self.language: str | None = None
        self.reached = 0.0
        self._relay = relay
        self._first_stamp = first_stamp
        self._duration = duration
        self._warnings = warnings
        self._offset = 0.0
        self._time = 0.0  # of the latest timestamp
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
        self._offset = offset
        self._stamp(offset + start)

    def write(self, ids: list[int], words: Sequence[Word], scores: Scores | None) -> None:
        floor = self._time
        words = [replace(w, start=max(w.start, floor), end=max(w.end, floor)) for w in words]
        for index, token_id in enumerate(ids):
            if not self.stopped:
                self._relay.put(token_id, words=() if index else words, scores=scores)

    def flush(self) -> None:
        self._relay.flush()

    def close(self, end: float) -> None:
        self._stamp(end)

    def reach(self, seconds: float) -> None:
        self.reached = seconds
        self.pass_warnings()
        self.listener.on_progress(min(seconds, self._duration or seconds), self._duration)

    def pass_warnings(self) -> None:
        """Other threads queue their warnings, so that listeners hear from the calling one alone."""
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
