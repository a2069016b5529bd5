"""One request on its way through a backend: ids in, events and a result out."""

import logging
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from typing import Any

from ..base_streamer import BaseStreamer
from ..errors import StreamersError
from ..events import Error, EventListener, FinishReason
from ..filters.reasoning_formats import Dialect
from ..generation_listener import GenerationListener
from ..interrupt import Interrupt, Interrupted
from ..requests import GenerationRequest, Request
from ..text_streamer import TextStreamer
from ..transcription_listener import TranscriptionListener
from ..whisper_text_streamer import WhisperTextStreamer
from .event_stream import Events

Steps = Generator[None, None, FinishReason]
"""A backend's work, which pauses wherever it has fed the call something."""

log = logging.getLogger(__name__)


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
    """Text comes from a streamer of its own. A caller's gets the same ids, and is always ended."""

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
        self._answers = isinstance(request, GenerationRequest)
        self.error: StreamersError | None = None
        self._texts: list[str] = []
        chunk, stop, theirs = request.chunk, tuple(getattr(request, "stop", ())), None
        if isinstance(streamer, TextStreamer):
            chunk, stop, theirs = streamer._chunk, stop + streamer._stop, streamer.listener
        self.listener = TranscriptionListener.compose(self.events, listener, theirs)
        """Hears what only the backend knows. Each streamer tells its own listener the rest."""
        unheard = None if listener is theirs else listener
        options: dict[str, Any] = {
            "skip_special_tokens": not request.special,
            "callback_function": self._texts.append,
            "token_callback_function": self.events.on_tokens,
            "listener": TranscriptionListener.compose(self.events, unheard),
        }
        if not self._answers:
            options["on_chunk_start"] = self.events.on_chunk_start
        kind = TextStreamer if self._answers else WhisperTextStreamer
        own = kind(tokenizer, True, chunk=chunk, stop=stop, thinking=self._answers, **options)
        self._stop = stop
        self._streamers: list[BaseStreamer] = [own] if streamer is None else [own, streamer]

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
        """An id with an `offset` is a timestamp, which is no text."""
        self.listener.on_generated_tokens(1)
        for streamer in self._streamers:
            if isinstance(streamer, WhisperTextStreamer):
                streamer.put([token_id], **timing)
            elif not ("offset" in timing and isinstance(streamer, TextStreamer)):
                streamer.put([token_id])

    def flush(self) -> None:
        for streamer in self._streamers:
            streamer.flush()

    def run(self, steps: Steps) -> Events:
        """The events of the work. An error that a user can put right is one of them."""
        reason: FinishReason = "interrupted"
        try:
            with ending_on_error(self._streamers):
                try:
                    while True:
                        next(steps)
                        yield from self.events.take()
                except StopIteration as finished:
                    reason = finished.value
                except Interrupted:
                    pass
                finally:
                    steps.close()
                while self._streamers:
                    self._streamers.pop(0).end()
        except StreamersError as error:
            log.debug("the request failed", exc_info=error)
            reason, self.error = "error", error
            self.events.add(Error, str(error), error.code or None)
        self.events.end(reason, answer=self.text if self._answers else None)
        yield from self.events.take()

    def outcome(self, steps: Steps) -> tuple[dict[str, Any], list[Any]]:
        """Do the work. Gives an `Outcome`'s fields and the events, or raises."""
        events: list[Any] = []
        for event in self.run(steps):
            if event.type == "progress" and events and events[-1].type == "progress":
                events.pop()
            events.append(event)
        if self.error:
            raise self.error
        made = [event for event in events if event.type in ("text", "thinking", "end")]
        ended = {field.name: getattr(events[-1], field.name) for field in fields(Outcome)}
        return ended | {"tokens": tuple(token for event in made for token in event.tokens)}, events


@contextmanager
def ending_on_error(streamers: list[BaseStreamer]) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        for streamer in streamers:  # the first error is the one to tell
            with suppress(Exception):
                streamer.fail(error)
            with suppress(Exception):
                streamer.end()
        raise
