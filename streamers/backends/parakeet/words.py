"""Finds all the words in a window, listening again to what a first pass lost.

Parakeet may leave out a whole sentence without a sign, most of all one by a quieter speaker or in
another language. Alone, the same audio comes out well, and it costs only its own length. Speech
that it is unsure of is also heard a little slower, where it makes other mistakes.

The encoder's cost grows with the audio, silence included, and its attention grows with the square.
So a long window is cut again at clear pauses, and pauses are shortened.
"""

from bisect import bisect_left
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise

import numpy as np

from ..speech.audio.samples import RATE, Samples
from ..speech.audio.voice import FRAME, FRAME_SECONDS, SPEECH, frames, levelled
from ..speech.audio.windows import MARGIN_FRAMES, Window
from ..speech.rehearing import confidence, weighed_speech, with_gaps_filled
from ..speech.terms import Terms
from ..speech.words import TimedWord, compared, timed_words
from .model import ParakeetModel
from .search import GreedySearch, LeaningSearch, TimedToken

_LONG_SECONDS = 14
_CLEAR_PAUSE_FRAMES = frames(0.55)
_SILENT = 0.2  # well below the probability that counts as speech
_KEPT_FRAMES = frames(0.16)  # of a pause, on each side

MISSED_SECONDS = 0.35
"""This much speech, with no word for it, is heard again."""
CREDIBLE = 0.75
"""The least `confidence` of words that can be believed."""
_DOUBTFUL = 0.8
_SURE = 0.93  # below this, a window is worth hearing more slowly too
_SLOWER = 1.08
_MOST_SECONDS = 31.4  # so that the hiss fits too, in the 32 s that the encoder takes
_HISS_SECONDS = 0.25
_EVEN_ODDS = 0.5
_CLEARLY_SURER = 0.1
_PASSAGE_SECONDS = 1.5  # the least speech that is judged apart from what is around it
_SHORT_SECONDS = 4  # a window this short is not halved
_CUT_OFF_SECONDS = 0.45  # a word that starts this near the end may not be whole
_STILL_SOUNDING = 0.1  # of the usual level of speech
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

    def __init__(self, window: Window, slower: bool = False) -> None:
        is_kept = np.zeros(len(window), bool)
        for frame in np.flatnonzero(window.voice >= _SILENT):
            is_kept[max(0, frame - _KEPT_FRAMES) : frame + _KEPT_FRAMES + 1] = True
        is_kept[:MARGIN_FRAMES] = is_kept[-MARGIN_FRAMES:] = True
        self._kept = np.flatnonzero(is_kept)
        self.sound: Samples = window.sound.reshape(-1, FRAME)[self._kept].reshape(-1)
        self._stretch, self._lead = 1.0, 0.0
        if slower:
            self._slow_down(is_abrupt=max(window.voice[0], window.voice[-1]) >= SPEECH)

    def _slow_down(self, is_abrupt: bool) -> None:
        """Of sound that starts or stops in mid-speech, the model often writes nothing.

        So that gets a moment of hiss at each end. Pure silence would upset the model too.
        """
        self._stretch = min(_SLOWER, _MOST_SECONDS * RATE / len(self.sound))
        self._lead = _HISS_SECONDS if is_abrupt else 0
        floor = np.percentile(self.sound.reshape(-1, FRAME).std(axis=1), 10)
        hiss = np.random.default_rng(0).normal(0, floor, round(self._lead * RATE))
        slowed = np.fft.irfft(np.fft.rfft(self.sound), round(len(self.sound) * self._stretch))
        self.sound = np.concatenate([hiss, slowed, hiss], dtype=np.float32)

    def in_window(self, seconds: float) -> float:
        """The time in the window of a time in `sound`, or of its end if it is past that."""
        seconds = max(0, seconds - self._lead) / self._stretch
        frame = min(int(seconds / FRAME_SECONDS), len(self._kept) - 1)
        within_frame = min(seconds - frame * FRAME_SECONDS, FRAME_SECONDS)
        return int(self._kept[frame]) * FRAME_SECONDS + within_frame


def without_guessed_ending(window: Window, words: list[TimedWord]) -> list[TimedWord]:
    """Where the sound breaks off within a word, the model finishes the sentence with a guess."""
    levels = window.samples.reshape(-1, FRAME).std(axis=1)
    if not len(window.spoken) or window.spoken[-1] < len(window) - 1:
        return words
    if levels[-2:].max() < _STILL_SOUNDING * np.median(levels[window.spoken]):
        return words
    kept = list(words)
    while kept and window.end - kept[-1].word.start < _CUT_OFF_SECONDS:
        if kept[-1].word.probability >= _DOUBTFUL:
            break
        kept.pop()
    return kept


class WordFinder:
    """Runs the model on windows that are in one of `languages`, or in any if that is empty."""

    def __init__(self, model: ParakeetModel, languages: list[str], terms: Terms, vad: bool) -> None:
        self._vad = vad
        self._model = model
        self._terms = terms
        self._greedy = GreedySearch(model, languages)
        self._leaning = LeaningSearch(model, languages, terms.favoured.values())

    def all_words(self, window: Window, retries: int = _MOST_RETRIES) -> list[TimedWord]:
        words = self.first_pass(window)
        if not retries:
            return words
        if confidence(words) < _SURE:
            slower = self.first_pass(window, slower=True)
            if words or confidence(slower) >= CREDIBLE:
                likelier = _likelier_of(words, slower)
                # A term is often unlikely, so it is kept from either hearing.
                words = reduce(self._terms.taken_into, (words, slower), likelier)
        if words:
            words = self._with_doubts_settled(window, words)
            return self.with_gaps_filled(window, words, MISSED_SECONDS, retries - 1)
        if window.seconds > _SHORT_SECONDS:
            for half in window.halves():
                if weighed_speech(half, self._vad) >= MISSED_SECONDS:
                    words += self._credible_words(half, retries - 1)
        return words

    def first_pass(self, window: Window, slower: bool = False) -> list[TimedWord]:
        shortened = Shortened(window, slower)
        encoded = self._model.encode(levelled(shortened.sound))
        words = self._timed(self._greedy.tokens(encoded), shortened, window)
        if words and self._terms.favoured:
            leaning = self._timed(self._leaning.tokens(encoded), shortened, window)
            words = self._terms.taken_into(words, leaning)
        return words

    def _timed(
        self, tokens: list[TimedToken], shortened: Shortened, window: Window
    ) -> list[TimedWord]:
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
        hear = partial(self._credible_words, retries=retries)
        return with_gaps_filled(window, words, hear, least_seconds, self._vad)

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


def _likelier_of(first: list[TimedWord], second: list[TimedWord]) -> list[TimedWord]:
    """Where two hearings differ, the words that are surer. A word at even odds adds nothing."""

    def weight(words: list[TimedWord]) -> float:
        return sum(each.word.probability - _EVEN_ODDS for each in words)

    chosen: list[TimedWord] = []
    for agree, ours, theirs in compared(first, second):
        chosen += ours if agree or not theirs or weight(ours) >= weight(theirs) else theirs
    return chosen


def _is_better(new: list[TimedWord], old: list[TimedWord]) -> bool:
    """Words are not surer just because the hard ones were left out."""
    is_about_as_long = len(new) >= len(old) * 2 / 3
    return is_about_as_long and confidence(new) > max(confidence(old) + _CLEARLY_SURER, _DOUBTFUL)
