"""Turns a stream of chunks into cues, and decides how long each stays on screen."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from ..chunk import Chunk
from ..events import ChunkEnd
from .breaks import SENTENCE_END_COST, columns
from .lines import LineWrapper
from .units import (
    MAX_PAUSE_SECONDS,
    MAX_SECONDS,
    MIN_SECONDS,
    CueRules,
    Unit,
    joined,
    reading_seconds,
    units_of,
)

_FLASH_SECONDS = 0.2  # no cue is ever briefer
_MAX_EARLY_SECONDS = 0.25
_MAX_LATE_SECONDS = 5
_OVERLAP_SHARE = 0.8  # of its reading time, which a cue keeps while another speaker waits

_CUE_COST = 1
_LONE_WORD_COST = 1.5
_SHARED_SENTENCE_COST = 1.5  # two sentences share a cue only to spare one of them a worse fault
_SHARED_FRAGMENT_COST = 1  # and it is worse if the last of them is cut short
_TOO_BRIEF_COST = 2
_HURRIED_COST = 0.5
_MAX_WRAPPING_COST = 100  # even a unit that fits no line must go in some cue

_MIN_MILLISECONDS = 40  # a frame of video


@dataclass(frozen=True)
class Cue:
    """One subtitle: its lines, and when they are on screen."""

    start: float
    end: float
    lines: tuple[str, ...]
    speaker: str | None = None
    highlight: tuple[int, int] | None = None
    """Where the word being spoken starts and ends, in the lines joined by newlines."""


class Cues:
    """Makes cues that never overlap from chunks as they come.

    The last cue is held back, since how long it may stay depends on what follows. With
    `labelled`, a cue's first line starts with its speaker, as far as the rules say so.
    """

    def __init__(self, rules: CueRules | None = None, labelled: bool = False) -> None:
        self._rules = rules or CueRules()
        self._labelled = labelled
        self._held: list[Unit] = []
        self._speaker: str | None = None
        self._starts_turn = True  # whether the next cue is its speaker's first
        self._last_end = 0.0

    def feed(self, chunk: Chunk | ChunkEnd) -> list[Cue]:
        """Take a chunk, and give the cues that nothing can change any more."""
        units = units_of(chunk, self._rules.width)
        if not units:
            return []
        cues = []
        if chunk.speaker != self._speaker:
            cues = self.finish(units[0].start)
            self._speaker = chunk.speaker
            self._starts_turn = True
        if isinstance(chunk, ChunkEnd) and chunk.lines:
            return cues + self.finish(chunk.start) + self._ready_made(chunk, units)
        parts = _divide(joined(self._held + units, self._rules.width), self._rules, self._label)
        self._held = parts[-1]
        for part, next_part in pairwise(parts):
            cues += self._timed(part, next_part[0].start)
        return cues

    def reach(self, seconds: float) -> list[Cue]:
        """Learn that no more words will start before `seconds`."""
        if not self._held:
            return []
        read_by = self._held[0].start + self._reading_seconds(self._held)
        if seconds < max(read_by, self._held[-1].end + MAX_PAUSE_SECONDS):
            return []
        return self.finish()

    def finish(self, following: float = math.inf) -> list[Cue]:
        """Give the cue that is held. `following` is when the next words start."""
        held, self._held = self._held, []
        return self._timed(held, following) if held else []

    @property
    def _label(self) -> str:
        if self._labelled and self._speaker and self._rules.names_speaker(self._starts_turn):
            return f"{self._speaker}: "
        return ""

    def _reading_seconds(self, units: list[Unit]) -> float:
        text = "".join(unit.text for unit in units).strip()
        return reading_seconds(len(self._label) + len(text), self._rules)

    def _timed(self, units: list[Unit], following: float) -> list[Cue]:
        start = self._start(units, following)
        return self._cues(units, self._wrapped(units), start, self._end(units, start, following))

    def _ready_made(self, chunk: ChunkEnd, units: list[Unit]) -> list[Cue]:
        """A chunk that was read as a cue keeps its times. It is cut only if it is too large."""
        if lines := self._own_lines(chunk):
            return self._cues(units, lines, chunk.start, chunk.end)
        parts = [units]
        if LineWrapper(units, self._rules, self._label).furthest_end(0) < len(units):
            parts = _divide(units, self._rules, self._label)
        cuts = [min(max(part[0].start, chunk.start), chunk.end) for part in parts[1:]]
        cues = []
        for part, times in zip(parts, pairwise([chunk.start, *cuts, chunk.end]), strict=True):
            cues += self._cues(part, self._wrapped(part), *times)
        return cues

    def _own_lines(self, chunk: ChunkEnd) -> tuple[str, ...] | None:
        """The lines that the chunk was read with, if they still spell its text and fit."""
        lines = [line.strip() for line in chunk.lines or () if line.strip()]
        if "".join("".join(lines).split()) != "".join(chunk.text.split()):
            return None
        lines[0] = self._label + lines[0]
        if len(lines) > self._rules.lines or max(map(columns, lines)) > self._rules.width:
            return None
        return tuple(lines)

    def _wrapped(self, units: list[Unit]) -> tuple[str, ...]:
        return LineWrapper(units, self._rules, self._label).lines(0, len(units))

    def _cues(
        self, units: list[Unit], lines: tuple[str, ...], start: float, end: float
    ) -> list[Cue]:
        """One cue or, with highlighted words, a copy of it for each word and each pause."""
        self._last_end = end
        self._starts_turn = False
        stretches = []
        if self._rules.highlight_words:
            stretches = list(_highlights(units, "\n".join(lines), start, end))
        return [
            Cue(shown, hidden, lines, self._speaker, span)
            for shown, hidden, span in stretches or [(start, end, None)]
        ]

    def _start(self, units: list[Unit], following: float) -> float:
        """A cue that has too little silence after it takes a little of the silence before it."""
        start = max(units[0].start, self._last_end)
        lacking = max(0, MIN_SECONDS - (following - start))
        return max(self._last_end, start - min(_MAX_EARLY_SECONDS, lacking))

    def _end(self, units: list[Unit], start: float, following: float) -> float:
        """A cue stays until it is spoken and read, or until the next one needs the screen."""
        read_by = start + self._reading_seconds(units)
        is_interrupted = units[-1].end > following + _FLASH_SECONDS
        is_late = start - units[0].start > _FLASH_SECONDS
        if is_interrupted or is_late:
            # Two talk at once. Each gets most of its time, and the later waits, within a bound.
            mostly_read = start + (read_by - start) * _OVERLAP_SHARE
            latest = units[0].start + _MAX_LATE_SECONDS + read_by - start
            following = max(following, min(mostly_read, latest))
        end = min(max(read_by, units[-1].end), following)
        end = max(end, start + _FLASH_SECONDS)
        return min(end, start + MAX_SECONDS - 0.001)  # rounding must not take it over the limit


def _divide(units: Sequence[Unit], rules: CueRules, label: str) -> list[list[Unit]]:
    """The units of each cue: few cues, of like length, and ending at punctuation.

    Each possible cue has a cost, and dynamic programming finds the division that costs least.
    Those that the rules give a `label` need room for it.
    """
    passage = _Passage(units, rules, label)
    totals = [0.0]  # the cost of the best division of units[:end], for each end
    starts = [0]  # and where that division's last cue starts
    for end in range(1, len(units) + 1):
        total, start = passage.best_last_cue(end, totals)
        totals.append(total)
        starts.append(start)

    cues = []
    end = len(units)
    while end > 0:
        cues.append(list(units[starts[end] : end]))
        end = starts[end]
    return cues[::-1]


class _Passage:
    """Prices any stretch `units[start:end]` as a cue, from sums that are made once."""

    def __init__(self, units: Sequence[Unit], rules: CueRules, label: str) -> None:
        self._units = units
        self._rules = rules
        self._wrapper = LineWrapper(units, rules, label, rules.speaker_labels == "always")
        self._starts = [unit.start for unit in units] + [math.inf]
        self._furthest_ends = [self._furthest_end(start) for start in range(len(units))]
        self._characters_before = list(accumulate((len(unit.text) for unit in units), initial=0))
        sentence_ends = (int(cost == SENTENCE_END_COST) for cost in self._wrapper.break_costs)
        self._sentences_before = list(accumulate(sentence_ends, initial=0))

    def best_last_cue(self, end: int, totals: list[float]) -> tuple[float, int]:
        """The cost of the best division of `units[:end]`, and where its last cue starts.

        The most promising starts are tried first, so that most of the others need no pricing.
        """
        least_cost = _CUE_COST + self._wrapper.break_costs[end - 1]
        best_total, best_start = math.inf, end
        for start in sorted(range(self._earliest_start(end), end), key=totals.__getitem__):
            if totals[start] + least_cost > best_total:
                break
            total = totals[start] + self._cost(start, end)
            if total > best_total:
                continue
            total += min(self._wrapper.wrap(start, end).cost, _MAX_WRAPPING_COST)
            if (total, start) < (best_total, best_start):
                best_total, best_start = total, start
        return best_total, best_start

    def _furthest_end(self, start: int) -> int:
        """How far a cue from `start` may reach, going by its room and the pause after `start`."""
        if self._starts[start + 1] - self._units[start].end > MAX_PAUSE_SECONDS:
            return start + 1
        return self._wrapper.furthest_end(start)

    def _earliest_start(self, end: int) -> int:
        """Where the longest cue that ends at `end` starts. One unit is always allowed."""
        end_time = self._units[end - 1].end
        for start in range(end - 2, -1, -1):
            if self._furthest_ends[start] < end or end_time - self._starts[start] > MAX_SECONDS:
                return start + 1
        return 0

    def _cost(self, start: int, end: int) -> float:
        """The cost of a cue, apart from how its lines wrap."""
        rules, wrapper = self._rules, self._wrapper
        filled = (wrapper.edges[end] - wrapper.edges[start]) / (rules.width * rules.lines)
        unused = 1 - filled if filled < 1 else 0
        cost = _CUE_COST + unused**2 + wrapper.break_costs[end - 1]
        if end - start == 1:
            cost += _LONE_WORD_COST
        sentences_within = self._sentences_before[end - 1] - self._sentences_before[start]
        cost += _SHARED_SENTENCE_COST * sentences_within
        if sentences_within and wrapper.break_costs[end - 1] != SENTENCE_END_COST:
            cost += _SHARED_FRAGMENT_COST

        characters = self._characters_before[end] - self._characters_before[start]
        if self._units[start].text[0].isspace():
            characters -= 1
        shown, replaced = self._starts[start], self._starts[end]
        if replaced - shown < MIN_SECONDS:
            cost += _TOO_BRIEF_COST
        if replaced < shown + reading_seconds(len(wrapper.labels[start]) + characters, rules):
            cost += _HURRIED_COST
        return cost


def _highlights(
    units: Sequence[Unit], text: str, start: float, end: float
) -> Iterator[tuple[float, float, tuple[int, int] | None]]:
    """The stretches that fill a cue's time, each with its word's place in `text`. A pause has none.

    Every word gets some time, even one that was spoken before the cue could be shown.
    """
    now, last = round(start * 1000), round(end * 1000)  # as they are written, so none is empty
    least = min(_MIN_MILLISECONDS, (last - now) // len(units))
    for index, (unit, span) in enumerate(zip(units, _spans(units, text), strict=True)):
        latest_end = last - least * (len(units) - index - 1)
        word_start = min(max(round(unit.start * 1000), now), latest_end - least)
        word_end = min(max(round(unit.end * 1000), word_start + least), latest_end)
        if word_start > now:
            yield now / 1000, word_start / 1000, None
        if word_end > word_start:
            yield word_start / 1000, word_end / 1000, span
        now = word_end
    if last > now:
        yield now / 1000, last / 1000, None


def _spans(units: Sequence[Unit], text: str) -> list[tuple[int, int]]:
    """Where each unit is in `text`, which may start with a label and be spaced in another way."""
    places = [position for position, character in enumerate(text) if not character.isspace()]
    lengths = [len("".join(unit.text.split())) for unit in units]
    bounds = accumulate(lengths, initial=len(places) - sum(lengths))
    return [(places[first], places[after - 1] + 1) for first, after in pairwise(bounds)]
