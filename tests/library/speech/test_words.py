"""Words' times, from a scripted alignment and scripted probabilities of speech."""

import numpy as np
import pytest

from streamers.backends.speech.audio.voice import FRAME, FRAME_SECONDS
from streamers.backends.speech.audio.windows import Window
from streamers.backends.speech.words import timed_words

SPEECH, PAUSE = "9" * 12, "0" * 80


@pytest.fixture
def spans(whisper_tokenizer):
    def time(*aligned):
        """Each word comes with a digit for each frame that it was given: tenths of speech."""
        ids, times, at = [], [], 0
        for text, frames in aligned:
            own = whisper_tokenizer.encode(text, add_special_tokens=False).ids
            times += np.linspace(at, at + len(frames), len(own), endpoint=False).tolist()
            ids, at = ids + own, at + len(frames)
        voice = np.array([int(digit) / 10 for _, frames in aligned for digit in frames])
        window = Window(0, np.zeros(at * FRAME, np.float32), voice)
        seconds = [each * FRAME_SECONDS for each in [*times, at]]
        words = timed_words(whisper_tokenizer, ids, seconds, [1.0] * len(ids), window)
        assert [each.word.word for each in words] == [text for text, _ in aligned]
        return [(each.word.start, each.word.end) for each in words]

    return time


@pytest.mark.parametrize(
    "words", [(" done.", " The", " best"), (" done", " the", " best"), ("す", "復", "興")]
)
@pytest.mark.parametrize(
    "before", ["", "9999986", "753000002443000"], ids=["silence", "a tail", "a breath"]
)
@pytest.mark.parametrize("onset", ["", "068"], ids=["heard late", "heard"])
def test_the_word_after_a_pause_is_not_timed_before_it(spans, words, before, onset):
    voices = SPEECH, before + PAUSE + onset, "0157" + SPEECH if not onset else SPEECH
    last, first, second = spans(*zip(words, voices, strict=True))
    assert first[0] - last[1] > 2
    assert first[0] < first[1] <= second[0] < first[0] + 0.3


def test_a_word_that_was_heard_before_the_pause_stays_there(spans):
    _, word, following = spans((" it", SPEECH), (" ends", SPEECH + PAUSE), (" then", SPEECH))
    assert word[0] == pytest.approx(0.38) and word[1] < 0.9 and following[0] > 3


def test_a_short_weak_word_stays_with_its_phrase(spans):
    last, word, following = spans(("完", SPEECH), ("工", "7532133444"), ("但", PAUSE + SPEECH))
    assert word[0] == last[1] and following[0] > 3
