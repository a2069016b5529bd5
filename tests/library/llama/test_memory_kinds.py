"""Sharing, the disk cache, drafts and giving way change no logit beyond rounding."""

import random
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.ggufs import KINDS, logits_alone, write_gguf
from support.running import events, run

from streamers.backends.llama import Generator, native, pool
from streamers.backends.llama.scheduler import Scheduler

ROUNDING = 0.05  # of logits that spread by about 1


def text(length, seed):
    return "".join(random.Random(seed).choices("abcdefghij", k=length))


@pytest.fixture(params=KINDS)
def model(request, cache, tmp_path):
    return write_gguf(tmp_path / f"{request.param}.gguf", request.param)


@pytest.fixture
def check(model, monkeypatch):
    """Records the logits of every choice. Calling it compares them with those made alone."""
    seen, choose = {}, Scheduler._choose

    def recording(self, context, answer, row):
        seen.setdefault(answer, []).append(np.array(context.logits(row)))
        return choose(self, context, answer, row)

    def compare():
        assert seen
        for answer, rows in seen.items():
            alone = logits_alone(model, answer.tokens[:-1], first=answer.prompt_length - 1)
            assert np.abs(np.array(rows) - alone).max() < ROUNDING

    monkeypatch.setattr(Scheduler, "_choose", recording)
    return compare


def ask_all(generator, prompts, lengths):
    def ask(prompt, length):
        return generator.generate(prompt, raw=True, max_tokens=length, temperature=0)

    with ThreadPoolExecutor(8) as threads:
        return list(threads.map(ask, prompts, lengths))


def test_the_toys_would_show_a_wrong_prefix(model):
    right, wrong = (logits_alone(model, [*start, *range(50, 70)]) for start in ([9] * 9, [8] * 9))
    assert np.abs(right[-1] - wrong[-1]).max() > 3 * ROUNDING


def test_concurrent_answers_share_a_prefix(model, check):
    prompts = [text(93, 0) + f"{n % 10}" + text(3 + n % 7 * 9, n) for n in range(24)]
    with Generator(model, cache=False, ctx_size=1024, threads=1) as generator:
        results = ask_all(generator, prompts, [5 + n % 5 * 20 for n in range(24)])
    check()
    assert sum(result.cached_input_tokens >= 90 for result in results) >= 22


def test_answers_give_way_and_the_context_grows(model, check, monkeypatch):
    monkeypatch.setattr(pool, "_EXPECTED_TOKENS", 1)
    prompts = [text(40, 0) + text(20, n) for n in range(1, 7)]
    with Generator(model, cache=False, ctx_size=512, threads=1) as generator:
        assert [r.generated_tokens for r in ask_all(generator, prompts, [150] * 6)] == [150] * 6
    check()


def test_the_disk_cache_a_follow_up_and_drafts(model, check):
    with Generator(model, threads=1) as generator:
        ask_all(generator, [text(500, 0) + "one"], [3])
    with Generator(model, threads=1) as generator:
        prompt = text(500, 0) + "two"
        (first,) = ask_all(generator, [prompt], [80])
        (second,) = ask_all(generator, [prompt + first.answer + "more"], [3])
    check()
    assert first.cached_input_tokens >= 370 and second.cached_input_tokens >= 500


def test_conversations_take_turns_in_a_context_that_grows(model, check):
    histories = [text(100, seed) for seed in range(3)]
    with Generator(model, cache=False, threads=1) as generator:
        for turn in range(3):
            for index, history in enumerate(histories):
                (result,) = ask_all(generator, [history + "And?"], [10])
                assert turn == 0 or result.cached_input_tokens == len(history)  # with a BOS
                histories[index] += "And?" + result.answer
    check()


def test_a_long_conversation_keeps_to_a_small_context(model, check):
    """It has only two recurrent states or sliding windows, if its memory can get more later."""
    messages = []
    with Generator(model, cache=False, threads=1) as generator:
        for turn in range(4):
            messages.append({"role": "user", "content": text(300, turn)})
            result = generator.generate(messages, max_tokens=20, temperature=0, continues=True)
            messages.append({"role": "assistant", "content": result.answer})
            assert result.cached_input_tokens >= 330 * turn
        sequences = generator._engine._scheduler._pool.context.sequences
        assert sequences == (20 if model.stem in ("full", "compressed") else 2)
    check()


def test_sliding_layers_keep_only_their_windows(cache, tmp_path, caplog):
    caplog.set_level("DEBUG", "streamers")
    with Generator(write_gguf(tmp_path / "toy.gguf", "sliding"), threads=1) as generator:
        ask_all(generator, [text(2000, 0)], [3])
    assert re.findall(r"SWA KV cache, size = (\d+) cells", caplog.text) == ["2048", "512"]


@pytest.mark.parametrize("model", ["sliding"], indirect=True)
def test_answers_that_share_more_than_a_window_get_more_room(model, check):
    """The shared cells can't be reused, so the window's cache fills while the rest has room."""
    with Generator(model, cache=False, threads=1) as generator:
        ask_all(generator, [text(1500, 0)], [3])
        prompts = [text(1480, 0) + text(300, seed) for seed in (1, 2)]
        assert [each.generated_tokens for each in ask_all(generator, prompts, [9, 9])] == [9, 9]
    check()


@pytest.mark.parametrize("model", ["full", "sliding", "hybrid", "recurrent"], indirect=True)
def test_each_line_reads_the_common_prefix_once(model):
    flags = ("-m", model, "--each-line", "-n", 4, "--parallel", 4, "-f", "jsonl", "--no-cache")
    lines = "".join(f"{text(n + 5, n)}\n" for n in range(12))
    ends = events(run("generate", *flags, text(200, 99), stdin=lines).out, "end")
    assert sorted(end["cached_input_tokens"] >= 200 for end in ends) == [False] + [True] * 11


def test_suppressed_tokens_are_never_chosen(cache, tmp_path):
    with Generator(write_gguf(tmp_path / "toy.gguf", allowed=b"xy")) as generator:
        for temperature in (0, 2):
            answer = generator.generate("Hi", max_tokens=60, temperature=temperature).answer
            assert len(answer) == 60 and answer.strip("xy") == ""


@pytest.mark.parametrize("model", ["hybrid", "indexed", "compressed"], indirect=True)
def test_a_memory_that_refuses_to_be_cut_loses_only_the_sharing(model, check, monkeypatch):
    """These are passed off as plain attention, as a kind that llama.cpp adds later might be."""
    load = native.LlamaModel.__init__

    def load_as_plain(self, *arguments, **keywords):
        load(self, *arguments, **keywords)
        self.rewinds = True

    monkeypatch.setattr(native.LlamaModel, "__init__", load_as_plain)
    with Generator(model, threads=1) as generator:
        for ending in ("one", "two"):
            (result,) = ask_all(generator, [text(300, 0) + ending], [60])
            assert (result.cached_input_tokens, result.generated_tokens) == (0, 60)
    check()
