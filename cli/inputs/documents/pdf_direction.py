"""Puts Arabic and Hebrew into the order in which they are read.

Programs write such text into a PDF in any order, and PDFium reverses some of it. So this goes by
where the characters stand. It sorts each line from left to right, and undoes the bidirectional
algorithm, for one level of embedding.
"""

import copy
import re
import unicodedata
from bisect import bisect
from collections.abc import Iterator
from itertools import groupby

from .pdf_glyphs import Glyph

_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_WORD_GAP = 0.15  # of the font's size
_OPENERS, _CLOSERS = "([{", ")]}"
_CODED_LIGATURES = {"لا", "لأ", "لإ", "لآ", "لله", "الله"}  # those in common use

# These match the letters that `_kind` gives to a line's characters.
_NUMBER = r"\$*1(?:[.-]?1)*\$*"
_LEFT_TO_RIGHT_ISLAND = re.compile(rf"(?:{_NUMBER})?L(?:[^R]*L)?(?:[ .-]?{_NUMBER})?|{_NUMBER}")
_RIGHT_TO_LEFT_ISLAND = re.compile(r"R(?:[^L]*R)?")
_KINDS = {"R": "R", "AL": "R", "L": "L", "EN": "1", "AN": "1", "CS": ".", "ES": "-", "ET": "$"}

Cluster = list[Glyph]  # a letter or a ligature, with its marks


def has_right_to_left(glyphs: list[Glyph]) -> bool:
    return bool(_RIGHT_TO_LEFT.search("".join([glyph.text for glyph in glyphs])))


def in_reading_order(glyphs: list[Glyph]) -> list[Glyph]:
    ordered = []
    is_page_right_to_left = _is_mostly_right_to_left("".join(_kind(each) for each in glyphs))
    for line in _lines(glyphs):
        if has_right_to_left(line) and line[0].is_level:
            clusters = _reordered(_left_to_right(line), is_page_right_to_left)
            line = [glyph for cluster in clusters for glyph in cluster]
            _turn_brackets(line)
        ordered += [*line, _like(line[-1], "\n")]
    return ordered


def _lines(glyphs: list[Glyph]) -> Iterator[list[Glyph]]:
    """PDFium's own line ends won't do, since it also puts them around marks."""
    line: list[Glyph] = []
    for glyph in glyphs:
        if glyph.text == "\n" or (glyph.text.isspace() and not line):
            continue
        is_letter = not glyph.text.isspace() and not _is_mark(glyph)
        if line and is_letter and _starts_a_line(glyph, line):
            yield line
            line = []
        line.append(glyph)
    if line:
        yield line


def _starts_a_line(glyph: Glyph, line: list[Glyph]) -> bool:
    across = glyph.y - line[0].y if glyph.is_level else glyph.x - line[0].x
    return abs(across) > 0.7 * max(glyph.size, line[0].size)


def _left_to_right(line: list[Glyph]) -> list[Cluster]:
    """The line as it looks. Its spaces are found anew, because PDFium misplaces its own."""
    ink = (each for each in line if not each.text.isspace())
    shapes = [_ligature(list(group)) for _, group in groupby(ink, lambda each: (each.x, each.y))]
    clusters = sorted((each for each in shapes if not _is_mark(each[0])), key=_middle)
    if not clusters:
        return [line]
    edges = [_edges(cluster) for cluster in clusters]
    middles = [_middle(cluster) for cluster in clusters]
    for marks in (each for each in shapes if _is_mark(each[0])):
        after = bisect(middles, _middle(marks))
        neighbours = range(max(after - 1, 0), min(after + 1, len(clusters)))
        nearest = clusters[min(neighbours, key=lambda at: abs(middles[at] - _middle(marks)))]
        nearest += [_like(nearest[0], mark.text) for mark in marks]
    spaced = [clusters[0]]
    for index, cluster in enumerate(clusters[1:]):
        if edges[index + 1][0] - edges[index][1] > _WORD_GAP * cluster[0].size:
            spaced.append([_like(cluster[0], " ")])
        spaced.append(cluster)
    return spaced


def _edges(cluster: Cluster) -> tuple[float, float]:
    left = min(each.extent[0] for each in cluster)
    return min(left, cluster[0].x), max(each.extent[1] for each in cluster)


def _middle(cluster: Cluster) -> float:
    return sum(_edges(cluster)) / 2


def _ligature(shape: Cluster) -> Cluster:
    """PDFium gives the letters of one shape backwards, unless Unicode has a code for the shape."""
    letters = [each for each in shape if not _is_mark(each)]
    text = "".join(each.text for each in letters)
    if _RIGHT_TO_LEFT.match(text) and text not in _CODED_LIGATURES:
        letters.reverse()
    return letters + [each for each in shape if _is_mark(each)]


def _reordered(clusters: list[Cluster], is_page_right_to_left: bool) -> list[Cluster]:
    kinds = "".join(_kind(cluster[0]) for cluster in clusters)
    letters = re.sub("[^LR]", "", kinds)
    ends = set(letters[:1] + letters[-1:])
    is_right_to_left = ends == {"R"} or (is_page_right_to_left and "R" in ends)
    if is_right_to_left or _is_mostly_right_to_left(kinds):
        return _read_from_the_right(clusters, kinds)
    for island in _RIGHT_TO_LEFT_ISLAND.finditer(kinds):
        where = slice(*island.span())
        clusters[where] = _read_from_the_right(clusters[where], island[0])
    return clusters


def _read_from_the_right(clusters: list[Cluster], kinds: str) -> list[Cluster]:
    """Numbers and Latin words keep their own direction."""
    for island in _LEFT_TO_RIGHT_ISLAND.finditer(kinds):
        where = slice(*island.span())
        clusters[where] = clusters[where][::-1]
    return clusters[::-1]


def _turn_brackets(line: list[Glyph]) -> None:
    """A bracket may have been mirrored any number of times, so go by the side that has a word."""
    text = f" {''.join(glyph.text[0] for glyph in line)} "
    for index, glyph in enumerate(line):
        before, after = text[index], text[index + 2]
        if glyph.text in _CLOSERS and before == " " and after.isalnum():
            glyph.text = _OPENERS[_CLOSERS.index(glyph.text)]
        elif glyph.text in _OPENERS and before != " " and after in " .,:;!?،؛؟":
            glyph.text = _CLOSERS[_OPENERS.index(glyph.text)]


def _is_mostly_right_to_left(kinds: str) -> bool:
    return kinds.count("R") > kinds.count("L")


def _kind(glyph: Glyph) -> str:
    """R or L for a letter, 1 for a digit, `.`, `-` or `$` for what may be part of a number."""
    return _KINDS.get(unicodedata.bidirectional(glyph.text[0]), " ")


def _is_mark(glyph: Glyph) -> bool:
    return unicodedata.category(glyph.text[0]) == "Mn"


def _like(glyph: Glyph, text: str) -> Glyph:
    """Another character in the same place."""
    other = copy.copy(glyph)
    other.text = text
    return other
