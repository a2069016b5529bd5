"""Puts a vocabulary's terms into Whisper's words, in the same way on both engines.

CTranslate2 takes no bonus for a token, so Whisper is told of the terms by a prompt. Places for them
are proposed by a search with that prompt, and by spelling. Whisper then reads the text with the
terms in those places, and each is kept if it is nearly as likely as what it replaces.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from ..speech.terms import Change, Terms, changed, letters_of
from ..speech.words import TimedWord, split_after_ids
from .engine import MAX_TOKENS, Guess
from .model import Encoded, WhisperModel

_MOST_TERMS = 10  # in a prompt: the more there are, the less each is heeded
_TOKENS_FOR_TERMS = 30  # by which they may lengthen a text
_BONUS = 0.5  # of log-probability, for each letter of a term
_UNPAID_LETTERS = 4
_MOST_BONUS = 3.5


class Leaning:
    """`prompt_with` gives the prompt that has some text, and `words_of` times a guess."""

    def __init__(
        self,
        model: WhisperModel,
        terms: Terms,
        prompt_with: Callable[[str], list[int]],
        words_of: Callable[[Encoded, Guess], list[TimedWord]],
    ) -> None:
        self._model = model
        self._terms = terms
        self._prompt_with = prompt_with
        self._words_of = words_of

    def with_terms(
        self, encoded: Encoded, words: list[TimedWord], prefix: Sequence[int] = ()
    ) -> list[TimedWord]:
        """`words`, which follow the ids in `prefix`, with the terms that were said."""
        if not (words and self._terms.favoured):
            return words
        proposed = [*self._searched(encoded, words, prefix), *self._terms.lookalikes(words)]
        changes = sorted(_apart(proposed)[:_MOST_TERMS], key=lambda change: change.first)
        if changes:
            words = changed(words, self._borne_out(encoded, words, changes, prefix))
        return self._terms.respelt(words)

    def _searched(
        self, encoded: Encoded, words: list[TimedWord], prefix: Sequence[int]
    ) -> list[Change]:
        prompt = self._prompt_of(self._terms.most_like(words)[:_MOST_TERMS])
        heard_tokens = len(prefix) + sum(len(each.ids) for each in words)
        cap = min(MAX_TOKENS, heard_tokens + _TOKENS_FOR_TERMS)
        (guess,) = self._model.decode([encoded.states], [*prompt, *prefix], 1, cap)
        found = self._words_of(encoded, guess)
        _, leaning = split_after_ids(found, len(prefix), self._model.tokenizer)
        return self._terms.changes_in(words, leaning)

    def _borne_out(
        self, encoded: Encoded, words: list[TimedWord], changes: list[Change], prefix: Sequence[int]
    ) -> list[Change]:
        """All are read at once. Each is judged with the word after it, which must still fit."""
        old = [each.ids for each in words]
        new = list(old)
        for first, after, put, _ in changes:
            new[first:after] = [[]] * (after - first)
            new[first] = [token_id for each in put for token_id in each.ids]
        if len(prefix) + sum(map(len, new)) > MAX_TOKENS:
            return []
        before = self._logprobs(encoded, self._prompt_with(""), prefix, old)
        prompt = self._prompt_of([change.term for change in changes])
        gains = self._logprobs(encoded, prompt, prefix, new) - before
        return [
            change
            for change in changes
            if gains[change.first : change.after + 1].sum() + _bonus(change.term) > 0
        ]

    def _logprobs(
        self, encoded: Encoded, prompt: list[int], prefix: Sequence[int], words: list[list[int]]
    ) -> np.ndarray:
        """Of each word, which is given as its ids."""
        text = [*prefix, *(token_id for ids in words for token_id in ids)]
        of_ids = self._model.probabilities(encoded.states, prompt, text)
        logprobs = np.log(np.maximum(of_ids, np.finfo(np.float32).tiny))
        edges = accumulate(map(len, words), initial=len(prefix))
        return np.array([logprobs[start:stop].sum() for start, stop in pairwise(edges)])

    def _prompt_of(self, terms: list[str]) -> list[int]:
        """A prompt that is too long loses its start, so the first terms go last."""
        return self._prompt_with(f"{', '.join(reversed(dict.fromkeys(terms)))}.")


def _apart(changes: list[Change]) -> list[Change]:
    """The earliest in the list, of any that overlap or touch."""
    kept: list[Change] = []
    for change in changes:
        if all(change.first > other.after or change.after < other.first for other in kept):
            kept.append(change)
    return kept


def _bonus(term: str) -> float:
    return min(_BONUS * max(0, len(letters_of(term)) - _UNPAID_LETTERS), _MOST_BONUS)
