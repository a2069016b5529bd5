"""A chunk's words as subtitles that can be read: short, balanced, and broken where speech is."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from streamers import Word
from streamers.events import ChunkEnd

MAX_SECONDS = 7.0
_MIN_SECONDS = 0.2
_MAX_PAUSE_SECONDS = 1.5
_CLOSERS = "\"'”’»)]」』）"


@dataclass(frozen=True)
class Cue:
    start: float
    end: float
    lines: tuple[str, ...]


class Cues:
    """Cues never overlap, from one chunk to the next either."""

    def __init__(self, width: int = 42, count: int = 2) -> None:
        self._width = width
        self._count = count
        self._time = 0.0

    def feed(self, chunk: ChunkEnd) -> Iterator[Cue]:
        whole = chunk.words or (Word(chunk.text, chunk.start, chunk.end, 1.0),)
        for words, lines in self._divide([part for word in whole for part in self._parts(word)]):
            start = max(words[0].start, self._time)
            self._time = min(max(words[-1].end, start + _MIN_SECONDS), start + MAX_SECONDS - 0.001)
            yield Cue(start, self._time, lines)

    def _parts(self, word: Word) -> Iterator[Word]:
        """The word cut at inner spaces and to the line's width, its time shared out by length."""
        texts = []
        for index, run in enumerate(word.word.split()):
            space = " " if index or word.word[0].isspace() else ""
            cuts = range(0, len(run), self._width)
            texts += [space * (not at) + run[at : at + self._width] for at in cuts]
        time, pace = word.start, (word.end - word.start) / max(1, sum(map(len, texts)))
        for text in texts:
            yield Word(text, time, time := time + pace * len(text), word.probability)

    def _divide(self, words: list[Word]) -> list[tuple[list[Word], tuple[str, ...]]]:
        """The cheapest division: few cues, of like length, that end at punctuation."""
        best: list[tuple[float, int, tuple[str, ...]]] = [(0.0, 0, ())]
        for end in range(1, len(words) + 1):
            options = []
            for start in reversed(range(end)):
                part = words[start:end]
                lines = self._wrap(tuple(word.word for word in part))
                too_long = part[-1].end - part[0].start > MAX_SECONDS
                if len(part) > 1 and (
                    not lines or too_long or part[1].start - part[0].end > _MAX_PAUSE_SECONDS
                ):
                    break
                unused = 1 - sum(map(len, lines)) / (self._width * self._count)
                cost = 1 + unused**2 + _break_cost(part[-1].word)
                options.append((best[start][0] + cost, start, lines))
            best.append(min(options))
        cues, end = [], len(words)
        while end:
            _, start, lines = best[end]
            cues.append((words[start:end], lines))
            end = start
        return cues[::-1]

    def _wrap(self, texts: tuple[str, ...]) -> tuple[str, ...]:
        """The fewest lines that hold `texts`, as even as punctuation allows. Empty if too many."""

        @cache
        def rest(start: int, count: int) -> tuple[float, tuple[str, ...]]:
            options: list[tuple[float, tuple[str, ...]]] = [(math.inf, ())]
            for end in range(start + 1, len(texts) + 1) if count > 1 else [len(texts)]:
                line = "".join(texts[start:end]).strip()
                if len(line) > self._width:
                    break
                cost, lines = (0.0, ()) if end == len(texts) else rest(end, count - 1)
                cost += (len(line) / self._width) ** 2 + _break_cost(line) / 20
                options.append((cost, (line, *lines)))
            return min(options)

        tries = (rest(0, count) for count in range(1, min(self._count, len(texts)) + 1))
        return next((lines for cost, lines in tries if cost < math.inf), ())


def _break_cost(text: str) -> float:
    last = text.rstrip(_CLOSERS)[-1:] or "."
    return 0.0 if last in ".!?…。！？؟।" else 0.3 if last in ",;:—、，；：،" else 1.0
