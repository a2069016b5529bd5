"""The `SpeechBackend` for a speech model on a cluster's workers."""

import asyncio
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any

from distributed import Client

from streamers import Interrupt, StreamersError, TranscriptionRequest
from streamers.backends.whisper import probe
from streamers.events import Event, Progress
from streamers.events.jobs import failure
from streamers.protocols import SpeechInfo

from .connection import Connection, Isolation
from .tasks import PART_BYTES, TOPIC, Status, receive, transcribe

_PARTS_AT_ONCE = 4  # which is all that the command and the scheduler ever hold
_AHEAD_PER_WORKER = 8  # transcripts that may wait their turn behind one long recording
_WAKE_SECONDS = 1  # to notice a worker that has joined


@dataclass
class _Upload:
    """An open recording. If it can't be read to its end, the worker gets no more of it."""

    file: IO[bytes]
    error: OSError | None = None

    @property
    def size(self) -> int:
        return os.fstat(self.file.fileno()).st_size

    def part_at(self, offset: int) -> bytes:
        try:
            self.file.seek(offset)
            return self.file.read(PART_BYTES)
        except OSError as error:
            self.error = error
            return b""


class _Uploader:
    """Sends a few parts at a time, however many workers are asking."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._turns = asyncio.Semaphore(_PARTS_AT_ONCE)
        self._promised: set[Status] = set()

    async def answer(self, asked: Status, upload: _Upload) -> None:
        assert asked.wants_from is not None
        if asked in self._promised:  # the worker has asked again while it waited its turn
            return
        self._promised.add(asked)
        # If the worker has died, Dask gives its task to another. If not, it will ask again.
        with suppress(Exception):
            async with self._turns:
                part = upload.part_at(asked.wants_from)
                await self._client.run(
                    receive, asked.key, asked.wants_from, part, workers=[asked.worker]
                )
        self._promised.remove(asked)


@dataclass(eq=False)
class _Recording:
    """A request that the cluster has been given."""

    request: TranscriptionRequest
    events: Future[list[Event]] = field(init=False)
    progress: Progress | None = None
    upload: _Upload | None = None
    """What is sent to the worker, unless it can open the recording itself."""


class ClusterSpeech:
    """Gives each worker a recording, working ahead on the `upcoming` requests.

    Those are only a guess at what `events` will be asked for, in order and from one thread.
    """

    def __init__(
        self,
        connection: Connection,
        info: SpeechInfo,
        upcoming: Iterable[TranscriptionRequest],
        shares_disk: bool,
    ) -> None:
        self.info = info
        self._connection = connection
        self._upcoming = iter(upcoming)
        self._shares_disk = shares_disk
        self._isolation = Isolation()
        self._uploader = _Uploader(connection.client)
        self._started: deque[_Recording] = deque()
        self._by_key: dict[str, _Recording] = {}
        self._news: SimpleQueue[object] = SimpleQueue()
        connection.start(self._subscribe).result()

    def events(self, request: TranscriptionRequest, interrupt: Interrupt) -> Iterator[Event]:
        """Only progress comes early, since a worker may die and another hear other words."""
        try:
            recording = self._recording_for(request, interrupt)
        except OSError as error:
            yield from _unreadable(request, error)
            return
        shown = None
        while not recording.events.done():
            self._work_ahead(after=request)
            if recording.progress is not shown and (shown := recording.progress):
                yield shown
            with suppress(Empty):
                self._news.get(timeout=_WAKE_SECONDS)
        self._started.popleft()
        self._work_ahead(after=request)
        yield from recording.events.result()

    def close(self, wait: bool = True) -> None:
        """The model stays on the workers, for the next command."""

    def _recording_for(self, request: TranscriptionRequest, interrupt: Interrupt) -> _Recording:
        """Start the request unless it has been, and drop wrong guesses that came before it."""
        started = self._started
        while started and _place(started[0].request) <= _place(request):
            if started[0].request == request:
                return started[0]
            started.popleft().events.cancel()
        recording = _Recording(request)
        if not _regular_file(request):
            recording.upload = _Upload(interrupt.wait_for(lambda: _copy_of_stream(request.audio)))
        started.appendleft(self._start(recording))
        return started[0]

    def _work_ahead(self, after: TranscriptionRequest) -> None:
        """Start upcoming recordings until every worker has one."""
        workers = self._connection.worker_count
        busy = sum(not each.events.done() for each in self._started)
        while busy < workers and len(self._started) < workers * _AHEAD_PER_WORKER:
            request = next(self._upcoming, None)
            if request is None:
                return
            if _place(request) > _place(after) and _regular_file(request):
                self._started.append(self._start(_Recording(request)))
                busy += 1

    def _start(self, recording: _Recording) -> _Recording:
        recording.events = self._connection.start(self._transcribe, recording)
        recording.events.add_done_callback(self._news.put)
        return recording

    async def _transcribe(self, recording: _Recording) -> list[Event]:
        request = recording.request
        path = _regular_file(request)
        if path and not self._shares_disk:
            try:
                # Only what can be heard is sent.
                await asyncio.to_thread(probe, request, self.info.name)
                recording.upload = _Upload(path.open("rb"))
            except StreamersError as error:
                return failure(error, request.index)
            except OSError as error:
                return _unreadable(request, error)
        upload = recording.upload
        sent = replace(request, audio="" if upload else str(path), name=request.label)
        try:
            [events] = await self._isolation.run(partial(self._send, recording), [sent])
        finally:
            if upload:
                upload.file.close()
        if upload and upload.error:
            return _unreadable(request, upload.error)
        return events

    async def _send(
        self, recording: _Recording, requests: list[TranscriptionRequest]
    ) -> list[list[Event]]:
        key = self._connection.new_key()
        self._by_key[key] = recording
        [request] = requests
        size = recording.upload.size if recording.upload else None
        try:
            return [await self._connection.call(transcribe, request, size, key=key)]
        finally:
            del self._by_key[key]

    async def _subscribe(self) -> None:
        self._connection.client.subscribe_topic(TOPIC, self._on_status)

    def _on_status(self, logged: tuple[float, Any]) -> None:
        _time, fields = logged
        recording = self._by_key.get(fields[0])
        if recording is None:  # it is another command's, which may be of another version
            return
        status = Status(*fields)
        if recording.upload and status.wants_from is not None:
            self._connection.start(self._uploader.answer, status, recording.upload)
            return
        recording.progress = Progress(
            status.done,
            status.total,
            generated_tokens=status.generated_tokens,
            index=recording.request.index,
        )
        self._news.put(status)


def _place(request: TranscriptionRequest) -> int:
    return request.index or 0


def _regular_file(request: TranscriptionRequest) -> Path | None:
    """The recording's real path, unless it is a pipe, stdin or missing."""
    if not isinstance(request.audio, str):
        return None
    real = os.path.realpath(request.audio)
    return Path(real) if os.path.isfile(real) else None  # noqa: PTH113


def _copy_of_stream(audio: Any) -> IO[bytes]:
    """A pipe can be read only once, and a second worker may need it."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    with ExitStack() as opened:
        if isinstance(audio, str):
            audio = opened.enter_context(Path(audio).open("rb"))
        shutil.copyfileobj(audio, copy)
    copy.flush()
    return copy


def _unreadable(request: TranscriptionRequest, error: OSError) -> list[Event]:
    reason = f"can't read {request.label}: {error.strerror}."
    if error.filename == request.audio:
        reason += " Check the path."
    return failure(StreamersError(reason), request.index)
