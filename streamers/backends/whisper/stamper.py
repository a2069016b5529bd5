"""Writes recognised text to a call's streamer, between timestamp ids that never run backwards."""

from dataclasses import replace
from functools import partial
from queue import SimpleQueue

from ...chunk import Scores
from ...events import Start
from ...requests import TranscriptionRequest
from ...whisper_text_streamer import WINDOW_TICKS
from ..call import Call
from .recognition.model import TICK_SECONDS
from .recognition.words import TimedWord


class Stamper:
    """`start` is the request's first event, but for its language."""

    def __init__(
        self, call: Call, first_stamp: int, start: Start, request: TranscriptionRequest
    ) -> None:
        self.call = call
        self.language: str | None = None
        self._first_stamp = first_stamp
        self._start = start
        self._warnings: SimpleQueue[str] = SimpleQueue()
        self._request = request
        self._numbers: dict[int, int] = {}  # each speaker's place in the order of appearance
        self._about: dict[str, str | None] = {}
        self._offset = 0.0
        self._time = 0.0  # the latest that has been given to a timestamp or a word
        self.reach(request.start)

    @property
    def stopped(self) -> bool:
        return self.call.stopped

    def begin(self, language: str, probability: float, prompt: list[int]) -> None:
        self.language = language
        self.call.listener.on_input_tokens(len(prompt))
        self.call.listener.on_cached_input_tokens(0)
        self.call.listener.on_language(language, probability)
        self.announce(probability)
        self.call.put_prompt(prompt)

    def announce(self, probability: float | None = None) -> None:
        known = {"language": self.language, "language_probability": probability}
        self.call.events.add(partial(replace, self._start), **known)

    def open(self, offset: float, start: float, language: str, speaker: int) -> None:
        """Start a chunk at `start`, in a window that starts at `offset`."""
        request = self._request
        if request.channels:
            self._time = min(self._time, start)  # people talk across each other
        else:
            speaker = self._numbers.setdefault(speaker, len(self._numbers))
        label = request.speaker_label(speaker) if request.labels_speakers else None
        self.call.events.speaker, self._about = label, {"speaker": label, "language": language}
        self._offset = offset
        self._stamp(start)

    def write(self, timed: TimedWord, scores: Scores) -> None:
        start = max(timed.word.start, self._time)
        self._time = max(start, timed.word.end)
        word = replace(timed.word, start=start, end=self._time, speaker=self._about["speaker"])
        words = [word] if self._request.word_timestamps else []
        for token_id in timed.ids:
            if not self.stopped:
                self.call.put(token_id, words=words, scores=scores)
            words = []

    def flush(self) -> None:
        self.call.flush()

    def close(self) -> None:
        self._stamp(self._time)

    def reach(self, seconds: float) -> None:
        self.pass_warnings()
        duration = self._start.duration
        self.call.listener.on_progress(min(seconds, duration or seconds), duration)
        self.call.events.on_progress(seconds, duration)  # a file may understate its length
        self.call.events.progress()

    def warn(self, message: str) -> None:
        """From any thread. Warnings queue, so that listeners hear from the calling one alone."""
        self._warnings.put(message)

    def pass_warnings(self) -> None:
        while not self._warnings.empty():
            self.call.listener.on_warning(self._warnings.get())

    def _stamp(self, seconds: float) -> None:
        ticks = round((seconds - self._offset) / TICK_SECONDS)
        while ticks < 0 or round(self._offset + ticks * TICK_SECONDS, 6) < self._time:
            ticks += 1
        ticks = min(ticks, WINDOW_TICKS)
        self._time = round(self._offset + ticks * TICK_SECONDS, 6)
        if not self.stopped:
            self.call.put(self._first_stamp + ticks, offset=self._offset, **self._about)
