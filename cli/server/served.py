"""Gives routes the server's models, and runs their requests on them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from queue import SimpleQueue
from typing import NamedTuple, TypeVar

from starlette.requests import Request
from starlette.responses import Response

from streamers import (
    GenerationRequest,
    Interrupt,
    PromptTooLongError,
    StreamersError,
    UnfinishedCallError,
)
from streamers.errors import EngineError
from streamers.events import End, Error, Event
from streamers.interrupt import in_background
from streamers.protocols import ChatBackend, SpeechBackend

from .catalog import Catalog, not_served, public_name
from .embedders import Embedders
from .guard import MAX_TEXT_BYTES
from .loaded import Backend, LoadedModels, ServedModel, Turns
from .replies import ApiError, Job, JsonObject

Result = TypeVar("Result")

_PROMPTS_AT_ONCE = 16
_TRANSCRIPTIONS_AT_ONCE = 2  # each holds batches of audio in memory


class Served:
    """This is what every route is given. The server ends once `stopping` is requested."""

    def __init__(
        self,
        chats: Catalog[ChatBackend],
        speech: Sequence[SpeechBackend],
        embedders: Embedders,
        loaded: LoadedModels,
        stopping: Interrupt,
        ctx_size: int | None = None,
    ) -> None:
        self.chats = chats
        self.speech = speech
        self.embedders = embedders
        self.loaded = loaded
        self.stopping = stopping
        self.ctx_size = ctx_size
        self.started = int(time.time())
        self.transcription_turns = Turns(_TRANSCRIPTIONS_AT_ONCE)

    async def find_chat(self, name: str) -> ServedModel[ChatBackend]:
        return await on_a_thread(lambda: self.chats.find(name))

    def find_speech(self, name: str) -> SpeechBackend:
        for backend in self.speech:
            if name in ("", backend.info.name, public_name(backend.info.name)):
                return backend
        names = [public_name(backend.info.name) for backend in self.speech]
        raise not_served(name, names, "Choose one with --whisper-model.")

    def job(
        self, model: ServedModel[Backend], work: Callable[[Backend, Interrupt], Iterable[Event]]
    ) -> Job:
        """Return a job that has the model loaded while it does its work."""

        def events(interrupt: Interrupt) -> Iterator[Event]:
            with ExitStack() as in_use:
                try:
                    backend = in_use.enter_context(self.loaded.use(model, interrupt))
                except StreamersError as error:  # the request is not at fault
                    yield Error(str(error), error.code or EngineError.code)
                    return
                try:
                    yield from work(backend, interrupt)
                except StreamersError as error:
                    yield Error(str(error), error.code or None)

        return lambda interrupt: (_without_path(each, model) for each in events(interrupt))


async def on_a_thread(work: Callable[[], Result]) -> Result:
    """Read the disk without holding up the other requests."""
    return await asyncio.wrap_future(in_background(work))


def _without_path(event: Event, model: ServedModel[Backend]) -> Event:
    if isinstance(event, Error):
        return replace(event, message=event.message.replace(str(model.path), model.name))
    return event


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
