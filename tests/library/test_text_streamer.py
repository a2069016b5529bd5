import base64

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import toys
from support.toys import Recorder, chunks

from streamers import BaseStreamer, TextStreamer

BYTES = toys.byte_level()


def feeding(tokenizer=BYTES, prompt="", **options):
    """A streamer, and a function that gives it text and returns what that released."""
    out = []
    streamer = TextStreamer(tokenizer, True, callback_function=out.append, **options)
    streamer.put(tokenizer.encode(prompt).ids)

    def feed(text):
        out.clear()
        streamer.end() if text is None else streamer.put(tokenizer.encode(text).ids)
        return "".join(out)

    return streamer, feed


def test_the_base_class_needs_only_put_and_end():
    with pytest.raises(TypeError):
        BaseStreamer()
    minimal = type("Minimal", (BaseStreamer,), {"put": print, "end": print})()
    assert (minimal.stopped, minimal.flush(), minimal.fail(OSError())) == (False, None, None)


@pytest.mark.parametrize(
    ("chunk", "expected"),
    [
        ("word", ["ab ", "c\n", "d\t", "e"]),
        ("line", ["ab c\n", "d\te"]),
        ("token", list("ab c\nd\te")),
        (3, ["ab ", "c\nd", "\te"]),
    ],
)
def test_chunking(chunk, expected):
    assert chunks(BYTES, ["ab c\nd\te"], chunk=chunk) == expected


