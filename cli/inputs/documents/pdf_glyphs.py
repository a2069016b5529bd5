"""Asks PDFium what is drawn on a page: its characters, and the thin lines among them."""

import ctypes
import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from .notation import in_font

_THICKEST_RULE = 2.5  # points
_SYMBOL_CODES = range(0xF020, 0xF100)


class Rule(NamedTuple):
    """A thin, level line, such as the bar of a fraction or a stroke through a word."""

    y: float
    left: float
    right: float


class Glyph:
    """One character of a page. What few characters need is looked up only when it is asked for."""

    def __init__(self, page: pdfium.PdfTextPage, index: int, text: str, x: float, y: float) -> None:
        self._page = page
        self._index = index
        self.text = text
        self.x = x
        self.y = y
        """The baseline. It is higher towards the top of the page."""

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


def glyphs_of(page: pdfium.PdfTextPage) -> list[Glyph]:
    """In the order in which they were written, with the spaces and line ends that PDFium adds."""
    glyphs: list[Glyph] = []
    x, y = ctypes.c_double(), ctypes.c_double()
    handle = page.raw
    for index in range(page.count_chars()):
        code = raw.FPDFText_GetUnicode(handle, index)
        if code in (0, ord("\r")):
            continue
        raw.FPDFText_GetCharOrigin(handle, index, x, y)
        glyph = Glyph(page, index, chr(min(code, 0x10FFFF)), x.value, y.value)
        if code in _SYMBOL_CODES:
            glyph.text = in_font(glyph.text, glyph.font)
        elif glyph.text == "0" and "CMSY" in glyph.font:  # TeX's symbols, which have no digits
            glyph.text = "′"
        glyphs.append(glyph)
        if code in (2, 0xFFFE):  # PDFium's marks for a hyphen that ends a line
            glyph.text = "-"
            glyphs.append(Glyph(page, index, "\n", x.value, y.value))
    return glyphs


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
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        quads = []
        if raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_STRIKEOUT:
            for number in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
                quads.append(raw.FS_QUADPOINTSF())
                raw.FPDFAnnot_GetAttachmentPoints(annotation, number, quads[-1])
        raw.FPDFPage_CloseAnnot(annotation)
        for quad in quads:
            yield Rule((quad.y1 + quad.y3) / 2, min(quad.x1, quad.x2), max(quad.x1, quad.x2))
