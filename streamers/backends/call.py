"""Carries one request through a backend: ids go in, and events and a result come out."""

import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from typing import Any, Self

from ..base_streamer import BaseStreamer
from ..errors import StreamersError, UnfinishedCallError
from ..events import End, Error, Event, EventListener, FinishReason, Progress, Text, Thinking
from ..filters.thinking import Dialect
from ..generation_listener import GenerationListener, TranscriptionListener
from ..interrupt import Interrupt, Interrupted, in_background
from ..requests import GenerationRequest, Request
from ..text_streamer import TextStreamer
from ..whisper_text_streamer import WhisperTextStreamer

Events = Generator[Event, None, None]

Steps = Generator[None, None, FinishReason]
"""A backend's work, which pauses wherever it has fed the call something."""

_UNFINISHED_CALL = {
    "length": "the limit on the answer's tokens cut a call of a tool short. Raise that limit.",
    "context": "the context filled up in the middle of a call of a tool",
    "stop": "the model wrote a call of a tool that can't be read. Ask again.",
}

log = logging.getLogger(__name__)


class EventStream:
    """One request's events, for `for` or `async for`. Closing or dropping it cancels it."""

    def __init__(self, make: Callable[[Interrupt], Events], interrupt: Interrupt | None) -> None:
        def linked(own: Interrupt) -> Events:
            with (interrupt or Interrupt()).waking(own.request):
                yield from make(own)

        self._interrupt = Interrupt()
        self._events = linked(self._interrupt)

    def close(self) -> None:
        self._interrupt.request()
        with suppress(ValueError):  # it is running on another thread, and ends by itself
            self._events.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        return next(self._events)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        import asyncio

        try:
            event = await asyncio.wrap_future(in_background(lambda: next(self._events, None)))
        except asyncio.CancelledError:
            self._interrupt.request()
            raise
        if event is None:
            raise StopAsyncIteration
        return event


@dataclass(frozen=True)
class Outcome:
    """How a call ended: the fields of its `End`, but with every id in `tokens`."""

    tokens: tuple[int, ...]
    finish_reason: FinishReason
    input_tokens: int
    cached_input_tokens: int
    generated_tokens: int
    thinking_tokens: int
    first_text_seconds: float | None
    seconds: float


