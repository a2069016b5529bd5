"""What every backend owes a streamer and a listener during one call, and the call's result."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Literal, Self

from ..base_streamer import BaseStreamer
from ..generation_listener import GenerationListener
from ..text_streamer import TextStreamer
from ..transcription_listener import TranscriptionListener

FinishReason = Literal["stop", "length", "context", "interrupted", "error"]


@dataclass(frozen=True)
class Outcome:
    """How a call ended. Its times count from the start of the call."""

    tokens: tuple[int, ...]
    finish_reason: FinishReason
    input_tokens: int
    cached_input_tokens: int
    generated_tokens: int
    thinking_tokens: int
    first_text_seconds: float | None
    seconds: float


class Tally(TranscriptionListener):
    """Adds up a call's counts and times its first text."""

    def __init__(self) -> None:
        self.input = self.cached = self.read = self.generated = self.thinking = 0
        self.first_text_seconds: float | None = None
        self._started = time.perf_counter()

    def on_input_tokens(self, count: int) -> None:
        self.input = count

    def on_cached_input_tokens(self, count: int) -> None:
        self.cached = count

    def on_read_tokens(self, count: int) -> None:
        self.read += count

    def on_generated_tokens(self, count: int) -> None:
        self.generated += count

    def on_thinking_tokens(self, count: int) -> None:
        self.thinking += count

    def on_text(self, chunk: str) -> None:
        if self.first_text_seconds is None:
            self.first_text_seconds = self.seconds

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def fields(self, finish_reason: FinishReason) -> dict[str, Any]:
        """An `Outcome`'s fields but for `tokens`."""
        first = self.first_text_seconds
        return {
            "finish_reason": finish_reason,
            "input_tokens": self.input,
            "cached_input_tokens": self.cached,
            "generated_tokens": self.generated,
            "thinking_tokens": self.thinking,
            "first_text_seconds": None if first is None else round(first, 4),
            "seconds": round(self.seconds, 4),
        }


class Relay(GenerationListener):
    """Wraps a call: joins its listener to the streamer's, and always ends the streamer.

    The text comes from the caller's streamer if that is a `kind`. Otherwise `make` gives one,
    and the caller's gets the same ids beside it.
    """

    def __init__(
        self,
        streamer: BaseStreamer | None,
        listener: GenerationListener | None,
        kind: type[TextStreamer],
        make: Callable[[], TextStreamer],
    ) -> None:
        self.tally = Tally()
        self.texts: list[str] = []
        self.tokens: list[int] = []
        self.source = streamer if isinstance(streamer, kind) else make()
        self._others = [] if streamer is None or streamer is self.source else [streamer]
        self._own_listener = self.source.listener
        self._listeners = (self._own_listener, listener)
        self.listener = TranscriptionListener.compose(*self._listeners, self.tally, self)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            _finish([self.source, *self._others], error)
        finally:
            self.source.listener = self._own_listener

    def on_text(self, chunk: str) -> None:
        self.texts.append(chunk)

    @property
    def stopped(self) -> bool:
        return self.source.stopped or any(other.stopped for other in self._others)

    def put_prompt(self, ids: list[int]) -> None:
        # A streamer may show the prompt, but the prompt is no part of the result.
        self.source.listener = GenerationListener.compose(*self._listeners)
        for streamer in (self.source, *self._others):
            streamer.put([list(ids)])
        self.source.listener = self.listener

    def put(self, token_id: int, **keywords: Any) -> None:
        self.tokens.append(token_id)
        self.listener.on_generated_tokens(1)
        self.source.put([token_id], **keywords)
        for other in self._others:
            other.put([token_id])

    def flush(self) -> None:
        for streamer in (self.source, *self._others):
            streamer.flush()


def _finish(streamers: list[BaseStreamer], error: BaseException | None) -> None:
    if not streamers:
        return
    try:
        if error is None:
            streamers[0].end()
        else:  # the first error is the one to tell
            with suppress(Exception):
                streamers[0].fail(error)
            with suppress(Exception):
                streamers[0].end()
    finally:
        _finish(streamers[1:], error)
