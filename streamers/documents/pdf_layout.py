"""Reads what a PDF says by position alone: powers, indices, fractions and struck words.

Distances are in ems, which are multiples of the font's size.
"""

import re
from bisect import bisect_left
from itertools import groupby, pairwise

from .notation import Place, Styled, fraction, written
from .pdf_glyphs import Glyph, Glyphs, Rule, in_reading_order, text_of

_SAME_BASELINE = 0.3  # points
_LINE = re.compile(r"\S.*")
_SMALLER = 0.9
_MAX_RULES_TRIED = 200  # at one height, where a chart may have thousands


class _TextRun:
    """Characters that follow one another on one baseline. The first and last are no spaces."""

    def __init__(self, page: Glyphs, start: int, end: int, gap: str) -> None:
        self.text = page.text[start:end]
        self.gap = gap
        """The white space before them."""
        self.first, self.last = page.at(start), page.at(end - 1)
        self.y = self.first.y
        self.place: Place = "line"
        self.replacement: Styled | None = None
        self._page = page
        self._indexes = range(start, end)

    def glyphs(self) -> list[Glyph]:
        return [self._page.at(index) for index in self._indexes]

    @property
    def size(self) -> float:
        return self.first.size

    @property
    def left(self) -> float:
        return min(self.first.extent[0], self.last.extent[0])

    @property
    def right(self) -> float:
        return max(self.first.extent[1], self.last.extent[1])


def page_text(glyphs: Glyphs, rules: list[Rule]) -> str:
    runs = _runs(in_reading_order(glyphs))
    _place_scripts(runs)
    runs = _with_fractions(runs, rules)
    spans = []
    for run in runs:
        spans.append(Styled(run.gap))
        spans += [run.replacement] if run.replacement else _spans(run, rules)
    text = written(spans)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins the pairs


def _runs(page: Glyphs) -> list[_TextRun]:
    starts = []
    for line in _LINE.finditer(page.text):
        starts.append(line.start())
        y = page.baselines[line.start()]
        for index in range(*line.span()):
            if abs(page.baselines[index] - y) > _SAME_BASELINE and not page.text[index].isspace():
                starts.append(index)
                y = page.baselines[index]
    runs = []
    end = 0
    for start, following in pairwise([*starts, len(page.text)]):
        gap = page.text[end:start]
        end = start + len(page.text[start:following].rstrip())
        runs.append(_TextRun(page, start, end, gap))
    return runs


def _place_scripts(runs: list[_TextRun]) -> None:
    """Find the runs that are raised or lowered beside the text before them, or else after them."""
    base = None
    for index, run in enumerate(runs):
        before = runs[index - 1]
        if base is not None:
            run.place = _place(run, base, run.left - before.right, before.right - before.left)
            is_back_on_line = abs(run.y - base.y) <= _SAME_BASELINE and before.place != "line"
            if "\n" in run.gap and (run.place != "line" or is_back_on_line):
                run.gap = _space_between(before, run)
        if run.place == "line" and index + 1 < len(runs):
            after = runs[index + 1]
            is_off_line = base is None or abs(run.y - base.y) > _SAME_BASELINE
            if is_off_line and not after.gap:
                run.place = _place(run, after, after.left - run.right, 0)
        if run.place == "line":
            if base is before and not run.gap and _is_below(run, before):
                run.gap = "\n"  # which PDFium leaves out between single characters
            base = run


def _place(run: _TextRun, base: _TextRun, distance: float, overlap: float) -> Place:
    """`overlap` lets a power stand above the index that was written just before it."""
    rise = run.y - base.y
    if abs(rise) <= _SAME_BASELINE:
        return "line"
    em = max(base.first.size, base.last.size)
    is_beside = -min(overlap, 2 * em) - 0.3 * em < distance < 0.5 * em
    if not is_beside or run.size > _SMALLER * em or not run.first.is_level:
        return "line"
    if 0.15 * em < rise < 0.7 * em:
        return "raised"
    return "lowered" if -0.45 * em < rise < -0.05 * em else "line"


