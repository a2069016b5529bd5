import pytest
from support import toys

from streamers import ByteLevelStreamingDecoder, StreamersError, StreamingDecoder, UnknownTokenError


def ids_of(tokenizer, *tokens):
    return [tokenizer.token_to_id(token) for token in tokens]


def one_by_one(tokenizer, *tokens):
    decoder = StreamingDecoder(tokenizer)
    return [*map(decoder.add_token, ids_of(tokenizer, *tokens)), decoder.flush()]


def test_spaces_between_sentencepiece_words_survive():
    assert one_by_one(toys.sentencepiece(), "▁one", "▁two", "▁three") == [
        "one",
        " two",
        " three",
        "",
    ]


def test_a_real_leading_space_stays():
    assert one_by_one(toys.sentencepiece(), "▁", "▁red", "▁car") == [None, " red", " car", ""]
    assert one_by_one(toys.byte_level(), "Ġred") == [" red", ""]


def test_a_character_comes_on_the_step_that_completes_it():
    tokenizer = toys.byte_level()
    decoder = ByteLevelStreamingDecoder(tokenizer)
    steps = [(decoder.add_token(i), decoder.pending_bytes) for i in tokenizer.encode("🦊").ids]
    assert steps == [(None, 1), (None, 2), (None, 3), ("🦊", 0)]
    assert not decoder.has_pending


def test_flush_marks_half_a_character_and_reset_drops_it():
    tokenizer = toys.byte_level()
    decoder, half = ByteLevelStreamingDecoder(tokenizer), tokenizer.encode("a語").ids[:-1]
    assert (decoder.add_tokens(half), decoder.has_pending) == ("a", True)
    assert (decoder.flush(), decoder.flush()) == ("\ufffd", "")
    decoder.add_tokens(half)
    decoder.reset()
    assert decoder.add_tokens(ids_of(tokenizer, "<s>", "a")) == "<s>a"


def test_only_the_bad_fallback_bytes_are_replaced():
    steps = one_by_one(toys.sentencepiece(), "s", "<0x20>", "<0xE4>", "<0xBB>", "▁car")
    assert steps == ["s", " ", None, None, "\ufffd\ufffd car", ""]


def test_a_bad_byte_does_not_stall_the_stream():
    tokenizer = toys.byte_level()
    assert one_by_one(tokenizer, "ÿ", "a", "ä", "b") == ["\ufffd", "a", None, "\ufffdb", ""]


def test_markup_with_repeated_short_lines(smol):
    text = "<ul>\n <li>\n\n  é\n </li>\n</ul>\n" * 30
    assert "".join(toys.chunks(smol, [[each] for each in smol.encode(text).ids])) == text


@pytest.mark.parametrize("bad", [265, -1, 2**40, "abc", 1.5])
def test_an_unknown_id_names_its_value_and_position(bad):
    tokenizer = toys.byte_level()
    decoder = StreamingDecoder(tokenizer)
    with pytest.raises(UnknownTokenError, match=f"{bad!r} at position 1"):
        decoder.add_tokens([tokenizer.token_to_id("ä"), bad])
    assert not decoder.has_pending
    with pytest.raises(StreamersError, match=repr(bad)):
        decoder.add_token(bad)
    with pytest.raises(ValueError, match=f"{bad!r} at position 3"):
        toys.chunks(tokenizer, ["a", [70, bad]], prompt="b")


@pytest.mark.parametrize("token", ["a", "ÿ", "<s>"])
def test_work_does_not_grow_with_the_stream(token, monkeypatch):
    """With no newline, with only bad bytes, with only skipped specials."""
    tokenizer, steps = toys.byte_level(), []
    from streamers.decoding.chain import Chain

    step = Chain.step
    monkeypatch.setattr(Chain, "step", lambda *values: steps.append(1) or step(*values))
    chunks = toys.chunks(tokenizer, [ids_of(tokenizer, token)] * 100_000)
    assert len(steps) <= 2
    assert max(map(len, chunks), default=0) <= 33


def test_a_changed_tokenizer_is_read_again():
    tokenizer = toys.byte_level(added=["<x>"])
    assert toys.chunks(tokenizer, ["<x>"]) == ["<x>"]
    tokenizer.add_special_tokens(["<x>"])
    assert toys.chunks(tokenizer, ["<x>"]) == []


def test_a_tokenizer_with_only_a_decode_method_works():
    class Slow:
        all_special_ids = (0,)
        convert_ids_to_tokens = None

        def get_vocab(self):
            return {"<s>": 0, "_a": 1, "b": 2}

        def decode(self, ids, clean_up_tokenization_spaces):
            return "".join(["<s>", " a", "b"][each] for each in ids).strip()

    assert "".join(toys.chunks(Slow(), [[0], [1], [2], [1], [1, 2]])) == "ab a ab"
