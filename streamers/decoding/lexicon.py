"""A tokenizer's tokens, which of them are special, and the rule by which they join."""

import operator
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

from ..errors import UnknownTokenError
from .chain import Chain
from .redecoder import Redecoder


class Lexicon:
    """Looks tokens up on demand. `lookup` gives None for an id that the tokenizer lacks."""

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
        return 0 <= token_id < 2**31 and self._lookup(token_id) is not None

    def token(self, token_id: Any) -> str:
        """The token as the rule reads it."""
        number = operator.index(token_id) if hasattr(token_id, "__index__") else -1
        token = self._lookup(number) if 0 <= number < 2**31 else None
        if token is None:
            raise UnknownTokenError(token_id, self.size)
        return token

    def bytes_of(self, token_id: int) -> bytes:
        return self.rule.bytes_of(self.token(token_id))
