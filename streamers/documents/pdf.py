"""Reads a PDF with PDFium: its text, in the order in which it was written, and its scans."""

import ctypes
import math
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pikepdf
import pypdfium2 as pdfium
from pypdfium2 import raw

from ..chat.messages import Picture
from ..errors import StreamersError
from ..text_files import MAX_CHARACTERS, Warn
from .notation import checkbox
from .pdf_glyphs import RIGHT_TO_LEFT, annotations_of, glyphs_of, rules_of
from .pdf_layout import page_text
from .pdf_streams import check_streams, damaged_page

_LISTED_PAGES = 10
_SHAPES_IN_A_DRAWING = 20  # a blank page may have a background and a border
_SCAN_PIXELS = 2048  # on a page's longer side, which for A4 is 175 to the inch
_BLANK_CONTRAST = 16
_STAMP_LINES = 2  # such as a scanner's name and a page number
_STAMP_CHARACTERS = 160
_SCANNED_SHARE = 0.5  # of a page's area
_NO_LETTER = re.compile("[\x01-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")


class Page(NamedTuple):
    """A page's text. A scan has none, or only what was stamped on it."""

    text: str
    is_scan: bool


def read_pdf(path: Path, warn: Warn) -> str:
    return joined(read_pages(path), path, warn)


def read_pages(path: Path) -> list[Page]:
    with _errors_explained(path):
        check_streams(path)
        with closing(pdfium.PdfDocument(path)) as document:
            # Counting the characters is many times quicker than reading them.
            for _ in _pages_within_limit(document, path):
                pass
            document.init_forms()
            return [_read_page(document, *each) for each in _pages_within_limit(document, path)]


def joined(pages: list[Page], path: Path, warn: Warn) -> str:
    """The pages as one text. `warn` is told of the scans, which are left out."""
    _check_pictures(pages, path, warn)
    return "\n\n".join(
        page.text or f"[page {number} is a picture with no text]"
        for number, page in enumerate(pages, 1)
        if page.text or page.is_scan
    )


def scans_of(path: Path, numbers: list[int]) -> dict[int, Picture]:
    """The pages with these numbers, from 1, as a viewer shows them. Blank ones are left out."""
    from ..pictures import MAX_PIXELS, picture_of, too_many_pixels

    scans = {}
    with _errors_explained(path), closing(pdfium.PdfDocument(path)) as document:
        document.init_forms()
        for number in numbers:
            with closing(document[number - 1]) as page:
                images = page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])
                if sum(math.prod(each.get_px_size()) for each in images) > MAX_PIXELS:
                    raise too_many_pixels(f"page {number} of {path}")
                image = page.render(_SCAN_PIXELS / max(page.get_size())).to_pil().convert("RGB")
            darkest, lightest = image.convert("L").getextrema()
            if lightest - darkest > _BLANK_CONTRAST:
                scans[number] = picture_of(image, is_photo=True)
    return scans


class SkimmedPdf:
    """The words of each page, at a fifth of the cost. They serve to find a page, not to quote it.

    Skimming gives 10² as 102, and does not see that a word is struck out.
    """

    def __init__(self, path: Path, warn: Warn) -> None:
        self._path = path.absolute()
        self._version = _version_of(path)
        with _errors_explained(path):
            check_streams(path)
            with closing(pdfium.PdfDocument(path)) as document:
                document.init_forms()
                within_limit = _pages_within_limit(document, path)
                pages = [_skim_page(document, *each) for each in within_limit]
        _check_pictures(pages, path, warn)
        self.pages = [page.text for page in pages]

    def read_page(self, number: int) -> str:
        """The page with this number, from 1, as `read_pdf` gives it."""
        if _version_of(self._path) != self._version:
            raise StreamersError(f"{self._path} has changed since it was read. Give it again.")
        with _errors_explained(self._path), closing(pdfium.PdfDocument(self._path)) as document:
            document.init_forms()
            with closing(document[number - 1]) as page, closing(page.get_textpage()) as characters:
                return _read_page(document, page, characters).text


