"""Finds the passages of files and texts that best match a query."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from ..events import Passage
from ..text_files import Warn
from .collection import Collection, OnError, Part, text_part
from .passages import shared_length
from .ranking import WordRanking, matches

if TYPE_CHECKING:
    from .. import Embedder
    from .meaning import MeaningRanking, OnProgress

__all__ = ["SearchIndex", "matches"]

Paths = Iterable[str | os.PathLike[str]]


def _raise(error: Exception) -> NoReturn:
    raise error


class SearchIndex:
    """Holds passages in memory, to be searched many times, by one thread at a time.

    PDFs, and transcripts if there are many, are only skimmed at first. A page or a transcript is
    read with care once it is among a search's results, and its passages then replace the skimmed.
    """

    def __init__(self, paths: Paths = (), warn: Warn = warnings.warn) -> None:
        self._ranking = WordRanking()
        self._meaning: MeaningRanking | None = None
        self._passages: dict[int, Passage] = {}
        self._next_number = 0
        # For each skimmed passage, the numbers of all in its `Part`, and what reads that part.
        self._skimmed: dict[int, tuple[range, Callable[[], list[Passage]]]] = {}
        self.add_files(paths, warn)

    @property
    def passages(self) -> list[Passage]:
        """All that it holds, of which some may be skimmed."""
        return list(self._passages.values())

    def add_files(
        self, paths: Paths, warn: Warn = warnings.warn, on_error: OnError = _raise
    ) -> None:
        """Add files, folders and patterns. `warn` is told of what is left out of them."""
        if isinstance(paths, str | os.PathLike):
            paths = [paths]
        for part in Collection(map(Path, paths), warn, on_error).parts():
            self._add(part)

    def add_text(self, text: str, name: str = "-") -> None:
        """Add a text, which may be a transcript. `name` is the path of its passages."""
        self._add(text_part(text, name))

    def add_passages(self, passages: Iterable[Passage]) -> None:
        self._add(Part(list(passages)))

    def use_meaning(
        self,
        embedder: "Embedder",
        warn: Warn = warnings.warn,
        on_progress: "OnProgress | None" = None,
    ) -> None:
        """From now on, also find passages that say what a query does in other words.

        The model reads every passage now, and any that are added later with the next search.
        """
        from .meaning import MeaningRanking

        meaning = MeaningRanking(embedder)
        for number, passage in self._passages.items():
            meaning.add(number, passage.text)
        if len(meaning) < len(self._passages) / 2 and embedder.knows_only_english:
            warn("most of this is not in English, and is searched by its words alone.")
        meaning.read_new_texts(on_progress)
        self._meaning = meaning

    def search(self, query: str, limit: int = 5, *, with_replies: bool = False) -> list[Passage]:
        """The best passages that have any of the query's words, or its meaning, best first.

        With `with_replies`, one in which a speaker asks something is followed by the reply, which
        need have none of the words, and does not count towards the `limit`.
        """
        scores = self._best(query, limit)
        while skimmed := [number for number in scores if number in self._skimmed]:
            for number in skimmed:
                self._read_exactly(number)
            scores = self._best(query, limit)
        if with_replies:
            scores = dict(self._with_replies(scores))
        return [replace(self._passages[number], score=score) for number, score in scores.items()]

    def _add(self, part: Part) -> None:
        numbers = range(self._next_number, self._next_number + len(part.passages))
        self._next_number = numbers.stop
        for number, passage in zip(numbers, part.passages, strict=True):
            self._passages[number] = passage
            self._ranking.add(number, f"{passage.text}\n{passage.speaker or ''}")
            if self._meaning is not None:
                self._meaning.add(number, passage.text)
            if part.read_exactly:
                self._skimmed[number] = (numbers, part.read_exactly)

    def _read_exactly(self, number: int) -> None:
        if number not in self._skimmed:  # another in its part was a result too
            return
        in_its_part, read = self._skimmed[number]
        self._add(Part(read()))
        for each in in_its_part:
            del self._passages[each], self._skimmed[each]
            self._ranking.remove(each)
            if self._meaning is not None:
                self._meaning.remove(each)

    def _ranked(self, query: str) -> list[tuple[int, float]]:
        """To mean just what the query does is worth as much as to have all of its words.

        Adding scores, where ranks are the usual way, keeps a passage that has one stray word from
        outdoing one that has the meaning alone.
        """
        by_words = self._ranking.ranked(query)
        if self._meaning is None:
            return by_words
        scores = dict(by_words)
        full_score = self._ranking.full_score(query, len(self._passages))
        for number, closeness in self._meaning.closeness(query).items():
            scores[number] = scores.get(number, 0.0) + closeness * full_score
        return sorted(scores.items(), key=lambda item: (-item[1], item[0]))

    def _is_match(self, query: str, text: str) -> bool:
        if matches(query, text):
            return True
        return self._meaning is not None and self._meaning.are_related(query, text)

    def _best(self, query: str, limit: int) -> dict[int, float]:
        scores: dict[int, float] = {}
        for number, score in self._ranked(query):
            if len(scores) >= limit:
                break
            text = self._passages[number].text
            start = self._shared_with_next(number - 1) if number - 1 in scores else 0
            end = len(text) - (self._shared_with_next(number) if number + 1 in scores else 0)
            # A sentence that two passages share is not found twice.
            if end - start == len(text) or self._is_match(query, text[start:end]):
                scores[number] = score
        return scores

    def _shared_with_next(self, number: int) -> int:
        passage, following = self._passages[number], self._passages[number + 1]
        return shared_length(passage, following) if passage.path == following.path else 0

    def _with_replies(self, scores: dict[int, float]) -> Iterator[tuple[int, float]]:
        for number, score in scores.items():
            yield number, score
            passage, reply = self._passages[number], self._passages.get(number + 1)
            is_question = passage.start is not None and passage.text.endswith(("?", "？"))
            if is_question and reply and reply.path == passage.path:
                yield number + 1, scores.get(number + 1, 0.0)
