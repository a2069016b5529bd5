"""Has a chat model answer the prompts of one HTTP request, side by side if there are several."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from queue import SimpleQueue

from streamers import GenerationRequest, Interrupt, PromptTooLongError, UnfinishedCallError
from streamers.events import End, Error, Event

from ..backends import ChatBackend
from .errors import CONTEXT_LENGTH_EXCEEDED

_PROMPTS_AT_ONCE = 16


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
