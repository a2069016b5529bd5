"""Reads lines, tables and subtitles as records, and has a chat model answer each."""

import os
import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import UsageError
from ..lazy import names_from
from .form import Records
from .source import Record, TableInput

if TYPE_CHECKING:
    from .job import RecordAnswer, answer_records

__all__ = ["Record", "RecordAnswer", "Records", "TableInput", "answer_records", "open_records"]
__getattr__ = names_from(__name__, {".job": "RecordAnswer answer_records"})

# Each format's `Records`, as MODULE:CLASS. A module is imported only when it is needed.
FORMATS = {
    "txt": "form:LineRecords",
    "csv": "csv_table:CsvRecords",
    "tsv": "csv_table:CsvRecords",
    "jsonl": "objects:JsonRecords",
    "json": "objects:JsonRecords",
    "srt": "cues:CueRecords",
    "vtt": "cues:CueRecords",
}


def open_records(
    file: str | os.PathLike[str] | TableInput, prompt: str | None = None, format: str | None = None
) -> Records[Any]:
    """The records of a file, each with the `prompt` filled from its `{fields}`.

    Without a `format`, the file's suffix gives it. For an encoding other than UTF-8, or for stdin,
    pass a `TableInput`.
    """
    source = file if isinstance(file, TableInput) else TableInput(file)
    format = format or Path(source.name).suffix.lower().removeprefix(".")
    try:
        if format not in FORMATS:
            raise UsageError(f"name the format of {source.name}: one of {', '.join(FORMATS)}.")
        reader: type[Records[Any]] = pkgutil.resolve_name(f"{__name__}.{FORMATS[format]}")
        return reader(source, prompt, format)
    except BaseException:
        source.close()
        raise
