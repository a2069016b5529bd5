"""Transcribes a recording on a worker, which fetches it from the command a part at a time."""

import io
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from streamers import TranscriptionRequest
from streamers.events import Event, Progress

from ..local import LocalSpeech
from .messages import PART_BYTES, TOPIC, RunningTask, Status

_HELD_PARTS = 4  # a video's index and its tracks may be far apart

_STATUS_SECONDS = 0.5
_ASK_AGAIN_SECONDS = 20

_inboxes: dict[str, SimpleQueue[tuple[int, bytes] | None]] = {}
"""Where the parts of each recording arrive, by its task's key."""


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
    """The request's events. Given its `size` in bytes, the audio is read from the command."""
    request = replace(request, resume=None)  # a worker stores no progress
    if size is None:
        return _events(task, request)
    # FFmpeg knows some formats only by their extension.
    audio = RemoteFile("audio" + Path(request.label).suffix, size, partial(_fetch, task))
    inbox = _inboxes[task.key] = SimpleQueue()
    try:
        with task.interrupt.waking(lambda: inbox.put(None)):
            return _events(task, replace(request, audio=audio))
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
    assert isinstance(task.backend, LocalSpeech)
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
