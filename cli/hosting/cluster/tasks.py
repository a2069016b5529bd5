"""What a command can order a worker to do: answer rows, count tokens or transcribe a recording."""

import io
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from distributed import secede

from streamers import GenerationRequest, TranscriptionRequest
from streamers.events import Event, Progress

from .worker import RunningTask

TOPIC = "streamgen"
"""The Dask topic that carries `Status`."""
PART_BYTES = 4 << 20
"""How much of a recording travels at once."""
_HELD_PARTS = 4  # a video's index and its tracks may be far apart
_STATUS_SECONDS = 0.5
_ASK_AGAIN_SECONDS = 20

_inboxes: dict[str, SimpleQueue[tuple[int, bytes] | None]] = {}
"""Where the parts of each recording arrive, by its task's key."""


def describe_model(task: RunningTask) -> Any:
    """The first order of a run. It shows that the worker can get the model."""
    return task.backend.info


def answer_block(
    task: RunningTask, requests: list[GenerationRequest], parallel: int
) -> list[list[Event]]:
    """Each request's events. Up to `parallel` are answered at once, across all blocks."""
    started = threading.Semaphore(0)

    def answer(request: GenerationRequest) -> list[Event]:
        started.release()
        task.interrupt.check()
        events = task.backend.events(request, task.interrupt)
        return [event for event in events if not isinstance(event, Progress)]

    answers = [_slots(parallel).submit(answer, request) for request in requests]
    for _ in requests:
        started.acquire()
    # Let Dask start the next block, whose rows keep the batch full while these come to an end.
    secede()
    return [each.result() for each in answers]


def count_tokens(task: RunningTask, request: GenerationRequest) -> int:
    return int(task.backend.count(request))


@cache
def _slots(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count)


class Status(NamedTuple):
    """How far a worker is with a recording.

    The scheduler keeps these and gives them to every command, so they hold no name and no word.
    """

    key: str
    worker: str
    wants_from: int | None = None
    """The offset of a part of the recording, if the worker is asking for one."""
    done: float = 0
    total: float | None = None
    generated_tokens: int = 0


class RemoteFile(io.RawIOBase):
    """A file of `size` bytes. `fetch` gives the part at an offset, or nothing if it can't."""

    def __init__(self, name: str, size: int, fetch: Callable[[int], bytes]) -> None:
        self.name = name
        self._size = size
        self._part_at = lru_cache(_HELD_PARTS)(fetch)
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        self._position = max(0, origin + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        start = self._position % PART_BYTES
        data = self._part_at(self._position - start)[start : start + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def transcribe(task: RunningTask, request: TranscriptionRequest, size: int | None) -> list[Event]:
    """The request's events. Given its `size` in bytes, the audio is read from the command.

    A worker that opens the file itself is on the command's machine, and keeps progress as the
    command would. One that is sent the audio stores nothing.
    """
    if size is None:
        return _events(task, request)
    # FFmpeg knows some formats only by their extension.
    audio = RemoteFile("audio" + Path(request.label).suffix, size, partial(_fetch, task))
    inbox = _inboxes[task.key] = SimpleQueue()
    try:
        with task.interrupt.waking(lambda: inbox.put(None)):
            return _events(task, replace(request, audio=audio, resume=None))
    finally:
        del _inboxes[task.key]


def receive(key: str, offset: int, part: bytes) -> None:
    """The command calls this with each part that is asked for."""
    if inbox := _inboxes.get(key):
        inbox.put((offset, part))


def _fetch(task: RunningTask, offset: int) -> bytes:
    """Ask until the part comes, since a connection may fail without ending the task.

    Once the task is over or not wanted, the recording seems to end here.
    """
    while (inbox := _inboxes.get(task.key)) and not task.interrupt.requested:
        _report(task, Status(task.key, task.worker.address, wants_from=offset))
        with suppress(Empty):
            while arrived := inbox.get(timeout=_ASK_AGAIN_SECONDS):
                if arrived[0] == offset:
                    return arrived[1]
    return b""


def _events(task: RunningTask, request: TranscriptionRequest) -> list[Event]:
    events = []
    next_report = 0.0
    for event in task.backend.events(request, task.interrupt):
        events.append(event)
        if isinstance(event, Progress) and time.monotonic() > next_report:
            next_report = time.monotonic() + _STATUS_SECONDS
            counts = event.done, event.total, event.generated_tokens
            _report(task, Status(task.key, task.worker.address, None, *counts))
    return events


def _report(task: RunningTask, status: Status) -> None:
    task.worker.log_event(TOPIC, tuple(status))
