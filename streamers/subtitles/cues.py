"""Words as subtitles that can be read: short, balanced, broken where speech is, and held long."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from ..chunk import Chunk, Word
from ..events import ChunkEnd
from .breaks import break_cost, columns, phrase_starts

MIN_SECONDS, MAX_SECONDS = 0.834, 7.0
_FLASH_SECONDS = 0.2
_MAX_PAUSE_SECONDS = 1.5
_MAX_LATE_SECONDS = 5
_ORPHAN = 1.5


@dataclass(frozen=True)
class CueRules:
    width: int = 42
    """In columns, so half as many Chinese characters."""
    lines: int = 2
    characters_a_second: float = 20


@dataclass(frozen=True)
class Cue:
    start: float
    end: float
    lines: tuple[str, ...]
    speaker: str | None = None


class Cues:
    """Cues never overlap. The last is held, since how long it may stay depends on what follows.

    With `labelled`, a cue's first line starts with its speaker.
    """

    def __init__(self, rules: CueRules | None = None, labelled: bool = False) -> None:
        self._rules = rules or CueRules()
        self._labelled = labelled
        self._held: list[Word] = []
        self._speaker: str | None = None
        self._time = 0.0

    def feed(self, chunk: Chunk | ChunkEnd) -> list[Cue]:
        if not (words := list(self._units(chunk))):
            return []
        done = self.finish(words[0].start) if chunk.speaker != self._speaker else []
        self._speaker = chunk.speaker
        *whole, self._held = self._divide(self._held + words)
        following = [part[0].start for part in [*whole[1:], self._held]]
        return done + [self._cue(*each) for each in zip(whole, following, strict=False)]

    def reach(self, seconds: float) -> list[Cue]:
        """Learn that no more words will start before `seconds`."""
        if self._held and seconds >= max(
            self._wanted_end(self._held), self._held[-1].end + _MAX_PAUSE_SECONDS
        ):
            return self.finish()
        return []

    def finish(self, following: float = math.inf) -> list[Cue]:
        held, self._held = self._held, []
        return [self._cue(held, following)] if held else []

    def _cue(self, words: list[Word], following: float) -> Cue:
        start = max(words[0].start, self._time)
        # Where the silence after it is too short, a little of that before it is used.
        lacking = MIN_SECONDS - (following - start)
        start = max(self._time, start - min(0.25, max(0, lacking)))
        wanted, late = self._wanted_end(words, start), start - words[0].start
        if words[-1].end > following + _FLASH_SECONDS or late > _FLASH_SECONDS:
            # Two talk at once. Each gets most of its time, and the later waits, within a bound.
            patience = words[0].start + _MAX_LATE_SECONDS + wanted - start
            following = max(following, min(start + (wanted - start) * 0.8, patience))
        end = min(max(wanted, words[-1].end), following)
        self._time = min(max(end, start + _FLASH_SECONDS), start + MAX_SECONDS - 0.001)
        return Cue(start, self._time, self._wrap(words), self._speaker)

    def _wanted_end(self, words: list[Word], start: float | None = None) -> float:
        length = len(self._lead) + len("".join(word.word for word in words).strip())
        reading = length / self._rules.characters_a_second + 0.002
        return (words[0].start if start is None else start) + max(MIN_SECONDS, reading)

    @property
    def _lead(self) -> str:
        return f"{self._speaker}: " if self._labelled and self._speaker else ""

    def _units(self, chunk: Chunk | ChunkEnd) -> Iterator[Word]:
        """What is never broken: words, or phrases where there are no spaces, up to a line."""
        words = chunk.words or (Word(chunk.text, chunk.start, chunk.end, 1.0),)
        text, times = "".join(word.word for word in words), []
        for word in words:
            pace = (word.end - word.start) / max(1, len(word.word.strip()))
            lead = len(word.word) - len(word.word.lstrip())
            starts = (word.start + pace * max(0, at - lead) for at in range(len(word.word)))
            times += [(min(each, word.end), min(each + pace, word.end)) for each in starts]
        for run in re.finditer(r"\S+", text):
            cuts, used = [run.start()], 0
            starts_phrase = phrase_starts(run[0])
            for at, character in enumerate(run[0]):
                used += columns(character)
                if at and (at in starts_phrase or used > self._rules.width):
                    cuts.append(run.start() + at)
                    used = columns(character)
            for start, end in pairwise([*cuts, run.end()]):
                spaced = start == run.start() and (start > 0 or columns(text[0]) < 2)
                yield Word(" " * spaced + text[start:end], times[start][0], times[end - 1][1], 1.0)

    def _divide(self, words: list[Word]) -> list[list[Word]]:
        """The cheapest division: few cues, of like length, that end at punctuation."""
        best: list[tuple[float, int]] = [(0.0, 0)]
        for end in range(1, len(words) + 1):
            following, options = words[end].start if end < len(words) else math.inf, []
            for start in reversed(range(end)):
                part = words[start:end]
                too_long = part[-1].end - part[0].start > MAX_SECONDS
                if len(part) > 1 and (too_long or part[1].start - part[0].end > _MAX_PAUSE_SECONDS):
                    break
                if (wrapped := self._layout(part))[0] == math.inf and len(part) > 1:
                    break
                options.append(
                    (best[start][0] + self._cost(part, following) + min(wrapped[0], 100), start)
                )
            best.append(min(options))
        parts, end = [], len(words)
        while end:
            parts.append(words[best[end][1] : end])
            end = best[end][1]
        return parts[::-1]

    def _cost(self, part: list[Word], following: float) -> float:
        rules = self._rules
        unused = max(0, 1 - sum(columns(word.word) for word in part) / (rules.width * rules.lines))
        cost = (
            1
            + unused**2
            + break_cost(part[-1].word, following - part[-1].end)
            + _ORPHAN * (len(part) == 1)
        )
        # Two sentences share a cue only to spare one of them a worse fault.
        cost += sum(1.5 for word in part[:-1] if not break_cost(word.word, 0))
        return (
            cost
            + 2 * (following - part[0].start < MIN_SECONDS)
            + 0.5 * (following < self._wanted_end(part))
        )

    def _wrap(self, words: list[Word]) -> tuple[str, ...]:
        return self._layout(words)[1] or ((self._lead + words[0].word.strip()),)

    def _layout(self, words: list[Word]) -> tuple[float, tuple[str, ...]]:
        """The fewest lines that hold `words`, as even as their breaks allow, and their cost."""
        width, texts = self._rules.width, [word.word for word in words]
        texts[0] = self._lead + texts[0].strip()

        @cache
        def rest(start: int, count: int) -> tuple[float, tuple[str, ...]]:
            options: list[tuple[float, tuple[str, ...]]] = [(math.inf, ())]
            for end in range(start + 1, len(texts)) if count > 1 else [len(texts)]:
                line = "".join(texts[start:end]).strip()
                if columns(line) > width:
                    break
                cost, lines = rest(end, count - 1) if count > 1 else (0.0, ())
                if count > 1:
                    cost += (
                        break_cost(words[end - 1].word, words[end].start - words[end - 1].end) / 5
                    )
                cost += (columns(line) / width) ** 2 / 5 + 0.3 * (end - start == 1 < len(texts))
                options.append((cost, (line, *lines)))
            return min(options)

        tries = (rest(0, count) for count in range(1, min(self._rules.lines, len(texts)) + 1))
        return next((found for found in tries if found[0] < math.inf), (math.inf, ()))
