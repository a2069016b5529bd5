"""Asks PDFium for a page's characters in reading order, and for the thin lines among them."""

import copy
import ctypes
import math
import re
import sys
import unicodedata
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from .notation import in_font

_THICKEST_RULE = 2.5  # points
_SPECIAL = re.compile("[\0\r\x02\ufffe0\uf020-\uf0ff]")
# These are called for every character. Cast so, they neither check their arguments' types nor let
# go of the GIL, which would take longer than the call itself.
_UNCHECKED: Any = ctypes.PYFUNCTYPE(ctypes.c_uint)
_get_unicode: Any = ctypes.cast(raw.FPDFText_GetUnicode, _UNCHECKED)
_get_origin: Any = ctypes.cast(raw.FPDFText_GetCharOrigin, _UNCHECKED)

RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_WORD_GAP = 0.15  # of the font's size
_OPENERS, _CLOSERS = "([{", ")]}"
_CODED_LIGATURES = {"لا", "لأ", "لإ", "لآ", "لله", "الله"}  # those in common use

# These match the letters that `_kind` gives to a line's characters.
_NUMBER = r"\$*1(?:[.-]?1)*\$*"
_LEFT_TO_RIGHT_ISLAND = re.compile(rf"(?:{_NUMBER})?L(?:[^R]*L)?(?:[ .-]?{_NUMBER})?|{_NUMBER}")
_RIGHT_TO_LEFT_ISLAND = re.compile(r"R(?:[^L]*R)?")
_KINDS = {"R": "R", "AL": "R", "L": "L", "EN": "1", "AN": "1", "CS": ".", "ES": "-", "ET": "$"}


class Rule(NamedTuple):
    """A thin, level line, such as the bar of a fraction or a stroke through a word."""

    y: float
    left: float
    right: float


class Glyph:
    """One character of a page. What few characters need is looked up only when it is asked for."""

    def __init__(self, page: Any, index: int, text: str, y: float = 0) -> None:
        self._page = page
        self._index = index
        self.text = text
        self.y = y
        """The baseline. It is higher towards the top of the page."""

    @cached_property
    def x(self) -> float:
        x = ctypes.c_double()
        raw.FPDFText_GetCharOrigin(self._page, self._index, x, ctypes.c_double())
        return x.value

    @cached_property
    def _matrix(self) -> raw.FS_MATRIX:
        matrix = raw.FS_MATRIX()
        raw.FPDFText_GetMatrix(self._page, self._index, matrix)
        return matrix

    @cached_property
    def size(self) -> float:
        scale = math.hypot(self._matrix.c, self._matrix.d)
        return float(abs(raw.FPDFText_GetFontSize(self._page, self._index)) * scale)

    @property
    def is_level(self) -> bool:
        return bool(abs(self._matrix.b) < 0.05 * abs(self._matrix.a))

    @cached_property
    def extent(self) -> tuple[float, float]:
        """Its left and right edges, with the room that the font leaves around it."""
        box = raw.FS_RECTF()
        raw.FPDFText_GetLooseCharBox(self._page, self._index, box)
        return box.left, box.right

    @property
    def middle(self) -> float:
        return sum(self.extent) / 2

    @property
    def font(self) -> str:
        name = ctypes.create_string_buffer(256)
        raw.FPDFText_GetFontInfo(self._page, self._index, name, len(name), None)
        return name.value.decode("latin-1")


Cluster = list[Glyph]  # a letter or a ligature, with its marks


def text_of(glyphs: Iterable[Glyph]) -> str:
    return "".join(glyph.text for glyph in glyphs)


class Glyphs(NamedTuple):
    """A page's characters. Most need no more than a baseline, so a `Glyph` is made on demand."""

    text: str
    baselines: list[float]
    at: Callable[[int], Glyph]


