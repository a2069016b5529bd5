"""The disk cache of prompts. Each `Generator` starts with nothing in memory, as a new run does."""

import resource
import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.ggufs import write_gguf
from support.running import events, run

from streamers.backends.llama import Generator, native, prefix_cache

DOCUMENT = "The gate code is 4172. " + "The boats left early and came back late. " * 30
PROMPT = DOCUMENT[:400]


def ask_command(model, *arguments, document=PROMPT, **options):
    flags = ("-m", model, "-f", "jsonl", "--temp", 0, "-n", 14)
    done = run("generate", *flags, *arguments, stdin=document, **options)
    assert done.err == ""
    return events(done.out)[-1]


def ask(model, prompt=PROMPT, **options):
    with Generator(model, threads=1) as generator:
        return generator.generate(prompt, temperature=0, max_tokens=14, **options)


def entries(cache):
    return sorted(cache.glob("prompts/v1/*"))


def test_a_second_process_restores_the_document(cache, gguf):
    first = ask_command(gguf, "-n", 1, "When did the boats leave?", document=DOCUMENT)
    assert first["cached_input_tokens"] == 0
    second = ask_command(gguf, "What is the gate code?", document=DOCUMENT)
    assert 5 < second["input_tokens"] - second["cached_input_tokens"] < 20
    assert "4172" in second["answer"]
    (entry,) = entries(cache)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (entry, *entry.parents[:2])]
    assert modes == [0o600, 0o700, 0o700]
    run("models", "remove", "prompts")
    assert entries(cache) == []


def test_short_prompts_are_not_stored(cache, toy):
    ask(toy, "Short")
    assert entries(cache) == []


@pytest.mark.parametrize("option", [{"seed": 1}, {"scope": "mine"}])
def test_seeds_and_scopes_leave_the_disk_alone(cache, toy, option):
    ask(toy, **option)
    ask(toy, continues=True, **option)
    assert entries(cache) == []
    ask(toy)
    assert ask(toy, **option).cached_input_tokens == 0 < ask(toy).cached_input_tokens


def test_so_does_no_cache(cache, toy):
    ask_command(toy, "--no-cache")
    assert entries(cache) == []
    ask(toy)
    assert ask_command(toy, "--no-cache")["cached_input_tokens"] == 0
    assert ask_command(toy)["cached_input_tokens"] > 0


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-9], lambda data: data[:5], lambda data: data[:-9] + b"123456789"],
)
def test_a_damaged_entry_costs_only_time(cache, toy, damage):
    first = ask(toy)
    (entry,) = entries(cache)
    entry.write_bytes(damage(entry.read_bytes()))
    second = ask(toy)
    assert (second.cached_input_tokens, second.answer) == (0, first.answer)
    assert ask(toy).cached_input_tokens > 0


def test_a_slow_disk_stalls_no_other_request(cache, toy, monkeypatch):
    ask(toy)
    reading, release = threading.Event(), threading.Event()
    checksum = prefix_cache.PrefixCache._name_for

    def slow_checksum(self, contents):
        reading.set()
        assert release.wait(60)
        return checksum(self, contents)

    monkeypatch.setattr(prefix_cache.PrefixCache, "_name_for", slow_checksum)
    with Generator(toy, threads=1) as generator, ThreadPoolExecutor() as threads:
        restoring = threads.submit(generator.generate, PROMPT, max_tokens=1)
        assert reading.wait(60)
        assert generator.generate("Hi", max_tokens=9).generated_tokens == 9
        assert not restoring.done()
        release.set()
        assert restoring.result(60).cached_input_tokens > len(PROMPT)


def test_an_entry_is_loaded_into_a_context_that_is_full_of_what_is_kept(cache, toy):
    ask(toy)
    with Generator(toy, ctx_size=768, threads=1) as generator:
        for letter in "abc":
            generator.generate(letter * 200, max_tokens=1)
        assert generator.generate(PROMPT, max_tokens=1).cached_input_tokens > len(PROMPT)


@pytest.mark.parametrize(("kind", "states_each"), [("full", 1), ("hybrid", 2)])
def test_only_the_last_turn_of_each_conversation_is_stored(cache, tmp_path, kind, states_each):
    """A state that can't be cut back is stored from before the answer too."""
    model = write_gguf(tmp_path / "toy.gguf", kind)
    conversations = [[{"role": "user", "content": letter * 50}] for letter in "ab"]
    with Generator(model, threads=1) as generator:
        for messages in conversations * 3:
            answer = generator.generate(messages, max_tokens=9, continues=True).answer
            messages.append({"role": "assistant", "content": answer})
            messages.append({"role": "user", "content": "Go on"})
        assert entries(cache) == []
    assert len(entries(cache)) == states_each * len(conversations)
    for messages in conversations:
        result = ask(model, messages, continues=True)
        assert result.input_tokens - result.cached_input_tokens < 40


def test_another_model_file_does_not_match(cache, toy, tmp_path):
    ask(toy)
    assert ask(shutil.copy(toy, tmp_path / "other.gguf")).cached_input_tokens == 0


def test_a_full_disk_costs_only_time(cache, toy):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))

    assert ask_command(toy, preexec_fn=limit)["finish_reason"] == "length"
    assert entries(cache) == []


def test_so_does_a_folder_that_cannot_be_made(toy):
    unwritable = {"STREAMGEN_CACHE_DIR": str(toy / "no folder")}
    assert ask_command(toy, env=unwritable)["finish_reason"] == "length"


def test_the_entry_used_longest_ago_goes_first(cache, toy, monkeypatch):
    def is_cached(letter):
        return ask(toy, letter * 400, raw=True).cached_input_tokens > 0

    assert not is_cached("x")
    monkeypatch.setattr(prefix_cache, "MAX_BYTES", entries(cache)[0].stat().st_size * 2.5)
    assert [is_cached(letter) for letter in "yxzxy"] == [False, True, False, True, False]


def test_storing_and_restoring_are_timed_by_the_exact_clock(cache, toy, monkeypatch):
    """The kernel's clock for files is too coarse to put two quick uses in order."""
    for second in (1_700_000_000, 1_700_000_002):
        monkeypatch.setattr("time.time_ns", lambda second=second: second * 10**9)
        ask(toy)
        assert [entry.stat().st_mtime for entry in entries(cache)] == [second]


@pytest.mark.parametrize("kind", ["sliding", "hybrid"])
def test_a_state_that_cannot_be_cut_is_stored_from_before_the_question(cache, tmp_path, kind):
    model = write_gguf(tmp_path / "toy.gguf", kind)
    first, second = (ask_command(model, question * 200) for question in "ab")
    assert first["cached_input_tokens"] == 0
    assert 200 < second["input_tokens"] - second["cached_input_tokens"] < 220


def test_only_what_later_requests_repeat_is_stored(cache, toy):
    lines = "".join(f"{letter * 300}\n" for letter in "abc")
    ask_command(toy, "--each-line", "Label:", document=lines)
    ask_command(toy, "--split", "-c", 400, "Sum up", document=lines)
    assert entries(cache) == []
    ask_command(toy, "--each-line", "x" * 400, document=lines)
    (entry,) = entries(cache)
    assert 400 < len(native.saved_tokens(entry)) < 430
