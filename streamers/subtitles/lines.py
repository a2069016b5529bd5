"""Wraps a cue's text in the fewest lines that hold it, as even as their breaks allow."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from ..chunk import Chunk
from .breaks import break_cost, columns
from .units import CueRules, Unit, units_of

_CUE_TO_LINE_RATIO = 5  # a fault of a line counts for a fifth of the same fault of a cue
_LONE_WORD_COST = 0.3
_MAX_EVEN_LINES = 12  # a longer text is evened out this many lines at a time


class Wrapping(NamedTuple):
    """A way to wrap a cue. `cuts` are the units that start its second and later lines."""

    cost: float
    cuts: tuple[int, ...] = ()


_NO_ROOM = Wrapping(math.inf)
_NOTHING_MORE = Unit("", math.inf, math.inf)


def wrap_lines(text: str, width: int = 42, label: str = "") -> tuple[str, ...]:
    """`text` in the fewest lines of `width` columns that hold it. The first starts with `label`."""
    units = units_of(Chunk(0, 0, text), width)
    if not units:
        return ()
    wrapper = LineWrapper(units, CueRules(width, _MAX_EVEN_LINES), label, repeats=False)
    lines: list[str] = []
    start = 0
    while start < len(units):
        end = max(start + 1, wrapper.furthest_end(start))
        lines += wrapper.lines(start, end)
        start = end
    return tuple(lines)


class LineWrapper:
    """Wraps any stretch `units[start:end]` as one cue, whose first line starts with `label`.

    Unless the label `repeats`, only a stretch from the first unit has it. Very many stretches
    are tried, so each unit is measured once, and a width is a subtraction.
    """

    def __init__(
        self, units: Sequence[Unit], rules: CueRules, label: str, repeats: bool = True
    ) -> None:
        self._units = units
        self._rules = rules
        label = label.lstrip()
        later_label = label if repeats else ""
        self.labels = [label] + [later_label] * (len(units) - 1)
        """The label of a cue that starts at each unit."""
        self._indents = [columns(label)] + [columns(later_label)] * (len(units) - 1)
        self.edges = list(accumulate((columns(unit.text) for unit in units), initial=0))
        """The column at which each unit would start, if all were on one line."""
        self._text_edges = [
            edge + 1 if unit.text[0].isspace() else edge
            for edge, unit in zip(self.edges, units, strict=False)
        ]
        self.break_costs = [
            break_cost(unit.text, after.text, after.start - unit.end, unit.language)
            for unit, after in pairwise([*units, _NOTHING_MORE])
        ]
        """How bad a break after each unit is."""
        self._line_ends = [self._line_end(start, 0) for start in range(len(units))]
        self._known_rests: dict[tuple[int, int, int], Wrapping] = {}

    def furthest_end(self, start: int) -> int:
        """The end of the longest stretch from `start` that fits in a cue."""
        return self._full_lines(start, len(self._units))[-1]

    def wrap(self, start: int, end: int) -> Wrapping:
        """The best wrapping of a stretch. Its cost is infinite if the stretch does not fit."""
        width = self._indents[start] + self.edges[end] - self._text_edges[start]
        if width <= self._rules.width:
            return Wrapping((width / self._rules.width) ** 2 / _CUE_TO_LINE_RATIO)
        line_ends = self._full_lines(start, end)
        if line_ends[-1] < end:
            return _NO_ROOM
        return self._split(start, end, len(line_ends), line_ends[0], self._indents[start])

    def lines(self, start: int, end: int) -> tuple[str, ...]:
        """The text of a stretch. One unit that is too wide still gets a line."""
        bounds = pairwise([start, *self.wrap(start, end).cuts, end])
        first, *others = (
            "".join(unit.text for unit in self._units[low:high]).strip() for low, high in bounds
        )
        return (self.labels[start] + first, *others)

    def _line_end(self, start: int, indent: int) -> int:
        """The end of the longest stretch from `start` that fits on a line after `indent`."""
        limit = self._text_edges[start] + self._rules.width - indent
        return bisect_right(self.edges, limit, start + 1) - 1

    def _full_lines(self, start: int, end: int) -> list[int]:
        """Where a cue's lines end if each takes all that it can, until one reaches `end`."""
        ends = [self._line_end(start, self._indents[start])]
        while start < ends[-1] < end and len(ends) < self._rules.lines:
            start = ends[-1]
            ends.append(self._line_ends[start])
        return ends

    def _split(self, start: int, end: int, count: int, last_cut: int, indent: int) -> Wrapping:
        """The best wrapping in `count` lines, of which the first ends by `last_cut`."""
        best = _NO_ROOM
        for cut in range(last_cut, start, -1):
            rest = self._rest(cut, end, count - 1)
            if rest is _NO_ROOM:
                break  # an earlier cut would leave even more
            cost = rest.cost + self.break_costs[cut - 1] / _CUE_TO_LINE_RATIO
            cost += self._line_cost(start, cut, indent)
            if cost <= best.cost:
                best = Wrapping(cost, (cut, *rest.cuts))
        return best

    def _rest(self, start: int, end: int, count: int) -> Wrapping:
        """The best wrapping of the last `count` lines of a cue."""
        key = (start, end, count)
        if key not in self._known_rests:
            if count > 1:
                found = self._split(start, end, count, self._line_ends[start], 0)
            elif end <= self._line_ends[start]:
                found = Wrapping(self._line_cost(start, end, 0))
            else:
                found = _NO_ROOM
            self._known_rests[key] = found
        return self._known_rests[key]

    def _line_cost(self, start: int, end: int, indent: int) -> float:
        """The cost of one line among several. Squaring its width makes even lines the cheapest."""
        width = indent + self.edges[end] - self._text_edges[start]
        cost = (width / self._rules.width) ** 2 / _CUE_TO_LINE_RATIO
        return cost + _LONE_WORD_COST if end - start == 1 else cost
