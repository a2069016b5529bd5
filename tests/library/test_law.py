"""However the ids are grouped, the pieces join to the tokenizer's one-shot decode."""

import re
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import toys
from support.checkpoints import MIXED, write_llama
from support.running import CHAT

from streamers import StreamingDecoder
from streamers.backends.models import locate
from streamers.backends.models.tokenizer_files import load_tokenizer, load_vocabulary
from streamers.decoding import vocabulary

REAL = [CHAT, "tiny", "google-t5/t5-small", "google-bert/bert-base-uncased"]


@cache
def tokenizer_named(name):
    return toys.KINDS[name]() if name in toys.KINDS else load_tokenizer(locate.tokenizer_file(name))


@st.composite
def groups_of_ids(draw, size, characters):
    """Ids from anywhere, from either end (specials, bytes), and as whole characters' bytes."""
    one = (
        st.integers(0, size - 1)
        | st.integers(0, min(15, size - 1))
        | st.integers(max(0, size - 4), size - 1)
    )
    runs = st.lists(one, max_size=3) | st.sampled_from(characters or [[]])
    ids = [each for run in draw(st.lists(runs, max_size=20)) for each in run]
    cuts = sorted(draw(st.lists(st.integers(0, len(ids)), max_size=8)))
    return [ids[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def byte_runs(tokenizer):
    if tokenizer.token_to_id("<0x00>") is None:
        return [tokenizer.encode(text, add_special_tokens=False).ids for text in "é語🦊"]
    return [[tokenizer.token_to_id(toys.BYTE_TOKENS[b]) for b in c.encode()] for c in "é語🦊▁ \n"]


def has_invalid_byte_run(tokenizer, ids, skip):
    tokens = [tokenizer.id_to_token(each) for each in ids]
    spelled = "".join(token for token in tokens if not (skip and token in ("<s>", "</s>")))
    runs = [
        bytes.fromhex(re.sub("[<>]|0x", "", run)) for run in re.findall(r"(?:<0x..>)+", spelled)
    ]
    return any(run.decode(errors="ignore").encode() != run for run in runs)


def streamed(tokenizer, groups, skip):
    decoder = StreamingDecoder(tokenizer, skip)
    pieces = [decoder.add_token(g[0]) if len(g) == 1 else decoder.add_tokens(g) for g in groups]
    assert "" not in pieces
    assert decoder.pending_bytes <= 3
    return "".join(filter(None, pieces)) + decoder.flush()


@pytest.mark.parametrize("name", [*toys.KINDS, *REAL])
@settings(max_examples=150)
@given(data=st.data(), skip=st.booleans(), chunk=st.sampled_from(["token", "word", "line", 3]))
def test_pieces_join_to_the_decode(name, data, skip, chunk):
    tokenizer = tokenizer_named(name)
    groups = data.draw(groups_of_ids(tokenizer.get_vocab_size(), byte_runs(tokenizer)))
    ids = [each for group in groups for each in group]
    text = streamed(tokenizer, groups, skip)
    if has_invalid_byte_run(tokenizer, ids, skip):  # released characters stay
        assert text == streamed(tokenizer, [ids], skip)
        assert "\ufffd" in text
    else:
        assert text == tokenizer.decode(ids, skip_special_tokens=skip)
    chunks = toys.chunks(tokenizer, groups, skip_special_tokens=skip, chunk=chunk)
    assert "".join(chunks) == text
    assert "" not in chunks


@pytest.mark.parametrize("name", ["byte level", "wordpiece", "suffix", *REAL])
@pytest.mark.parametrize("skip", [False, True])
def test_arrays_and_the_light_loader_agree(name, skip, tmp_path):
    tokenizer = tokenizer_named(name)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    ids = np.random.default_rng(0).integers(0, tokenizer.get_vocab_size(), 5000).astype(np.uint16)
    expected = tokenizer.decode(ids.tolist(), skip_special_tokens=skip)
    groups = np.split(ids, [3, 1000, 1001, 3000])
    for each in (tokenizer, load_vocabulary(tmp_path / "tokenizer.json")):
        assert streamed(each, groups, skip) == expected
        assert "".join(toys.chunks(each, groups, skip_special_tokens=skip)) == expected


@given(data=st.data(), skip=st.booleans())
def test_a_gguf_vocabulary_decodes_as_its_checkpoint(gguf, smol, data, skip):
    groups = data.draw(groups_of_ids(smol.get_vocab_size(), byte_runs(smol)))
    ids = [each for group in groups for each in group]
    assert streamed(vocabulary_of_file(gguf), groups, skip) == smol.decode(
        ids, skip_special_tokens=skip
    )


vocabulary_of_file = cache(load_vocabulary)


def test_every_gguf_piece_comes_back_whole(gguf, smol):
    ours = vocabulary_of_file(gguf)
    ids = range(smol.get_vocab_size())
    assert max(len(ours.vocabulary.bytes_of(each)) for each in ids) > 64
    assert [ours.decode([i], False) for i in ids] == smol.decode_batch([[i] for i in ids], False)


def test_a_sentencepiece_gguf_loses_only_its_dummy_space(cache, tmp_path):
    tokenizer = load_vocabulary(locate.chat_model(write_llama(tmp_path / "model")))
    for text in (MIXED, "  two spaces"):
        assert streamed(tokenizer, [[each] for each in tokenizer.encode(text)], True) == text


def test_forgetting_steps_changes_nothing(monkeypatch):
    monkeypatch.setattr(vocabulary, "MAX_STEPS", 5)
    tokenizer = toys.byte_level()
    assert streamed(tokenizer, [[each] for each in tokenizer.encode(MIXED).ids], False) == MIXED


@given(st.lists(st.sampled_from([" ", "a", ".", "'", "n", "t", "s", " ,"]), max_size=20))
def test_clean_up_is_streamed_when_asked_for(parts):
    expected = "".join(parts)
    for old in (" .", " ,", " ' ", " n't", " 's"):
        expected = expected.replace(old, old.strip())
    options = {"clean_up_tokenization_spaces": True}
    assert (
        "".join(toys.chunks(tokenizer_named("byte level"), parts, decode_kwargs=options))
        == expected
    )