def _is_below(run: _TextRun, other: _TextRun) -> bool:
    is_lower = other.y - run.y > 0.7 * other.size and run.first.is_level
    return is_lower and run.left < other.right and other.left < run.right


def _space_between(before: _TextRun, after: _TextRun) -> str:
    return " " if after.left - before.right > 0.15 * max(before.size, after.size) else ""


def _with_fractions(runs: list[_TextRun], rules: list[Rule]) -> list[_TextRun]:
    """Join what stands above a bar to what stands below it."""
    joined: list[_TextRun] = []
    index = 0
    while index < len(runs):
        count = _join_fraction(runs, index, rules) if rules else 0
        joined.append(runs[index])
        index += count or 1
    return joined


def _join_fraction(runs: list[_TextRun], start: int, rules: list[Rule]) -> int:
    """If a fraction starts here, put it in its first run, and give the number of its runs."""
    first = runs[start]
    em = first.size
    for bar in _rules_between(rules, first.y - 0.8 * em, first.y):
        end = start
        while end < len(runs) and _is_at_bar(runs[end], bar, em):
            end += 1
        above = [run for run in runs[start:end] if run.y > bar.y]
        below = runs[start + len(above) : end]
        if not above or not below or any(run.y > bar.y for run in below):
            continue
        width = max(above[-1].right - above[0].left, below[-1].right - below[0].left)
        # An underlined word, or a sum's line, has no text beside it at the bar's own height.
        beside = [
            run
            for run in [*runs[max(start - 1, 0) : start], *runs[end : end + 1]]
            if 0.1 * run.size < bar.y - run.y < 0.5 * run.size
            and max(run.left - bar.right, bar.left - run.right) < em
        ]
        if not beside or bar.right - bar.left > width + em:
            continue
        first.replacement = fraction(_side(above), _side(below))
        if any(run is runs[start - 1] for run in beside):
            first.gap = " " if bar.left - runs[start - 1].right > 0.15 * em else ""
        if end < len(runs) and beside[-1] is runs[end]:
            runs[end].gap = " " if runs[end].left - bar.right > 0.15 * em else ""
        return end - start
    return 0


def _is_at_bar(run: _TextRun, bar: Rule, em: float) -> bool:
    is_within = bar.left - 0.2 * em < run.left and run.right < bar.right + 0.2 * em
    return is_within and abs(run.y - bar.y) < 1.5 * em


def _side(runs: list[_TextRun]) -> str:
    """A numerator or a denominator. Its small type is no power of the text around it."""
    spans = [Styled(runs[0].text)]
    for run in runs[1:]:
        spans.append(Styled(run.gap.replace("\n", " ")))
        spans.append(Styled(run.text, _place(run, runs[0], 0, 0)))
    return written(spans)


def _spans(run: _TextRun, rules: list[Rule]) -> list[Styled]:
    if not rules:
        return [Styled(run.text, run.place)]
    strokes = _rules_between(rules, run.y + 0.15 * run.size, run.y + 0.5 * run.size)
    strokes = [rule for rule in strokes if rule.right >= run.left and rule.left <= run.right]
    if not strokes:
        return [Styled(run.text, run.place)]
    glyphs = run.glyphs()
    struck: set[Glyph] = set()
    for rule in strokes:
        crossed = [glyph for glyph in glyphs if rule.left < glyph.middle < rule.right]
        if not crossed or not crossed[0].is_level:
            continue
        width = max(each.extent[1] for each in crossed) - min(each.extent[0] for each in crossed)
        if rule.right - rule.left < width + run.size:  # a longer one is part of a drawing
            struck.update(crossed)
    parts = groupby(glyphs, key=struck.__contains__)
    return [Styled(text_of(part), run.place, is_struck) for is_struck, part in parts]


def _rules_between(rules: list[Rule], bottom: float, top: float) -> list[Rule]:
    start = bisect_left(rules, (bottom,))
    return rules[start : min(bisect_left(rules, (top,)), start + _MAX_RULES_TRIED)]