@pytest.mark.parametrize(
    "options", [{"chunk": 0}, {"chunk": "words"}, {"stop": [""]}, {"decode_kwargs": {"x": 1}}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError):
        TextStreamer(BYTES, **options)


@pytest.mark.parametrize(
    "shape",
    [list, lambda r: [r], tuple, np.array, lambda r: np.array([r]), lambda r: [np.array(r)]],
)
def test_put_takes_one_sequence_in_any_shape(shape):
    assert chunks(BYTES, [shape(BYTES.encode("a b").ids)]) == ["a ", "b"]


@pytest.mark.parametrize("batch", [[[1], [2]], np.ones((2, 3), int)])
def test_a_batch_is_refused(batch):
    with pytest.raises(ValueError, match="batch of 2"):
        TextStreamer(BYTES).put(batch)


def test_it_prints_by_default_and_can_be_used_again(capsys):
    streamer = TextStreamer(BYTES)
    for _ in range(2):
        streamer.put(BYTES.encode("Q:").ids)
        streamer.put(BYTES.encode(" a b").ids)
        streamer.end()
    assert capsys.readouterr().out == "Q: a b\n" * 2


def test_a_skipped_prompt_is_context_and_reaches_no_callback():
    tokenizer, tokens = toys.sentencepiece(), []
    one, two = map(tokenizer.token_to_id, ["▁one", "▁two"])
    assert chunks(tokenizer, [[two]], [one], token_callback_function=tokens.append) == [" ", "two"]
    assert tokens == [[two]]


def test_a_shown_special_is_a_chunk_of_its_own_however_it_is_put():
    for puts in (["a<s>b"], ["a", "<s>", "b"]):
        assert chunks(BYTES, puts, skip_special_tokens=False) == ["a", "<s>", "b"]
        assert chunks(BYTES, puts, decode_kwargs={"skip_special_tokens": False}) == [
            "a",
            "<s>",
            "b",
        ]
        assert chunks(BYTES, puts) == ["ab"]


def test_a_subclass_hears_the_end():
    calls = []

    class Mine(TextStreamer):
        def on_finalized_text(self, text, stream_end=False):
            calls.append((text, stream_end))

    streamer = Mine(BYTES, True)
    streamer.put([])
    streamer.put(BYTES.encode("a b").ids)
    streamer.end()
    assert calls == [("a ", False), ("b", True)]


@pytest.mark.parametrize("text", ["ภาษาไทย" * 43, "ひらがなカナ" * 50, "漢𠀋。" * 100])
def test_unspaced_scripts_leave_a_character_at_a_time(text):
    _, feed = feeding()
    assert [feed(character) for character in text] == list(text)


def test_a_long_run_without_spaces_flows():
    text = base64.b64encode(bytes(range(225))).decode()
    _, feed = feeding()
    assert [feed(character) for character in text][32:] == [text[:33], *text[33:]]
    _, feed = feeding(chunk="token")
    assert [feed(character) for character in text] == list(text)


def test_code_is_not_cleaned_up():
    code = "if n != 0 : go ( a , b ) ."
    wrapped = type("Fast", (), {"backend_tokenizer": BYTES, "clean_up_tokenization_spaces": True})()
    assert "".join(chunks(wrapped, [BYTES.encode(code).ids])) == code


def test_the_start_of_a_stop_string_is_held():
    streamer, feed = feeding(stop=["END!"], chunk="token")
    assert [feed("go E"), feed("ND"), streamer.stopped] == ["go ", "", False]
    assert [feed("!x"), streamer.stopped, feed("more"), feed(None)] == ["", True, "", ""]
    assert chunks(BYTES, ["go EN"], stop="END!") == ["go ", "EN"]


def test_only_a_possible_start_is_held():
    _, feed = feeding(stop=["x" * 40], chunk="token")
    assert [feed("ab"), feed("cxx"), feed("d")] == ["ab", "c", "xxd"]


def test_a_stop_string_in_a_shown_prompt_does_not_stop(capsys):
    streamer = TextStreamer(BYTES, stop=["Q:"])
    for text in ("Q: hi", " yes Q: no"):
        streamer.put(BYTES.encode(text).ids)
    streamer.end()
    assert capsys.readouterr().out == "Q: hi yes \n"


@given(
    st.lists(st.text("ab", max_size=3)), st.lists(st.text("ab", min_size=1, max_size=4), min_size=1)
)
def test_stops_do_not_depend_on_the_split(parts, stops):
    from streamers.filters.markers import StopStrings

    text, filter = "".join(parts), StopStrings(tuple(stops))
    ends = [(text.find(s) + len(s), text.find(s)) for s in stops if s in text]
    assert (
        "".join(map(filter.feed, parts)) + filter.finish() == text[: min(ends)[1] if ends else None]
    )


def thought(tokenizer, puts, prompt="", **options):
    heard = Recorder()
    answer = "".join(chunks(tokenizer, puts, prompt, thinking=True, listener=heard, **options))
    assert answer == "".join(heard.of("text"))
    return "".join(heard.of("thinking_text")), answer, sum(heard.of("thinking_tokens"))


def test_the_prompt_can_open_the_thinking():
    puts = ["hmm", "</th", "ink>", "\n\n4"]
    assert thought(BYTES, puts, "Q<think>\n") == ("hmm", "4", len("hmm</think>"))


@pytest.mark.parametrize("kind", ["specials", "added"])
def test_markers_that_are_tokens(kind):
    tokenizer = toys.byte_level(**{kind: ["<think>", "</think>"]})
    assert thought(tokenizer, ["<think>ab</think>\n4"]) == ("ab", "4", 4)
    assert thought(tokenizer, ["4"], "<think>\n\n</think>\n\n") == ("", "4", 0)


def test_a_tag_that_the_answer_quotes_is_text():
    assert thought(BYTES, ["Use <think> tags"]) == ("", "Use <think> tags", 0)
    assert thought(BYTES, [" <thin"]) == ("", " <thin", 0)


@pytest.mark.parametrize("kind", ["specials", "added"])
def test_gpt_oss_channels(kind):
    markers = ["<|channel|>", "<|message|>", "<|end|>", "<|start|>", "<|return|>"]
    output = (
        "<|channel|>analysis<|message|>Add.<|end|>"
        "<|start|>assistant<|channel|>final<|message|>It is 4.<|return|>"
    )
    found = thought(toys.byte_level(**{kind: markers}), [output], "<|start|>assistant")
    assert found[:2] == ("Add.", "It is 4.")


def test_a_hidden_special_that_is_no_marker_here_stays_hidden():
    assert thought(toys.byte_level(["<|end|>"]), ["hi<|end|>"]) == ("", "hi", 0)


def test_stops_apply_to_the_answer_only_and_the_last_flush_passes_every_filter():
    assert thought(BYTES, ["<think>a STOP</think>b STOP c"], stop=["STOP"])[:2] == ("a STOP", "b ")
    assert thought(BYTES, ["<think>a</thi"], stop=["x" * 40])[:2] == ("a</thi", "")


def test_options_in_the_place_of_skip_prompt_are_refused(smol):
    with pytest.raises(TypeError, match="as keywords"):
        TextStreamer(smol, {"skip_prompt": False})
