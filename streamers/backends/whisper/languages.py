"""Tells which language each passage is in.

A glance at a few of the encoder's frames, and then a look at all of a passage's, only raise a
suspicion. A change needs the passage itself, encoded alone, to be surely in another language. So a
recording in one language never flips, and is encoded once.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, groupby, pairwise
from operator import itemgetter

import numpy as np

from ...whisper_text_streamer import TICK_SECONDS
from ..speech.audio.voice import FRAME_SECONDS, frames
from ..speech.audio.windows import Window, joined
from ..speech.recognizer import Language
from .engine import FULL_SECONDS
from .model import SHORT_SECONDS, Encoded, WhisperModel, encode

PASSAGE_SECONDS = 2.0  # of speech, below which a language can't be told
_CONFIRMING_SECONDS = PASSAGE_SECONDS * 0.75
_GLANCE_FRAMES = 48
_SAMPLE_FRAMES = frames(1.5)  # of each stretch
# The decoder rests its attention on the ends of the encoder's output, and guesses wildly without.
_FIRST_FRAMES = np.arange(10)
_LAST_FRAMES = np.arange(-20, 0)
_SUSPECT = 0.6
SURE = 0.8
_SURE_AMONG_FEW = 0.97  # when the choice is limited, which makes every guess look surer


@dataclass(frozen=True)
class LanguagePassage:
    """A window, or a part of one, that is in one language."""

    encoded: Encoded
    language: str


@dataclass(frozen=True)
class Sample:
    """A little of each stretch of a `window`, as `pieces` that were encoded together."""

    window: Window
    pieces: list[Window]
    encoded: Encoded


@dataclass(frozen=True)
class _Part:
    """A part of a window, and the language that it seems to be in."""

    window: Window
    guess: str | None


@dataclass(frozen=True)
class LanguageDetector:
    """Chooses among the `allowed` languages, or among all if none is given."""

    model: WhisperModel
    allowed: tuple[str, ...]

    @property
    def fixed(self) -> str | None:
        """The language, if there is no choice."""
        return self.allowed[0] if len(self.allowed) == 1 else None

    def detect(self, encoded: list[Encoded]) -> Language:
        """The likeliest language, each window counting by its speech."""
        if self.fixed:
            return Language(self.fixed, 1.0)
        return self._likeliest(self.votes(encoded))

    def votes(self, encoded: list[Encoded]) -> dict[str, float]:
        """The probability of every language."""
        votes: dict[str, float] = defaultdict(float)
        total = sum(each.window.speech_seconds for each in encoded)
        for each in encoded:
            (probabilities,) = self.model.languages([each.states])
            for code, probability in probabilities.items():
                votes[code] += probability * each.window.speech_seconds / total
        return votes

    def sample(self, window: Window) -> Sample:
        """Hear just enough to suspect a change. It is for a model that need not write the words."""
        middles = [_middle(stretch) for stretch in window.passages(PASSAGE_SECONDS)]
        heard = joined(middles)
        ends = accumulate(map(len, middles), initial=0)
        pieces = [heard[start:stop] for start, stop in pairwise(ends)]
        context = SHORT_SECONDS if heard.seconds < SHORT_SECONDS * 2 / 3 else FULL_SECONDS
        return Sample(window, pieces, encode(self.model, [heard], context)[0])

    def follow_sample(self, sample: Sample, current: str) -> list[tuple[Window, str]]:
        """The passages and their languages. All is heard only if the sample seems to differ."""
        guesses = self.guess(sample.encoded, sample.pieces, current)
        if all(guess in (current, None) for guess in guesses):
            return [(sample.window, current)]
        passages = self.follow(encode(self.model, [sample.window])[0], current)
        return [(each.encoded.window, each.language) for each in passages]

    def follow(self, encoded: Encoded, current: str) -> list[LanguagePassage]:
        """The window whole, or in parts where its language changes from `current`."""
        if self.fixed:
            return [LanguagePassage(encoded, current)]
        stretches = encoded.window.passages(PASSAGE_SECONDS)
        guesses = self.guess(encoded, stretches, current)
        if all(guess in (current, None) for guess in guesses):
            return [LanguagePassage(encoded, current)]

        parts = _join_alike(stretches, _fill_in(guesses, current))

        @cache
        def alone(index: int) -> tuple[Encoded, Language | None]:
            part = encode(self.model, [parts[index].window])[0] if len(parts) > 1 else encoded
            return part, self.confirm(part)

        # The other parts are encoded again only once a suspect has proved to be foreign.
        verdicts = (alone(index)[1] for index, part in enumerate(parts) if part.guess != current)
        if not any(verdict and verdict.code != current for verdict in verdicts):
            return [LanguagePassage(encoded, current)]
        passages = []
        for part, confirmed in map(alone, range(len(parts))):
            if confirmed:
                current = confirmed.code
            passages.append(LanguagePassage(part, current))
        return passages

    def guess(self, encoded: Encoded, stretches: list[Window], current: str) -> list[str | None]:
        """The language that each stretch of the window seems to be in, or None if unclear."""
        glimpses = [_excerpt(encoded, _few_rows(encoded, stretch)) for stretch in stretches]
        guesses = [self._if_clear(each) for each in self.model.languages(glimpses)]
        for index, stretch in enumerate(stretches):
            if guesses[index] not in (current, None):
                whole = _excerpt(encoded, _all_rows(encoded, stretch))
                guesses[index] = self._if_clear(*self.model.languages([whole]))
        return guesses

    def confirm(self, encoded: Encoded) -> Language | None:
        """The language of a passage that was encoded alone, if that is sure."""
        language = self.detect([encoded])
        is_sure = language.probability >= (_SURE_AMONG_FEW if self.allowed else SURE)
        is_long_enough = encoded.window.speech_seconds >= _CONFIRMING_SECONDS
        return language if is_sure and is_long_enough else None

    def _if_clear(self, probabilities: dict[str, float]) -> str | None:
        code, among_allowed = self._likeliest(probabilities)
        is_clear = among_allowed >= _SUSPECT and probabilities.get(code, 0) >= _SUSPECT / 2
        return code if is_clear else None

    def _likeliest(self, probabilities: dict[str, float]) -> Language:
        if self.allowed:
            probabilities = {code: probabilities.get(code, 0.0) for code in self.allowed}
        code = max(probabilities, key=lambda code: probabilities[code])
        return Language(code, min(1.0, probabilities[code] / (sum(probabilities.values()) or 1)))


def _middle(stretch: Window) -> Window:
    """The shortest part that has the middle of its speech, and enough of it to glance at."""
    spoken = stretch.spoken
    spare = max(0, len(spoken) - _SAMPLE_FRAMES) // 2
    return stretch[spoken[spare] : spoken[len(spoken) - spare - 1] + 1] if spare else stretch


def _few_rows(encoded: Encoded, stretch: Window) -> np.ndarray:
    """The numbers of some of the encoder's rows, spread over a stretch's speech."""
    spoken_frames = stretch.first - encoded.window.first + stretch.spoken
    rows: np.ndarray = (spoken_frames * FRAME_SECONDS / TICK_SECONDS).astype(int)
    return rows.take(np.linspace(0, len(rows) - 1, _GLANCE_FRAMES).astype(int))


def _all_rows(encoded: Encoded, stretch: Window) -> np.ndarray:
    first = round((stretch.offset - encoded.window.offset) / TICK_SECONDS)
    return first + np.arange(round(stretch.seconds / TICK_SECONDS))


def _excerpt(encoded: Encoded, rows: np.ndarray) -> np.ndarray:
    rows = np.concatenate([_FIRST_FRAMES, np.minimum(rows, len(encoded.states) - 1), _LAST_FRAMES])
    return encoded.states.take(rows, axis=0)


def _fill_in(guesses: list[str | None], before: str) -> list[str | None]:
    """A missing guess takes its neighbours' language. It stays None only where they differ."""
    filled: list[str | None] = []
    for index, guess in enumerate(guesses):
        if guess:
            before = guess
        after = next((later for later in guesses[index:] if later), before)
        filled.append(before if after == before else None)
    return filled


def _join_alike(stretches: list[Window], guesses: list[str | None]) -> list[_Part]:
    """The window, cut only between stretches whose guesses differ."""
    groups = groupby(zip(guesses, stretches, strict=True), key=itemgetter(0))
    return [_Part(joined([stretch for _, stretch in pairs]), guess) for guess, pairs in groups]
