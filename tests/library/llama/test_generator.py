"""The library's `Generator`, on a real model where the words matter and on a toy elsewhere."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jsonschema
import pytest
from support.ggufs import write_gguf
from support.toys import Recorder

from streamers import (
    BaseStreamer,
    GenerationListener,
    PromptTooLongError,
    StreamersError,
    TextStreamer,
)
from streamers.backends.llama import Generator, native

FRANCE = "What is the capital of France?"
COUNT = {"prompt": "1, 2, 3, 4, 5,", "raw": True, "temperature": 0}
NUMBERS = ",".join(map(str, range(70)))
PASSAGE = (
    "The harbour master keeps a ledger of every boat that leaves before dawn, and each entry "
    "names the skipper, the tide, the wind and the number of empty crates on deck."
)


@pytest.fixture(scope="module")
def generator(gguf):
    with Generator(gguf, cache=False, threads=1) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def toy_generator(tmp_path_factory):
    model = write_gguf(tmp_path_factory.mktemp("toy") / "toy.gguf")
    with Generator(model, cache=False, threads=1) as loaded:
        yield loaded


@pytest.fixture
def batches(monkeypatch):
    """The runs of every batch that is computed."""
    seen, decode = [], native.Context.decode
    monkeypatch.setattr(
        native.Context, "decode", lambda self, runs: seen.append(runs) or decode(self, runs)
    )
    return seen


def test_an_answer_with_its_events_and_counts(generator):
    own, calls, texts = Recorder(), Recorder(), []
    streamer = TextStreamer(generator.tokenizer, True, callback_function=texts.append, listener=own)
    result = generator.generate(FRANCE, streamer, calls, temperature=0)
    assert "Paris" in result.answer and result.finish_reason == "stop"
    assert result.text == result.answer
    assert (
        result.answer
        == "".join(texts)
        == "".join(calls.of("text"))
        == generator.tokenizer.decode(result.tokens)
    )
    assert own.events == calls.events and streamer.listener is own
    assert [event[0] for event in calls.events[:2]] == ["on_input_tokens", "on_cached_input_tokens"]
    assert result.cached_input_tokens + sum(calls.of("read_tokens")) == result.input_tokens
    assert sum(calls.of("generated_tokens")) == result.generated_tokens == len(result.tokens)


def test_counts_come_from_ids_and_thinking_is_a_part_of_them(generator):
    result = generator.generate("🦊🦊🦊🦊🦊🦊", raw=True, temperature=0, max_tokens=12)
    assert (result.generated_tokens, result.finish_reason) == (12, "length")
    assert len(result.answer) < 12
    result = generator.generate("<think>\nFirst, we", raw=True, max_tokens=0)
    assert (result.tokens, result.finish_reason) == ((), "length")
    result = generator.generate("Q: Why?\nA: <think>", raw=True, temperature=0, max_tokens=3)
    assert (result.answer, result.thinking_tokens) == ("", 3)


def test_a_two_method_streamer_gets_the_ids_and_can_stop(generator):
    class Mine(BaseStreamer):
        def __init__(self):
            self.calls = []

        def put(self, value):
            self.calls.append(value)
            self.stopped = len(self.calls) == 4

        def end(self):
            self.calls.append("end")

    mine = Mine()
    result = generator.generate(streamer=mine, **COUNT)
    assert mine.calls[1:] == [*([each] for each in result.tokens), "end"]
    assert result.answer == " 6,"


def test_a_shown_prompt_is_no_part_of_the_answer(generator, capsys):
    result = generator.generate(streamer=TextStreamer(generator.tokenizer), stop=", 8", **COUNT)
    assert (result.answer, result.finish_reason) == (" 6, 7", "stop")
    assert capsys.readouterr().out == "1, 2, 3, 4, 5, 6, 7\n"


def test_a_failure_reaches_the_streamer_and_the_reader(generator):
    with pytest.raises(PromptTooLongError, match=r"\d+ tokens.*8192"):
        list(generator.stream("word " * 9000))
    with pytest.raises(TypeError):
        list(generator.stream("Hi", no_such_option=1))
    with pytest.raises(ValueError, match="top_p"):
        generator.generate("Hi", top_p=2)


@pytest.mark.parametrize("closed", [True, False], ids=["closed", "dropped"])
def test_a_stream_that_is_left_is_cancelled(toy_generator, batches, closed):
    stream = toy_generator.stream(**COUNT, draft=False)  # a toy never ends by itself
    assert next(stream)
    if closed:
        stream.close()
        assert list(stream) == []
    else:
        del stream
    toy_generator.generate(FRANCE, max_tokens=30, temperature=0)
    assert max(len(runs) for runs in batches) == 1


def test_a_stream_is_read_with_async_for_and_leaves_the_loop_free(generator):
    release = threading.Event()

    class WaitsForTheLoop(GenerationListener):
        def on_input_tokens(self, count):
            assert release.wait(60)

    async def read(prompt, **options):
        asyncio.get_running_loop().call_soon(release.set)
        return [text async for text in generator.stream(prompt, WaitsForTheLoop(), **options)]

    assert asyncio.run(read(**COUNT, max_tokens=6)) == list(generator.stream(**COUNT, max_tokens=6))
    with pytest.raises(PromptTooLongError):
        asyncio.run(read("word " * 9000))


def test_two_conversations_that_take_turns_both_stay_cached(generator):
    conversations = [
        [{"role": "user", "content": f"{opening} {PASSAGE}"}] for opening in ("Shorten:", "Read:")
    ]
    for messages in conversations:
        answer = generator.generate(messages, max_tokens=3, temperature=0).answer
        messages += [{"role": "assistant", "content": answer}, {"role": "user", "content": "Go on"}]
    for messages in conversations:
        result = generator.generate(messages, max_tokens=1)
        assert result.input_tokens - result.cached_input_tokens < 16


def test_concurrent_calls_share_batches_and_read_their_prefix_once(generator, batches):
    countries = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Germany": "Berlin"}
    system = "You answer questions about geography in one short sentence. " * 6

    def ask(country):
        heard = Recorder()
        result = generator.generate(
            f"What is the capital of {country}?", None, heard, system=system, temperature=0
        )
        assert "".join(heard.of("text")) == result.answer
        return result

    results = list(ThreadPoolExecutor(4).map(ask, countries))
    assert all(
        city in result.answer for city, result in zip(countries.values(), results, strict=True)
    )
    assert max(map(len, batches)) >= 3
    assert sum(result.cached_input_tokens > 60 for result in results) == 3


def test_one_listener_fails_alone_and_a_slow_one_stalls_no_other(toy_generator):
    stalled, release = threading.Event(), threading.Event()

    class Slow(GenerationListener):
        def on_text(self, chunk):
            stalled.set()
            assert release.wait(60)
            raise KeyError("mine")

    with ThreadPoolExecutor() as pool:
        slow = pool.submit(toy_generator.generate, listener=Slow(), max_tokens=400, **COUNT)
        assert stalled.wait(60)
        assert len(toy_generator.generate(FRANCE, max_tokens=400).answer) == 400
        release.set()
        assert isinstance(slow.exception(), KeyError)


def test_a_request_gives_way_in_a_full_pool_and_is_read_again(toy, batches, monkeypatch):
    """Its grammar must go on from where it was, and not from the start."""
    monkeypatch.setattr("streamers.backends.llama.pool._EXPECTED_TOKENS", 1)
    prompts = [f"{name}: " for name in "ABCD"]
    with Generator(toy, ctx_size=256, cache=False, threads=1) as small:
        count = partial(small.generate, raw=True, grammar=f'root ::= "{NUMBERS}"', draft=False)
        with ThreadPoolExecutor(4) as threads:
            results = list(threads.map(count, prompts))
        wholes = [small.encode_prompt(prompt + NUMBERS, raw=True) for prompt in prompts]
    assert [result.answer for result in results] == [NUMBERS] * 4
    assert [result.generated_tokens for result in results] == [len(NUMBERS) + 1] * 4
    again = [run for runs in batches for run in runs if len(run.tokens) > 40]
    assert again
    for run in again:
        assert run.tokens in [whole[run.position :][: len(run.tokens)] for whole in wholes]


def test_the_context_grows_for_a_longer_prompt_and_a_closed_generator_says_so(toy):
    with Generator(toy, parallel=1, cache=False, threads=1) as single:
        single.generate("Hi", max_tokens=1)
        assert single.generate("word" * 100, max_tokens=1).input_tokens > 300
    with pytest.raises(StreamersError, match="closed"):
        single.generate("Hi")


def test_drafts_copy_a_passage_in_fewer_batches(generator, batches):
    copying = {
        "prompt": f"{PASSAGE}\n{PASSAGE}\nThe harbour",
        "raw": True,
        "temperature": 0,
        "max_tokens": 30,
    }
    drafted = generator.generate(**copying)
    assert len(batches) < 15
    assert drafted.answer == generator.generate(**copying, draft=False).answer


def test_drafts_keep_the_distribution(tmp_path, batches):
    """With one seed the sampler draws the same numbers, so it picks the same tokens."""

    def tokens(seed, draft):
        return generator.generate("ab", raw=True, max_tokens=40, seed=seed, draft=draft).tokens

    two_letters = write_gguf(tmp_path / "toy.gguf", allowed=b"ab")  # so that it repeats itself
    with Generator(two_letters, cache=False, threads=1) as generator:
        same = [tokens(seed, draft=True) == tokens(seed, draft=False) for seed in range(6)]
    assert same.count(True) >= 4  # a batch's shape moves the logits a little
    assert any(run.outputs > 1 for runs in batches for run in runs)


@pytest.mark.parametrize("seed", range(3))
def test_constrained_output_validates(generator, seed):
    schema = {
        "type": "object",
        "properties": {
            "name": {"type": "string", "maxLength": 12},
            "age": {"type": "integer", "minimum": 200, "maximum": 205},
            "tags": {
                "type": "array",
                "items": {"enum": ["a\nb", "é"]},
                "minItems": 1,
                "maxItems": 2,
            },
        },
        "required": ["name", "age", "tags"],
        "additionalProperties": False,
    }
    result = generator.generate("Invent a person.", json_schema=schema, seed=seed, temperature=1.5)
    jsonschema.validate(json.loads(result.answer), schema)
    assert result.finish_reason == "stop"


def test_an_exclusive_answer_shares_no_batch_and_repeats_exactly(toy_generator, batches):
    seeded = {"raw": True, "seed": 3, "max_tokens": 40, "logprobs": 0, "exclusive": True}
    alone = toy_generator.generate("abc", **seeded)
    other = toy_generator.stream("x" * 50, raw=True, max_tokens=1000, draft=False)
    next(other)  # it is under way, and has far to go
    beside = toy_generator.generate("abc", **seeded)
    other.close()
    assert beside.logprobs == alone.logprobs
    assert max(len(runs) for runs in batches) == 1


@pytest.mark.parametrize(
    "penalty", [{"repeat_penalty": 50}, {"frequency_penalty": 2}, {"presence_penalty": 2}]
)
def test_a_penalty_makes_for_more_different_tokens(toy_generator, penalty):
    ask = partial(toy_generator.generate, "abc", raw=True, temperature=0, max_tokens=50)
    assert len(set(ask(**penalty).tokens)) > len(set(ask().tokens))


@pytest.mark.parametrize("cut", [{"top_k": 1}, {"top_p": 0.001}, {"min_p": 1}])
def test_each_way_to_cut_the_choices_can_leave_only_the_likeliest(toy_generator, cut):
    ask = partial(toy_generator.generate, "abc", raw=True, max_tokens=20, draft=False, seed=1)
    uncut = {"top_k": 0, "top_p": 1, "min_p": 0, "temperature": 2}
    assert ask(**uncut | cut).tokens == ask(temperature=0).tokens != ask(**uncut).tokens
