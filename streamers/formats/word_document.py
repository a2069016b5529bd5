"""Writes a transcript as a Word document, in which everything has a named style."""

import io
import re
import unicodedata
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from ..clocks import short_clock
from ..events import Gap, Start
from ..subtitles.units import Unit
from .prose import Prose, gap_note, title_of

_MAX_TITLE_CHARACTERS = 255  # Word's limit
_LANGUAGE_CODE = re.compile(r"[a-z]{2,3}(-\w+)?", re.ASCII)


class WordDocument(Prose):
    """A Word file is a ZIP archive, so all of it is written at the end, however that comes."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        import docx

        super().__init__()
        self._write = write
        self._document = docx.Document()
        self._paragraph: Any = None
        self._words: list[str] = []  # of the open paragraph, which become one run
        _add_styles(self._document)
        _number_pages(self._document)

    def begin(self, start: Start) -> None:
        properties = self._document.core_properties
        properties.title = title_of(start)[:_MAX_TITLE_CHARACTERS]
        properties.author = properties.comments = ""  # which would name python-docx
        properties.created = properties.modified = datetime.now(UTC)
        if start.language and _LANGUAGE_CODE.fullmatch(start.language):
            # The spelling checker goes by this.
            style = self._document.styles["Transcript"].element.get_or_add_rPr()
            style.append(_element("w:lang", "w:val", start.language))

    def start_paragraph(self, seconds: float, speaker: str | None, starts_turn: bool) -> None:
        self._end_paragraph()
        self._paragraph = self._document.add_paragraph(style="Transcript")
        if speaker and starts_turn:
            self._paragraph.add_run(speaker, "Speaker")
            self._paragraph.add_run(" ")
        self._paragraph.add_run(f"[{short_clock(seconds)}]", "Timestamp")

    def add_words(self, words: list[Unit]) -> None:
        self._words += [word.text for word in words]

    def add_gap(self, gap: Gap) -> None:
        self._end_paragraph()
        self._document.add_paragraph(gap_note(gap), "Transcript Gap")

    def add_heading(self, text: str, level: int) -> None:
        self._end_paragraph()
        _add_text(self._document.add_heading(level=level), text)

    def finish(self) -> None:
        self._end_paragraph()
        archive = io.BytesIO()
        self._document.save(archive)
        self._write(archive.getvalue())

    def _end_paragraph(self) -> None:
        if self._words:
            _add_text(self._paragraph, " " + "".join(self._words))
            self._words = []


def _add_text(paragraph: Any, text: str) -> None:
    run = paragraph.add_run(text)
    if _reads_right_to_left(text):
        run.font.rtl = True
        paragraph.paragraph_format.element.pPr.append(_element("w:bidi", "w:val", "1"))


def _add_styles(document: Any) -> None:
    from docx.enum.style import WD_STYLE_TYPE
    from docx.shared import Pt, RGBColor

    def add(name: str, kind: WD_STYLE_TYPE) -> Any:
        style = document.styles.add_style(name, kind)
        style.quick_style = True  # Word's gallery shows it
        return style

    grey = RGBColor(0x59, 0x59, 0x59)
    speech = add("Transcript", WD_STYLE_TYPE.PARAGRAPH)
    speech.base_style = document.styles["Normal"]
    speech.paragraph_format.space_after = Pt(9)
    speech.paragraph_format.widow_control = True
    gap = add("Transcript Gap", WD_STYLE_TYPE.PARAGRAPH)
    gap.base_style = gap.next_paragraph_style = speech
    gap.font.italic = True
    gap.font.color.rgb = grey
    add("Speaker", WD_STYLE_TYPE.CHARACTER).font.bold = True
    add("Timestamp", WD_STYLE_TYPE.CHARACTER).font.color.rgb = grey


def _number_pages(document: Any) -> None:
    from docx.enum.text import WD_ALIGN_PARAGRAPH

    footer = document.sections[0].footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
    field = _element("w:fldSimple", "w:instr", "PAGE")
    field.append(footer.add_run("1").element)  # which stands until the field is worked out
    footer.paragraph_format.element.append(field)


def _element(tag: str, attribute: str, value: str) -> Any:
    """A piece of Word's XML, for what python-docx has no property for."""
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn

    return OxmlElement(tag, {qn(attribute): value})


def _reads_right_to_left(text: str) -> bool:
    first_letter = next(filter(str.isalpha, text), "a")
    return unicodedata.bidirectional(first_letter) in ("R", "AL")
