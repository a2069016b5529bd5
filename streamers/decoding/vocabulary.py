"""One view of every kind of tokenizer: its tokens, which are special, and how they join."""

import json
import operator
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any

from ..errors import UnknownTokenError
from .automaton import Automaton
from .chain import Chain, chain_of
from .window import Window

_CLEAN_UP = "clean_up_tokenization_spaces"


class Vocabulary:
    """Looks tokens up on demand. `lookup` gives None for an id that the tokenizer lacks."""

    def __init__(
        self,
        lookup: Callable[[int], str | None],
        is_special: Callable[[int], bool],
        measure: Callable[[], int],
        rule: Chain | Window,
    ) -> None:
        self._lookup = lookup
        self.is_special = lru_cache(maxsize=None)(is_special)
        self._measure = measure
        self.rule = rule
        self._automata = {skip: Automaton(self, skip) for skip in (False, True)}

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

    def automaton(self, skip_special: bool) -> Automaton:
        return self._automata[bool(skip_special)]


def vocabulary_of(tokenizer: Any, decode_kwargs: Mapping[str, Any] | None = None) -> Vocabulary:
    """The shared vocabulary of a `tokenizers`, transformers or backend tokenizer."""
    own = getattr(tokenizer, "vocabulary", tokenizer)
    options = {_CLEAN_UP: False, **(decode_kwargs or {})}
    if isinstance(own, Vocabulary):
        if options != {_CLEAN_UP: False}:
            raise ValueError(f"this tokenizer takes no decode_kwargs, but got {decode_kwargs}")
        return own
    fast = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if hasattr(fast, "id_to_token") and len(options) == 1:
        # A tokenizer can be changed after its first use, so what could change is in the key.
        added = fast.get_added_tokens_decoder().values()
        specials = frozenset(token.content for token in added if token.special)
        return _from_fast(fast, _decoder_json(fast), specials, len(added), bool(options[_CLEAN_UP]))
    if hasattr(tokenizer, "convert_ids_to_tokens"):
        return _from_transformers(tokenizer, options)
    if hasattr(fast, "id_to_token"):
        raise ValueError(f"of decode_kwargs, a Tokenizer knows only {_CLEAN_UP}: {decode_kwargs}")
    raise TypeError(f"expected a tokenizer, not {type(tokenizer).__name__}")


def _decoder_json(tokenizer: Any) -> bytes:
    try:
        return bytes(tokenizer.decoder.__getstate__()) if tokenizer.decoder else b"null"
    except Exception:  # a decoder written in Python has no JSON, and says so with a bare Exception
        return b'{"type": "Custom"}'


@lru_cache(maxsize=8)
def _from_fast(
    tokenizer: Any, decoder: bytes, specials: frozenset[str], added: int, clean_up: bool
) -> Vocabulary:
    return Vocabulary(
        tokenizer.id_to_token,
        lambda token_id: tokenizer.id_to_token(token_id) in specials,
        lambda: max(tokenizer.get_vocab().values(), default=-1) + 1,
        chain_of(json.loads(decoder), clean_up)
        or Window(lambda ids: tokenizer.decode(ids, skip_special_tokens=False)),
    )


def _from_transformers(tokenizer: Any, options: dict[str, Any]) -> Vocabulary:
    tokens = {token_id: token for token, token_id in tokenizer.get_vocab().items()}
    return Vocabulary(
        tokens.get,
        frozenset(tokenizer.all_special_ids).__contains__,
        lambda: max(tokens) + 1,
        Window(lambda ids: tokenizer.decode(ids, **options)),
    )