def _version_of(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size


@contextmanager
def _errors_explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (pdfium.PdfiumError, pikepdf.PikepdfError) as error:
        if isinstance(error, pikepdf.PasswordError) or "encryption" in str(error):
            raise StreamersError(
                f"{path} is a PDF that is locked with a password. Save a copy without one."
            ) from None
        raise StreamersError(f"{path} is a damaged PDF. It may have been cut short.") from None


def _check_pictures(pages: list[Page], path: Path, warn: Warn) -> None:
    if not any(page.text for page in pages):
        raise StreamersError(
            f"{path} is a PDF with no text, such as a scan. Add its words with OCR, for example "
            "with ocrmypdf. Or give its own name to --file, without --search, --split, --merge "
            "or --raw."
        )
    pictures = [number for number, page in enumerate(pages, 1) if page.is_scan]
    if pictures:
        listed = ", ".join(str(number) for number in pictures[:_LISTED_PAGES])
        more = " and others" if len(pictures) > _LISTED_PAGES else ""
        problem = "are pictures with no text, and are"
        if any(page.is_scan and page.text for page in pages):
            problem = "have little or no text, and their pictures are"
        warn(f"{path}: these pages {problem} left out: {listed}{more}")


def _pages_within_limit(
    document: pdfium.PdfDocument, path: Path
) -> Iterator[tuple[pdfium.PdfPage, pdfium.PdfTextPage]]:
    """Each page with its characters, which are closed soon after the next is asked for."""
    length = 0
    previous = None
    for index in range(len(document)):
        try:
            page = document[index]
            characters = page.get_textpage()
        except pdfium.PdfiumError:
            raise damaged_page(path, index + 1) from None
        if previous:
            previous.close()  # any sooner, and PDFium would load their fonts again
        previous = page
        length += characters.count_chars()
        if length > MAX_CHARACTERS:
            raise StreamersError(
                f"{path} is over the limit of {MAX_CHARACTERS:,} characters. Cut it up."
            )
        yield page, characters
        characters.close()
    if previous:
        previous.close()


def _read_page(
    document: pdfium.PdfDocument, page: pdfium.PdfPage, characters: pdfium.PdfTextPage
) -> Page:
    glyphs = glyphs_of(characters)
    return _whole_page(document, page, page_text(glyphs, rules_of(page)) if glyphs.text else "")


def _skim_page(
    document: pdfium.PdfDocument, page: pdfium.PdfPage, characters: pdfium.PdfTextPage
) -> Page:
    body = characters.get_text_range()
    if RIGHT_TO_LEFT.search(body):  # which PDFium may give in any order
        return _read_page(document, page, characters)
    return _whole_page(document, page, body.replace("\r", "").replace("\ufffe", "-\n"))


def _whole_page(document: pdfium.PdfDocument, page: pdfium.PdfPage, body: str) -> Page:
    unknown = len(_NO_LETTER.findall(body))
    if unknown and unknown > len("".join(body.split())) / 2:
        return Page("", is_scan=True)  # its font does not say which letters its shapes are
    text = "\n".join([body, *dict.fromkeys(_annotations(document, page))]).strip()
    if not text:
        return Page("", _has_picture(page))
    lines = [line for line in body.splitlines() if line.strip()]
    has_only_a_stamp = len(lines) <= _STAMP_LINES and len(text) <= _STAMP_CHARACTERS
    return Page(text, has_only_a_stamp and _is_mostly_pictures(page))


def _is_mostly_pictures(page: pdfium.PdfPage) -> bool:
    bounds = [image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])]
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return bool(covered > _SCANNED_SHARE * math.prod(page.get_size()))


def _has_picture(page: pdfium.PdfPage) -> bool:
    shapes = list(islice(page.get_objects(), _SHAPES_IN_A_DRAWING))
    has_image = any(shape.type == raw.FPDF_PAGEOBJ_IMAGE for shape in shapes)
    return has_image or len(shapes) == _SHAPES_IN_A_DRAWING


def _annotations(document: pdfium.PdfDocument, page: pdfium.PdfPage) -> Iterator[str]:
    """What was typed into a form or onto the page, which is no part of the page's text."""
    for annotation in annotations_of(page):
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN:
            text = ""
        elif kind == raw.FPDF_ANNOT_WIDGET:
            text = _field_text(document.formenv, annotation) if document.formenv else ""
        elif kind in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            text = ""
        else:
            text = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
            if text and kind != raw.FPDF_ANNOT_FREETEXT:
                text = f"[comment] {text}"
        if text:
            yield "\n".join(text.splitlines())


def _field_text(form: Any, field: Any) -> str:
    label = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, field)
    name = _string(raw.FPDFAnnot_GetFormFieldName, form, field)
    value = _string(raw.FPDFAnnot_GetFormFieldValue, form, field)
    is_checkbox = raw.FPDFAnnot_GetFormFieldType(form, field) == raw.FPDF_FORMFIELD_CHECKBOX
    if is_checkbox and value in ("", "Off", "On", "Yes", "1"):  # any other names a choice
        value = checkbox(value not in ("", "Off"))
    return f"{label or name}: {value}" if value else ""


def _string(getter: Callable[..., int], *arguments: Any) -> str:
    """Call one of PDFium's functions that give a size first, and then fill a buffer."""
    size = getter(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    getter(*arguments, buffer, size)
    return bytes(buffer).decode("utf-16-le", "replace").rstrip("\0")
