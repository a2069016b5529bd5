"""What Parakeet's recognizer does about words that are lost or doubtful, with a scripted model."""

from types import SimpleNamespace

import numpy as np
import pytest

from streamers import TranscriptionRequest, Word
from streamers.backends.parakeet.recognizer import ParakeetRecognizer
from streamers.backends.parakeet.search import GreedySearch
from streamers.backends.parakeet.words import Shortened, WordFinder, parts
from streamers.backends.speech.audio.voice import FRAME, frames
from streamers.backends.speech.audio.windows import Window
from streamers.backends.speech.recognizer import LanguageRelay, LiveBuffer
from streamers.backends.speech.words import TimedWord, text_of, words_in

NO_TOKENS = np.zeros(2, bool)
MODEL = SimpleNamespace(
    tokenizer=None,
    vocabulary=SimpleNamespace(ruled_out=lambda languages: NO_TOKENS, inside_word=NO_TOKENS),
)


def window_of(seconds, *speech):
    voice = np.zeros(frames(seconds), np.float32)
    for start, end in speech:
        voice[frames(start) : frames(end)] = 1
    return Window(0, voice.repeat(FRAME), voice)


def said(text, start, end, probability=0.95):
    edges = np.linspace(start, end, len(text.split()) + 1).tolist()
    return [
        TimedWord([0], Word(f" {word}", edges[at], edges[at + 1], probability))
        for at, word in enumerate(text.split())
    ]


@pytest.fixture
def script(monkeypatch):
    """Each pass gives the next of `passes`, and notes in `heard` the seconds that it was given."""
    script = SimpleNamespace(passes=[], slower=[], heard=[])

    def first_pass(self, window, slower=False):
        if slower:
            return script.slower.pop(0) if script.slower else []
        script.heard.append((round(window.offset), round(window.end)))
        return script.passes.pop(0) if script.passes else []

    monkeypatch.setattr(WordFinder, "first_pass", first_pass)
    return script


@pytest.fixture
def recognizer():
    return ParakeetRecognizer(MODEL, TranscriptionRequest(None), "parakeet")


def recognized(recognizer, *windows):
    found = recognizer.recognize(windows, True, LanguageRelay())
    return text_of(words_in(found.segments)).strip(), found.warnings


THREE_PHRASES = window_of(10, (0, 2), (4, 6), (8, 10))
FIRST, SECOND, THIRD = said("a b", 0, 2), said("c d", 4, 6), said("e f", 8, 10)


def test_a_window_with_nothing_amiss_is_heard_once(script, recognizer):
    script.passes = [FIRST + SECOND + THIRD]
    assert recognized(recognizer, THREE_PHRASES) == ("a b c d e f", [])
    assert script.heard == [(0, 10)]


@pytest.mark.parametrize(("lost", "seconds"), [(0, (0, 2)), (1, (4, 6)), (2, (8, 10))])
def test_a_lost_phrase_is_heard_again_alone(script, recognizer, lost, seconds):
    phrases = [FIRST, SECOND, THIRD]
    again = phrases.pop(lost)
    script.passes = [phrases[0] + phrases[1], again]
    assert recognized(recognizer, THREE_PHRASES) == ("a b c d e f", [])
    assert script.heard == [(0, 10), seconds]


def test_a_gap_does_not_repeat_its_neighbours(script, recognizer):
    script.passes = [FIRST + THIRD, said("b c e", 4, 6)]
    assert recognized(recognizer, THREE_PHRASES)[0] == "a b c e f"


def test_a_gap_is_not_filled_with_a_guess(script, recognizer):
    script.passes = [FIRST + THIRD, said("c d", 4, 6, 0.5)]
    assert recognized(recognizer, THREE_PHRASES)[0] == "a b e f"


@pytest.mark.parametrize(
    ("again", "text"),
    [
        (SECOND, "a b c d e f"),
        (said("c d", 4, 6, 0.7), "a b x y e f"),
        (said("c", 4, 6), "a b x y e f"),
    ],
    ids=["surer", "hardly surer", "shorter"],
)
def test_a_doubtful_passage_gives_way_only_to_a_better_one(script, recognizer, again, text):
    script.passes = [FIRST + said("x y", 4, 6, 0.65) + THIRD, again]
    assert recognized(recognizer, THREE_PHRASES)[0] == text


def test_an_unsure_window_takes_the_surer_words_of_a_slower_hearing(script, recognizer):
    script.passes = [FIRST + said("x", 4, 5, 0.7) + said("d", 5, 6) + THIRD]
    script.slower = [
        said("y", 0, 1, 0.6) + said("b", 1, 2) + SECOND + THIRD + said("z", 10, 10, 0.4)
    ]
    assert recognized(recognizer, THREE_PHRASES)[0] == "a b c d e f"


