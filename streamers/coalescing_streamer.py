from collections.abc import Callable

from .generation_listener import GenerationListener

DEFAULT_CHUNK_TOKENS = 20
_CHARACTER_TOKENS = 4  # a UTF-8 character spans at most this many tokens
_MAX_WAIT_TOKENS = 32


class CoalescingStreamer:
    """Gathers ids and emits their text in chunks, for callers with their own decode function.

    `try_decode(ids, skip_special)` may raise UnicodeDecodeError. Each chunk is decoded after
    the one before it, so that a decoder that strips a leading space loses none.
    """

    DEFAULT_CHUNK_TOKENS = DEFAULT_CHUNK_TOKENS

    def __init__(
        self,
        max_tokens: int,
        try_decode: Callable[[list[int], bool], str],
        chunk_tokens: int = DEFAULT_CHUNK_TOKENS,
    ) -> None:
        if max_tokens < 1:
            raise ValueError(f"max_tokens must be at least 1, not {max_tokens}")
        self._max_tokens = max_tokens
        self._try_decode = try_decode
        self._chunk_tokens = max(1, chunk_tokens)
        self._accepted = 0
        self._context: list[int] = []
        self._pending: list[int] = []

    def accept(self, token_id: int) -> None:
        """Store one id. More than `max_tokens` in all is an OverflowError."""
        if self._accepted == self._max_tokens:
            raise OverflowError(f"id {token_id} is past max_tokens={self._max_tokens}")
        self._accepted += 1
        self._pending.append(token_id)

    def maybe_emit(self, listener: GenerationListener | None, force: bool = False) -> None:
        """Send the pending text to `listener.on_text`, if enough ids wait or `force` is set.

        A half character waits for its end. Under `force` it becomes U+FFFD.
        """
        if listener is None or len(self._pending) < (1 if force else self._chunk_tokens):
            return
        for count in range(len(self._pending), 0, -1)[:_CHARACTER_TOKENS]:
            text = self._text_of(count)
            if force or not text.endswith("\ufffd"):
                break
        else:
            # No cut near the end falls between characters: wait, but not on bad bytes for ever.
            if len(self._pending) < self._chunk_tokens + _MAX_WAIT_TOKENS:
                return
        emitted, self._pending = self._pending[:count], self._pending[count:]
        if text:
            self._context = emitted
            listener.on_text(text)

    def _text_of(self, count: int) -> str:
        known = len(self._decode(self._context))
        return self._decode(self._context + self._pending[:count])[known:]

    def _decode(self, ids: list[int]) -> str:
        try:
            return (self._try_decode(ids, True) or "") if ids else ""
        except UnicodeDecodeError as error:
            # The error carries the bytes, and so the valid text around the bad ones.
            return bytes(error.object).decode("utf-8", "replace")
