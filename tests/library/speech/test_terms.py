"""What a vocabulary changes in a model's words, and what it leaves."""

import re
from types import SimpleNamespace

import pytest

from streamers import Word
from streamers.backends.speech.terms import Terms
from streamers.backends.speech.words import TimedWord, text_of

LATIN_1 = SimpleNamespace(
    encode=lambda text, **_: SimpleNamespace(ids=list(text.encode("latin-1", "ignore"))),
    decode=lambda ids: bytes(ids).decode("latin-1"),
)


def said(text, probability=0.9):
    return [
        TimedWord(LATIN_1.encode(word).ids, Word(word, at, at + 1, probability))
        for at, word in enumerate(re.findall(r" \S+", f" {text}"))
    ]


@pytest.mark.parametrize(
    ("term", "heard", "written"),
    [
        ("NAVSEA", "with Nav Sea, and", "with NAVSEA, and"),
        ("Old Dominion", 'at "old dominion".', 'at "Old Dominion".'),
        ("Fort Dodge", "in Fortdodge now", "in Fort Dodge now"),
        ("Zoë", "Zoe's hat", "Zoë's hat"),
        ("McDonald's", "at Mcdonald's.", "at McDonald's."),
        ("Node.js", "use node JS.", "use Node.js."),
        ("Acme Inc.", "at ACME inc.", "at Acme Inc."),
        ("iPhone", "Iphone sales", "iPhone sales"),
        ("NASA", "to Nasa and", "to NASA and"),
        ("kubectl", "Kube CTL runs Kubectl", "Kubectl runs kubectl"),
    ],
)
def test_a_term_gets_its_listed_spelling(term, heard, written):
    words = Terms([term], LATIN_1).respelt(said(heard))
    assert text_of(words) == f" {written}"
    assert LATIN_1.decode([each for word in words for each in word.ids]) == f" {written}"
    assert (words[0].word.start, words[-1].word.end) == (0, len(heard.split()))


@pytest.mark.parametrize(
    ("term", "heard"),
    [
        ("Will", "I will go"),
        ("IT", "It is it"),
        ("Justin", "came just in time"),
        ("Iran", "so I ran off"),
        ("Fountain", "by the fountains"),
        ("Old Dominion", "too old. Dominion is"),
        ("C++", "plan C is"),
        ("Nguyễn", "ask Nguyen"),
    ],
)
def test_other_words_with_those_letters_stay(term, heard):
    assert Terms([term], LATIN_1).respelt(said(heard)) == said(heard)


@pytest.mark.parametrize(
    ("heard", "probability", "written"),
    [("Carabo", 0.6, "Carabo"), ("Scarvo", 0.6, "Skerryvoe"), ("Scarvo", 0.95, "Scarvo")],
)
def test_an_unsure_name_with_a_terms_consonants_is_that_term(heard, probability, written):
    words = Terms(["Skerryvoe"], LATIN_1).respelt(said(f"to {heard}.", probability))
    assert text_of(words) == f" to {written}."


def test_a_name_that_the_model_hardly_knew_gets_its_capital():
    assert text_of(Terms(["Okafor"], LATIN_1).respelt(said("ask okafor", 0.3))) == " ask Okafor"


@pytest.mark.parametrize(
    ("leaning", "written"),
    [
        ("so we met Okafor at one", "we met Okafor at noon"),
        ("Ann Okafor we met oak of four at noon", "we met oak of four at noon"),
        ("Ann Okafor", "we met oak of four at noon"),
    ],
    ids=["in place of other words", "on top of them", "in place of everything"],
)
def test_only_terms_are_taken_from_the_leaning_search(leaning, written):
    merged = Terms(["Ann Okafor"], LATIN_1).taken_into(
        said("we met oak of four at noon"), said(leaning)
    )
    assert text_of(merged) == f" {written}"


def test_terms_are_ranked_by_what_was_heard():
    terms = Terms(["Baltimore", "Delmonico", "Tromsø"], LATIN_1)
    assert terms.most_like(said("lunch at dell monaco today"))[0] == "Delmonico"
