"""The resident backends, used from this process."""

import socket
from contextlib import closing

import pytest
from support.ggufs import write_gguf
from support.running import events, run
from support.soak import assert_level, resident_round

from streamers import GenerationRequest, Interrupt, StreamersError
from streamers.events import Text
from streamgen.hosting.local import ModelSpec, load
from streamgen.hosting.resident.client import ResidentChat, resident_backend
from streamgen.hosting.resident.control import residents, stop_all

HELLO = GenerationRequest("Hello there", max_tokens=20, temperature=0)


@pytest.fixture
def spec(toy):
    return ModelSpec("chat", "toy", str(toy), {"threads": 1, "cache": False})


@pytest.fixture
def chat(spec, resident):
    backend = resident_backend(spec, keep=60)
    assert isinstance(backend, ResidentChat)
    yield backend
    backend.close()


def texts(stream):
    return [event for event in stream if isinstance(event, Text)]


def test_it_counts_and_describes_as_a_local_backend_does(chat, spec):
    local = load(spec)
    *_, end = chat.events(HELLO, Interrupt())
    assert chat.count(HELLO) == local.count(HELLO) == end.input_tokens
    assert chat.info == local.info
    local.close()


def test_an_error_while_counting_reaches_the_command(spec, toy, resident):
    write_gguf(toy, template="{{ raise_exception('no users') }}")
    with closing(resident_backend(spec, keep=60)) as chat:
        with pytest.raises(StreamersError, match="no users"):
            chat.count(HELLO)
        assert isinstance(chat, ResidentChat) and chat.count(GenerationRequest("a", raw=True)) > 0


def test_the_command_loads_the_model_itself_once_the_process_has_gone(chat):
    before = chat.count(HELLO), texts(chat.events(HELLO, Interrupt()))
    stop_all(lambda spec: True)
    assert (chat.count(HELLO), texts(chat.events(HELLO, Interrupt()))) == before
    assert residents() == []


def test_an_interrupt_that_comes_with_the_request_is_not_lost(chat):
    interrupt = Interrupt()
    interrupt.request()
    *_, end = chat.events(GenerationRequest("Hello", max_tokens=8000), interrupt)
    assert end.finish_reason == "interrupted"


def test_a_seeded_answer_is_the_same_beside_others(toy, resident):
    """Sharing a batch would move the last digits of the log-probabilities."""
    flags = ("--temp", 1, "--seed", 3, "--logprobs", 1, "--chunk", "token", "-n", 20)
    seeded = ("generate", "-m", toy, "-t", 1, "--no-stdin", "-f", "jsonl", *flags, "Hello there")
    alone = events(run(*seeded).out, "text")
    (kept,) = residents()
    with closing(resident_backend(kept.spec, keep=None)) as backend:
        long = GenerationRequest("Other", max_tokens=2000, draft=False, chunk="token")
        other = backend.events(long, Interrupt())
        next(event for event in other if isinstance(event, Text))
        assert events(run(*seeded).out, "text") == alone
        other.close()


def test_a_line_that_is_no_request_is_refused_and_does_no_harm(chat):
    (kept,) = residents()
    for line in (b"7", b"{", b'{"type": "novel"}', b'{"type": "hello"}', b'{"keep": 1}'):
        with socket.socket(socket.AF_UNIX) as sender:
            sender.connect(str(kept.address))
            sender.sendall(b" " + line + b"\n")
            assert sender.recv(1) == b""
    assert chat.count(HELLO) > 0 and residents() == [kept]


def test_good_bad_and_killed_commands_leave_it_level(tmp_path, whisper_folder, resident):
    """With -t 1 the engines start no threads late, as they do when a worker is first used."""
    toy = write_gguf(tmp_path / "toy.gguf")
    resident_round(toy, "-t", 1)
    processes = [each.process for each in residents()]
    assert len(processes) == 2
    assert_level(processes, lambda: resident_round(toy, "-t", 1), rounds=1)
