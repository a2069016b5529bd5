"""How a request is kept alive, how it ends when it can't finish, and what is logged of it."""

import json
import re
import signal
import threading

import openai
import psutil
import pytest
from support.running import start, wait_for
from support.serving import RESPONSES_PATH, Client, Scripted, error_of, serve, serve_here, upload

from streamers import Generator, Interrupt
from streamers.backends.llama import native, scheduler
from streamers.events import Error, Gap
from streamers.protocols import ChatInfo, SpeechInfo
from streamgen.server import replies
from streamgen.server.log import never_waiting

ASK = {"model": "", "messages": [{"role": "user", "content": "A secret"}]}
INFO = ChatInfo("toy", 100, 100)


class Waiting(Scripted):
    """Gives no event until it is released, like a request that is queued."""

    def __init__(self):
        super().__init__(INFO)
        self.released = threading.Event()
        self.is_waiting = False

    def events(self, request, interrupt):
        self.is_waiting = True
        with interrupt.waking(self.released.set):
            self.released.wait()
        return super().events(request, interrupt)


@pytest.fixture
def waiting(monkeypatch):
    monkeypatch.setattr(replies, "KEEP_ALIVE_SECONDS", 0.01)
    return Waiting()


def test_a_waiting_stream_gets_comments_and_then_its_answer(waiting):
    with serve_here([waiting]) as client, client.send(ASK | {"stream": True}) as connection:
        reply = connection.getresponse()
        assert reply.read(28) == b": keep-alive\n\n" * 2
        waiting.released.set()
        rest = reply.read()
    assert b'"content": "Hi"' in rest
    assert rest.endswith(b"data: [DONE]\n\n")


def test_a_waiting_response_gets_events_because_codex_hears_no_comment(waiting):
    with (
        serve_here([waiting]) as client,
        client.sdk() as sdk,
        sdk.responses.stream(model="", input="Hello") as stream,
    ):
        first = [next(stream) for _ in range(4)]
        waiting.released.set()
        events = [*first, *stream]
        assert stream.get_final_response().output_text == "Hi"
    assert [each.type for each in first] == ["response.created", *["response.in_progress"] * 3]
    assert [each.sequence_number for each in events] == list(range(len(events)))


def test_a_prompt_that_is_too_long_fails_where_codex_looks():
    backend = Scripted(INFO)
    backend.events = lambda request, interrupt: [Error("too long", "prompt_too_long")]
    with serve_here([backend]) as client:
        status, text = client.ask({"input": "Hello", "stream": True}, RESPONSES_PATH)
        assert client.ask({"input": "Hello"}, RESPONSES_PATH)[0] == 400
        assert client.ask(ASK | {"stream": True})[0] == 400
    last = json.loads(re.findall(r"data: (.*)", text)[-1])
    assert (status, last["type"]) == (200, "response.failed")
    assert last["response"]["error"]["code"] == "context_length_exceeded"


@pytest.mark.parametrize(
    ("reason", "code"), [("length", "unfinished_call"), ("context", "context_length_exceeded")]
)
def test_a_call_that_is_cut_short_is_an_error(reason, code):
    backend = Scripted(INFO)
    backend.script, backend.finish_reason = [Error("cut", "unfinished_call")], reason
    with serve_here([backend]) as client:
        status, text = client.ask(ASK)
        assert (status, json.loads(text)["error"]["code"]) == (400, code)
        assert f'"code": "{code}"' in client.ask(ASK | {"stream": True})[1]


