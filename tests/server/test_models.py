"""Which models a request can name, and when they are loaded and unloaded."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.ggufs import write_gguf
from support.running import wait_for
from support.serving import Scripted, error_of, serve, serve_here

from streamers import Interrupt, Interrupted, StreamersError
from streamers.backends.hardware import Memory
from streamers.backends.models import store
from streamers.backends.models.on_disk import ModelFile
from streamers.events import Notice
from streamers.filters.call_formats import UNKNOWN_FORMAT_WARNING
from streamers.protocols import ChatInfo
from streamgen.server import loaded
from streamgen.server.catalog import Catalog
from streamgen.server.loaded import LoadedModels, ServedModel
from streamgen.server.replies import ApiError

ASK = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1}


class Shelf:
    """Models that say when they come and go, in a memory that has room for two."""

    def __init__(self):
        self.log = []
        self.models = LoadedModels()
        self.may_load = threading.Event()
        self.may_load.set()

    def use(self, name, interrupt=None):
        shelf = self

        class Backend:
            def __init__(self):
                shelf.log.append(f"+{name}")
                assert shelf.may_load.wait(20)
                if name == "broken":
                    raise StreamersError("it is damaged")

            def close(self):
                shelf.log.append(f"-{name}")

        model = ServedModel(name, Path("/none", name), Backend)
        return self.models.use(model, interrupt or Interrupt())

    def ask(self, name, interrupt=None):
        with self.use(name, interrupt) as backend:
            return backend


@pytest.fixture
def shelf(monkeypatch):
    monkeypatch.setattr(loaded, "memory", lambda: Memory(1_200_000_000, 1_200_000_000))
    monkeypatch.setattr(loaded.gc, "collect", lambda: None)  # slow, with all that pytest holds
    return Shelf()


@pytest.fixture
def threads():
    with ThreadPoolExecutor(4) as pool:
        yield pool


def test_the_model_that_has_been_idle_longest_makes_room(shelf):
    for name in "abac":
        shelf.ask(name)
    assert shelf.log == ["+a", "+b", "-b", "+c"]


def test_requests_for_one_model_load_it_once_and_hold_up_no_other(shelf, threads):
    first = shelf.ask("a")
    shelf.may_load.clear()
    asked = [threads.submit(shelf.ask, "b") for _ in range(3)]
    wait_for(lambda: len(shelf.models._loading._line) == 3)
    assert shelf.ask("a") is first
    shelf.may_load.set()
    assert len({each.result(20) for each in asked}) == 1
    assert shelf.log == ["+a", "+b"]


def test_a_model_in_use_is_waited_for_and_later_requests_do_not_jump_the_queue(shelf, threads):
    with shelf.use("a"):
        with shelf.use("b"):
            waiting = threads.submit(shelf.ask, "c")
            wait_for(lambda: shelf.models._awaiting_room)
            later = threads.submit(shelf.ask, "b")
            wait_for(lambda: len(shelf.models._loading._line) == 2)
            assert shelf.log == ["+a", "+b"]
        assert waiting.result(20) and later.result(20)
    assert shelf.log == ["+a", "+b", "-b", "+c", "-c", "+b"]


def test_a_client_that_leaves_or_a_load_that_fails_holds_up_nobody(shelf, threads):
    leaving = Interrupt()
    with ExitStack() as busy:
        for name in "ab":
            busy.enter_context(shelf.use(name))
        waiting = threads.submit(shelf.ask, "c", leaving)
        wait_for(lambda: shelf.models._awaiting_room)
        leaving.request()
        assert isinstance(waiting.exception(20), Interrupted)
        shelf.ask("a")
    with pytest.raises(StreamersError, match="damaged"):
        shelf.ask("broken")
    shelf.ask("c")
    assert shelf.log == ["+a", "+b", "-b", "+broken", "+c"]


def test_one_file_is_loaded_apart_to_chat_and_to_embed(shelf):
    for kind, backend in [("chat", list), ("embedding", dict)]:
        model = ServedModel("both", Path("/none/both"), backend, kind)
        with shelf.models.use(model, Interrupt()) as given:
            assert isinstance(given, backend)


def stored(name, write=write_gguf):
    """Put a toy in the store, as `models pull` would."""
    folder = store._folder(name, "chat", "")
    folder.mkdir(parents=True)
    entry = store.Entry(name, "chat", folder, "model.gguf", "Q8_0", ["model.gguf"])
    write(entry.path)
    store.write_manifest(entry, folder)
    return entry.path


def test_a_model_started_by_a_short_name_is_listed_once(cache):
    stored("toys/red-one")
    started = ModelFile("two", stored("toys/red-two"))
    catalog = Catalog([started], print)
    assert [model.name for model in catalog.all()] == ["two", "toys/red-one"]
    assert catalog.find("toys/red-two").path == started.path
    with pytest.raises(ApiError, match="fits several"):
        catalog.find("red")


def test_stored_models_are_listed_loaded_by_a_short_name_and_unloaded(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMGEN_MEMORY_MB", "600")  # room for one
    first, second = stored("toys/red-one"), stored("toys/red-two")
    stored("toys/torn", lambda path: path.write_bytes(b"GGUF"))
    stored(str(tmp_path / "red-private"))  # as if converted from that folder
    unserved = write_gguf(tmp_path / "private.gguf")
    with serve("-m", "toys/red-two", "-c", 512, "-t", 1, cwd=tmp_path) as client:

        def in_memory():
            return {Path(each.path) for each in client.process.memory_maps()} & {first, second}

        stored("toys/late")
        cards = json.loads(client.ask(b"", "/v1/models", method="GET")[1])["data"]
        assert cards[0]["id"] == "toys/red-two"
        assert {card["id"]: card["context_length"] for card in cards} == {
            **dict.fromkeys(["toys/red-one", "toys/red-two", "toys/late"], 512),
            "toys/torn": None,
        }
        assert json.loads(client.ask(ASK)[1])["model"] == "toys/red-two"
        assert in_memory() == {second}
        assert json.loads(client.ask(ASK | {"model": "ONE"})[1])["model"] == "toys/red-one"
        assert in_memory() == {first}

        status, _, message = error_of(client.ask(ASK | {"model": "red"}))
        assert status == 400
        assert message == "'red' fits several models: toys/red-one, toys/red-two. Name one."
        for name in (
            "gpt-4o",
            "private",
            "toys/absent",
            unserved,
            unserved.name,
            first,
            "../x",
            "a\0/b/c.gguf",
        ):
            assert error_of(client.ask(ASK | {"model": str(name)}))[:2] == (404, "model")
        status, _, message = error_of(client.ask(ASK | {"model": "torn"}))
        assert (status, "toys/torn" in message, str(tmp_path) in message) == (500, True, False)
        assert client.ask(ASK)[0] == 200
    assert hub.requests == []


def test_the_log_tells_of_an_unknown_format_of_calls_and_of_no_other_warning():
    model = Scripted(ChatInfo("toy", 100, 100))
    model.script += [Notice(UNKNOWN_FORMAT_WARNING), Notice("private words")]
    with serve_here([model]) as client:
        assert client.ask(ASK)[0] == 200
    (line,) = client.log
    assert UNKNOWN_FORMAT_WARNING in line and "private" not in line
