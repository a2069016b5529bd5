"""Reads the text of a Word file in reading order, as Word shows it with all changes accepted.

It walks the XML, because the libraries change what a document says. mammoth 1.13 drops equations,
headers and embedded parts, and shows hidden text. docx2python 3.7 writes the fraction 1/2 as 12
and the root of 49 as 49, and shows hidden text. python-docx drops tracked insertions, content
controls, text boxes and footnotes.
"""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import StreamersError
from ..text_files import Warn
from .notation import table_row
from .word_package import (
    MAX_COLUMNS,
    Budget,
    Package,
    W,
    attribute,
    by_id,
    html_in_mime,
    html_lines,
    name_of,
)
from .word_runs import NOT_SHOWN, PAGE_MARKS, Styles, WordParagraph

_DAMAGE = (
    EOFError, LookupError, OverflowError, RuntimeError, SyntaxError, ValueError,
    zipfile.BadZipFile, zlib.error,
)  # fmt: skip
_PICTURE = "[picture]"
_MAX_NESTED_FILES = 10
_MIME_HEADER = re.compile(rb"(?i)\s*(mime-version|content-type|from|subject):")
_PAGE_MARK = re.compile("|".join(re.escape(mark) for mark in PAGE_MARKS.values()))

_NAMESPACES = {"w": W[1:-1]}
_LEVELS = 9
_PLACEHOLDER = re.compile(r"%([1-9])")
_MAX_SPELLED = 4000  # Roman numerals end here
_ROMAN = {
    "m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50,
    "xl": 40, "x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1,
}  # fmt: skip


def read_word(path: Path, warn: Warn | None = None) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            text = "\n".join(_WordDocument(Package(archive, Budget(str(path)))).lines())
    except StreamersError:
        raise
    except _DAMAGE:
        raise StreamersError(
            f"{path} is a Word file that is damaged. Open it in Word, and save it again."
        ) from None
    if not text.replace(_PICTURE, "").strip():
        raise StreamersError(
            f"{path} is a Word file with no text. If it has pictures of pages, use OCR first."
        )
    return text


class _WordDocument:
    def __init__(self, package: Package, depth: int = 0) -> None:
        self._package = package
        self._budget = package.budget
        self._depth = depth
        top_parts = {link.kind: link.target for link in package.links("").values()}
        self._main = top_parts["officeDocument"]
        self._main_links = self._links = package.links(self._main)
        self._styles = Styles(list(self._parts("styles")))
        self._labels = _ListLabels(list(self._parts("numbering")), self._styles)
        self._cited_notes: set[str] = set()

    def lines(self) -> list[str]:
        lines = self._margin_lines("header")
        lines += self._lines(self._package.xml(self._main))
        for kind in ("footnotes", "endnotes", "comments"):
            lines += self._note_lines(kind)
        return lines + self._margin_lines("footer")

    def _parts(self, kind: str) -> Iterator[Any]:
        """The parts of a kind. While one is being read, ids are looked up in its own links."""
        for link in self._main_links.values():
            if link.kind == kind:
                self._links = self._package.links(link.target)
                yield self._package.xml(link.target)
        self._links = self._main_links

    def _margin_lines(self, kind: str) -> list[str]:
        """The lines of the headers or footers, once each, less any that is just a page number."""
        lines = (line for part in self._parts(kind) for line in self._lines(part))
        return [line for line in dict.fromkeys(lines) if re.search(r"\w", _PAGE_MARK.sub("", line))]

    def _note_lines(self, kind: str) -> Iterator[str]:
        for part in self._parts(kind):
            for note in part:
                mark = f"[{name_of(note)} {attribute(note, 'id')}]"
                if mark in self._cited_notes:
                    author = attribute(note, "author")
                    text = " ".join(self._lines(note)).strip()
                    yield f"{mark} {author}: {text}" if author else f"{mark} {text}"

    def _lines(self, container: Any) -> Iterator[str]:
        """A line for each paragraph, and for each row of a table."""
        for element in container:
            name = name_of(element)
            if name == "p":
                yield from self._paragraph_lines(element)
            elif name == "tbl":
                yield from self._table_lines(element)
            elif name == "altChunk":
                yield from self._embedded_lines(element)
            elif name not in NOT_SHOWN:
                yield from self._lines(element)

    def _paragraph_lines(self, element: Any) -> Iterator[str]:
        if len(element) == 0:
            yield ""
            return
        paragraph = WordParagraph(element, self._styles, self._describe)
        text = paragraph.text()
        if text or paragraph.is_mark_shown():
            line = self._labels.next_label(element) + text
            self._budget.spend_characters(len(line))
            yield line

    def _table_lines(self, table: Any) -> Iterator[str]:
        """A cell that spans columns is followed by empty ones. One that spans rows is repeated."""
        above: list[str] = []
        for row in _shown(table, "tr"):
            if row.find(f"{W}trPr/{W}del") is not None:
                continue
            cells = [""] * _columns(row.find(f"{W}trPr/{W}gridBefore"))
            for cell in _shown(row, "tc"):
                merge = cell.find(f"{W}tcPr/{W}vMerge")
                text = " ".join(self._lines(cell)).strip()
                goes_on = merge is not None and attribute(merge) != "restart"
                if goes_on and not text and len(cells) < len(above):
                    text = above[len(cells)]
                    self._budget.spend_characters(len(text))
                padding = [""] * (_columns(cell.find(f"{W}tcPr/{W}gridSpan")) - 1)
                self._budget.spend_characters(len(padding))
                cells += [text, *padding]
            above = cells
            yield table_row(cells)

    def _embedded_lines(self, element: Any) -> list[str]:
        """A file that a program put in whole, for Word to convert as it opens the document."""
        part = self._links[attribute(element, "id")].target
        data = self._package.read(part)
        if data.startswith(b"PK\x03\x04") and self._depth < _MAX_NESTED_FILES:
            return _WordDocument(self._package.embedded(data), self._depth + 1).lines()
        if data.startswith((b"PK\x03\x04", b"{\\rtf")) or b"<?mso-application" in data:
            raise StreamersError(
                f"{self._budget.name} has an embedded part that only Word can convert, {part}. "
                "Open it in Word, and save it again."
            )
        encoding = json.detect_encoding(data)
        if part.endswith(".txt"):
            lines = data.decode(encoding).splitlines()
        elif _MIME_HEADER.match(data):
            lines = html_lines(html_in_mime(data), "utf-8", self._budget)
        elif b"charset" in data:
            lines = html_lines(data, None, self._budget)
        else:
            lines = html_lines(data.decode(encoding).encode(), "utf-8", self._budget)
        self._budget.spend_characters(sum(len(line) + 1 for line in lines))
        return lines

    def _describe(self, element: Any) -> str:
        """The text for a note's mark or a drawing. What can't be read still leaves a mark."""
        name = name_of(element)
        if name.endswith("Reference"):
            mark = f"[{name.removesuffix('Reference')} {attribute(element, 'id')}]"
            self._cited_notes.add(mark)
            return f" {mark}"
        if lines := list(self._lines(element)):  # text boxes
            return "\n".join(["", *lines, ""])
        if (diagram := element.find(".//{*}relIds")) is not None:
            data = self._package.xml(self._links[attribute(diagram, "dm")].target)
            texts = ("".join(each.itertext("{*}t")) for each in data.iter("{*}p"))
            return f"[diagram: {'; '.join(text for text in texts if text)}]"
        if element.find(".//{*}chart") is not None:
            return "[chart]"
        if name == "object":
            return "[embedded object]"
        if description := attribute(element.find(".//{*}docPr"), "descr"):
            return f"[picture: {description}]"
        return _PICTURE if any(True for _ in element.iter("{*}blip", "{*}imagedata")) else ""


