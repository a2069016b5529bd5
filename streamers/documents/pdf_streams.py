"""Checks a PDF's packed streams with qpdf, before PDFium reads them.

PDFium takes a page that it can't unpack for a blank one, and sets no limit on what it unpacks.
"""

import re
import zlib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pikepdf
from pikepdf import Dictionary, Stream
from pikepdf.settings import set_qpdf_limits

from ..errors import StreamersError

MAX_PAGES = 10_000
MAX_STREAM_BYTES = 50_000_000  # a whole font may be nearly that large
MAX_UNPACKED_BYTES = 500_000_000
MAX_PAGE_BYTES = 20_000_000
MAX_PAGE_TEXT_BYTES = 2_000_000  # PDFium keeps over 100 bytes for each character

_MAX_FORM_DEPTH = 40
_MAX_LZW_BYTES = 200_000  # qpdf has no limit for this old filter, which packs 1,000 to 1
_UNPACKING_ERRORS = (pikepdf.PikepdfError, RuntimeError, zlib.error)
_DRAWN_NAME = re.compile(rb"/([^\s/]{1,127})\s+Do\b")
_TEXT_OBJECT = re.compile(rb"BT\b(?:[^E]++|E(?!(?<=\sE)T\b))*+(?:ET)?")
_FLUSHED = b"\0\0\xff\xff"  # how zlib ends a stream that its writer flushed, and never closed


class _DamagedError(Exception):
    pass


class _Size(NamedTuple):
    """The unpacked bytes of a page's commands, and of those among them that write text."""

    total: int
    text: int


def damaged_page(path: Path, number: int) -> StreamersError:
    return StreamersError(
        f"{path} is a damaged PDF: page {number} can't be read. "
        "Get another copy, or save the other pages as a new PDF."
    )


def check_streams(path: Path) -> None:
    """Refuse a file that swells or has a damaged page. It may also raise pikepdf's errors."""
    limits: Any = set_qpdf_limits(
        flate_max_memory=MAX_STREAM_BYTES, run_length_max_memory=MAX_STREAM_BYTES
    )
    try:
        with path.open("rb") as file, pikepdf.open(file) as document:
            _Checker(document, path).check()
    finally:
        set_qpdf_limits(**limits)


