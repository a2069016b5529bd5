"""`Embedder`, on toys."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from support.embedding import POSITIONS, WIDTH, bert_states, write_bert
from support.ggufs import TOYS, write_gguf

from streamers import Embedder, Interrupt, Interrupted, StreamersError, TextTooLongError

TEXTS = ["a cat sat.", "Crème BRÛLÉE", "猫 한 🍕", "[SEP] or [sep]", "", "half \ud83d", "z" * 62]


@pytest.fixture
def embedder(cache, tmp_path):
    with Embedder(write_bert(tmp_path / "bert"), threads=1) as loaded:
        yield loaded


def pooling_toy(path, pooling):
    toy = TOYS["full"]
    return write_gguf(path, replace(toy, settings=toy.settings | {"pooling_type": pooling}))


@pytest.mark.parametrize("pooling", ["mean_tokens", "cls_token"])
def test_vectors_are_the_checkpoints_own(cache, tmp_path, pooling):
    folder = write_bert(tmp_path / "bert", pooling)
    vectors = Embedder(folder, threads=1).embed(TEXTS)
    assert vectors.shape == (len(TEXTS), WIDTH) and vectors.dtype == np.float32
    for text, vector in zip(TEXTS, vectors, strict=True):
        states = bert_states(folder, text.encode(errors="replace").decode())
        pooled = states.mean(0) if pooling == "mean_tokens" else states[0]
        assert vector == pytest.approx(pooled / np.linalg.norm(pooled), abs=0.005), text


def test_a_vector_does_not_depend_on_other_texts_or_threads(embedder):
    texts = [*TEXTS, *("ab"[count % 2] * (count % 5) for count in range(70))]
    with ThreadPoolExecutor(4) as threads:
        alone = np.array(list(threads.map(embedder.embed, texts)))
    assert embedder.embed(iter(texts)) == pytest.approx(alone, abs=0.002)
    assert embedder.embed([]).shape == (0, WIDTH)


def test_a_text_that_is_too_long_is_an_error_that_names_it(embedder):
    assert embedder.max_tokens == POSITIONS and embedder.fits("z" * 62)
    with pytest.raises(TextTooLongError, match="text 1 has 65 tokens, and the model takes 64"):
        embedder.embed(["a", "z" * 63])
    with pytest.raises(TextTooLongError, match="10,000,000 characters"):
        embedder.embed("z " * 5_000_000)
    with pytest.raises(TypeError, match="text 0 must be a str, not bytes"):
        embedder.embed([b"a"])


def test_work_stops_on_an_interrupt_and_after_closing(embedder):
    interrupt = Interrupt()
    interrupt.request()
    with pytest.raises(Interrupted):
        embedder.embed_tokens(embedder.tokenize(["a"]), interrupt)
    embedder.close()
    with pytest.raises(ValueError, match="closed"):
        embedder.embed("a")


@pytest.mark.parametrize("pooling", [1, 3], ids=["mean", "last"])
def test_a_model_that_reads_left_to_right_reads_all_of_a_long_text(cache, tmp_path, pooling):
    embedder = Embedder(pooling_toy(tmp_path / "toy.gguf", pooling), threads=1)
    texts = ["one", "a" * 300 + "x" * 500, "two", "three", "b" * 300 + "x" * 500]
    vectors = embedder.embed(texts)
    assert vectors == pytest.approx(np.array([embedder.embed(text) for text in texts]), abs=0.002)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert abs(vectors[1] - vectors[4]).max() > 0.01


def test_a_chat_model_and_a_reranker_are_refused(toy, tmp_path):
    for path in (toy, pooling_toy(tmp_path / "reranker.gguf", 4)):
        with pytest.raises(StreamersError, match="is not an embedding model"):
            Embedder(path)
