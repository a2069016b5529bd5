"""The speakers met so far, and which of them a new stretch of speech is."""

from dataclasses import dataclass, field

import numpy as np

from ..audio.samples import RATE, Samples
from .segmenter import SAMPLE, Segmenter

_SAME = 0.5
_CLEARLY_SAME, _CLEARLY_OTHER = 0.9, 0.1
_NEW_SECONDS = 2.0  # of clean speech, before it can be someone new
_KEPT = 3 * SAMPLE
_MOST = 32
_FFT = 512


@dataclass(eq=False)
class Voice:
    number: int
    speech: Samples
    timbre: Samples = field(init=False)

    def __post_init__(self) -> None:
        self.timbre = _timbre(self.speech)

    def sample(self, turn: int) -> Samples:
        """Its first speech, its latest, and so on in turn."""
        starts = (0, max(0, len(self.speech) - SAMPLE), max(0, len(self.speech) - SAMPLE) // 2)
        return self.speech[starts[turn % 3] :][:SAMPLE]


class Voices:
    def __init__(self, segmenter: Segmenter, count: tuple[int, int] | None) -> None:
        self._segmenter = segmenter
        self._fewest, self._most = count or (1, _MOST)
        self._known: list[Voice] = []

    def identify(self, speech: Samples, others: set[int]) -> int | None:
        """`others` were heard beside it as other voices. None if there is too little to go by."""
        may_be_new = len(speech) >= _NEW_SECONDS * RATE and len(self._known) < self._most
        if len(speech) < RATE // 4 or not (self._known or may_be_new):
            return None
        if len(self._known) == 1 and not may_be_new:
            return 0
        new, scores = Voice(len(self._known), speech), {}
        for voice in sorted(self._known, key=lambda each: np.linalg.norm(each.timbre - new.timbre)):
            scores[voice.number] = self._likeness(voice, new) - 0.2 * (voice.number in others)
            if scores[voice.number] >= _CLEARLY_SAME:
                break
        best = max(scores, key=scores.__getitem__, default=0)
        if may_be_new and scores.get(best, 0) < _SAME + 0.25 * (len(self._known) < self._fewest):
            self._known.append(new)
            return new.number
        if scores[best] >= _CLEARLY_SAME:
            self.learn(best, speech)
        return best

    def is_still(self, number: int, speech: Samples) -> bool:
        """One pass is reliable when it says "another", so it is asked again only then."""
        if number >= len(self._known) or self._most == 1:
            return True
        voice = self._known[number]
        return any(
            self._segmenter.likeness(voice.sample(n), speech[-SAMPLE:]) > _SAME for n in range(2)
        )

    def learn(self, number: int, speech: Samples) -> None:
        if number < len(self._known):
            held = np.concatenate([self._known[number].speech, speech])
            kept = np.concatenate([held[:SAMPLE], held[SAMPLE:][SAMPLE - _KEPT :]])
            self._known[number] = Voice(number, kept)

    def _likeness(self, voice: Voice, new: Voice) -> float:
        """The mean over several samples and both orders, cut short by a clear verdict."""
        found: list[float] = []
        for turn in range(4):
            pair = voice.sample(turn), new.sample(turn // 2)
            found.append(self._segmenter.likeness(*pair[:: -1 if turn % 2 else 1]))
            if turn == 1 and max(found) < _CLEARLY_OTHER:
                break
        return sum(found) / len(found)


def _timbre(speech: Samples) -> Samples:
    """The average spectrum, which only says whom to try first."""
    rows = speech[: len(speech) // _FFT * _FFT].reshape(-1, _FFT) * np.hanning(_FFT)
    spectrum = np.log(np.abs(np.fft.rfft(rows))[:, 2:200] + 1e-5).mean(axis=0)
    return np.asarray(spectrum - spectrum.mean(), np.float32)
