import resource
import shutil
import stat

import pytest
from support.checkpoints import write_llama
from support.ggufs import write_gguf
from support.running import events, run

from streamers.backends.libllama import native
from streamers.backends.llama import Generator
from streamers.backends.models import locate

DOCUMENT = "The gate code is 4172. " + "The boats left early and came back late. " * 40


@pytest.fixture
def toy(cache, tmp_path):
    return locate.chat_model(write_llama(tmp_path / "model"))


def ask(model, *arguments, document=DOCUMENT[:600], **options):
    done = run(
        "generate",
        "-m",
        model,
        "-f",
        "jsonl",
        "--temp",
        0,
        "-n",
        14,
        *arguments,
        stdin=document,
        **options,
    )
    assert done.err == ""
    return events(done.out)[-1]


def entries(cache):
    return sorted(cache.glob("prompts/v1/*"))


def test_a_second_process_restores_the_document(cache, gguf):
    assert ask(gguf, "When did the boats leave?", document=DOCUMENT)["cached_input_tokens"] == 0
    second = ask(gguf, "What is the gate code?", document=DOCUMENT)
    assert 5 < second["input_tokens"] - second["cached_input_tokens"] < 20
    assert "4172" in second["answer"]
    (entry,) = entries(cache)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (entry, *entry.parents[:2])]
    assert modes == [0o600, 0o700, 0o700]
    run("models", "remove", "prompts")
    assert entries(cache) == []


def test_short_prompts_no_cache_and_seeds_leave_the_disk_alone(cache, toy):
    ask(toy, "Hi", document="Short")
    for flags in (["--no-cache"], ["--seed", 1]):
        ask(toy, *flags)
    assert entries(cache) == []
    ask(toy)
    assert [
        ask(toy, *f)["cached_input_tokens"] > 0 for f in ([], ["--no-cache"], ["--seed", 1])
    ] == [True, False, False]


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-9], lambda data: data[:5], lambda data: data[:-9] + b"123456789"],
)
def test_a_damaged_entry_costs_only_time(cache, toy, damage):
    first = ask(toy)
    (entry,) = entries(cache)
    entry.write_bytes(damage(entry.read_bytes()))
    second = ask(toy)
    assert (second["cached_input_tokens"], second["answer"]) == (0, first["answer"])
    assert ask(toy)["cached_input_tokens"] > 0


def test_another_model_file_does_not_match(cache, toy, tmp_path):
    ask(toy)
    assert ask(shutil.copy(toy, tmp_path / "other.gguf"))["cached_input_tokens"] == 0


def test_an_unwritable_folder_and_a_full_disk_cost_only_time(cache, toy):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))

    assert ask(toy, preexec_fn=limit)["finish_reason"] == "length"
    assert entries(cache) == []
    assert (
        ask(toy, env={"STREAMGEN_CACHE_DIR": str(toy / "no folder")})["finish_reason"] == "length"
    )


def test_the_entry_used_longest_ago_goes_first(cache, toy, monkeypatch):
    def cached(letter):
        with Generator(toy) as generator:
            return generator.generate(letter * 400, raw=True, max_tokens=1).cached_input_tokens > 0

    assert not cached("x")
    monkeypatch.setattr(
        "streamers.backends.llama.prefix_cache.MAX_BYTES", entries(cache)[0].stat().st_size * 2.5
    )
    assert [cached(letter) for letter in "yxzxy"] == [False, True, False, True, False]


def test_storing_and_restoring_are_timed_by_the_exact_clock(cache, toy, monkeypatch):
    """The kernel's clock for files is too coarse to put two quick uses in order."""
    for second in (1_700_000_000, 1_700_000_002):
        monkeypatch.setattr("time.time_ns", lambda second=second: second * 10**9)
        with Generator(toy) as generator:
            generator.generate("x" * 400, raw=True, max_tokens=1)
        assert [entry.stat().st_mtime for entry in entries(cache)] == [second]


@pytest.mark.parametrize("kind", ["sliding", "hybrid"])
def test_a_state_that_cannot_be_cut_is_stored_from_before_the_question(cache, tmp_path, kind):
    model = write_gguf(tmp_path / "toy.gguf", kind)
    first, second = (ask(model, question * 200) for question in "ab")
    assert first["cached_input_tokens"] == 0
    assert 200 < second["input_tokens"] - second["cached_input_tokens"] < 220


def test_only_what_later_requests_repeat_is_stored(cache, toy):
    lines = "".join(f"{letter * 300}\n" for letter in "abc")
    ask(toy, "--each-line", "Label:", document=lines)
    ask(toy, "--split", "-c", 400, "Sum up", document=lines)
    assert entries(cache) == []
    ask(toy, "--each-line", "x" * 400, document=lines)
    (entry,) = entries(cache)
    assert 400 < len(native.saved_tokens(entry)) < 430
