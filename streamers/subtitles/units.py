"""Splits a chunk into units: the timed pieces of text that subtitles never break."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple, get_args

from ..chunk import Chunk, Word
from ..events import ChunkEnd
from .breaks import NO_BREAK_SPACES, clings, columns, phrase_starts

MIN_SECONDS = 0.834
MAX_SECONDS = 7.0
MAX_PAUSE_SECONDS = 1.5
"""A longer silence always ends a cue."""
_ROUNDING_SECONDS = 0.002  # a cue's start and end are each rounded to a millisecond

SpeakerLabels = Literal["always", "changes", "never"]


@dataclass(frozen=True)
class CueRules:
    """What a user can choose."""

    width: int = 42
    """In columns, so half as many Chinese characters."""
    lines: int = 2
    characters_a_second: float = 20
    speaker_labels: SpeakerLabels = "always"
    """Which cues name their speaker: all, the first of each turn, or none."""
    highlight_words: bool = False
    """Whether a cue is repeated for each of its words, with that word underlined."""

    def __post_init__(self) -> None:
        if self.speaker_labels not in get_args(SpeakerLabels):
            raise ValueError(
                f"speaker_labels must be always, changes or never, not {self.speaker_labels!r}"
            )

    def names_speaker(self, starts_turn: bool) -> bool:
        """Whether a cue names its speaker."""
        if self.speaker_labels == "changes":
            return starts_turn
        return self.speaker_labels == "always"


def reading_seconds(characters: int, rules: CueRules) -> float:
    """How long a cue with this many characters should stay on screen."""
    seconds = characters / rules.characters_a_second + _ROUNDING_SECONDS
    return seconds if seconds > MIN_SECONDS else MIN_SECONDS


class Unit(NamedTuple):
    """A word, or a phrase of a script without spaces. A space before it is part of `text`."""

    text: str
    start: float
    end: float
    probability: float = 1.0
    language: str | None = None


def units_of(chunk: Chunk | ChunkEnd, width: int) -> list[Unit]:
    """The chunk's units. A word that is wider than `width` columns is cut into several."""
    return joined(_separate_units(chunk, width), width)


def joined(units: Iterable[Unit], width: int) -> list[Unit]:
    """`units`, with those that cling to each other made one, as far as `width` allows."""
    result: list[Unit] = []
    for unit in units:
        last = result[-1] if result else None
        if last and clings(last.text, unit.text) and _fits(last.text + unit.text, width):
            result[-1] = _as_one(last, unit)
        else:
            result.append(unit)
    return result


def _fits(text: str, width: int) -> bool:
    return columns(text.strip()) <= width


def _as_one(first: Unit, second: Unit) -> Unit:
    """Nobody speaks a mark, so where the two lie far apart, the word's own times count."""
    start, end = first.start, max(first.end, second.end)
    if second.start - first.end > MAX_PAUSE_SECONDS:
        spoken = first if any(map(str.isalnum, first.text)) else second
        start, end = spoken.start, spoken.end
    probability = min(first.probability, second.probability)
    return Unit(first.text + second.text, start, end, probability, first.language)


def _separate_units(chunk: Chunk | ChunkEnd, width: int) -> Iterator[Unit]:
    words = chunk.words or (Word(chunk.text, chunk.start, chunk.end, 1.0),)
    text = "".join(word.word for word in words)
    characters = _Characters(words)
    for run in re.finditer(r"\S+", text):
        position = run.start()
        space = _space_before(text, position)
        for piece in _pieces(run[0], width):
            last = position + len(piece) - 1
            start, end = characters.span(position)[0], characters.span(last)[1]
            probability = characters.probability(position, last)
            yield Unit(space + piece, start, end, probability, chunk.language)
            position += len(piece)
            space = ""


def _space_before(text: str, position: int) -> str:
    if position == 0:
        # A chunk is parted from the one before by a space, unless it opens with a wide character.
        return " " if columns(text[0]) < 2 else ""
    return text[position - 1] if text[position - 1] in NO_BREAK_SPACES else " "


def _pieces(run: str, width: int) -> list[str]:
    """Cut text that has no spaces at each phrase, and wherever it has filled a line."""
    if run.isascii() and len(run) <= width:
        return [run]
    phrases = phrase_starts(run)
    cuts = [0]
    used = 0
    for position, character in enumerate(run):
        used += columns(character)
        if position > 0 and (position in phrases or used > width):
            cuts.append(position)
            used = columns(character)
    return [run[start:end] for start, end in pairwise([*cuts, len(run)])]


class _Characters:
    """Says when each character of some words is spoken, by sharing out its word's time evenly."""

    def __init__(self, words: Sequence[Word]) -> None:
        self._words = words
        self._offsets = list(accumulate((len(word.word) for word in words), initial=0))

    def span(self, position: int) -> tuple[float, float]:
        """The start and end of the character at `position` in the joined words. It is no space."""
        index = self._word_index(position)
        word = self._words[index]
        pace = (word.end - word.start) / len(word.word.strip())
        characters_before = len(word.word[: position - self._offsets[index]].lstrip())
        start = word.start + pace * characters_before
        return min(start, word.end), min(start + pace, word.end)

    def probability(self, first: int, last: int) -> float:
        """That of the least likely word among those that have these characters."""
        words = self._words[self._word_index(first) : self._word_index(last) + 1]
        return min(word.probability for word in words)

    def _word_index(self, position: int) -> int:
        return bisect_right(self._offsets, position) - 1
