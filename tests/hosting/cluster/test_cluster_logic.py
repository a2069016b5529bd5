"""The command's side of a cluster, with no Dask process."""

import asyncio
import io
import threading
from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from distributed import KilledWorker
from distributed.spill import SpillBuffer
from support.running import wait_for

from streamers import GenerationRequest, Interrupt, TranscriptionRequest
from streamers.chat.question import Question
from streamers.errors import UsageError
from streamers.events import End, Error
from streamers.protocols import BackendLost, ChatInfo
from streamers.tables import Record
from streamers.tables.form import Form
from streamers.tables.job import RecordJob
from streamgen.hosting import opening
from streamgen.hosting.cluster import tasks
from streamgen.hosting.cluster import worker as entry
from streamgen.hosting.cluster.connection import Isolation
from streamgen.hosting.cluster.scheduler import Scheduler
from streamgen.hosting.local import load
from streamgen.hosting.options import ChatModelOptions, ClusterOptions, SpeechModelOptions
from streamgen.terminal.console import Console


@pytest.mark.parametrize("address", ["tls://head:8786", "tls://10.0.0.1:1/", "head:80", "[::1]:80"])
def test_an_address_is_a_remote_cluster(address):
    assert ClusterOptions(cluster=address).is_remote


@pytest.mark.parametrize(
    "given", ["local", "4", "local:0", "local:99999", "local:x", "http://head:8787", "head:99999"]
)
def test_anything_else_is_refused(given):
    with pytest.raises(UsageError, match=f"--cluster takes .*{given}"):
        ClusterOptions(cluster=given)


@pytest.mark.parametrize(
    "host", ["head", "10.0.0.1", "0.0.0.0", "[2001:db8::1]", "127.0.0.1.example", "[head]"]
)
def test_beyond_loopback_needs_tls_unless_the_user_says_otherwise(host):
    with pytest.raises(UsageError, match=r"(?s)has no TLS.*--cluster-insecure"):
        ClusterOptions(cluster=f"tcp://{host}:1")
    assert ClusterOptions(cluster=f"tcp://{host}:1", cluster_insecure=True).is_remote
    assert ClusterOptions(cluster=f"{host}:1").place == f"tls://{host}:1"


@pytest.mark.parametrize("address", ["tcp://127.0.0.2:1", "tcp://[::1]:1", "localhost:1"])
def test_loopback_needs_no_tls(address):
    assert ClusterOptions(cluster=address).place == address


@pytest.mark.parametrize(
    ("scheduler", "worker"),
    [("tcp://10.0.0.1:1", "tcp://127.0.0.1:2"), ("tls://10.0.0.1:1", "tcp://10.0.0.1:2")],
)
def test_the_rule_holds_for_the_addresses_that_the_cluster_reports(scheduler, worker):
    async def ncores_running():
        return {worker: 1}

    client = SimpleNamespace(
        status="running",
        scheduler=SimpleNamespace(ncores_running=ncores_running),
        scheduler_info=lambda: {"address": scheduler},
    )
    with pytest.raises(BackendLost, match=r"at tcp://10\.0\.0\.1:. has no TLS"):
        asyncio.run(Scheduler("tcp://127.0.0.1:1", 1).workers(client))
    assert asyncio.run(Scheduler("tcp://127.0.0.1:1", 1, insecure=True).workers(client)) == [worker]


def test_a_worker_that_would_spill_gets_no_work(tmp_path, monkeypatch):
    worker = SimpleNamespace(address="tcp://127.0.0.1:1", data=SpillBuffer(str(tmp_path), 1))
    monkeypatch.setattr(entry, "get_worker", lambda: worker)
    assert "--memory-limit 0" in entry.run(entry.installed_build(), b"")


def test_a_worker_stores_no_prompt(toy, cache):
    def stored_by(spec):
        backend = load(spec)
        list(backend.events(GenerationRequest("x" * 400, max_tokens=1), Interrupt()))
        backend.close()
        return list(cache.rglob("*.state"))

    spec = chat_spec("local:1", str(toy), threads=1)
    assert not stored_by(entry._on_this_machine(spec, worker=None))
    assert stored_by(spec)


@pytest.mark.parametrize("resume", [True, False, None])
def test_only_a_local_worker_keeps_progress_and_only_as_the_command_would(resume):
    def resume_on_worker(size):
        backend = SimpleNamespace(events=lambda request, interrupt: [request])
        task = entry.RunningTask("key", None, backend, Interrupt())
        [request] = tasks.transcribe(task, TranscriptionRequest("a.ogg", resume=resume), size)
        return request.resume

    assert resume_on_worker(size=None) is resume
    assert resume_on_worker(size=100) is None  # a remote one is sent the audio


def test_a_recording_is_read_from_the_command_in_any_order(monkeypatch):
    monkeypatch.setattr(tasks, "PART_BYTES", 10)
    data, asked = bytes(range(95)), []

    def fetch(offset):
        asked.append(offset)
        return data[offset : offset + 10]

    file = tasks.RemoteFile("audio", len(data), fetch)
    assert (file.seek(-3, io.SEEK_END), file.read(8), file.read(8)) == (92, data[92:], b"")
    assert (file.seek(4), file.read(2), file.tell(), file.read()) == (4, data[4:6], 6, data[6:])
    assert asked == [90, *range(0, 100, 10)]  # it holds only the last few


