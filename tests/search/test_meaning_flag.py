"""`--meaning` in `search`, `generate` and `chat`, with stand-ins for the models."""

import logging
from contextlib import closing, nullcontext

import pytest
from support.embedding import TopicEmbedder
from support.scripted import ScriptedModel

import streamers
from streamgen import app
from streamgen.chat import session as sessions
from streamgen.chat.command import take
from streamgen.commands import load_command
from streamgen.generate import command as generate
from streamgen.generate.answer import AnswerOptions
from streamgen.generate.history import KeptConversation
from streamgen.hosting.options import ChatModelOptions, RuntimeOptions
from streamgen.options.config_file import keys_of

PETS = "No pets are allowed in the flat."


@pytest.fixture
def command(capfd, monkeypatch):
    monkeypatch.setattr(logging.getLogger("streamers"), "level", logging.NOTSET)

    def run(*arguments, status=0):
        assert app._run(list(arguments)) == status
        return capfd.readouterr()

    return run


@pytest.fixture
def loaded(cache, monkeypatch, tmp_path):
    """The embedding models that the commands have loaded, in a folder with a lease."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lease.txt").write_text(PETS)
    embedders = []

    def load(**options):
        embedders.append(TopicEmbedder(**options))
        return embedders[-1]

    monkeypatch.setitem(vars(streamers), "Embedder", load)
    for module in (generate, sessions):
        monkeypatch.setattr(module, "find_chat_model", lambda *_, **__: None)
        monkeypatch.setattr(module, "open_backend", lambda *_: nullcontext(ScriptedModel(PETS)))
    return embedders


def test_search_finds_other_words_and_no_match_still_fails(loaded, command):
    assert command("search", "dog", "lease.txt", status=1).out == "" and not loaded
    done = command("search", "--meaning", "--offline", "dog", "lease.txt")
    assert (done.out, done.err) == (f"lease.txt:1: {PETS}\n", "") and loaded[0].options["offline"]
    assert command("search", "--meaning", "volcano", "lease.txt", status=1).out == ""


def test_generate_loads_the_model_only_if_asked(loaded, command):
    asking = ("generate", "--no-stdin", "--search", "--file", "lease.txt", "May I keep a dog?")
    assert command(*asking).out.startswith("No passage") and not loaded
    assert command(*asking, "--meaning").out == f"{PETS} [1]\n\n[1] lease.txt:1\n"
    assert "--meaning goes with --search" in command("generate", "--meaning", "Hi", status=2).err


def test_chat_searches_added_files_by_meaning(loaded, capfd):
    groups = ChatModelOptions(), AnswerOptions(), RuntimeOptions()
    keys = keys_of(load_command("chat"))
    session = sessions.Session(KeptConversation("any"), *groups, keys, True, by_meaning=True)
    with closing(session):
        session.start()
        take(session, "/file lease.txt")
        take(session, "May I keep a dog?")
    assert "[1] lease.txt:1" in capfd.readouterr().out


def test_offline_says_how_to_get_the_model(cache, command, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "none"))
    done = command("search", "--meaning", "--offline", "dog", __file__, status=1)
    assert "models pull sentence-transformers/all-MiniLM-L6-v2" in done.err
