"""Makes events of a streamer's callbacks."""

import time
from collections.abc import Callable
from typing import Any

from ..chat.messages import FunctionCall
from ..chunk import Chunk
from ..generation_listener import TranscriptionListener
from .kinds import (
    ChunkEnd,
    ChunkStart,
    End,
    Event,
    FinishReason,
    Logprob,
    Notice,
    Partial,
    Progress,
    Text,
    Thinking,
    ToolCall,
)


class EventListener(TranscriptionListener):
    """Turns one request's callbacks into events, and is the only thing that counts.

    Give `on_tokens` and `on_chunk_start` to the streamer as its callbacks of that kind.
    """

    def __init__(self, index: int | None = None) -> None:
        self.index = index
        self._events: list[Event] = []
        self.logprobs: list[Logprob] | None = None
        """If they are wanted, those of the ids that no event has carried yet."""
        self.choices: dict[str, float] | None = None
        self.has_tool_calls = False
        self.speaker: str | None = None
        """Who speaks the next chunk."""
        self.model: str | None = None
        """Which of several models wrote the chunk that ends next."""
        self._tokens: list[int] = []
        self._input = self._cached = self._generated = self._thinking = 0
        self._done: float = 0
        self._total: float | None = None
        self._first_text: float | None = None
        self._started = time.perf_counter()

    def add(self, kind: Callable[..., Event], *values: Any, **more: Any) -> None:
        self._events.append(kind(*values, **more, index=self.index))

    def take(self) -> list[Event]:
        """The events since the last call."""
        events, self._events = self._events, []
        return events

    def progress(self, level: float | None = None, received: float | None = None) -> None:
        counts = self._input, self._cached, self._generated, self._thinking
        self.add(Progress, self._done, self._total, *counts, level, received)

    def end(self, reason: FinishReason, **more: Any) -> None:
        ids, logprobs = self._take_ids()
        self.add(
            End,
            tokens=ids,
            finish_reason=reason,
            input_tokens=self._input,
            cached_input_tokens=self._cached,
            generated_tokens=self._generated,
            thinking_tokens=self._thinking,
            first_text_seconds=self._first_text,
            seconds=self._now(),
            logprobs=logprobs,
            choices=self.choices,
            **more,
        )

    def on_input_tokens(self, count: int) -> None:
        self._input += count

    def on_cached_input_tokens(self, count: int) -> None:
        self._cached = count

    def on_generated_tokens(self, count: int) -> None:
        self._generated += count

    def on_thinking_tokens(self, count: int) -> None:
        self._thinking += count

    def on_read_tokens(self, count: int) -> None:
        self._done += count

    def on_progress(self, seconds: float, duration: float | None) -> None:
        self._done, self._total = seconds, duration

    def on_tokens(self, ids: list[int]) -> None:
        self._tokens += ids

    def on_text(self, chunk: str) -> None:
        self._first_text = self._first_text or self._now()
        self._events.append(Text(chunk, *self._take_ids(), index=self.index))

    def on_thinking_text(self, chunk: str) -> None:
        self.add(Thinking, chunk, *self._take_ids())

    def on_tool_call(self, call: FunctionCall) -> None:
        self.has_tool_calls = True
        self.add(ToolCall, call.id, call.name, call.arguments)

    def on_chunk_start(self, seconds: float) -> None:
        self.add(ChunkStart, seconds, self.speaker)

    def on_chunk(self, chunk: Chunk) -> None:
        self.add(
            ChunkEnd,
            chunk.start,
            chunk.end,
            chunk.text,
            words=chunk.words,
            chunk_tokens=chunk.tokens,
            scores=chunk.scores,
            offset=chunk.offset,
            speaker=chunk.speaker,
            language=chunk.language,
            model=self.model,
        )

    def on_partial(self, text: str) -> None:
        self.add(Partial, text)

    def on_warning(self, message: str) -> None:
        self.add(Notice, message)

    def _take_ids(self) -> tuple[tuple[int, ...], tuple[Logprob, ...] | None]:
        ids, self._tokens = tuple(self._tokens), []
        if self.logprobs is None:
            return ids, None
        logprobs, self.logprobs = tuple(self.logprobs), []
        return ids, logprobs

    def _now(self) -> float:
        return round(time.perf_counter() - self._started, 4)
