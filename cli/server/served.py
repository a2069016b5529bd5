"""Holds the models that the server was started with, and runs a route's requests on them."""

import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from http import HTTPStatus
from queue import SimpleQueue
from typing import NamedTuple, TypeVar

from starlette.requests import Request
from starlette.responses import Response

from streamers import GenerationRequest, Interrupt, PromptTooLongError, UnfinishedCallError
from streamers.events import End, Error, Event
from streamers.protocols import ChatBackend, SpeechBackend

from .guard import MAX_TEXT_BYTES
from .replies import ApiError, JsonObject

Backend = TypeVar("Backend", bound=ChatBackend | SpeechBackend)

_PROMPTS_AT_ONCE = 16
_TRANSCRIPTIONS_AT_ONCE = 2  # each holds batches of audio in memory


class Served:
    """This is what every route is given. The server ends once `stopping` is requested."""

    def __init__(
        self, chats: Sequence[ChatBackend], speech: Sequence[SpeechBackend], stopping: Interrupt
    ) -> None:
        self.chats = chats
        self.speech = speech
        self.models: list[ChatBackend | SpeechBackend] = [*chats, *speech]
        self.stopping = stopping
        self.started = int(time.time())
        self.transcription_turns = Turns(_TRANSCRIPTIONS_AT_ONCE)


class ApiRoute(NamedTuple):
    """This is a row of a protocol's routes. `max_bytes` limits the request's body."""

    method: str
    path: str
    answer: Callable[[Served, Request], Awaitable[Response]]
    max_bytes: int = MAX_TEXT_BYTES


class Api(NamedTuple):
    """This is one protocol: its routes, and how it words an error."""

    routes: list[ApiRoute]
    error_body: Callable[[ApiError], JsonObject]


def find_model(name: str, served: Sequence[Backend]) -> Backend:
    """Return the model of that name. No name means the first.

    Only names are compared, so a request can never open a path or start a download.
    """
    for backend in served:
        if name in ("", backend.info.name, public_name(backend)):
            return backend
    names = ", ".join(map(public_name, served)) or "none. Start it with -m or --whisper-model"
    message = f"the model {name!r} is not served. This route has: {names}."
    raise ApiError(message, "model", status=HTTPStatus.NOT_FOUND, code="model_not_found")


def public_name(backend: ChatBackend | SpeechBackend) -> str:
    """Return the name that clients see. A local model has its file's, so that no path is told."""
    name = backend.info.name
    if name.startswith(("/", ".", "~")):
        return name.rstrip("/").rpartition("/")[2]
    return name


class Turns:
    """This is a first-come semaphore whose wait can be interrupted, so that a client can leave."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._lock = threading.Lock()
        self._line: list[SimpleQueue[None]] = []  # the first `at_once` have their turns

    @contextmanager
    def take(self, interrupt: Interrupt) -> Iterator[None]:
        """Wait for a turn and hold it. Raises `Interrupted` if the request ends first."""
        call: SimpleQueue[None] = SimpleQueue()
        with self._lock:
            self._line.append(call)
            self._call_the_first()
        try:
            with interrupt.waking(lambda: call.put(None)):
                call.get()
            interrupt.check()
            yield
        finally:
            with self._lock:
                self._line.remove(call)
                self._call_the_first()

    def _call_the_first(self) -> None:
        for call in self._line[: self._at_once]:
            if call.empty():
                call.put(None)


def answer_all(
    backend: ChatBackend, requests: Sequence[GenerationRequest], interrupt: Interrupt
) -> Iterator[Event]:
    """Yield the events of all the requests as they come. Each event has its request's `index`."""
    if len(requests) == 1:
        yield from _answer(backend, requests[0], interrupt)
        return
    arrived: SimpleQueue[Event | Future[None]] = SimpleQueue()

    def report(request: GenerationRequest) -> None:
        interrupt.check()
        for event in _answer(backend, request, interrupt):
            arrived.put(event)

    threads = ThreadPoolExecutor(_PROMPTS_AT_ONCE)
    for request in requests:
        threads.submit(report, request).add_done_callback(arrived.put)
    threads.shutdown(wait=False)
    for _ in requests:
        while isinstance(item := arrived.get(), Event):
            yield item
        item.result()


def _answer(
    backend: ChatBackend, request: GenerationRequest, interrupt: Interrupt
) -> Iterator[Event]:
    """A call that the end of the context cut short is reported as a prompt that is too long."""
    lost_call = None
    for event in backend.events(request, interrupt):
        if isinstance(event, Error) and event.code == UnfinishedCallError.code:
            lost_call = event  # the end, which comes next, has the cause
        elif isinstance(event, End) and lost_call:
            if event.finish_reason == "context":
                lost_call = replace(lost_call, code=PromptTooLongError.code)
            yield from (lost_call, event)
        else:
            yield event
