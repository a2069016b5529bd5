"""Speech that no words came of is marked, whichever recognizer left it out."""

import numpy as np
import pytest
from support.running import GARDEN, HARBOUR, MARKET
from support.sound import RATE, noise, samples_of, silence, write
from support.transcripts import of_type
from tokenizers import Tokenizer

from streamers import Scores, TranscriptionRequest, Word
from streamers.backends.speech.audio.voice import Voice, frames
from streamers.backends.speech.recognizer import Recognition, Recognizer, SpeechModel
from streamers.backends.speech.words import TimedWord, segments_of
from streamers.backends.speech.writer import GapFinder
from streamers.backends.transcriber import Transcriber
from streamers.formats import json_formats
from streamgen.tokens.scanner import is_event

HER, HIM, HER_AGAIN = map(samples_of, (HARBOUR, MARKET, GARDEN))
TALK = np.r_[HER, HIM, HER_AGAIN]


class Forgetful(Recognizer):
    """Gives a word for each second, but none from `start` to `end`."""

    def __init__(self, tokenizer):
        self.ids = tokenizer.encode(" word").ids
        self.start, self.end = 10, 18
        self.offsets = []

    def recognize(self, windows, is_first, language):
        segments = []
        for window in windows:
            self.offsets.append(window.offset)
            words = [
                TimedWord(self.ids, Word(" word", second, min(second + 0.9, window.end), 1.0))
                for second in range(int(np.ceil(window.offset)), int(np.ceil(window.end)))
                if not self.start <= second < self.end
            ]
            segments += segments_of(window, words, Scores(), None)
        return Recognition(segments)


@pytest.fixture(scope="module")
def tokenizer(smol):
    copy = Tokenizer.from_str(smol.to_str())
    copy.add_special_tokens(["<|notimestamps|>"])
    return copy


@pytest.fixture
def forgetful(tokenizer):
    return Forgetful(tokenizer)


@pytest.fixture
def events_of(forgetful, tokenizer, monkeypatch):
    model = SpeechModel(lambda request, name: forgetful, tokenizer, "cpu", 2, 1, "forgetful")
    monkeypatch.setattr("streamers.backends.whisper.recognizer.load_whisper", lambda *a, **k: model)
    transcriber = Transcriber("forgetful")
    return lambda audio, **options: transcriber.events(TranscriptionRequest(audio, **options))


@pytest.mark.parametrize("options", [{}, {"live": True}, {"start": 5}])
def test_a_gap_comes_between_the_chunks_around_it(events_of, options):
    events = of_type(events_of(HER, **options), "chunk_start", "chunk_end", "gap")
    (gap,) = of_type(events, "gap")
    assert (gap.start, gap.end) == pytest.approx((10.2, 17.7), abs=0.7)
    before, after = events[events.index(gap) - 1], events[events.index(gap) + 1]
    assert (before.type, after.type) == ("chunk_end", "chunk_start")
    assert before.end <= gap.start and gap.end <= after.start


def test_a_recording_without_any_words_starts_and_is_one_gap(events_of, forgetful):
    forgetful.start, forgetful.end = 0, 100
    start, gap, end = of_type(events_of(TALK), "start", "gap", "end")
    assert (start.type, end.type) == ("start", "end")
    assert (gap.start, gap.end) == pytest.approx((0, len(TALK) / RATE), abs=1)


def test_silence_and_noise_are_no_gap_and_nor_is_anything_without_the_detector(events_of):
    for quiet in (silence(10), noise(10)):
        assert not of_type(events_of(np.r_[HER[: 9 * RATE], quiet, HER_AGAIN]), "gap")
    assert not of_type(events_of(HER, vad=False), "gap")


def test_a_resumed_job_has_the_gaps_of_its_earlier_part(events_of, forgetful, cache, tmp_path):
    talk = write(tmp_path / "talk.wav", TALK)
    stopped = events_of(talk, resume=True)
    gap = next(event for event in stopped if event.type == "gap")
    stopped.close()
    forgetful.offsets.clear()
    resumed = of_type(events_of(talk, resume=True), "gap", "chunk_end")
    assert all(offset > gap.end for offset in forgetful.offsets)
    assert gap in resumed
    assert resumed == of_type(events_of(talk), "gap", "chunk_end")


def test_whisper_leaves_no_gap_in_clear_speech(transcriber):
    assert not of_type(transcriber.events(TranscriptionRequest(HER)), "gap")


def test_decode_tokens_knows_every_event_that_is_written():
    for name in json_formats.WRITTEN_TYPES:
        assert is_event({"type": f'"{name}"'}), name


def times_of(gaps):
    return [(gap.start, gap.end) for gap in gaps]


def hearing(*spans):
    probabilities = np.zeros(frames(60), np.float32)
    for start, end in spans:
        probabilities[frames(start) : frames(end)] = 0.9
    finder = GapFinder()
    finder.hear(Voice(0, probabilities))
    return finder


@pytest.mark.parametrize(
    ("spans", "gaps"),
    [
        ([(5, 6.2)], []),
        ([(at, at + 0.04) for at in range(5, 20, 2)], []),
        ([(5, 5.3), (8, 8.3), (10, 10.3), (12, 12.3)], [(5, 12.3)]),
        ([(5, 8), (30, 33), (50, 50.5)], [(5, 8), (30, 33)]),
    ],
    ids=["a cough", "clicks", "a distant speaker", "two passages"],
)
def test_what_counts_as_some_seconds_of_speech(spans, gaps):
    assert times_of(hearing(*spans).gaps_before(60)) == [
        pytest.approx(gap, abs=0.04) for gap in gaps
    ]


def test_a_word_that_is_stretched_over_speech_does_not_hide_it():
    finder = hearing((0, 10))
    finder.cover(TimedWord([1], Word(" So", 0, 10, 1.0)))
    assert times_of(finder.gaps_before(10)) == [pytest.approx((2.2, 9.7), abs=0.05)]


@pytest.mark.parametrize("live", [False, True])
def test_identical_channels_get_one_warning(events_of, live):
    def warnings(left, right):
        events = events_of(np.stack([left, right], axis=1), channels=True, live=live)
        return [each.message for each in of_type(events, "warning") if "behind" not in each.message]

    for sound in (HER_AGAIN, TALK):
        (warning,) = warnings(sound, sound)
        assert "identical" in warning and "--speakers" in warning
    assert warnings(HER_AGAIN, HER_AGAIN / 4) == warnings(silence(2), silence(2)) == []
