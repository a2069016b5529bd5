"""Finds all the words in a window, listening again to what a first pass lost.

Parakeet may leave out a whole sentence without a sign, most of all one by a quieter speaker or in
another language. Alone, the same audio comes out well, and it costs only its own length.

The encoder's cost grows with the audio, silence included, and its attention grows with the square.
So a long window is cut again at clear pauses, and pauses are shortened.
"""

from bisect import bisect_left
from dataclasses import replace
from itertools import pairwise
from statistics import fmean

import numpy as np

from ..speech.audio.samples import Samples
from ..speech.audio.voice import FRAME, FRAME_SECONDS, frames, levelled
from ..speech.audio.windows import MARGIN_FRAMES, Window
from ..speech.words import TimedWord, timed_words
from .model import GreedySearch, ParakeetModel

_LONG_SECONDS = 14
_CLEAR_PAUSE_FRAMES = frames(0.55)
_SILENT = 0.2  # well below the probability that counts as speech
_KEPT_FRAMES = frames(0.16)  # of a pause, on each side

MISSED_SECONDS = 0.35
"""This much certain speech, with no word for it, is heard again."""
CREDIBLE = 0.75
"""The least `confidence` of words that can be believed."""
_DOUBTFUL = 0.8
_CLEARLY_SURER = 0.1
_PASSAGE_SECONDS = 1.5  # the least speech that is judged apart from what is around it
_SHORT_SECONDS = 4  # a window this short is not halved
_MOST_RETRIES = 3  # each within the one before


def _trimmed(window: Window) -> Window:
    return window.without_leading_silence().without_trailing_silence()


def parts(window: Window) -> list[Window]:
    """Cut a long window at the longest pause in its middle half, if that could end a sentence."""
    spoken = window.spoken
    middle = spoken[(spoken > len(window) // 4) & (spoken < len(window) * 3 // 4)]
    pauses = np.diff(middle)
    if window.seconds < _LONG_SECONDS or pauses.max(initial=0) < _CLEAR_PAUSE_FRAMES:
        return [window]
    longest = int(pauses.argmax())
    cut = int(middle[longest] + pauses[longest] // 2)
    return [*parts(_trimmed(window[:cut])), *parts(_trimmed(window[cut:]))]


class Shortened:
    """A window's sound without the middle of each pause, and the way back to the window's times."""

    def __init__(self, window: Window) -> None:
        is_kept = np.zeros(len(window), bool)
        for frame in np.flatnonzero(window.voice >= _SILENT):
            is_kept[max(0, frame - _KEPT_FRAMES) : frame + _KEPT_FRAMES + 1] = True
        is_kept[:MARGIN_FRAMES] = is_kept[-MARGIN_FRAMES:] = True
        self._kept = np.flatnonzero(is_kept)
        self.sound: Samples = window.sound.reshape(-1, FRAME)[self._kept].reshape(-1)

    def in_window(self, seconds: float) -> float:
        """The time in the window of a time in `sound`, or of its end if it is past that."""
        frame = min(int(seconds / FRAME_SECONDS), len(self._kept) - 1)
        within_frame = min(seconds - frame * FRAME_SECONDS, FRAME_SECONDS)
        return int(self._kept[frame]) * FRAME_SECONDS + within_frame


def confidence(words: list[TimedWord]) -> float:
    """The mean of the words' probabilities, or 0 if there are none."""
    return fmean(each.word.probability for each in words) if words else 0.0


class WordFinder:
    """Runs the model on windows that are in one of `languages`, or in any if that is empty."""

    def __init__(self, model: ParakeetModel, languages: list[str]) -> None:
        self._model = model
        self._search = GreedySearch(model, languages)

    def all_words(self, window: Window, retries: int = _MOST_RETRIES) -> list[TimedWord]:
        words = self.first_pass(window)
        if not retries:
            return words
        if words:
            words = self._with_doubts_settled(window, words)
            return self.with_gaps_filled(window, words, MISSED_SECONDS, retries - 1)
        if window.seconds > _SHORT_SECONDS:
            for half in window.halves():
                if half.certain_speech_seconds >= MISSED_SECONDS:
                    words += self._credible_words(half, retries - 1)
        return words

    def first_pass(self, window: Window) -> list[TimedWord]:
        shortened = Shortened(window)
        tokens = self._search.tokens(self._model.encode(levelled(shortened.sound)))
        if not tokens:
            return []
        ids = [token.id for token in tokens]
        times = [*(token.start for token in tokens), tokens[-1].end]
        times = [shortened.in_window(time) for time in times]
        probabilities = [token.probability for token in tokens]
        first, *rest = timed_words(self._model.tokenizer, ids, times, probabilities, window)
        # The tokenizer drops the space that opens a text, and this text may follow another.
        return [replace(first, word=replace(first.word, word=f" {first.word.word}")), *rest]

    def with_gaps_filled(
        self, window: Window, words: list[TimedWord], least_seconds: float, retries: int = 1
    ) -> list[TimedWord]:
        """Add the words of any `least_seconds` of speech before, between or after `words`."""
        filled: list[TimedWord] = []
        for before, after in pairwise([None, *words, None]):
            start = frames(before.word.end - window.offset) if before else 0
            stop = frames(after.word.start - window.offset) if after else len(window)
            gap = window[max(0, start) : max(0, stop)]
            if gap.certain_speech_seconds >= least_seconds:
                found = self._credible_words(_trimmed(gap), retries)
                # The gap may have held the end of the word before, or the start of the next.
                if found and before and before.letters.endswith(found[0].letters):
                    found = found[1:]
                if found and after and after.letters.startswith(found[-1].letters):
                    found = found[:-1]
                filled += found
            if after:
                filled.append(after)
        return filled

    def _with_doubts_settled(self, window: Window, words: list[TimedWord]) -> list[TimedWord]:
        """Hear each doubtful passage alone. It may have been taken for its neighbours' language."""
        passages = window.passages(_PASSAGE_SECONDS)
        if len(passages) == 1:
            return words
        starts = [each.word.start for each in words]
        cuts = [0, *(bisect_left(starts, passage.offset) for passage in passages[1:]), len(words)]
        settled: list[TimedWord] = []
        for passage, (first, after) in zip(passages, pairwise(cuts), strict=True):
            own = words[first:after]
            if own and confidence(own) < _DOUBTFUL:
                again = self.first_pass(_trimmed(passage))
                if _is_better(again, own):
                    own = again
            settled += own
        return settled

    def _credible_words(self, window: Window, retries: int) -> list[TimedWord]:
        """What the model passed over once is believed only if it is now fairly sure."""
        words = self.all_words(window, retries)
        return words if confidence(words) >= CREDIBLE else []


def _is_better(new: list[TimedWord], old: list[TimedWord]) -> bool:
    """Words are not surer just because the hard ones were left out."""
    is_about_as_long = len(new) >= len(old) * 2 / 3
    return is_about_as_long and confidence(new) > max(confidence(old) + _CLEARLY_SURER, _DOUBTFUL)