def glyphs_of(page: pdfium.PdfTextPage) -> Glyphs:
    """In the order in which they were written, with the spaces and line ends that PDFium adds."""
    handle = page.raw
    codes = [_get_unicode(handle, index) for index in range(page.count_chars())]
    shown = [chr(code if code < sys.maxunicode else sys.maxunicode) for code in codes]
    for found in _SPECIAL.finditer("".join(shown)):
        shown[found.start()] = _shown(Glyph(handle, found.start(), found[0]))
    indexes = [index for index, characters in enumerate(shown) for _ in characters]
    text = "".join(shown)

    y = ctypes.c_double()
    x_pointer, y_pointer = ctypes.byref(ctypes.c_double()), ctypes.byref(y)
    baselines = []
    for index in indexes:
        _get_origin(handle, index, x_pointer, y_pointer)
        baselines.append(y.value)
    return Glyphs(text, baselines, lambda at: Glyph(handle, indexes[at], text[at], baselines[at]))


def _shown(glyph: Glyph) -> str:
    """What one of the `_SPECIAL` characters stands for."""
    if glyph.text in "\0\r":
        return ""
    if glyph.text in "\x02\ufffe":  # PDFium's marks for a hyphen that ends a line
        return "-\n"
    if glyph.text == "0":
        return "′" if "CMSY" in glyph.font else "0"  # TeX's symbols, which have no digits
    return in_font(glyph.text, glyph.font)


def rules_of(page: pdfium.PdfPage) -> list[Rule]:
    """From the bottom of the page up."""
    return sorted([*_drawn_rules(page), *_struck_by_a_reader(page)])


def _drawn_rules(page: pdfium.PdfPage) -> Iterator[Rule]:
    for path in page.get_objects(filter=[raw.FPDF_PAGEOBJ_PATH]):
        box = path.get_bounds()
        form = path.container
        while form is not None:
            box = form.get_matrix().on_rect(*box)
            form = form.container
        left, bottom, right, top = box
        if top - bottom <= _THICKEST_RULE < right - left:
            yield Rule((top + bottom) / 2, left, right)


def _struck_by_a_reader(page: pdfium.PdfPage) -> Iterator[Rule]:
    for annotation in annotations_of(page):
        if raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_STRIKEOUT:
            for number in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
                quad = raw.FS_QUADPOINTSF()
                raw.FPDFAnnot_GetAttachmentPoints(annotation, number, quad)
                yield Rule((quad.y1 + quad.y3) / 2, min(quad.x1, quad.x2), max(quad.x1, quad.x2))


def annotations_of(page: pdfium.PdfPage) -> Iterator[Any]:
    """Each is closed when the next is asked for."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        yield annotation
        raw.FPDFPage_CloseAnnot(annotation)


def in_reading_order(page: Glyphs) -> Glyphs:
    """Put Arabic and Hebrew into the order in which they are read.

    Programs write such text into a PDF in any order, and PDFium reverses some of it. So this goes
    by where the characters stand. It sorts each line from left to right, and undoes the
    bidirectional algorithm, for one level of embedding.
    """
    if not RIGHT_TO_LEFT.search(page.text):
        return page
    glyphs = [page.at(index) for index in range(len(page.text))]
    ordered = []
    is_page_right_to_left = _is_mostly_right_to_left("".join(_kind(each) for each in glyphs))
    for line in _lines(glyphs):
        if RIGHT_TO_LEFT.search(text_of(line)) and line[0].is_level:
            clusters = _reordered(_left_to_right(line), is_page_right_to_left)
            line = [glyph for cluster in clusters for glyph in cluster]
            _turn_brackets(line)
        ordered += [*line, _like(line[-1], "\n")]
    return Glyphs(text_of(ordered), [glyph.y for glyph in ordered], ordered.__getitem__)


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
    text = text_of(letters)
    if RIGHT_TO_LEFT.match(text) and text not in _CODED_LIGATURES:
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
    text = f" {text_of(line)} "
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
    return _KINDS.get(unicodedata.bidirectional(glyph.text), " ")


def _is_mark(glyph: Glyph) -> bool:
    return unicodedata.category(glyph.text) == "Mn"


def _like(glyph: Glyph, text: str) -> Glyph:
    """Another character in the same place."""
    other = copy.copy(glyph)
    other.text = text
    return other
