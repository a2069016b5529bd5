"""The server among many clients, some of which misbehave."""

import json
import threading
from contextlib import ExitStack

from support.ggufs import write_gguf
from support.running import wait_for
from support.serving import serve, serve_here, upload
from support.soak import assert_level, server_round

from streamers.protocols import SpeechInfo
from streamgen.server import guard
from streamgen.server.replies import JOB_THREAD_NAME


class StuckSpeech:
    """Starts every transcription and finishes none, until its client leaves."""

    info = SpeechInfo("stuck")

    def __init__(self):
        self.files = []

    def events(self, request, interrupt):
        self.files.append(request.audio)
        left = threading.Event()
        with interrupt.waking(left.set):
            left.wait()
        interrupt.check()


def test_a_queued_transcription_gives_up_its_place_when_its_client_leaves(monkeypatch):
    monkeypatch.setattr(guard, "MAX_REQUESTS", 4)
    speech = StuckSpeech()
    with serve_here(speech=[speech]) as client, ExitStack() as staying:

        def is_full():
            return client.ask({})[0] == 429

        for _ in range(2):
            staying.enter_context(client.send(*upload(b"first")))
        wait_for(lambda: len(speech.files) == 2)
        with client.send(*upload(b"leaves")):
            wait_for(lambda: running_jobs() == 3)
            staying.enter_context(client.send(*upload(b"waits")))
            wait_for(lambda: running_jobs() == 4)
            assert is_full()
        wait_for(lambda: not is_full(), 10)
        assert len(speech.files) == 2
    wait_for(lambda: all(file.closed for file in speech.files))


def running_jobs():
    return [thread.name for thread in threading.enumerate()].count(JOB_THREAD_NAME)


def test_good_bad_and_dropped_requests_leave_it_level(tmp_path, whisper_folder):
    """With -t 1 the engines start no threads late, as they do when a worker is first used."""
    toy = write_gguf(tmp_path / "toy.gguf")
    with serve("-m", toy, "--whisper-model", "tiny", "-t", 1) as client:
        server_round(client)
        # Starlette keeps a thread for each upload that it has written at once: from one to four.
        # A leak of one thread a round is more than that.
        assert_level([client.process], lambda: server_round(client), rounds=4, spare_threads=3)


def test_a_seeded_answer_is_the_same_beside_others(tmp_path):
    """Sharing a batch would move the last digits of the log-probabilities."""
    seeded = {"prompt": "Hello there", "seed": 3, "temperature": 1, "logprobs": 1, "max_tokens": 16}
    other = {"prompt": "Other", "max_tokens": 600, "stream": True}
    with serve("-m", write_gguf(tmp_path / "toy.gguf"), "-t", 1) as client:
        alone = json.loads(client.ask(seeded, "/v1/completions")[1])
        with client.send(other, "/v1/completions") as connection:
            stream = connection.getresponse()
            assert stream.read(5)
            beside = json.loads(client.ask(seeded, "/v1/completions")[1])
    assert beside["choices"] == alone["choices"]
