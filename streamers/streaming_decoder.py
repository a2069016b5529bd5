"""Decodes token ids one at a time, and never gives half a character."""

from collections.abc import Iterable
from typing import Any

from .decoding.vocabulary import STATE, vocabulary_of
from .errors import UnknownTokenError

BULK_IDS = 512
"""Arrays of this length repay NumPy's cost per call."""


class StreamingDecoder:
    """Decodes ids as they come, for any kind of tokenizer, at a constant cost per id.

    The pieces and the final `flush()` join to the tokenizer's decode of all the ids.
    """

    def __init__(self, tokenizer: Any, skip_special_tokens: bool = False) -> None:
        self._vocabulary = vocabulary_of(tokenizer)
        self._automaton = self._vocabulary.automata[bool(skip_special_tokens)]
        self._node = self._automaton.start

    def add_token(self, token_id: int) -> str | None:
        """The whole characters that this id completes, or None. An unknown id changes nothing."""
        try:
            text, self._node = self._node[token_id]
        except KeyError:
            text, self._node = self._automaton.learn(self._node, token_id)
        return text  # type: ignore[no-any-return]

    def add_tokens(self, token_ids: Iterable[int]) -> str | None:
        """`add_token` for many ids. If one is unknown, none of them is taken."""
        automaton = self._automaton
        node = self._node
        if getattr(token_ids, "ndim", 0) == 1:
            array: Any = token_ids
            step = automaton.jump(node, array) if len(array) >= BULK_IDS else None
            if step:
                text, self._node = step
                return text
            token_ids = array.tolist()
        pieces: list[str | None] = []
        for token_id in token_ids:
            try:
                text, node = node[token_id]
            except KeyError:
                try:
                    text, node = automaton.learn(node, token_id)
                except UnknownTokenError as error:
                    raise error.at(len(pieces)) from None
            pieces.append(text)
        self._node = node
        return "".join(filter(None, pieces)) or None

    def flush(self) -> str:
        """End the stream: give what is held, half a character as U+FFFD, and start afresh."""
        text = self._automaton.rule.finish(self._node[STATE])
        self.reset()
        return text

    def reset(self) -> None:
        """Drop what is held and start afresh."""
        self._node = self._automaton.start

    def knows(self, token_id: int) -> bool:
        return self._vocabulary.has(token_id)

    def bytes_of(self, token_id: int) -> bytes:
        """What the id stands for, away from the start of a text. It may be part of a character."""
        return self._vocabulary.bytes_of(token_id)

    @property
    def pending_bytes(self) -> int:
        """How many bytes of an unfinished character are held."""
        return self._automaton.rule.pending_bytes(self._node[STATE])

    @property
    def has_pending(self) -> bool:
        return self.pending_bytes > 0
