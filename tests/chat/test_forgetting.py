"""A conversation that is deleted leaves the prompt cache, whichever process holds it."""

import os
import shutil

import pytest
from support.ggufs import write_gguf
from support.running import run
from support.terminal import Terminal

from streamers import Generator, Message
from streamers.backends import models
from streamers.backends.llama import native
from streamers.events import End
from streamgen.generate import history
from streamgen.generate.history import KeptConversation

SECRET = "The gate code is 4172. " * 20
OTHER = "The boats came back late. " * 20


@pytest.fixture
def generator(toy, monkeypatch):
    """It stands for a process that holds conversations which were had in a terminal."""
    monkeypatch.setattr(os, "isatty", lambda descriptor: descriptor == 2)
    with Generator(toy, threads=1) as loaded:
        yield loaded


def say(generator, text, conversation=None, continues=True):
    conversation = conversation or KeptConversation("toy", [])
    conversation.begin_exchange(text)
    messages = [*conversation.messages, Message("user", text)]
    answer = generator.generate(messages, max_tokens=2, continues=continues).answer
    conversation(End((), "stop", 1, 0, 1, 0, None, 0.0, answer=answer))
    return conversation


def readable(generator):
    """Which of the two texts the cache has, once the generator has stored all that it holds."""
    generator.close()
    files = models.cache_dir().glob("prompts/v1/*")
    text = "".join(generator.tokenizer.decode(native.saved_tokens(file)) for file in files)
    return [each for each in (SECRET, OTHER) if each[:40] in text]


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize("how", ["remove", "clear", "fall off"])
def test_it_goes_and_others_stay(generator, monkeypatch, how, is_stored):
    secret = say(generator, SECRET)
    if is_stored:
        generator.close()
        assert readable(generator) == [SECRET]
    with Generator(generator.name, threads=1) as second:
        if how == "fall off":
            monkeypatch.setattr(history, "MAX_KEPT", 1)
        say(second, OTHER)
        if how == "remove":
            history.remove(history.entries()["2"].file)
        elif how == "clear":
            secret.clear()
    assert readable(generator) == [OTHER]


@pytest.mark.parametrize("kind", ["full", "hybrid"])
def test_so_do_later_turns_and_other_questions_about_its_text(generator, tmp_path, kind):
    with Generator(write_gguf(tmp_path / "other.gguf", kind), threads=1) as second:
        second.generate(SECRET + "Asked by a script.", max_tokens=1)
        conversation = say(second, OTHER, say(second, SECRET))
        second.generate(conversation.messages[2:3], max_tokens=1, continues=True)  # outgrown
        history.remove(history.entries()["1"].file)
    assert readable(generator) == []


def test_a_message_that_got_no_answer_is_cleared_too(generator):
    conversation = KeptConversation("toy", [])
    conversation.begin_exchange(SECRET)
    generator.generate(SECRET, max_tokens=1, continues=True)
    conversation.clear()
    assert readable(generator) == []


@pytest.mark.parametrize(
    "remove_all",
    [
        history.remove_all,
        lambda: models.remove("prompts"),
        lambda: history.remove(models.cache_dir() / "a file that is gone"),
    ],
)
def test_emptying_the_cache_covers_what_is_still_in_memory(generator, remove_all):
    say(generator, SECRET)
    remove_all()
    say(generator, OTHER)
    assert readable(generator) == [OTHER]


def test_what_is_asked_again_afterwards_is_stored_again(generator):
    say(generator, SECRET).clear()
    say(generator, SECRET)
    assert readable(generator) == [SECRET]


def test_entries_without_a_tag_and_unfinished_ones_go_too(generator, cache):
    conversation = say(generator, SECRET)
    generator.close()
    (entry,) = cache.glob("prompts/v1/*")
    name, _, tag = entry.stem.rpartition("-")
    for copy in (f"{name}.state", "tmp12345678.part", f"tmp12345678-{tag}.part", "mine.state"):
        shutil.copy(entry, entry.with_name(copy))
    conversation.clear()
    assert [file.name for file in entry.parent.iterdir()] == ["mine.state"]


def test_a_run_that_keeps_no_history_leaves_no_tag_behind(cache, monkeypatch):
    monkeypatch.setenv("STREAMGEN_NO_HISTORY", "1")
    conversation = KeptConversation("toy", [])
    conversation.begin_exchange(SECRET)
    conversation.clear()
    assert not cache.exists()


def test_the_resident_process_does_not_store_it_as_it_leaves(toy, cache, resident):
    ask = f"streamgen generate -m {toy} -n 2 --conversation"
    script = f"{ask} a '{SECRET}'; {ask} b '{OTHER}'; streamgen history remove 2"
    assert Terminal(script, cwd=toy.parent).finish().status == 0
    run("models", "stop")
    assert readable(Generator(toy, threads=1)) == [OTHER]
