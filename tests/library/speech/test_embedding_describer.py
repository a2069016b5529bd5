"""Following voices by their embeddings. Each made-up voice is a tone."""

from itertools import groupby

import numpy as np
import pytest
from support.sound import RATE, noise, silence

from streamers import Word
from streamers.backends.speech.speakers.embedding_describer import EmbeddingDescriber
from streamers.backends.speech.speakers.pieces import STEP, HeardSpan
from streamers.backends.speech.speakers.timeline import Stretch, Timeline, VoicePrint
from streamers.backends.speech.speakers.tracker import VoiceTracker
from streamers.backends.speech.words import Segment, TimedWord


class ToneEmbedder:
    """A tone of n kHz is the n-th axis, and noise is the last."""

    of_noise = np.eye(8, dtype=np.float32)[7]

    def __init__(self):
        self.seconds = 0

    def embed(self, samples):
        self.seconds += len(samples) / RATE
        power = np.square(np.abs(np.fft.rfft(samples[:1600])))
        if power.max() < 0.2 * power.sum():
            return self.of_noise
        return np.eye(8, dtype=np.float32)[round(power.argmax() / 100)]


class DeafSegmenter:
    """It hears where there is sound, but gives it all to one voice."""

    def hear(self, first, samples):
        frames = samples[: len(samples) // STEP * STEP].reshape(-1, STEP)
        return HeardSpan(first, np.outer(frames.any(axis=1), [1, 0, 0]).astype(np.float32))


def follow(turns, count=None):
    """Each turn is 2 s of one voice, or of noise for 0, and then a pause of a second."""
    embedder = ToneEmbedder()
    describer = EmbeddingDescriber(embedder, 0)
    tracker = VoiceTracker(DeafSegmenter(), describer, count, 0)
    for voice in turns:
        if voice is None:
            tracker.feed(silence(3))
            continue
        tone = np.sin(2 * np.pi * 1000 * voice * np.arange(2 * RATE) / RATE) if voice else 0
        tracker.feed(np.r_[noise(2) + tone / 2, silence(1)].astype(np.float32))
    tracker.settle(3 * len(turns))
    words = [Word("a.", 3 * at, 3 * at + 2, 1) for at, each in enumerate(turns) if each is not None]
    return tracker.timeline.speakers_of(words), tracker, embedder


def test_six_voices_are_numbered_as_they_come():
    speakers, tracker, _ = follow([1, 2, 3, 4, 5, 6, 3, 1, 6, 2, 5, 4])
    assert speakers == [0, 1, 2, 3, 4, 5, 2, 0, 5, 1, 4, 3]
    assert [voice.vector.argmax() for _, voice in sorted(tracker.timeline.prints.items())] == [
        *range(1, 7)
    ]


def test_a_count_limits_them():
    assert len(set(follow([1, 2, 3, 1, 2, 3], count=2)[0])) == 2


def test_noise_and_one_odd_moment_are_nobody_new():
    assert set(follow([1, 1, 0, 0, 0, 1, 2, 1])[0]) == {0}


def test_short_remarks_that_lie_far_apart_add_up_to_a_speaker():
    speakers, tracker, _ = follow([1, 1, 2, 1, *[None] * 150, 1, 2, 1])
    assert speakers == [0, 0, 0, 0, 0, 1, 0]
    assert len(tracker._describer._fixed) <= 3


def test_a_long_turn_is_embedded_in_part_and_its_end_is_still_found():
    speakers, _, embedder = follow([1] * 15 + [2] * 2)
    assert speakers == [0] * 15 + [1] * 2
    assert embedder.seconds < 0.8 * 2 * 17


def words_at(*texts):
    return [Word(text, at / 3, (at + 1) / 3, 1) for at, text in enumerate(texts)]


@pytest.mark.parametrize(("last", "speaker"), [("in", 0), ("in.", 1)])
def test_a_live_word_keeps_the_speaker_of_its_sentence(last, speaker):
    before, word = words_at(last, "please")
    timeline = Timeline([Stretch(1, 20, np.ones(20))])
    assert timeline.speakers_of([word], (before, 0)) == [speaker]


@pytest.mark.parametrize(
    ("count", "introduced", "expected"), [(2, (), [0]), (2, [1], [0, 1]), (4, (), [0, 1])]
)
def test_a_voice_that_is_little_heard_needs_some_words_to_appear(count, introduced, expected):
    words = words_at("So.", *["ha"] * count)
    prints = {0: VoicePrint(np.ones(1), 60), 1: VoicePrint(np.ones(1), 3)}
    timeline = Timeline([Stretch(0, 0, np.ones(20)), Stretch(1, 20, np.ones(80))], prints)
    segment = Segment(0, [TimedWord([], word) for word in words], None, None)
    parts = timeline.split_by_speaker([segment], introduced)
    assert [speaker for speaker, _ in groupby(part.speaker for part in parts)] == expected
