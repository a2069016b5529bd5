"""The default embedding model, against the figures that sentence-transformers gives."""

import pytest

from streamers import Embedder
from streamers.documents.search import SearchIndex

LEASE = [
    "Animals may not live on the premises without the landlord's written consent, except for "
    "guide animals and small fish.",
    "The tenant pays 1,250 pounds on the first day of each month, by standing order to the "
    "account of the agent.",
    "Either side may end this agreement by giving three months' notice in writing, which starts "
    "on the first of a month.",
]


@pytest.fixture(scope="module")
def embedder():
    with Embedder() as loaded:
        yield loaded


def test_vectors_are_those_of_sentence_transformers(embedder):
    vector = embedder.embed("Crème BRÛLÉE 好吃 🍮 [SEP] 안녕")
    assert vector.shape == (384,)
    assert vector[:4] == pytest.approx([-0.0363, 0.0005, 0.0288, -0.0195], abs=0.001)


def test_passages_are_found_that_share_no_word_with_the_question(embedder):
    index = SearchIndex()
    index.add_text("\n\n".join(LEASE))
    questions = ["Can I keep a dog?", "How much is the rent?", "How do I cancel the contract?"]
    assert [index.search(question) for question in questions] == [[], [], []]
    index.use_meaning(embedder)
    assert [index.search(question)[0].text for question in questions] == LEASE
    assert index.search("Why do volcanoes erupt?") == []