@pytest.mark.parametrize(("probability", "text"), [(0.9, "a b"), (0.7, "")])
def test_words_that_only_a_slower_hearing_has_must_be_sure(script, recognizer, probability, text):
    script.slower = [said("a b", 0, 2, probability)]
    assert recognized(recognizer, window_of(3, (0, 2)))[0] == text


@pytest.mark.parametrize(("vad", "text"), [(True, "a b c d e f"), (False, "a b e f")])
def test_a_phrase_that_the_detector_is_unsure_of_is_heard_again(script, vad, text):
    window = window_of(10, (0, 2), (8, 10))
    window.voice[frames(4) : frames(6)] = 0.5
    script.passes = [FIRST + THIRD, SECOND]
    recognizer = ParakeetRecognizer(MODEL, TranscriptionRequest(None, vad=vad), "parakeet")
    assert recognized(recognizer, window)[0] == text


@pytest.mark.parametrize(
    ("speech_ends", "probability", "text"),
    [(3, 0.7, "a b"), (3, 0.9, "a b c"), (2.9, 0.7, "a b c")],
)
def test_a_guess_at_a_word_that_is_cut_off_is_dropped(
    script, recognizer, speech_ends, probability, text
):
    window = window_of(3, (0, speech_ends))
    window.samples[::2] *= -1
    script.passes = [said("a b", 0, 2.7) + said("c", 2.7, 3, probability)]
    assert recognized(recognizer, window)[0] == text


def test_a_window_that_gives_nothing_is_tried_in_halves(script, recognizer):
    script.passes = [[], said("a b c", 0, 4), said("d e f", 6, 10)]
    assert recognized(recognizer, window_of(10, (0, 4), (6, 10))) == ("a b c d e f", [])


def test_speech_that_never_gives_words_costs_a_bounded_time_and_warns_once(script, recognizer):
    window = window_of(29, (0, 29))
    text, warnings = recognized(recognizer, window, window)
    assert text == ""
    assert len(warnings) == 1
    assert "at 00:00," in warnings[0]
    assert sum(end - start for start, end in script.heard) <= 2 * 4 * 29


def test_unsure_words_are_written_with_a_warning(script, recognizer):
    script.passes = [said("x y z w", 0, 3, 0.6)]
    text, (warning,) = recognized(recognizer, window_of(3, (0, 3)))
    assert text == "x y z w"
    assert "use a Whisper" in warning


def test_live_audio_fills_only_what_follows_the_committed_words(script, recognizer):
    script.passes = [[], THIRD]
    buffer = LiveBuffer(THREE_PHRASES, FIRST + SECOND, THREE_PHRASES, is_final=True)
    heard = recognizer.revise(buffer)
    assert (heard.committed, heard.fresh) == (FIRST + SECOND, THIRD)
    assert script.heard == [(0, 10), (8, 10)]


def test_a_word_that_is_still_being_spoken_is_no_gap(script, recognizer):
    window = window_of(2.8, (0, 2.8))
    script.passes = [FIRST]
    assert recognizer.revise(LiveBuffer(window, [], window, is_final=False)).fresh == FIRST
    assert len(script.heard) == 1


def test_a_long_window_is_cut_only_at_a_clear_pause():
    def spans(window):
        return [(round(part.offset), round(part.end)) for part in parts(window)]

    assert spans(window_of(24, (0, 9), (9.7, 13), (15, 24))) == [(0, 13), (15, 24)]
    assert spans(window_of(24, (0, 12), (12.3, 24))) == [(0, 24)]
    assert spans(THREE_PHRASES) == [(0, 10)]


def test_pauses_are_shortened_and_times_lead_back():
    shortened = Shortened(THREE_PHRASES)
    assert shortened.sound.sum() == THREE_PHRASES.samples.sum()
    assert len(shortened.sound) / 16_000 == pytest.approx(6.64, abs=0.07)
    times = [shortened.in_window(seconds) for seconds in (1, 3.32, 5.64, 9)]
    assert times == pytest.approx([1, 5, 9, 10], abs=0.07)


def test_a_slower_hearing_fits_the_encoder_and_its_times_lead_back():
    slower = Shortened(window_of(29.9, (0, 29.9)), slower=True)
    seconds = len(slower.sound) / 16_000
    assert 31 < seconds < 32
    times = [slower.in_window(each) for each in (0, seconds / 2, seconds)]
    assert times == pytest.approx([0, 14.95, 29.9], abs=0.04)


def test_a_model_that_never_moves_on_is_moved():
    stuck = SimpleNamespace(
        vocabulary=MODEL.vocabulary,
        settings=SimpleNamespace(blank=1, durations=[0, 1]),
        empty_context=None,
        extended=lambda context, token_id: None,
        logits=lambda frame, context: (np.array([1.0, 0]), np.array([1.0, 0])),
    )
    assert len(GreedySearch(stuck, []).tokens(np.zeros((3, 1)))) == 30
