"""Reads the web pages that programs embed in the Word files which they write."""

import email
import email.policy
import re
from collections.abc import Iterator
from typing import Any

from lxml import etree

from .notation import Place, Span, checkbox, table_row, written
from .word_package import Budget

MAX_COLUMNS = 63  # as in Word
_BLOCKS = {
    "address", "article", "blockquote", "br", "caption", "dd", "div", "dt", "footer", "h1", "h2",
    "h3", "h4", "h5", "h6", "header", "hr", "li", "ol", "p", "pre", "section", "ul",
}  # fmt: skip
_NOT_SHOWN = {"head", "script", "style", "template"}
_PLACES: dict[str, Place] = {"sup": "raised", "sub": "lowered"}
_HIDING_STYLE = re.compile(r"display:\s*none|visibility:\s*hidden|mso-hide:\s*all")


def html_in_mime(data: bytes) -> bytes:
    """The page in a web archive (MHTML), as UTF-8."""
    body = email.message_from_bytes(data, policy=email.policy.default).get_body(("html",))
    if body is None:
        raise ValueError("a web archive without a page")
    return str(body.get_content(errors="replace")).encode()


def html_lines(data: bytes, encoding: str | None, budget: Budget) -> list[str]:
    budget.spend_nodes(data)
    parser = etree.HTMLParser(encoding=encoding, remove_comments=True, remove_pis=True)
    root = etree.fromstring(data, parser)
    if any(error.level_name == "FATAL" for error in parser.error_log):
        raise ValueError("a page that was read only in part")
    text = "" if root is None else written(_spans(root, Span(""), budget))
    return [line.strip() for line in text.split("\n") if line.strip()]


def _spans(element: Any, look: Span, budget: Budget) -> Iterator[Span]:
    """`look` has the place and the stroke that the element's parents give it."""
    tag, style = element.tag, element.get("style", "")
    if tag in _NOT_SHOWN or "hidden" in element.attrib or _HIDING_STYLE.search(style):
        return
    is_struck = look.is_struck or tag in ("s", "strike", "del") or "line-through" in style
    look = Span("", _PLACES.get(tag, look.place), is_struck)

    def words(text: str | None) -> Span:
        return look._replace(text=(text or "") if tag == "pre" else re.sub(r"\s+", " ", text or ""))

    if tag == "table":
        yield Span("\n".join(["", *_rows(element, look, budget), ""]))
        return
    if tag in _BLOCKS:
        yield Span("\n")
    if tag == "li":
        yield Span("- ")
    if tag == "input" and element.get("type") in ("checkbox", "radio"):
        yield Span(checkbox("checked" in element.attrib))
    yield words(element.text)
    for child in element:
        yield from _spans(child, look, budget)
        yield words(child.tail)
    if tag in _BLOCKS:
        yield Span("\n")


def _rows(table: Any, look: Span, budget: Budget) -> Iterator[str]:
    for caption in table.iterfind("caption"):
        yield written(_spans(caption, look, budget))
    reaching_down: dict[int, tuple[int, list[str]]] = {}  # by column: its last row, and its cells
    for number, row in enumerate(table.xpath("tr | */tr")):
        cells: list[str] = []
        for cell in [*row.xpath("td | th"), None]:
            while len(cells) in reaching_down and reaching_down[len(cells)][0] >= number:
                repeated = reaching_down[len(cells)][1]
                budget.spend_characters(len(repeated[0]) + len(repeated))
                cells += repeated
            if cell is not None:
                width = min(_count(cell, "colspan"), MAX_COLUMNS)
                own = [written(_spans(cell, look, budget)), *[""] * (width - 1)]
                reaching_down[len(cells)] = (number + _count(cell, "rowspan") - 1, own)
                cells += own
        yield table_row(cells)


def _count(cell: Any, name: str) -> int:
    value = cell.get(name, "").strip()
    return int(value) if value.isdecimal() else 1