class Call:
    """Takes the ids that a backend makes for one request, and gives that request's events.

    Its text comes from a streamer of its own, so that the result never depends on the caller's.
    A caller's `streamer` gets the same ids beside it, and is always ended.
    """

    def __init__(
        self,
        request: Request,
        tokenizer: Any,
        interrupt: Interrupt | None = None,
        streamer: BaseStreamer | None = None,
        listener: GenerationListener | None = None,
    ) -> None:
        self.interrupt = interrupt or Interrupt()
        self.events = EventListener(request.index)
        self.error: StreamersError | None = None
        self._is_generation = isinstance(request, GenerationRequest)
        self._texts: list[str] = []
        self._chunk = request.chunk
        self._stop = tuple(request.stop) if isinstance(request, GenerationRequest) else ()
        streamers_listener = None
        if isinstance(streamer, TextStreamer):
            self._chunk = streamer._chunk
            self._stop += streamer._stop
            streamers_listener = streamer.listener
        self.listener = TranscriptionListener.compose(self.events, listener, streamers_listener)
        """Hears what only the backend knows. Each streamer tells its own listener the rest."""
        if listener is streamers_listener:  # it would hear the text twice
            listener = None
        self._own = self._own_streamer(request, tokenizer, listener)
        self._streamers: list[BaseStreamer] = [self._own]
        if streamer is not None:
            self._streamers.append(streamer)

    def _own_streamer(
        self, request: Request, tokenizer: Any, listener: GenerationListener | None
    ) -> TextStreamer:
        options: dict[str, Any] = {
            "skip_prompt": True,
            "skip_special_tokens": not request.special,
            "chunk": self._chunk,
            "stop": self._stop,
            "callback_function": self._texts.append,
            "token_callback_function": self.events.on_tokens,
            "listener": TranscriptionListener.compose(self.events, listener),
        }
        if self._is_generation:
            return TextStreamer(tokenizer, thinking=True, **options)
        return WhisperTextStreamer(tokenizer, on_chunk_start=self.events.on_chunk_start, **options)

    @property
    def stopped(self) -> bool:
        return any(streamer.stopped for streamer in self._streamers)

    @property
    def text(self) -> str:
        return "".join(self._texts)

    def put_prompt(self, ids: list[int], dialect: Dialect | None = None) -> None:
        for streamer in self._streamers:
            if isinstance(streamer, TextStreamer):
                streamer._expect(self._stop, dialect)
            streamer.put([list(ids)])

    def put(self, token_id: int, **timing: Any) -> None:
        """Take the next id. One with an `offset` is a timestamp, which is no text."""
        self.listener.on_generated_tokens(1)
        is_timestamp = "offset" in timing
        for streamer in self._streamers:
            if isinstance(streamer, WhisperTextStreamer):
                streamer.put([token_id], **timing)
            elif not (is_timestamp and isinstance(streamer, TextStreamer)):
                streamer.put([token_id])

    def flush(self) -> None:
        for streamer in self._streamers:
            streamer.flush()

    def run(self, steps: Steps) -> Events:
        """Do the work, and give its events. An error that a user can put right is one of them."""
        try:
            with ending_on_error(self._streamers):
                reason = yield from self._follow(steps)
                while self._streamers:  # each is taken off first, so that none is ended twice
                    self._streamers.pop(0).end()
                    if self._own._lost_call and reason in _UNFINISHED_CALL:
                        raise UnfinishedCallError(_UNFINISHED_CALL[reason])
        except StreamersError as error:
            log.debug("the request failed", exc_info=error)
            if not isinstance(error, UnfinishedCallError) or reason == "stop":
                reason = "error"  # else the end still names the limit that was reached
            self.error = error
            _drop_tracebacks(error)
            self.events.add(Error, str(error), error.code or None)
        if reason == "stop" and self.events.has_tool_calls:
            reason = "tool_calls"
        self.events.end(reason, answer=self.text if self._is_generation else None)
        yield from self.events.take()

    def _follow(self, steps: Steps) -> Generator[Event, None, FinishReason]:
        try:
            while True:
                next(steps)
                yield from self.events.take()
        except StopIteration as finished:
            reason: FinishReason = finished.value
            return reason
        except Interrupted:
            return "interrupted"
        finally:
            steps.close()

    def outcome(self, steps: Steps) -> tuple[dict[str, Any], list[Any]]:
        """Do all the work, or raise. Gives an `Outcome`'s fields, and the events."""
        events: list[Any] = []
        for event in self.run(steps):
            if events and isinstance(event, Progress) and isinstance(events[-1], Progress):
                events.pop()  # only the latest matters, and a long job has very many
            events.append(event)
        if self.error:
            raise self.error
        outcome = {field.name: getattr(events[-1], field.name) for field in fields(Outcome)}
        with_ids = [event for event in events if isinstance(event, Text | Thinking | End)]
        outcome["tokens"] = tuple(token for event in with_ids for token in event.tokens)
        return outcome, events


def _drop_tracebacks(error: BaseException) -> None:
    """Let go of the frames that an error passed through, once it has been logged.

    They hold the whole prompt in a reference cycle, which a long-lived process seldom collects.
    """
    cause: BaseException | None = error
    while cause is not None:
        cause.__traceback__ = None
        cause = cause.__context__


@contextmanager
def ending_on_error(streamers: list[BaseStreamer]) -> Iterator[None]:
    """Tell the streamers of any error and end them, so that their readers don't wait for ever."""
    try:
        yield
    except BaseException as error:
        for streamer in streamers:  # their own errors would only hide the first
            with suppress(Exception):
                streamer.fail(error)
            with suppress(Exception):
                streamer.end()
        raise
