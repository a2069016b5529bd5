"""Loads Parakeet, and makes a `Recognizer` of it."""

import math
import sys
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean

from ...chunk import Scores
from ...clocks import short_clock
from ...requests import TranscriptionRequest
from ..models.speech_default import check_request, requested_languages
from ..speech.audio.voice import frames
from ..speech.audio.windows import Window
from ..speech.recognizer import (
    Hypothesis,
    LanguageRelay,
    LiveBuffer,
    Recognition,
    Recognizer,
    SpeechModel,
    split_after,
)
from ..speech.rehearing import confidence
from ..speech.terms import Terms
from ..speech.words import Segment, TimedWord, compression_ratio, segments_of, text_of
from .model import ParakeetModel
from .words import CREDIBLE, MISSED_SECONDS, WordFinder, parts, without_guessed_ending

_MISSED_WHILE_SPEAKING_SECONDS = 1.2  # less may be only a word that is not finished
_JUDGED_SECONDS = 2  # less speech says too little of its language
_FEWEST_WORDS_A_SECOND = 0.7  # of certain speech, of which people say about three


def load_parakeet(folder: Path, threads: int, workers: int) -> SpeechModel:
    # Each worker's own thread computes too, so they share only the threads that are left over.
    model = ParakeetModel(folder, threads=max(0, threads - workers) + 1)
    return SpeechModel(
        new_recognizer=partial(ParakeetRecognizer, model),
        tokenizer=model.tokenizer,
        device="cpu",
        workers=workers,
        batch_size=1,  # windows gain nothing from company, and alone their text comes sooner
        identity=model.identity,
    )


class ParakeetRecognizer(Recognizer):
    """Parakeet at work on one request. `name` is what messages call the model.

    The model does not say which language it hears, so there is one only if the request gave it.
    """

    def __init__(self, model: ParakeetModel, request: TranscriptionRequest, name: str) -> None:
        check_request(request, name)
        languages = requested_languages(request)
        self.fixed_language = languages[0] if len(languages) == 1 else None
        self._name = name
        self._terms = Terms(request.vocabulary, model.tokenizer)
        self._finder = WordFinder(model, languages, self._terms, request.vad)
        self._unused_warning = threading.Semaphore(1)

    def recognize(
        self, windows: Sequence[Window], is_first: bool, language: LanguageRelay
    ) -> Recognition:
        segments: list[Segment] = []
        warnings: list[str] = []
        for window in windows:
            words = [word for part in parts(window) for word in self._finder.all_words(part)]
            words = self._terms.respelt(without_guessed_ending(window, words))
            segments += segments_of(window, words, _scores(words), self.fixed_language)
            warnings += self._warnings(window, words)
        return Recognition(segments, warnings=warnings)

    def revise(self, buffer: LiveBuffer) -> Hypothesis:
        """One pass hears the whole buffer afresh. Only what is not committed gets a second."""
        window, committed = buffer.window, buffer.committed
        words = self._terms.respelt(self._finder.first_pass(window))
        earlier, fresh = split_after(words, committed)
        written_until = max((each.word.end for each in [*committed, *earlier]), default=0)
        unwritten = window[max(0, frames(written_until - window.offset)) :]
        missed_seconds = MISSED_SECONDS if buffer.is_final else _MISSED_WHILE_SPEAKING_SECONDS
        fresh = self._finder.with_gaps_filled(unwritten, fresh, missed_seconds)
        if buffer.is_final:
            fresh = without_guessed_ending(window, fresh)
        warnings = self._warnings(window, (earlier or committed) + fresh) if buffer.is_final else []
        return Hypothesis(committed, fresh, _scores(words), warnings=warnings)

    def _warnings(self, window: Window, words: list[TimedWord]) -> list[str]:
        """Tell of unclear speech, once for the request."""
        if not (is_unclear(window, words) and self._unused_warning.acquire(blocking=False)):
            return []
        return [
            f"{self._name} can't make out the speech at {short_clock(window.offset)}, so its text "
            "may be wrong or missing. If that is not one of its 25 European languages, "
            "use a Whisper, such as small"
        ]


def is_unclear(window: Window, words: list[TimedWord]) -> bool:
    """Whether the words are unsure or very few, as they are for an unknown language."""
    speech_seconds = window.certain_speech_seconds
    if speech_seconds < _JUDGED_SECONDS:
        return False
    return confidence(words) < CREDIBLE or len(words) < speech_seconds * _FEWEST_WORDS_A_SECOND


def _scores(words: list[TimedWord]) -> Scores:
    if not words:
        return Scores()
    probabilities = [max(each.word.probability, sys.float_info.min) for each in words]
    return Scores(
        avg_logprob=fmean(map(math.log, probabilities)),
        compression_ratio=compression_ratio(text_of(words)),
    )
