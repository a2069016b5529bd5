"""What Whisper's search does about prompts, terms and gaps, with a scripted model."""

from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from streamers import Scores, TranscriptionRequest, Word
from streamers.backends.speech.audio.voice import FRAME, frames
from streamers.backends.speech.audio.windows import Window
from streamers.backends.speech.terms import Terms
from streamers.backends.speech.words import TimedWord, text_of, words_in
from streamers.backends.whisper.engine import FULL_ROWS, Guess
from streamers.backends.whisper.model import Encoded
from streamers.backends.whisper.search import WindowSearch

PACE = 0.9
STATES = np.zeros(FULL_ROWS)
TOKENIZER = SimpleNamespace(
    encode=lambda text, **_: SimpleNamespace(ids=[text]), decode=lambda ids: "".join(ids)
)


class Scripted:
    """Answers a prompt by `prompted`, and otherwise by the next of `bare`.

    An answer is a text and its log-probability. Each word takes `PACE` seconds, as does `_`.
    """

    device, multilingual, tokenizer = "cpu", False, TOKENIZER
    shape = SimpleNamespace(is_pruned=False, width=384)

    def __init__(self, bare, prompted=None):
        self.bare, self.prompted = list(bare), prompted

    def prompt(self, language, task, context=""):
        return [context]

    def text_of(self, ids):
        return " ".join(ids)

    def encode(self, sounds, seconds):
        return [STATES] * len(sounds)

    def probabilities(self, states, prompt, ids):
        return [1e-9 if "Tomson" in each else 0.5 for each in ids]

    def decode(self, encoded, prompt, beam, cap):
        text, logprob = self.prompted if prompt[0] else self.bare.pop(0)
        return [Guess(text.split(), Scores(avg_logprob=logprob))]


@pytest.fixture(autouse=True)
def _words_at_an_even_pace(monkeypatch):
    def words_of(self, encoded, guess):
        probability = np.exp(guess.scores.avg_logprob)
        return [
            TimedWord([word], Word(f" {word}", start, start + PACE, probability))
            for word, start in zip(guess.ids, count(encoded.window.offset, PACE))
            if word != "_"
        ]

    monkeypatch.setattr(WindowSearch, "words_of", words_of)


def searched(model, seconds, voice=1.0, **options):
    length = frames(seconds)
    window = Window(0, np.zeros(length * FRAME, np.float32), np.full(length, voice, np.float32))
    request = TranscriptionRequest(None, **options)
    search = WindowSearch(model, request, "en", Terms(request.vocabulary, TOKENIZER))
    return text_of(words_in(search.segments([Encoded(window, STATES)]))).strip()


@pytest.mark.parametrize(
    ("prompted", "text"),
    [
        (("was a", -3.5), "we wore long dresses"),
        (("we wore dresses", -0.45), "we wore long dresses"),
        (("We wore long Dresses", -0.45), "We wore long Dresses"),
    ],
    ids=["lost", "skipped", "likelier"],
)
def test_a_prompt_that_misleads_is_done_without(prompted, text):
    model = Scripted([("we wore long dresses", -0.5)], prompted)
    assert searched(model, 4, initial_prompt="Ann, Tom") == text


def test_only_the_terms_come_from_the_search_that_is_prompted_with_them():
    model = Scripted([("so we met oak four", -0.1)], ("now we met OKAFOR", -0.3))
    assert searched(model, 4, vocabulary=["Okafor"]) == "so we met Okafor"


@pytest.mark.parametrize(
    ("term", "text"), [("Thompson", "ask Thompson"), ("Tomson", "ask Thomsen")]
)
def test_a_term_that_is_spelt_alike_is_taken_if_the_model_finds_it_likely(term, text):
    model = Scripted([("ask Thomsen", -0.1)], ("ask Thomsen", -0.1))
    assert searched(model, 2, vocabulary=[term]) == text


@pytest.mark.parametrize(("logprob", "text"), [(-0.1, "one two three"), (-0.7, "one three")])
def test_a_gap_is_heard_alone_and_believed_if_sure(logprob, text):
    assert searched(Scripted([("one _ three", -0.1), ("two", logprob)]), 3) == text


def test_a_passage_that_is_left_out_of_noisy_speech_is_searched_again():
    model = Scripted([("One. Two", -0.1), ("Two three four five six", -0.2)])
    assert searched(model, 6, voice=0.5) == "One. Two three four five six"
