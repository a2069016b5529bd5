"""Searching by meaning, with a stand-in for the model."""

import json

import pytest
from support.documents import text_at, write_pdf
from support.embedding import TopicEmbedder

from streamers.documents.search import SearchIndex
from streamers.documents.words import is_english
from streamers.events import Passage

PETS = "No pets are allowed in the flat."
RENT = "The rent is due on the first."
KEYS = "Keep the keys with you."
GERMAN = "Ein Hund ist in der Wohnung nicht erlaubt."


def index_of(*texts, embedder=None):
    index = SearchIndex()
    index.add_passages(Passage("a", text, line=line) for line, text in enumerate(texts, 1))
    index.use_meaning(embedder or TopicEmbedder(), warn=lambda message: None)
    return index


def found(index, query):
    return [passage.text for passage in index.search(query)]


def test_the_meaning_outdoes_a_stray_word_and_what_is_unrelated_is_no_match():
    index = index_of(KEYS, RENT, PETS)
    assert found(index, "May I keep a dog?") == [PETS, KEYS]
    assert found(index, "keys") == [KEYS]
    assert found(index, "volcanoes") == found(index, "?!") == []


def test_having_the_words_too_is_better_than_the_meaning_alone():
    assert found(index_of(PETS, "A dog barked."), "dog") == ["A dog barked.", PETS]


def test_a_model_for_english_leaves_other_languages_to_their_words():
    embedder = TopicEmbedder()
    index = index_of(GERMAN, PETS, "不可以养狗 dog。", embedder=embedder)
    by_words = SearchIndex()
    by_words.add_passages(index.passages)
    assert index.search("Ist ein Hund erlaubt?") == by_words.search("Ist ein Hund erlaubt?")
    assert embedder.read == [PETS] and found(index, "pets") == [PETS]
    with pytest.warns(UserWarning, match="not in English"):
        by_words.use_meaning(embedder)
    embedder.knows_only_english = False
    assert found(index_of(GERMAN, RENT, embedder=embedder), "dog") == [GERMAN]


@pytest.mark.parametrize(
    "text", [PETS, "notice period", "Who is Zoë's fiancé, and where is he from?", "milk, eggs"]
)
def test_english_is_told(text):
    assert is_english(text)


@pytest.mark.parametrize(
    "text",
    [
        GERMAN,
        "Kündigung",
        "Was kostet die Miete?",
        "The Who 是哪个乐队？",
        "Где ключ?",
        "Où est le chat ?",
    ],
)
def test_other_languages_are_told(text):
    assert not is_english(text)


def test_all_of_a_passage_or_query_is_read_however_little_the_model_takes():
    embedder = TopicEmbedder(most_words=8)
    long = "The flat is small and it is on the third floor. " * 4 + PETS
    index = index_of(RENT, long, embedder=embedder)
    assert "".join(embedder.read) == RENT + long
    assert found(index, "um " * 30 + "dog") == [long]


def test_each_passage_is_read_once_and_later_ones_are_read_too():
    embedder = TopicEmbedder()
    index = index_of(RENT, embedder=embedder)
    index.add_text(PETS)
    assert found(index, "dog") == found(index, "hund") == [PETS]
    assert embedder.read == [RENT, PETS, "dog", "hund"]


def test_a_sentence_that_two_passages_share_is_found_once():
    filler = "The walls were painted white last year."
    assert len(found(index_of(f"{filler} {PETS}", f"{PETS} {filler}"), "dog")) == 1
    assert len(found(index_of(f"{PETS} {filler}", f"{filler} {PETS}"), "dog")) == 2


def test_what_was_skimmed_is_found_with_its_place(tmp_path):
    write_pdf(tmp_path / "lease.pdf", text_at(72, 700, KEYS), text_at(72, 700, PETS))
    for number, text in enumerate([*[KEYS] * 11, RENT]):
        segments = [{"start": 65, "end": 70, "text": text, "speaker": "Anna"}]
        (tmp_path / f"{number}.json").write_text(json.dumps({"segments": segments}))
    index = SearchIndex([tmp_path])
    index.use_meaning(TopicEmbedder())
    assert [(each.text, each.page) for each in index.search("dog")] == [(PETS, 2)]
    assert [(each.text, each.start) for each in index.search("cost")] == [(RENT, 65)]
