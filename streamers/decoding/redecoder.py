"""For decoders that no chain can follow: decode the last few ids again at each step."""

from collections.abc import Callable
from os.path import commonprefix
from typing import Any

MAX_HELD_IDS = 64


class Redecoder:
    """State: the ids whose text went out last, as context, and the ids held since."""

    start = ((), ())

    def __init__(self, decode: Callable[[list[int]], str]) -> None:
        self._decode = decode

    def step(self, state: Any, token_id: int, token: str) -> tuple[str, Any]:
        context, held = state[0], (*state[1], token_id)
        text = self.finish((context, held))
        if not text and held[-2:] == (token_id, token_id):
            return "", state  # a run of padding adds nothing to the context
        if (not text or text.endswith("\ufffd")) and len(held) < MAX_HELD_IDS:
            return "", (context, held)
        return text, (held, ())

    def finish(self, state: Any) -> str:
        context, held = state
        if not held:
            return ""
        after = self._decode([*context, *held])
        before = self._decode([*context]) if context else ""
        return after[len(commonprefix([before, after])) :]  # noqa: RUF071

    def pending_bytes(self, state: Any) -> int:
        return int(self.finish(state).endswith("\ufffd"))

    def bytes_of(self, token: str) -> bytes:
        return token.encode()
