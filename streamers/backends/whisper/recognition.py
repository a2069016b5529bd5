"""From windows to segments, with a second try for whatever Whisper got stuck on or left out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from ...chunk import Scores, Word
from .model import MAX_TOKENS, TICK_SECONDS, Guess, Model
from .windows import Window, frames
from .words import fit_to_speech, timed_words

_TAIL_SECONDS = 0.6
_HOLE_SECONDS = 1.5
"""Speech that no segment covers, at a window's end or inside it, is decoded again from this much."""
_HALVE_FRAMES = frames(4)
_RETRY_BEAM = 5
_MAX_DEPTH = 8


@dataclass(frozen=True)
class Segment:
    """One chunk's text tokens. `start` and `end` count from `offset`."""

    offset: float
    start: float
    end: float
    ids: list[int]
    scores: Scores | None = None
    words: list[Word] = field(default_factory=list)


@dataclass(frozen=True)
class Recognizer:
    model: Model
    prompt: list[int]
    beam_size: int
    word_timestamps: bool
    warn: Callable[[str], None]

    def recognize(
        self, windows: Sequence[Window], encoded: Sequence[Any], depth: int = 0
    ) -> list[Segment]:
        """The segments of a batch of windows, in order."""
        segments: list[Segment] = []
        again: list[Window] = []
        guesses = self.model.decode(encoded, self.prompt, self.beam_size, _token_cap(windows))
        for window, states, guess in zip(windows, encoded, guesses, strict=True):
            found, rest = self._settle(window, states, guess, depth)
            segments += self._with_words(window, states, found) if self.word_timestamps else found
            again += [part for part in rest if part.has_speech]
        if again and depth < _MAX_DEPTH:
            segments += self.recognize(
                again, self.model.encode([w.samples for w in again]), depth + 1
            )
        else:
            for window in again:
                self._warn_of(window, "could not be transcribed")
        return sorted(segments, key=lambda segment: segment.offset + segment.start)

    def _settle(
        self, window: Window, states: Any, guess: Guess, depth: int
    ) -> tuple[list[Segment], list[Window]]:
        """The segments to keep, and the parts of the window to decode on their own."""
        cap = _token_cap([window])
        if guess.is_silence:
            return [], []
        if guess.is_doubtful and not guess.loops and self.beam_size < _RETRY_BEAM:
            (second,) = self.model.decode([states], self.prompt, _RETRY_BEAM, cap)
            guess = guess if second.loops else second
        segments, closed = self._parse(window, guess)
        overflows = not closed and len(guess.ids) >= cap - 4
        if guess.loops or not segments or (overflows and len(segments) == 1):
            if len(window) >= 2 * _HALVE_FRAMES:
                cut = window.best_pause(len(window) // 3, len(window) * 2 // 3)
                return [], [
                    window[:cut].without_trailing_silence(),
                    window[cut:].without_leading_silence(),
                ]
            return self._last_resort(window, states, segments), []
        if not closed and len(segments) > 1:
            segments.pop()  # Whisper expects to hear its unfinished sentence again
        return segments, self._uncovered(window, segments)

    def _last_resort(self, window: Window, states: Any, looping: list[Segment]) -> list[Segment]:
        if not looping:
            return []
        cap = _token_cap([window])
        (guess,) = self.model.decode(
            [states], self.prompt, _RETRY_BEAM, cap, no_repeat_ngram_size=6
        )
        self._warn_of(window, "made the model repeat itself, so its text is doubtful")
        return [] if guess.is_silence else self._parse(window, guess)[0]

    def _parse(self, window: Window, guess: Guess) -> tuple[list[Segment], bool]:
        """The segments that have text, and whether a timestamp closes the last."""
        spans, start, ids = [], 0.0, []
        for token_id in guess.ids:
            if token_id < self.model.end_of_text:
                ids.append(token_id)
            elif token_id >= self.model.first_stamp:
                time = min(window.seconds, (token_id - self.model.first_stamp) * TICK_SECONDS)
                spans.append((start, max(start, time), ids))
                start, ids = max(start, time), []
        spans.append((start, window.seconds, ids))
        segments = [
            Segment(window.offset, *fit_to_speech(window, start, end), text, guess.scores)
            for start, end, text in spans
            # What starts after the audio's end was made up for the padding.
            if self.model.text_of(text).strip() and start < window.seconds
        ]
        return segments, not (segments and segments[-1].ids is ids)

    def _uncovered(self, window: Window, segments: list[Segment]) -> list[Window]:
        """With timestamps on, Whisper often stops early, or jumps, and expects to be sent back."""
        edges = [
            0.0,
            *(time for each in segments for time in (each.start, each.end)),
            window.seconds,
        ]
        parts = [window[frames(a) : frames(b)] for a, b in list(pairwise(edges))[::2]]
        least = [_HOLE_SECONDS] * (len(parts) - 1) + [_TAIL_SECONDS]
        return [
            part.without_leading_silence()
            for part, seconds in zip(parts, least, strict=True)
            if part.speech_seconds >= seconds and len(part) < len(window)
        ]

    def _with_words(self, window: Window, states: Any, segments: list[Segment]) -> list[Segment]:
        """The segments with their words, whose times are the better ones."""
        if not segments:
            return []
        ids = [token_id for segment in segments for token_id in segment.ids]
        heard = min(window.seconds, segments[-1].end + 0.3)
        times, probabilities = self.model.align(states, self.prompt, ids, heard)
        timed = []
        for segment in segments:
            found = timed_words(self.model.tokenizer, segment.ids, times, probabilities, window)
            times, probabilities = times[len(segment.ids) :], probabilities[len(segment.ids) :]
            words = [each.word for each in found]
            start, end = words[0].start - window.offset, words[-1].end - window.offset
            timed.append(Segment(window.offset, start, end, segment.ids, segment.scores, words))
        return timed

    def _warn_of(self, window: Window, what: str) -> None:
        end = window.offset + window.seconds
        self.warn(f"the audio from {window.offset:.1f} s to {end:.1f} s {what}")


def _token_cap(windows: Sequence[Window]) -> int:
    """More than the densest script needs. A loop in a short window ends here."""
    return min(MAX_TOKENS, 24 + int(40 * max(window.seconds for window in windows)))