def test_an_answer_with_no_limit_runs_past_its_first_room(toy, monkeypatch):
    monkeypatch.setattr(scheduler, "ANSWER_ROOM", 16)
    monkeypatch.setattr(scheduler, "SHARED_POOL", 32)
    with Generator(toy, threads=1, cache=False) as generator:
        script = [*generator.tokenizer.encode("a" * 300), generator._loaded.model.eos]
        monkeypatch.setattr(
            scheduler.Scheduler, "_pick", lambda _, context, answer, row: script[answer.generated]
        )
        with serve_here([generator]) as client:
            (choice,) = json.loads(client.ask(ASK)[1])["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("a" * 300, "stop")


def test_the_log_has_the_times_of_speech_that_gave_no_words():
    speech = Scripted(SpeechInfo("tiny"))
    speech.script = [Gap(3, 7.5)]
    with serve_here(speech=[speech]) as client:
        assert client.ask(*upload(b"sound"))[0] == 200
    assert "no words for the speech at 3.0-7.5 s" in client.log[0]


def test_a_response_that_fails_after_a_wait_is_still_a_valid_stream(waiting):
    waiting.script = [Error("it broke", "internal")]
    with serve_here([waiting]) as client, client.sdk() as sdk:
        with sdk.responses.stream(model="", input="Hello") as stream:
            waiting.released.set()
            with pytest.raises(openai.APIError, match="it broke"):
                stream.until_done()
        _, text = client.ask({"input": "Hello", "stream": True}, RESPONSES_PATH)
    assert re.findall(r"event: (.*)", text)[-2:] == ["error", "response.failed"]


def test_a_request_that_waits_when_the_server_stops_gets_a_503(waiting):
    stopping = Interrupt()
    with serve_here([waiting], interrupt=stopping) as client, client.send(ASK) as connection:
        wait_for(lambda: waiting.is_waiting)
        stopping.request()
        assert connection.getresponse().status == 503


def test_sigterm_ends_every_stream_with_an_error(toy):
    with serve("-m", toy, "-t", 1) as client, client.sdk() as sdk:
        chat = sdk.chat.completions.create(**ASK, stream=True)
        response = sdk.responses.create(model="", input="Hello", stream=True)
        client.process.send_signal(signal.SIGTERM)
        for stream in (chat, response):
            with pytest.raises(openai.APIError, match="the server stopped"):
                list(stream)
        wait_for(lambda: client.process.status() == "zombie")
    assert ["server_stopped" in line for line in client.log] == [True, True]


def test_a_failure_of_the_engine_is_a_500(toy, monkeypatch):
    with Generator(toy, threads=1, cache=False) as generator:
        monkeypatch.setattr(native.library.llama, "llama_decode", lambda context, batch: -3)
        with serve_here([generator]) as client:
            status, _, message = error_of(client.ask(ASK))
    assert (status, "llama.cpp failed" in message) == (500, True)


def test_each_request_is_one_line_without_its_text(toy):
    with serve("-m", toy, "-t", 1) as client:
        client.ask(ASK | {"max_tokens": 2, "user": "secret", "novel": "secret", "a secret": 1})
        client.ask(ASK | {"reasoning_effort": "secret"})
        client.ask(b"", "/nowhere%0a?secret", method="GET")
    assert [re.sub(r" in [\d.]+ s", "", line) for line in client.log] == [
        "streamgen: POST /v1/chat/completions 200, toy.gguf, ignored novel ?, "
        "29 tokens in (0 cached), 2 out, length",
        "streamgen: POST /v1/chat/completions 400, invalid_request_error (reasoning_effort)",
        "streamgen: GET /nowhere%0A 404, invalid_request_error",
    ]


def test_quiet_logs_nothing(toy):
    with start("serve", "-m", toy, "--port", 0, "-q") as server:
        process = psutil.Process(server.pid)
        wait_for(process.net_connections)
        client = Client(process.net_connections()[0].laddr.port)
        assert client.ask(ASK | {"max_tokens": 1})[0] == 200
        server.send_signal(signal.SIGTERM)
        assert server.communicate(timeout=20) == (b"", b"")


def test_a_log_that_nobody_reads_holds_up_no_request():
    is_read = threading.Event()
    written = []
    with never_waiting(lambda line: is_read.wait() and written.append(line)) as log:
        for number in range(5000):
            log(str(number))
        is_read.set()
        wait_for(lambda: len(written) >= 1000)
    assert written[0] == "0"
    assert len(written) < 5000
