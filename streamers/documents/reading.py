"""Gives a file's text, or says what the file is and how to get text from it."""

import mmap
import os
import pkgutil
import re
import shlex
import zipfile
from pathlib import Path

from ..errors import StreamersError
from ..text_files import Warn, encoding_of, read_file, starts_a_picture

# What reads each kind of document, as MODULE:FUNCTION. It takes the path, and a `Warn`.
READERS = {"pdf": "pdf:read_pdf", "word": "word:read_word"}

_HEAD_BYTES = 8192
_PDF = re.compile(rb"(\xef\xbb\xbf)?\s*%PDF-\d")
_ZIP = b"PK\x03\x04"
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"  # Office before 2007, and any Office file with a password
# WAV, AVI, Ogg, FLAC, MP3, AAC, MP4 and Matroska
_RECORDING = re.compile(
    rb"(?s)RIFF....(WAVE|AVI )|OggS|fLaC|ID3|\xff[\xf1-\xfb]|....ftyp|\x1aE\xdf\xa3"
)
_OFFICE_FOLDERS: dict[str, str] = {"word/": "word", "xl/": "spreadsheet", "ppt/": "presentation"}
_ZIP_MEDIA_TYPES: dict[bytes, str] = {
    b"opendocument.spreadsheet": "spreadsheet",
    b"opendocument.presentation": "presentation",
    b"opendocument.text": "other document",
    b"epub+zip": "other document",
}
_COMPOUND_STREAMS: dict[str, str] = {
    "EncryptedPackage": "encrypted",
    "WordDocument": "other document",
    "PowerPoint Document": "presentation",
    "Workbook": "spreadsheet",
}

MAX_DOCUMENT_BYTES = 500_000_000
_REFUSALS: dict[str, str] = {
    "picture": "is a picture, and only text will do here. Ask about it with --file, and without "
    "--search, --split, --merge or --raw.",
    "spreadsheet": "is a spreadsheet. Save it as CSV. To answer each row, then use:\n"
    "streamgen generate --records csv",
    "presentation": "is a presentation. Export it as a PDF.",
    "other document": "is a document in a format that is not read here. Save it as .docx or PDF.",
    "encrypted": "is locked with a password. Save a copy without one.",
    "archive": "is a ZIP archive. Unpack it, and name the folder.",
    "damaged archive": "is a damaged Office file or ZIP archive. It may have been cut short.",
}


def stands_for_many(path: Path) -> bool:
    """Whether it is a folder or a pattern."""
    is_pattern = not os.path.lexists(path) and any(mark in str(path) for mark in "*?[")
    return is_pattern or path.is_dir()


def name_of(path: Path) -> str:
    """The path as valid text, whatever bytes it has."""
    return os.fsencode(path).decode(errors="replace")


def is_recording(path: Path) -> bool:
    return path.is_file() and os.access(path, os.R_OK) and kind_of(path) == "recording"


def transcribed(recordings: set[Path], files: list[Path]) -> set[Path]:
    """Those that one of the files is named after, as talk.json or talk.de.srt is after talk.mp3.

    The copy that a page plays, such as talk.page-1a2b3c4d.m4a, counts as its recording.
    """
    stems = {stem for file in files for stem in (file.stem, Path(file.stem).stem)}
    return {each for each in recordings if each.stem.partition(".page-")[0] in stems}


def kind_of(path: Path) -> str:
    """The kind of a regular file. One that starts like text is `text`."""
    with path.open("rb") as file:
        encoding = encoding_of(file)
        head = file.read(_HEAD_BYTES)
    if _PDF.match(head) or (path.suffix.lower() == ".pdf" and _PDF.search(head)):
        return "pdf"
    if head.startswith(_ZIP):
        return _kind_of_zip(path, head)
    if head.startswith(_COMPOUND_FILE):
        return _kind_of_compound_file(path)
    if starts_a_picture(head):
        return "picture"
    if b"\0" not in head:
        return "text"
    if _RECORDING.match(head):
        return "recording"
    # Only a mark tells UTF-16 from data, which among the files of a folder is far more likely.
    return "text" if encoding in ("utf-16", "utf-32") else "binary"


def _kind_of_zip(path: Path, head: bytes) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except zipfile.BadZipFile:
        return "damaged archive"
    if "[Content_Types].xml" in names:
        for folder, kind in _OFFICE_FOLDERS.items():
            if any(name.startswith(folder) for name in names):
                return kind
    for media_type, kind in _ZIP_MEDIA_TYPES.items():
        if media_type in head:  # these formats store it first, uncompressed
            return kind
    return "archive"


def _kind_of_compound_file(path: Path) -> str:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for stream, kind in _COMPOUND_STREAMS.items():
            if data.find(stream.encode("utf-16-le")) >= 0:
                return kind
    return "binary"


def check_size(document: Path) -> None:
    if document.stat().st_size > MAX_DOCUMENT_BYTES:
        raise StreamersError(
            f"{document} is over the limit of {MAX_DOCUMENT_BYTES // 10**6} MB. Cut it up."
        )


def text_of(path: Path, warn: Warn) -> str:
    if not path.is_file():  # a pipe can be read only once
        return read_file(path)
    kind = kind_of(path)
    if kind in _REFUSALS:
        raise StreamersError(f"{path} {_REFUSALS[kind]}")
    if kind == "recording":
        raise StreamersError(
            f"{path} is a recording, not text. Pipe its words in:\n"
            f'streamgen transcribe {shlex.quote(str(path))} | streamgen generate "..."'
        )
    if kind not in READERS:
        return read_file(path)
    check_size(path)
    text: str = pkgutil.resolve_name(f"{__package__}.{READERS[kind]}")(path, warn)
    return text
