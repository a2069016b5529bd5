"""Closing a model's reasoning once it has had its tokens."""

from collections import deque
from collections.abc import Callable
from typing import Any

from ...filters.thinking import ThinkingSplitter
from ...streaming_decoder import StreamingDecoder


class ThinkingBudget:
    """It follows the text on the engine's thread, which runs ahead of the caller's streamer."""

    def __init__(
        self,
        tokens: int,
        splitter: ThinkingSplitter,
        tokenizer: Any,
        encode: Callable[[str], list[int]],
    ) -> None:
        self._left = tokens
        self._splitter = splitter
        self._decoder = StreamingDecoder(tokenizer)
        self._encode = encode
        self._closing: deque[int] = deque()
        self._started = False

    def forced(self, tokens: list[int]) -> int | None:
        """Called before each choice, with all tokens so far. Gives the next if it is not free."""
        if self._started:
            self._splitter.feed(self._decoder.add_token(tokens[-1]) or "")
            self._left -= self._splitter.take_tokens()
        self._started = True
        if self._left <= 0 and not (self._closing or self._decoder.has_pending):
            self._closing += self._encode(self._splitter.way_out())
        return self._closing.popleft() if self._closing else None
