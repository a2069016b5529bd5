"""Reads the text of a PDF with PDFium, in the order in which its pages were written."""

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import pikepdf
import pypdfium2 as pdfium
from pypdfium2 import raw

from ..errors import StreamersError
from ..text_files import MAX_CHARACTERS, Warn
from .notation import checkbox
from .pdf_glyphs import annotations_of, glyphs_of, rules_of
from .pdf_layout import page_text
from .pdf_streams import check_streams, damaged_page

_LISTED_PAGES = 10
_SHAPES_IN_A_DRAWING = 20  # a blank page may have a background and a border
_NO_LETTER = re.compile("[\x01-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")


def read_pdf(path: Path, warn: Warn) -> str:
    try:
        check_streams(path)
        with closing(pdfium.PdfDocument(path)) as document:
            _check_length(document, path)
            pages = _read_pages(document)
    except (pdfium.PdfiumError, pikepdf.PikepdfError) as error:
        if isinstance(error, pikepdf.PasswordError) or "encryption" in str(error):
            raise StreamersError(
                f"{path} is a PDF that is locked with a password. Save a copy without one."
            ) from None
        raise StreamersError(f"{path} is a damaged PDF. It may have been cut short.") from None
    if not any(pages):
        raise StreamersError(
            f"{path} is a PDF with no text, such as a scan. Add its words with OCR first, "
            "for example with ocrmypdf."
        )
    pictures = [number for number, text in enumerate(pages, 1) if text is None]
    if pictures:
        listed = ", ".join(str(number) for number in pictures[:_LISTED_PAGES])
        more = " and others" if len(pictures) > _LISTED_PAGES else ""
        warn(f"{path}: these pages are pictures with no text, and are left out: {listed}{more}")
    return "\n\n".join(
        text or f"[page {number} is a picture with no text]"
        for number, text in enumerate(pages, 1)
        if text != ""
    )


def _check_length(document: pdfium.PdfDocument, path: Path) -> None:
    """Counting the characters is many times quicker than reading them."""
    length = 0
    for index in range(len(document)):
        try:
            with closing(document[index]) as page, closing(page.get_textpage()) as characters:
                length += characters.count_chars()
        except pdfium.PdfiumError:
            raise damaged_page(path, index + 1) from None
        if length > MAX_CHARACTERS:
            raise StreamersError(
                f"{path} is over the limit of {MAX_CHARACTERS:,} characters. Cut it up."
            )


def _read_pages(document: pdfium.PdfDocument) -> list[str | None]:
    """The text of each page, or None for one that shows something which is not text."""
    document.init_forms()
    pages: list[str | None] = []
    for page in document:
        with closing(page), closing(page.get_textpage()) as characters:
            glyphs = glyphs_of(characters)
            body = page_text(glyphs, rules_of(page)) if glyphs.text else ""
            if len(_NO_LETTER.findall(body)) > len("".join(body.split())) / 2:
                pages.append(None)  # its font does not say which letters its shapes are
                continue
            text = "\n".join([body, *dict.fromkeys(_annotations(document, page))]).strip()
            pages.append(None if not text and _has_picture(page) else text)
    return pages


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
