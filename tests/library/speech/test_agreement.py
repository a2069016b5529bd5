"""The rule for committing live words, with scripted recognizers and seeded arrivals.

Each frame's samples are the number of its word, or 0 in silence.
"""

import random
from dataclasses import replace

import numpy as np
import pytest

from streamers import Scores, TranscriptionRequest, Word
from streamers.backends.speech.audio.voice import FRAME, FRAME_SECONDS
from streamers.backends.speech.live.agreement import Agreement
from streamers.backends.speech.recognizer import Recognition, Recognizer
from streamers.backends.speech.words import TimedWord, segments_of
from streamers.backends.whisper import recognizer as live
from streamers.backends.whisper.engine import Guess
from streamers.backends.whisper.languages import LanguageDetector

WRONG = 10_000


class Afresh(Recognizer):
    """Hears each buffer anew, and mishears a word that the edge cuts."""

    def __init__(self, sure=1):
        self.sure = sure
        self.longest = 0

    def recognize(self, windows, is_first, language):
        (window,) = windows
        words = self.timed(window, self.ids_after([], window.samples))
        return Recognition(segments_of(window, words, Scores(), None))

    def ids_after(self, prefix, samples):
        frames = samples[::FRAME].astype(int).tolist()
        self.longest = max(self.longest, len(frames))
        fresh = [each for each in dict.fromkeys(frames) if each > max(prefix, default=0)]
        return [each + WRONG if each == frames[-1] else each for each in fresh]

    def timed(self, window, ids):
        words = []
        for each in ids:
            frames = np.flatnonzero(window.samples[::FRAME] == each % WRONG)
            times = window.offset + frames * FRAME_SECONDS
            word = Word(f" w{each}", times[0], times[-1] + FRAME_SECONDS, self.sure)
            words.append(TimedWord([each], word))
        return words


class States(np.ndarray):
    def __len__(self):
        return 1500  # of a full context


class Forced(Afresh):
    """Whisper's live decoder, for which this stands in as both the model and the search."""

    def __init__(self, sure=1):
        super().__init__(sure)
        self.prompt, self.warnings, self.tokenizer = [], [], None
        languages = LanguageDetector(self, ("en",))
        decoder = live.LiveDecoder(self, TranscriptionRequest(None), languages, lambda _: self)
        self.revise = decoder.revise

    def encode(self, sounds, seconds):
        return [sounds[0].view(States)]

    def decode(self, encoded, prompt, *rest, **options):
        return [Guess(prompt + self.ids_after(prompt, encoded[0]), Scores())]

    def is_silence(self, encoded, guess):
        return False

    def words_of(self, encoded, guess):
        return self.timed(encoded.window, guess.ids)

    def with_terms(self, encoded, words, prefix):
        return words


def step(agreement, frames, last=False):
    """The words that are committed once these frames have been heard."""
    frames = np.array(frames, np.float32)
    agreement.hear(np.repeat(frames, FRAME), (frames > 0).astype(np.float32))
    return agreement.decide(last).words if agreement.has_undecided_speech else []


def numbers(words):
    return [each.ids[0] for each in words]


@pytest.mark.parametrize("kind", [Afresh, Forced])
@pytest.mark.parametrize("seed", range(25))
def test_every_word_is_committed_once_in_order_and_the_buffer_is_bounded(kind, seed):
    choose, frames = random.Random(seed), []
    for number in range(1, 121):
        frames += [number] * choose.randint(6, 18) + [0] * choose.choice([4] * 9 + [25, 120])
    recognizer = kind(choose.choice([0.5, 1]))
    agreement, committed, end = Agreement(recognizer), [], 0
    while end < len(frames):
        start, end = end, end + choose.choice([5, 22, 22, 60, 200])
        committed += numbers(step(agreement, frames[start:end], last=end >= len(frames)))
        four_seconds_ago = max(0, end - round(4 / FRAME_SECONDS))
        assert len(committed) >= max(frames[:four_seconds_ago], default=0)
    assert committed == list(range(1, 121))
    assert recognizer.longest * FRAME_SECONDS < 20


def test_punctuation_waits_for_the_word_after_it():
    class Hasty(Forced):
        def timed(self, window, ids):
            words = super().timed(window, ids)
            if ids[-1] > WRONG and len(words) > 1:
                words[-2] = replace(words[-2], word=replace(words[-2].word, word=" wrong,"))
            return words

    agreement = Agreement(Hasty())
    committed = [each for number in [1, 2, 3, 4, 0] for each in step(agreement, [number] * 20)]
    assert [each.word.word for each in committed] == [" w1", " w2", " w3", " w4"]


def test_a_sentence_that_a_pause_ended_is_not_forced_on_the_next():
    class Finishing(Forced):
        def ids_after(self, prefix, samples):
            return [] if prefix else super().ids_after(prefix, samples)

        def timed(self, window, ids):
            words = super().timed(window, ids)
            return [replace(each, word=replace(each.word, word=" yes.")) for each in words]

    agreement = Agreement(Finishing())
    for number in [1, 2, 3]:
        assert numbers(step(agreement, [number] * 12 + [0] * 20)) == [number]


def speech(first, last):
    return [frame for number in range(first, last + 1) for frame in [number] * 12 + [0] * 4]


def test_no_word_is_committed_after_speech_that_was_left_out():
    class SkipsOnce(Forced):
        def ids_after(self, prefix, samples):
            skipped = 0 if self.longest else 6
            return super().ids_after(prefix, samples)[skipped:]

    agreement = Agreement(SkipsOnce())
    committed = step(agreement, speech(1, 11)) + step(agreement, speech(12, 12), last=True)
    assert numbers(committed) == list(range(1, 13))


@pytest.mark.parametrize(
    ("between", "pauses"),
    [
        ([0] * 20, [26]),
        ([0] * 12 + [0.4] * 2 + [0] * 6, [27]),
        ([0] * 12 + [0.9] * 2 + [0] * 6, []),
        ([0] * 14 + [0.4] * 3, []),
    ],
    ids=["silence", "a breath", "a short word", "a soft start"],
)
def test_what_counts_as_a_pause(between, pauses):
    voice = np.array([1] * 10 + between + [1] * 10, np.float32)
    assert Agreement(Afresh()).pauses_in(voice) == pauses


def test_words_that_wait_are_committed_before_their_audio_is_dropped():
    class Hesitant(Afresh):
        def revise(self, buffer):
            return replace(super().revise(buffer), needs_more_audio=True)

    agreement = Agreement(Hesitant())
    committed = step(agreement, speech(1, 16)) + step(agreement, speech(17, 34))
    committed += step(agreement, speech(35, 36), last=True)
    assert numbers(committed) == list(range(1, 37))


def test_passes_that_hear_nearly_the_same_audio_do_not_confirm_a_word():
    agreement = Agreement(Afresh(sure=0.5))
    assert step(agreement, [1] * 10 + [2] * 20) == []
    assert step(agreement, [2] * 8) == []
    assert numbers(step(agreement, [2] * 8)) == [1]