def chat_spec(cluster, name, **model):
    options = ClusterOptions(cluster=cluster)
    return opening.find_chat_model(
        ChatModelOptions(**model), name, GenerationRequest(""), Console(), options
    )


def test_local_workers_share_out_the_cores(toy, monkeypatch):
    monkeypatch.setattr(opening, "usable_cores", lambda: 7)
    threads = [chat_spec(f"local:{count}", str(toy)).settings["threads"] for count in (1, 2, 8)]
    assert threads == [7, 3, 1]
    assert chat_spec("local:2", str(toy), threads=5).settings["threads"] == 5


def test_remote_workers_get_a_name_that_means_the_same_to_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny").mkdir()
    assert chat_spec("head:1", "nobody/nothing").path == "nobody/nothing"  # and nothing is fetched
    assert chat_spec("head:1", "tiny:Q4_0").path == f"{tmp_path}/tiny:Q4_0"
    options = ClusterOptions(cluster="head:1")
    paths = [
        opening.find_speech_model(SpeechModelOptions(), name, False, Console(), options).path
        for name in ("tiny", "./tiny")
    ]
    assert paths == ["tiny", f"{tmp_path}/tiny"]


class Blocks:
    """A `BlockBackend` that answers when the test says."""

    info = ChatInfo("blocks", 100, 100)
    events = count = close = NotImplemented

    def __init__(self, capacity):
        self.capacity = capacity
        self.submitted = []

    def submit(self, request):
        self.submitted.append(Future())
        return self.submitted[-1]

    def answer(self, index):
        wait_for(lambda: len(self.submitted) > index)
        self.submitted[index].set_result([End.empty(answer=f"answer {index}", index=index)])


class RunningJob:
    """A `RecordJob` over 100 lines, which is read on a thread."""

    def __init__(self, backend):
        self.events, self.lines_read, self.error = [], 0, None
        self._job = RecordJob(
            backend, Question(GenerationRequest(""), [], "", ""), 16, Interrupt(), False
        )
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()

    def _lines(self):
        for number in range(100):
            self.lines_read += 1
            yield number, Record(str(number), {}, ["Hi"])

    def _run(self):
        source = SimpleNamespace(lead="", own_texts=lambda record: [])
        try:
            for event in self._job.events(source, self._lines(), Form()):
                self.events.append(event)
        except BackendLost as error:
            self.error = error


def test_rows_in_flight_are_bounded_and_follow_the_number_of_workers():
    backend = Blocks(capacity=2)
    job = RunningJob(backend)
    for index in range(1, 16):  # all but the first, which they must wait for
        backend.answer(index)
    wait_for(lambda: job.lines_read == 17)  # one is in the reader's hand
    assert (len(backend.submitted), job.events) == (16, [])
    backend.capacity = 10
    backend.answer(0)
    wait_for(lambda: (len(backend.submitted), job.lines_read) == (26, 27))
    for index in range(16, 100):
        backend.answer(index)
    job.thread.join()
    assert [(end.input, end.answer) for end in job.events] == [
        (str(number), f"answer {number}") for number in range(100)
    ]


def test_a_lost_cluster_fails_no_row():
    backend = Blocks(capacity=3)
    job = RunningJob(backend)
    backend.answer(0)
    wait_for(lambda: len(backend.submitted) == 4)
    for future in backend.submitted[1:]:
        future.set_exception(BackendLost("it is gone"))
    job.thread.join()
    assert [end.finish_reason for end in job.events] == ["stop", *["interrupted"] * 3]
    assert str(job.error) == "it is gone"


def test_only_the_rows_that_kill_fail_though_others_die_with_them():
    on_the_worker = []

    async def send(block):
        """One worker, whose death takes every block that it has."""
        on_the_worker.extend(block)
        await asyncio.sleep(0)
        dies = any(request.prompt == "poison" for request in on_the_worker)
        await asyncio.sleep(0)
        for request in block:
            on_the_worker.remove(request)
        if dies:
            raise KilledWorker("key", SimpleNamespace(address="tcp://worker:1"), 3)
        return [[End.empty(index=request.index)] for request in block]

    async def run_all():
        isolation = Isolation()
        rows = [GenerationRequest("poison" if n in (1, 7) else "Hi", index=n) for n in range(9)]
        blocks = [isolation.run(send, rows[at : at + 3]) for at in (0, 3, 6)]
        return [events for block in await asyncio.gather(*blocks) for events in block]

    results = asyncio.run(run_all())
    assert [events[-1].index for events in results] == list(range(9))
    errors = [events[0] for events in results if isinstance(events[0], Error)]
    assert [error.index for error in errors] == [1, 7]
    assert errors[0].message.startswith("it killed its worker 4 times in a row, last at tcp://")
