"""Opens the parts of a Word file, web pages among them, and refuses one that would swell."""

import email
import email.policy
import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from lxml import etree

from ..errors import StreamersError
from ..text_files import MAX_CHARACTERS
from .notation import Place, Styled, checkbox, table_row, written

MAX_XML_BYTES = 50_000_000
MAX_NODES = 2_000_000  # elements and attributes, each of which takes about 200 bytes once parsed

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_STRICT_NAMESPACE = b"http://purl.oclc.org/ooxml/wordprocessingml/main"

MAX_COLUMNS = 63  # as in Word
_BLOCKS = {
    "address", "article", "blockquote", "br", "caption", "dd", "div", "dt", "footer", "h1", "h2",
    "h3", "h4", "h5", "h6", "header", "hr", "li", "ol", "p", "pre", "section", "ul",
}  # fmt: skip
_NOT_SHOWN = {"head", "script", "style", "template"}
_PLACES: dict[str, Place] = {"sup": "raised", "sub": "lowered"}
_HIDING_STYLE = re.compile(r"display:\s*none|visibility:\s*hidden|mso-hide:\s*all")


class Budget:
    """Counts what has been read from one file, with the files that are embedded in it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._bytes = 0
        self._nodes = 0
        self._characters = 0

    def spend_bytes(self, count: int) -> None:
        self._bytes += count
        if self._bytes > MAX_XML_BYTES:
            raise self._refusal(f"{MAX_XML_BYTES // 10**6} MB of text and markup")

    def spend_nodes(self, markup: bytes) -> None:
        self._nodes += markup.count(b"<") - markup.count(b"</") + markup.count(b"=")
        if self._nodes > MAX_NODES:
            raise self._refusal(f"{MAX_NODES:,} tags and attributes")

    def spend_characters(self, count: int) -> None:
        self.foresee_characters(count)
        self._characters += count

    def foresee_characters(self, count: int) -> None:
        if self._characters + count > MAX_CHARACTERS:
            raise self._refusal(f"{MAX_CHARACTERS:,} characters")

    def _refusal(self, limit: str) -> StreamersError:
        return StreamersError(f"{self.name} unpacks to over the limit of {limit}. Cut it up.")


class Link(NamedTuple):
    kind: str
    """Such as `header` or `styles`."""
    target: str


class Package:
    """A part is unpacked only when it is asked for, so pictures cost nothing."""

    def __init__(self, archive: zipfile.ZipFile, budget: Budget) -> None:
        self.budget = budget
        self._archive = archive
        self._members = {unquote(each.filename).lower(): each for each in archive.infolist()}

    def read(self, part: str) -> bytes:
        member = self._members[part]
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("a way of packing that Word lacks, and zipfile unpacks without limit")
        self.budget.spend_bytes(member.file_size)
        with self._archive.open(member) as file:
            return file.read(member.file_size)  # and no more, should the stated size be false

    def xml(self, part: str) -> Any:
        data = self.read(part)
        self.budget.spend_nodes(data)
        parser = etree.XMLParser(resolve_entities=False, huge_tree=True, remove_blank_text=True)
        root = etree.fromstring(data.replace(_STRICT_NAMESPACE, W[1:-1].encode()), parser)
        self.budget.foresee_characters(sum(len(each.text or "") for each in root.iter("{*}t")))
        return root

    def links(self, part: str) -> dict[str, Link]:
        """A part's relationships, by their ids. The part with no name is the package."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        if listing not in self._members:
            return {}
        links = {}
        for each in self.xml(listing).iter("{*}Relationship"):
            target = unquote(each.get("Target", "")).replace("\\", "/").lower()
            target = posixpath.normpath(posixpath.join(folder, target)).lstrip("/")
            links[each.get("Id")] = Link(posixpath.basename(each.get("Type", "")), target)
        return links

    def embedded(self, data: bytes) -> "Package":
        return Package(zipfile.ZipFile(io.BytesIO(data)), self.budget)


def name_of(element: Any) -> str:
    """The tag without its namespace."""
    return str(element.tag).rpartition("}")[2]


def attribute(element: Any, name: str = "val", default: str = "") -> str:
    """An attribute in any namespace, of an element that may be missing."""
    if element is not None:
        for key, value in element.items():
            if key.rpartition("}")[2] == name:
                return str(value)
    return default


def by_id(parts: list[Any], tag: str, key: str) -> dict[str, Any]:
    return {each.get(W + key): each for part in parts for each in part.findall(W + tag)}


def is_on(switch: Any) -> bool:
    """A property such as `<w:strike/>` is on unless it is missing, or its value says otherwise."""
    return switch is not None and attribute(switch) not in ("0", "false", "off")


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
    text = "" if root is None else written(_spans(root, Styled(""), budget))
    return [line.strip() for line in text.split("\n") if line.strip()]


def _spans(element: Any, look: Styled, budget: Budget) -> Iterator[Styled]:
    """`look` has the place that the element's parents give it."""
    tag, style = element.tag, element.get("style", "")
    if tag in _NOT_SHOWN or "hidden" in element.attrib or _HIDING_STYLE.search(style):
        return
    if tag in ("s", "strike", "del") or "line-through" in style:
        return
    look = Styled("", _PLACES.get(tag, look.place))

    def words(text: str | None) -> Styled:
        return look._replace(text=(text or "") if tag == "pre" else re.sub(r"\s+", " ", text or ""))

    if tag == "table":
        yield Styled("\n".join(["", *_rows(element, look, budget), ""]))
        return
    if tag in _BLOCKS:
        yield Styled("\n")
    if tag == "li":
        yield Styled("- ")
    if tag == "input" and element.get("type") in ("checkbox", "radio"):
        yield Styled(checkbox("checked" in element.attrib))
    yield words(element.text)
    for child in element:
        yield from _spans(child, look, budget)
        yield words(child.tail)
    if tag in _BLOCKS:
        yield Styled("\n")


def _rows(table: Any, look: Styled, budget: Budget) -> Iterator[str]:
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
