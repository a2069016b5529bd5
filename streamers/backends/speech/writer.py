"""Writes recognized words to a call's streamers, between timestamps that never run backwards.

No model gives timestamp ids: they are made here, from the words' times. Speech that no word
accounts for is reported as a `Gap`.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np

from ...chunk import Scores
from ...events import Gap, Start
from ...requests import TranscriptionRequest
from ...whisper_text_streamer import TICK_SECONDS, WINDOW_TICKS
from ..call import Call
from .audio.voice import FRAME_SECONDS, SPEECH, Voice, frames
from .audio.windows import MARGIN_FRAMES, MARGIN_SECONDS
from .recognizer import Language, Recognizer
from .speakers.known import Namer
from .speakers.timeline import VoicePrint
from .words import TimedWord

# Of a distant or soft speaker the detector hears only the loudest syllables. So a gap needs little
# speech, but that must be spread over some seconds, which a cough or a door is not.
_LEAST_SPEECH_FRAMES = frames(1)
_LEAST_SPREAD_FRAMES = frames(2.5)
_SILENCE_FRAMES = frames(8)  # a longer one parts two gaps
# A word that takes longer than these allow was stretched over speech that has no words.
_SECONDS_A_WORD = 1.6
_SECONDS_A_TOKEN = 0.3


class TranscriptWriter:
    """Turns words into ids and events, on the calling thread.

    `start` is the request's first event, which is held back until the language is known.
    `voice_model` is the identity of the model that makes the speakers' prints.
    """

    def __init__(
        self,
        call: Call,
        request: TranscriptionRequest,
        start: Start,
        recognizer: Recognizer,
        tokenizer: Any,
        voice_model: str | None = None,
    ) -> None:
        self.call = call
        self.has_begun = False
        self.prints: Mapping[int, VoicePrint] = {}
        """The latest of each speaker, by which a known voice gets its name."""
        self._request = request
        self._start = start
        self._recognizer = recognizer
        self._first_timestamp_id: int = tokenizer.token_to_id("<|notimestamps|>") + 1
        self._warnings: SimpleQueue[str] = SimpleQueue()
        self._namer = Namer(request, voice_model, self._warnings.put)
        self._order_of_appearance: dict[int, int] = {}  # by the speaker's own number
        self._speaker: str | None = None  # of the open chunk
        self._language: str | None = None  # of the open chunk
        self._window_offset = 0.0
        self._time = 0.0  # the latest that has been given to a timestamp or a word
        self._gap_finder = GapFinder()
        self._gaps: list[Gap] = []  # those within the open chunk, which wait for its end
        self.report_progress(request.start)

    @property
    def stopped(self) -> bool:
        return self.call.stopped

    def begin(self, language: Language | None, model: str | None = None) -> None:
        """Announce the transcript, unless that has been done. It comes before the first chunk."""
        if self.has_begun:
            return
        self.has_begun = True
        self._start = replace(self._start, model=model or self._start.model)
        input_ids = self._recognizer.input_ids(language.code if language else None)
        self.call.listener.on_input_tokens(len(input_ids))
        self.call.listener.on_cached_input_tokens(0)
        if language:
            self.call.listener.on_language(language.code, language.probability)
        self._send_start(language)
        self.call.put_prompt(input_ids)

    def finish(self) -> None:
        """A recording in which nobody spoke still has its first event."""
        if not self.has_begun:
            self._send_start(None)
        self._send_gaps(self._gap_finder.gaps_before(math.inf))
        self._warn_of_missing_speakers()

    def hear(self, heard: Iterable[Voice]) -> None:
        """Learn where there is speech. This must come before the words of that time."""
        if self._request.vad:  # without it, any sound is taken for speech
            for voice in heard:
                self._gap_finder.hear(voice)

    def open_chunk(self, offset: float, start: float, language: str | None, speaker: int) -> None:
        """Start a chunk at `start`, in a window that starts at `offset`."""
        request = self._request
        self._send_gaps(self._gap_finder.gaps_before(start))
        if request.channels:
            self._time = min(self._time, start)  # people talk across each other
            place = speaker
        else:
            place = self._order_of_appearance.setdefault(speaker, len(self._order_of_appearance))
        if request.labels_speakers:
            self._speaker = self._namer.label(place, speaker, self.prints)
        self._language = language
        self._window_offset = offset
        self.call.events.speaker = self._speaker
        self._write_timestamp(start)

    def write_word(self, timed: TimedWord, scores: Scores) -> None:
        self._gaps += self._gap_finder.gaps_before(timed.word.start)
        self._gap_finder.cover(timed)
        start = max(timed.word.start, self._time)
        self._time = max(start, timed.word.end)
        word = replace(timed.word, start=start, end=self._time, speaker=self._speaker)
        words = [word] if self._request.word_timestamps else []
        for token_id in timed.ids:
            if not self.stopped:
                self.call.put(token_id, words=words, scores=scores)
            words = []  # the word goes with its first id only

    def close_chunk(self, model: str | None = None) -> None:
        self.call.events.model = model
        self._write_timestamp(self._time)
        gaps, self._gaps = self._gaps, []
        self._send_gaps(gaps)

    def report_progress(self, seconds: float) -> None:
        self.send_warnings()
        duration = self._start.duration
        self.call.listener.on_progress(min(seconds, duration or seconds), duration)
        self.call.events.on_progress(seconds, duration)  # a file may understate its length
        self.call.events.progress()

    def warn(self, message: str) -> None:
        """Any thread may call this. Warnings queue, since listeners hear only the calling one."""
        self._warnings.put(message)

    def send_warnings(self) -> None:
        while not self._warnings.empty():
            self.call.listener.on_warning(self._warnings.get())

    def _warn_of_missing_speakers(self) -> None:
        count = self._request.speaker_count
        if count is None or self._request.channels or self.stopped:
            return
        fewest = count if isinstance(count, int) else count[0]
        found = len(self._order_of_appearance)
        if found < fewest:
            self.call.listener.on_warning(
                f"only {found} of the {fewest} speakers asked for could be told apart"
            )

    def _send_start(self, language: Language | None) -> None:
        start = self._start
        if language:
            start = replace(
                start, language=language.code, language_probability=language.probability
            )
        self.call.events.add(partial(replace, start))

    def _send_gaps(self, gaps: list[Gap]) -> None:
        if not self.stopped:
            for gap in gaps:
                self.call.events.add(partial(replace, gap))

    def _write_timestamp(self, seconds: float) -> None:
        ticks = max(0, round((seconds - self._window_offset) / TICK_SECONDS))
        while self._seconds_at(ticks) < self._time:
            ticks += 1
        ticks = min(ticks, WINDOW_TICKS)
        self._time = self._seconds_at(ticks)
        if not self.stopped:
            self.call.put(
                self._first_timestamp_id + ticks,
                offset=self._window_offset,
                speaker=self._speaker,
                language=self._language,
            )

    def _seconds_at(self, ticks: int) -> float:
        return round(self._window_offset + ticks * TICK_SECONDS, 6)


class GapFinder:
    """Takes the detector's output, and then the words in order of time.

    What it finds does not depend on how far ahead of the words the detector is.
    """

    def __init__(self) -> None:
        self._spoken = np.zeros(0, int)  # the frames of speech that no word has reached, in order
        self._covered_until = -math.inf

    def hear(self, voice: Voice) -> None:
        spoken = voice.first + np.flatnonzero(voice.probabilities >= SPEECH)
        self._spoken = np.union1d(self._spoken, spoken)  # several channels may have one frame

    def cover(self, timed: TimedWord) -> None:
        longest = _SECONDS_A_WORD + _SECONDS_A_TOKEN * len(timed.ids)
        end = min(timed.word.end, timed.word.start + longest)
        self._covered_until = max(self._covered_until, end)

    def gaps_before(self, seconds: float) -> list[Gap]:
        """The gaps between the words so far and the next, which starts at `seconds`."""
        count = np.searchsorted(self._spoken, (seconds - MARGIN_SECONDS) / FRAME_SECONDS)
        passed, self._spoken = self._spoken[:count], self._spoken[count:]
        missed = passed[passed * FRAME_SECONDS > self._covered_until + MARGIN_SECONDS]
        if len(missed) < _LEAST_SPEECH_FRAMES:
            return []
        groups = np.split(missed, np.flatnonzero(np.diff(missed) > _SILENCE_FRAMES) + 1)
        return [_gap(group) for group in groups if _is_speech(group)]


def _is_speech(spoken: np.ndarray) -> bool:
    """Whether these frames, with the margin that speech has around it, last some seconds."""
    margins = 2 * MARGIN_FRAMES
    spread = margins + np.minimum(np.diff(spoken), margins).sum()
    return len(spoken) >= _LEAST_SPEECH_FRAMES and bool(spread >= _LEAST_SPREAD_FRAMES)


def _gap(spoken: np.ndarray) -> Gap:
    first, after_last = int(spoken[0]), int(spoken[-1]) + 1
    return Gap(round(first * FRAME_SECONDS, 2), round(after_last * FRAME_SECONDS, 2))
