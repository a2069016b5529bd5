"""Gives a file's text, or says what the file is and how to get text from it."""

import shlex
from pathlib import Path

from streamers import StreamersError

from ..text import Warn, read_file
from .kinds import Kind, kind_of

MAX_DOCUMENT_BYTES = 500_000_000
_REFUSALS: dict[Kind, str] = {
    "picture": "is a picture, and the model reads only text. Get its words with OCR first.",
    "spreadsheet": "is a spreadsheet. Save it as CSV. To answer each row, then use:\n"
    "streamgen generate --records csv",
    "presentation": "is a presentation. Export it as a PDF.",
    "other document": "is a document in a format that is not read here. Save it as .docx or PDF.",
    "encrypted": "is locked with a password. Save a copy without one.",
    "archive": "is a ZIP archive. Unpack it, and name the folder.",
    "damaged archive": "is a damaged Office file or ZIP archive. It may have been cut short.",
}


def read_document(path: Path, warn: Warn) -> str:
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
    if kind not in ("pdf", "word"):
        return read_file(path)
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise StreamersError(
            f"{path} is over the limit of {MAX_DOCUMENT_BYTES // 10**6} MB. Cut it up."
        )
    if kind == "pdf":
        from .pdf import read_pdf

        return read_pdf(path, warn)
    from .word import read_word

    return read_word(path)
