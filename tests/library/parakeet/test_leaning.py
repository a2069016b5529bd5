"""Parakeet's search for listed terms, with a model whose scores are scripted."""

from types import SimpleNamespace

import numpy as np
import pytest

from streamers.backends.parakeet.search import LeaningSearch

PIECES = ["▁we", "▁met", "▁O", "▁oak", "ka", "for", "▁four", "ward", ".", "<blank>"]
NO_TOKENS = np.zeros(len(PIECES), bool)
MODEL = SimpleNamespace(
    vocabulary=SimpleNamespace(ruled_out=lambda languages: NO_TOKENS, inside_word=NO_TOKENS),
    tokenizer=SimpleNamespace(id_to_token=PIECES.__getitem__),
    settings=SimpleNamespace(blank=len(PIECES) - 1, durations=[1]),
    empty_context=None,
    extended=lambda context, token_id: None,
    logits=lambda frame, context: (frame, np.zeros(1)),
)


def found(terms, *steps):
    """Each step has the logits of its likely pieces."""
    frames = np.array([[step.get(piece, -30) for piece in PIECES] for step in steps], np.float32)
    tokens = LeaningSearch(MODEL, [], terms).tokens(frames)
    return "".join(PIECES[token.id] for token in tokens).replace("▁", " ").strip()


def oak_four(lead):
    return {"▁met": 0}, {"▁oak": 0, "▁O": -1}, {"<blank>": 0, "ka": -1}, {"▁four": 0, "for": -lead}


@pytest.mark.parametrize("term", ["Okafor", "ÓKAFOR", "met Okafor"])
def test_a_term_wins_where_the_sound_allows_it(term):
    assert found([term], *oak_four(lead=3), {".": 0}) == "met Okafor."


def test_a_term_loses_where_the_sound_is_clear():
    assert found(["Okafor"], *oak_four(lead=11)) == "met oak four"


def test_a_term_that_breaks_off_or_runs_on_earns_nothing():
    assert found(["Okaforians"], *oak_four(lead=3)) == "met oak four"
    assert found(["Okafor"], *oak_four(lead=3), {"ward": 0}) == "met oak fourward"


def test_a_term_is_found_after_the_start_of_a_longer_one():
    assert found(["we met again", "Okafor"], {"▁we": 0}, *oak_four(lead=3)) == "we met Okafor"