def _shown(container: Any, wanted: str) -> Iterator[Any]:
    """A table's rows or a row's cells, which may be wrapped in content controls."""
    for element in container:
        name = name_of(element)
        if name == wanted:
            yield element
        elif name not in NOT_SHOWN:
            yield from _shown(element, wanted)


def _columns(count: Any) -> int:
    return min(int(attribute(count, default="0")), MAX_COLUMNS)


class _ListLabels:
    """Gives each paragraph, taken in order, the label that Word draws before it."""

    def __init__(self, numbering: list[Any], styles: Styles) -> None:
        self._lists = by_id(numbering, "num", "numId")
        self._rules = by_id(numbering, "abstractNum", "abstractNumId")
        self._styles = styles
        self._counts: dict[str, dict[int, int]] = {}  # by rule, and then by level
        self._begun: set[tuple[str, int]] = set()

    def next_label(self, paragraph: Any) -> str:
        """Such as `2.1 ` or `- `, or nothing for a paragraph that is in no list."""
        list_id = self._setting(paragraph, "w:numId")
        if list_id not in self._lists:
            return ""
        level = int(self._setting(paragraph, "w:ilvl") or 0)
        rule_id = _value(self._lists[list_id], "w:abstractNumId")
        rule = self._rules.get(rule_id)
        counts = self._counts.setdefault(rule_id, {})
        counts[level] = counts[level] + 1 if level in counts else _start(rule, level)
        if (list_id, level) not in self._begun:
            self._begun.add((list_id, level))
            restart = f"w:lvlOverride[@w:ilvl='{level}']/w:startOverride"
            counts[level] = int(_value(self._lists[list_id], restart) or counts[level])
        for deeper in range(level + 1, _LEVELS):
            counts.pop(deeper, None)
        return _label(rule, level, counts)

    def _setting(self, paragraph: Any, name: str) -> str:
        """A numbering property of the paragraph, or else of its style or that style's parents."""
        holders = [paragraph, *self._styles.lineage(paragraph.find(f"{W}pPr/{W}pStyle"))]
        values = (_value(each, f"w:pPr/w:numPr/{name}") for each in holders)
        return next(filter(None, values), "")


def _label(rule: Any, level: int, counts: dict[int, int]) -> str:
    def number(placeholder: re.Match[str]) -> str:
        named = int(placeholder[1]) - 1
        count = counts.get(named, _start(rule, named))
        return _spelled(count, _level_value(rule, named, "w:numFmt"))

    if _level_value(rule, level, "w:numFmt") == "bullet":
        return "  " * min(level, _LEVELS) + "- "
    label = _PLACEHOLDER.sub(number, _level_value(rule, level, "w:lvlText"))
    return f"{label} " if label else ""


def _spelled(count: int, number_format: str) -> str:
    if not 0 < count < _MAX_SPELLED:
        return str(count)
    if number_format.endswith("Letter"):
        rounds, place = divmod(count - 1, 26)
        text = chr(ord("a") + place) * (rounds + 1)
    elif number_format.endswith("Roman"):
        text = ""
        for numeral, worth in _ROMAN.items():
            times, count = divmod(count, worth)
            text += numeral * times
    else:
        return str(count)
    return text.upper() if number_format.startswith("upper") else text


def _start(rule: Any, level: int) -> int:
    return int(_level_value(rule, level, "w:start") or 1)


def _level_value(rule: Any, level: int, name: str) -> str:
    return _value(rule, f"w:lvl[@w:ilvl='{level}']/{name}")


def _value(element: Any, path: str) -> str:
    return "" if element is None else attribute(element.find(path, _NAMESPACES))
