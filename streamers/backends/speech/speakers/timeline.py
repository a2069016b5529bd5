"""Holds who was heard when, and gives each word its speaker from that."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ....chunk import Word
from ....sentences import is_last_word
from ..audio.samples import RATE, Samples
from ..words import Segment, words_in
from .pieces import STEP

# What a change of speaker costs, in seconds of evidence.
_CHANGE_COST = 0.5
_CHANGE_COST_AT_A_BREAK = 0.1
_BREAK_SECONDS = 0.4
# A voice that is heard briefly, with hardly a word, is more often a laugh than another person.
MINOR_SHARE = 0.1
_FEWEST_WORDS = 4


class VoicePrint(NamedTuple):
    """A speaker's mean embedding, as a unit vector, and the seconds that it was made from."""

    vector: Samples
    seconds: float
    narrow: float = 0
    """The share of those seconds that had only a telephone's band."""


class Stretch(NamedTuple):
    """How surely a speaker is heard in each frame, from the frame `first` on."""

    speaker: int
    first: int
    activity: Samples


@dataclass
class Timeline:
    """The stretches in which each speaker was heard."""

    stretches: list[Stretch] = field(default_factory=list)
    prints: dict[int, VoicePrint] = field(default_factory=dict)
    """For each speaker, from all that has been heard. It is empty without a voice model."""

    def forget(self, seconds: float) -> None:
        """Drop the stretches that end before `seconds`."""
        frame = seconds * RATE / STEP
        self.stretches = [
            each for each in self.stretches if each.first + len(each.activity) > frame
        ]

    def speakers_of(self, words: list[Word], before: tuple[Word, int] | None = None) -> list[int]:
        """Each word's speaker: whoever was heard then. A change costs least between sentences.

        `before` is the word before them, and its speaker.
        """
        speakers = sorted({before[1] if before else 0, *(each.speaker for each in self.stretches)})
        last_word, last_speaker = before or (None, None)
        evidence = [[-np.inf if before and each != last_speaker else 0.0 for each in speakers]]
        for heard in map(self._seconds_heard, words):
            evidence.append([heard[speaker] for speaker in speakers])
        costs = list(map(_change_cost, [last_word, *words], words))
        _, *columns = best_path(np.array(evidence), costs)
        return [speakers[column] for column in columns]

    def split_by_speaker(
        self, segments: list[Segment], introduced: Collection[int] = ()
    ) -> list[Segment]:
        """Each segment with its speaker, cut where that changes.

        `introduced` are the speakers who have had words before.
        """
        words = [timed.word for timed in words_in(segments)]
        unproven = self._unproven(self.speakers_of(words), introduced)
        proven = [each for each in self.stretches if each.speaker not in unproven]
        speakers = iter(Timeline(proven or self.stretches).speakers_of(words))
        parts: list[Segment] = []
        for segment in segments:
            current = None
            for timed in segment.words:
                speaker = next(speakers)
                if speaker != current:
                    parts.append(replace(segment, words=[], speaker=speaker))
                    current = speaker
                parts[-1].words.append(timed)
        return parts

    def _unproven(self, chosen: list[int], introduced: Collection[int]) -> set[int]:
        """The new voices that are little heard, and get no more than a few words in a row."""
        heard_seconds = sum(voice.seconds for voice in self.prints.values())
        minor = {
            speaker
            for speaker, voice in self.prints.items()
            if voice.seconds < MINOR_SHARE * heard_seconds and speaker not in introduced
        }
        return minor - {each for each, run in groupby(chosen) if len(list(run)) >= _FEWEST_WORDS}

    def _seconds_heard(self, word: Word) -> defaultdict[int, float]:
        """For how long each speaker is heard during the word."""
        low = int(word.start * RATE / STEP)
        high = int(word.end * RATE / STEP) + 1
        seconds: defaultdict[int, float] = defaultdict(float)
        for speaker, first, activity in self.stretches:
            during = activity[max(0, low - first) : max(0, high - first)]
            seconds[speaker] += float(during.sum()) * STEP / RATE
        return seconds


def _change_cost(previous: Word | None, word: Word) -> float:
    if (
        previous is None
        or is_last_word(previous.word)
        or word.start - previous.end > _BREAK_SECONDS
    ):
        return _CHANGE_COST_AT_A_BREAK
    return _CHANGE_COST


def best_path(fits: np.ndarray, switch_costs: Sequence[float]) -> list[int]:
    """A column for each row of `fits`, by a Viterbi search.

    `switch_costs` has the cost of a change of column, between each row and the next.
    """
    columns = np.arange(fits.shape[1])
    scores = fits[0]
    came_from = []
    for fit, cost in zip(fits[1:], switch_costs, strict=True):
        switched = scores.max() - cost
        came_from.append(np.where(scores >= switched, columns, scores.argmax()))
        scores = np.maximum(scores, switched) + fit
    backwards = [int(scores.argmax())]
    for sources in reversed(came_from):
        backwards.append(int(sources[backwards[-1]]))
    return backwards[::-1]
