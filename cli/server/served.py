"""Finds the model that a request names, among those that the server was started with."""

import re
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from http import HTTPStatus
from queue import SimpleQueue
from typing import TypeVar

from streamers import GenerationRequest, Interrupt, PromptTooLongError, UnfinishedCallError
from streamers.events import End, Error, Event
from streamers.protocols import ChatBackend, SpeechBackend

from .errors import CONTEXT_LENGTH_EXCEEDED, ApiError
from .parameters import Parameters

Backend = TypeVar("Backend", bound=ChatBackend | SpeechBackend)

_LONGEST_ALIAS = 100
_OPENAI_SPEECH_MODEL = re.compile(r"whisper-1|gpt-([\w.-]+-)?transcribe(-[\w-]+)?")

_PROMPTS_AT_ONCE = 16


class ModelChoice(Parameters):
    """This reads only a request's model, so that a wrong one is reported before anything else."""

    model: str = ""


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


def find_speech_model(name: str, served: Sequence[SpeechBackend]) -> SpeechBackend:
    """Return the speech model of that name. OpenAI's names for theirs mean ours."""
    if served and is_openai_speech_model(name):
        return served[0]
    return find_model(name, served)


def is_openai_speech_model(name: str) -> bool:
    return len(name) <= _LONGEST_ALIAS and bool(_OPENAI_SPEECH_MODEL.fullmatch(name))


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
    lost_call = None
    for event in backend.events(request, interrupt):
        if isinstance(event, Error) and event.code == PromptTooLongError.code:
            yield _context_length_exceeded(event, backend.info.context_limit)
        elif isinstance(event, Error) and event.code == UnfinishedCallError.code:
            lost_call = event  # the end, which comes next, has the cause
        elif isinstance(event, End) and lost_call:
            if event.finish_reason == "context":
                lost_call = _context_length_exceeded(lost_call, backend.info.context_limit)
            yield from (lost_call, event)
        else:
            yield event


def _context_length_exceeded(error: Error, limit: int) -> Error:
    """Clients such as LiteLLM know this error by OpenAI's opening words, and not by its code."""
    message = (
        f"This model's maximum context length is {limit} tokens: {error.message}. "
        "Shorten the prompt, or start the server with a larger --ctx-size."
    )
    return replace(error, message=message, code=CONTEXT_LENGTH_EXCEEDED)