class _Checker:
    def __init__(self, document: pikepdf.Pdf, path: Path) -> None:
        self._document = document
        self._path = path
        self._form_sizes: dict[tuple[int, int], _Size] = {}
        self._lengths: dict[tuple[int, int], int] = {}  # of each stream that could be unpacked

    def check(self) -> None:
        if len(self._document.pages) > MAX_PAGES:
            raise self._too_large(f"{MAX_PAGES:,} pages")
        self._measure_streams()
        warnings = " ".join(str(each) for each in self._document.get_warnings())
        if "memory limit" in warnings:  # of a stream that holds other objects
            raise self._too_large_a_stream()
        pages = [_listed(page.obj.get("/Contents")) for page in self._document.pages]
        streams = [each for page in pages for each in page if isinstance(each, Stream)]
        self._check_total(sum(self._lengths.get(each.objgen, 0) for each in streams))  # shared ones
        total = 0
        for number, page in enumerate(self._document.pages, 1):
            contents = pages[number - 1]
            if not contents and "file is damaged" in warnings:
                raise damaged_page(self._path, number)
            try:
                size = self._size(contents, page.obj.get("/Resources"), 0)
            except _DamagedError:
                raise damaged_page(self._path, number) from None
            if size.total > MAX_PAGE_BYTES or size.text > MAX_PAGE_TEXT_BYTES:
                raise StreamersError(
                    f"page {number} of {self._path} unpacks to over the limit of "
                    f"{MAX_PAGE_BYTES // 10**6} MB, or {MAX_PAGE_TEXT_BYTES // 10**6} MB of text. "
                    "Save the other pages as a new PDF."
                )
            total += size.total
            self._check_total(total)

    def _measure_streams(self) -> None:
        """Unpack all but pictures and attachments, which are never read."""
        total = 0
        for each in self._document.objects:
            if not isinstance(each, Stream):
                continue
            if each.get("/Subtype") == "/Image" or each.get("/Type") == "/EmbeddedFile":
                continue
            with suppress(_DamagedError):  # which matters only if a page needs it
                self._lengths[each.objgen] = len(self._unpacked(each))
                total += self._lengths[each.objgen]
            self._check_total(total)

    def _size(self, streams: list[Any], resources: Any, depth: int) -> _Size:
        """A form is a drawing that others can draw, and it counts each time that it is drawn."""
        fonts = _entries(resources, "/Font").values()
        spellings = [font.get("/ToUnicode") for font in fonts if isinstance(font, Dictionary)]
        if any(isinstance(each, Stream) and each.objgen not in self._lengths for each in spellings):
            raise _DamagedError
        content = bytearray()
        for stream in streams:
            if not isinstance(stream, Stream) or depth > _MAX_FORM_DEPTH:
                raise _DamagedError
            content += self._unpacked(stream) + b"\n"
            if len(content) > MAX_PAGE_BYTES:
                return _Size(len(content), 0)
        total = len(content)
        text = sum(found.end() - found.start() for found in _TEXT_OBJECT.finditer(content))
        drawable = _entries(resources, "/XObject")
        for name, times in Counter(found[1] for found in _DRAWN_NAME.finditer(content)).items():
            form = drawable.get(bytes(name))
            if not isinstance(form, Stream) or form.get("/Subtype") != "/Form":
                continue
            if form.objgen not in self._form_sizes:
                self._form_sizes[form.objgen] = _Size(0, 0)  # in case it draws itself
                own = form.get("/Resources", resources)
                self._form_sizes[form.objgen] = self._size([form], own, depth + 1)
            total += times * self._form_sizes[form.objgen].total
            text += times * self._form_sizes[form.objgen].text
        return _Size(total, text)

    def _unpacked(self, stream: Any) -> bytes:
        filters = [str(each) for each in _listed(stream.get("/Filter"))]
        packers = [each for each in filters if not each.startswith("/A")]  # not ASCII85 or hex
        try:
            packed = stream.read_raw_bytes()
            is_lzw = any(each.startswith("/LZW") for each in packers)
            if is_lzw and (len(packers) > 1 or len(packed) > _MAX_LZW_BYTES):
                raise self._too_large(f"{_MAX_LZW_BYTES // 1000} kB for a part packed with LZW")
            if filters == ["/FlateDecode"] and "/DecodeParms" not in stream:
                data = _inflated(packed)
            else:
                data = stream.read_bytes(pikepdf.StreamDecodeLevel.specialized)
        except StreamersError:
            raise
        except _UNPACKING_ERRORS as error:
            if "memory limit" in str(error):
                raise self._too_large_a_stream() from None
            raise _DamagedError from None
        if len(data) > MAX_STREAM_BYTES:
            raise self._too_large_a_stream()
        return data

    def _check_total(self, total: int) -> None:
        if total > MAX_UNPACKED_BYTES:
            raise self._too_large(f"{MAX_UNPACKED_BYTES // 10**6} MB, once unpacked")

    def _too_large_a_stream(self) -> StreamersError:
        return self._too_large(f"{MAX_STREAM_BYTES // 10**6} MB for one part, once unpacked")

    def _too_large(self, limit: str) -> StreamersError:
        return StreamersError(f"{self._path} is over the limit of {limit}. Cut it up.")


def _inflated(packed: bytes) -> bytes:
    """Stricter than qpdf, which passes over a wrong checksum and an early end."""
    if not packed.strip():
        return b""
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    data = inflater.decompress(packed[2:], MAX_STREAM_BYTES + 1)
    checksum = inflater.unused_data[:4]  # which some writers leave out
    is_whole = inflater.eof or packed.rstrip(b"\r\n").endswith(_FLUSHED)
    is_wrong = len(checksum) == 4 and int.from_bytes(checksum) != zlib.adler32(data)
    if is_wrong or (not is_whole and len(data) <= MAX_STREAM_BYTES):
        raise _DamagedError
    return data


def _listed(value: Any) -> list[Any]:
    """A PDF may give nothing, one thing, or an array of them."""
    if isinstance(value, pikepdf.Array):
        return list(value.as_list())
    return [] if value is None else [value]


def _entries(resources: Any, kind: str) -> dict[bytes, Any]:
    """The resources of one kind, by their names as a page's commands spell them."""
    entries = resources.get(kind) if isinstance(resources, Dictionary) else None
    if not isinstance(entries, Dictionary):
        return {}
    return {name[1:].encode(errors="surrogateescape"): each for name, each in entries.items()}
