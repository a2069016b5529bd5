import asyncio
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import toys
from support.toys import Recorder

from streamers import (
    DEFAULT_CHUNK_TOKENS,
    CoalescingStreamer,
    GenerationListener,
    TextIteratorStreamer,
)

BYTES = toys.byte_level()


def producing(error=None):
    streamer = TextIteratorStreamer(BYTES, skip_prompt=True, timeout=30)

    def produce():
        for text in ("Q", "a ", "<s>", "b"):
            streamer.put(BYTES.encode(text).ids)
        if error:
            streamer.fail(error)
        streamer.end()

    threading.Timer(0.05, produce).start()
    return streamer


async def gather(streamer):
    return [text async for text in streamer]


def test_it_is_read_with_for_or_async_for():
    streamer = producing()
    assert (list(streamer), list(streamer)) == (["a ", "b"], [])
    assert asyncio.run(gather(producing())) == ["a ", "b"]


def test_a_producers_error_follows_its_text():
    streamer = producing(KeyError("lost"))
    assert [next(streamer), next(streamer)] == ["a ", "b"]
    with pytest.raises(KeyError, match="lost"):
        next(streamer)
    with pytest.raises(KeyError, match="lost"):
        asyncio.run(gather(producing(KeyError("lost"))))


def test_closing_stops_the_producer():
    streamer = TextIteratorStreamer(BYTES, stop=["x"])
    streamer.close()
    streamer.put([70])
    streamer.put([71])
    assert streamer.stopped
    assert list(streamer) == []


def test_waiting_too_long_raises():
    with pytest.raises(TimeoutError):
        next(TextIteratorStreamer(BYTES, timeout=0.01))
    with pytest.raises(TimeoutError):
        asyncio.run(gather(TextIteratorStreamer(BYTES, timeout=0.01)))


def strict(ids, skip_special):
    assert skip_special
    return bytes(ids).decode()


def coalesced(ids, decode=strict, *size):
    heard, streamer = Recorder(), CoalescingStreamer(10_000, decode, *size)
    for token_id in ids:
        streamer.accept(token_id)
        streamer.maybe_emit(heard)
    streamer.maybe_emit(heard, force=True)
    return heard.of("text")


def test_coalescing_gathers_twenty_tokens():
    assert DEFAULT_CHUNK_TOKENS == CoalescingStreamer.DEFAULT_CHUNK_TOKENS == 20
    assert coalesced(b"a" * 45) == ["a" * 20, "a" * 20, "a" * 5]


@given(st.text(st.characters(codec="utf-8")), st.binary(max_size=3), st.integers(0, 6))
def test_coalescing_loses_no_valid_text(text, junk, size):
    data = text.encode() + junk + text.encode()
    assert "".join(coalesced(data, strict, size)) == data.decode(errors="replace")


def test_coalescing_is_not_stalled_by_bad_bytes_and_keeps_spaces():
    assert len(coalesced(b"\xff" * 500)) > 5
    assert "".join(coalesced(b"a b c", lambda ids, _: bytes(ids).decode().lstrip(), 1)) == "a b c"


def test_coalescing_limits():
    with pytest.raises(ValueError):
        CoalescingStreamer(0, strict)
    heard, streamer = Recorder(), CoalescingStreamer(1, strict)
    streamer.accept(97)
    with pytest.raises(OverflowError):
        streamer.accept(98)
    streamer.maybe_emit(None, force=True)
    streamer.maybe_emit(heard, force=True)
    assert heard.of("text") == ["a"]


def test_composed_listeners_each_hear_once_even_if_one_raises():
    class Broken(GenerationListener):
        def on_text(self, chunk):
            raise OSError("full")

    heard = Recorder()
    assert GenerationListener.compose(None, heard) is heard
    composed = GenerationListener.compose(Broken(), heard, None, heard)
    composed.on_input_tokens(3)
    composed.on_partial("a")
    with pytest.raises(OSError, match="full"):
        composed.on_text("b")
    assert heard.events == [("on_input_tokens", 3), ("on_partial", "a"), ("on_text", "b")]
