"""Opens the parts of a Word file, and refuses one that would swell in memory."""

import io
import posixpath
import zipfile
from typing import Any, NamedTuple
from urllib.parse import unquote

from lxml import etree

from streamers import StreamersError

from ..text import MAX_CHARACTERS

MAX_XML_BYTES = 50_000_000
MAX_NODES = 2_000_000  # elements and attributes, each of which takes about 200 bytes once parsed

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_STRICT_NAMESPACE = b"http://purl.oclc.org/ooxml/wordprocessingml/main"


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


def is_on(switch: Any) -> bool:
    """A property such as `<w:strike/>` is on unless it is missing, or its value says otherwise."""
    return switch is not None and attribute(switch) not in ("0", "false", "off")
