"""Gives a tokenizer's tokens, says which are special, and has the rule by which they join."""

import operator
from collections.abc import Callable
from functools import cached_property, lru_cache
from os.path import commonprefix
from typing import Any, NamedTuple

from ..errors import UnknownTokenError
from .chain import Chain

MAX_HELD_IDS = 64

_ID_LIMIT = 2**31  # a larger number would overflow in the tokenizer's own look-up


class Window(NamedTuple):
    """The ids that are decoded again: those whose text went out last, and those held since."""

    context: tuple[int, ...] = ()
    held: tuple[int, ...] = ()


class Redecoder:
    """A rule with the methods of a `Chain`, which needs only a function from ids to text."""

    start = Window()

    def __init__(self, decode: Callable[[list[int]], str]) -> None:
        self._decode = decode

    def step(self, state: Window, token_id: int, token: str) -> tuple[str, Window]:
        longer = Window(state.context, (*state.held, token_id))
        text = self.finish(longer)
        if not text and longer.held[-2:] == (token_id, token_id):
            return "", state  # a run of padding adds nothing to the context
        is_unfinished = not text or text.endswith("\ufffd")
        if is_unfinished and len(longer.held) < MAX_HELD_IDS:
            return "", longer
        return text, Window(context=longer.held)

    def finish(self, state: Window) -> str:
        """The text that the held ids add to their context."""
        if not state.held:
            return ""
        after = self._decode([*state.context, *state.held])
        before = self._decode(list(state.context)) if state.context else ""
        return after[len(commonprefix([before, after])) :]  # noqa: RUF071 (these are no paths)

    def pending_bytes(self, state: Window) -> int:
        """1 if a character is unfinished. How many of its bytes are held can't be seen."""
        return 1 if self.finish(state).endswith("\ufffd") else 0

    def bytes_of(self, token: str) -> bytes:
        return token.encode()


class Lexicon:
    """Looks tokens up on demand.

    `lookup` gives None for an id that the tokenizer lacks. `measure` gives the size, which can be
    slow to find, and is asked for only when it is needed.
    """

    def __init__(
        self,
        lookup: Callable[[int], str | None],
        is_special: Callable[[int], bool],
        measure: Callable[[], int],
        rule: Chain | Redecoder,
    ) -> None:
        self._lookup = lookup
        self.is_special = lru_cache(maxsize=None)(is_special)
        self._measure = measure
        self.rule = rule

    @cached_property
    def size(self) -> int:
        """One more than the highest id."""
        return self._measure()

    def has(self, token_id: int) -> bool:
        return 0 <= token_id < _ID_LIMIT and self._lookup(token_id) is not None

    def token(self, token_id: Any) -> str:
        """The token as the rule reads it. Anything but a known id is an `UnknownTokenError`."""
        number = operator.index(token_id) if hasattr(token_id, "__index__") else -1
        token = self._lookup(number) if 0 <= number < _ID_LIMIT else None
        if token is None:
            raise UnknownTokenError(token_id, self.size)
        return token

    def bytes_of(self, token_id: int) -> bytes:
        return self.rule.bytes_of(self.token(token_id))
