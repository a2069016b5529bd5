"""Says how close in meaning each text is to a query, by an embedding model. All is in memory."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from .words import is_english

if TYPE_CHECKING:
    from .. import Embedder

OnProgress = Callable[[int, int], None]
"""It gets the bytes of text that have been read, and the bytes in all."""

_UNRELATED = 0.25  # the cosine that the default model gives texts by chance, at most
_TEXTS_A_STEP = 16


class MeaningRanking:
    """Texts by their numbers. One in a language that the model does not know is left out."""

    def __init__(self, embedder: "Embedder") -> None:
        self._embedder = embedder
        self._texts: dict[int, str] = {}
        # A text has a row for each piece of it that the model can take. Nearly always that is one.
        self._vectors: dict[str, NDArray[np.float32]] = {}

    def __len__(self) -> int:
        return len(self._texts)

    def add(self, number: int, text: str) -> None:
        if self._understands(text):
            self._texts[number] = _flowing(text)

    def remove(self, number: int) -> None:
        self._texts.pop(number, None)

    def read_new_texts(self, on_progress: OnProgress | None = None) -> None:
        """This is the slow part. A search does it first, if it has not been done."""
        new = [text for text in dict.fromkeys(self._texts.values()) if text not in self._vectors]
        done, total = 0, _size(new)
        for start in range(0, len(new), _TEXTS_A_STEP):
            if on_progress:
                on_progress(done, total)
            step = new[start : start + _TEXTS_A_STEP]
            self._vectors.update(zip(step, self._embedded(step), strict=True))
            done += _size(step)

    def closeness(self, query: str) -> dict[int, float]:
        """For each text that is related to the query, a number above 0, and at most 1."""
        if not (self._texts and self._understands(query)):
            return {}
        self.read_new_texts()
        (asked,) = self._embedded([_flowing(query)])
        found = {
            number: _closeness(asked, self._vectors[text]) for number, text in self._texts.items()
        }
        return {number: closeness for number, closeness in found.items() if closeness > 0}

    def are_related(self, query: str, text: str) -> bool:
        if not (self._understands(query) and self._understands(text)):
            return False
        return _closeness(*self._embedded([_flowing(query), _flowing(text)])) > 0

    def _understands(self, text: str) -> bool:
        if not any(map(str.isalpha, text)):
            return False
        return not self._embedder.knows_only_english or is_english(text)

    def _embedded(self, texts: list[str]) -> list[NDArray[np.float32]]:
        pieces = [self._pieces(text) for text in texts]
        rows = self._embedder.embed([piece for of_one in pieces for piece in of_one])
        return np.split(rows, np.cumsum([len(of_one) for of_one in pieces[:-1]], dtype=int))

    def _pieces(self, text: str) -> list[str]:
        """The text, halved between words until the model can take each piece."""
        if len(text) == 1 or self._embedder.fits(text):
            return [text]
        middle = len(text) // 2
        cut = text.rfind(" ", middle // 2, middle) + 1 or middle
        return self._pieces(text[:cut]) + self._pieces(text[cut:])


def _closeness(one: NDArray[np.float32], other: NDArray[np.float32]) -> float:
    """That of their closest pieces. It is 0 or less for texts that are unrelated."""
    return (float((one @ other.T).max()) - _UNRELATED) / (1 - _UNRELATED)


def _flowing(text: str) -> str:
    """Where lines end means nothing, so a page that is read again is seldom embedded again."""
    return " ".join(text.split())


def _size(texts: list[str]) -> int:
    return sum(len(text.encode(errors="replace")) for text in texts)
