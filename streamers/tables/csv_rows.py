"""Reads the rows of CSV and TSV as they arrive, each with the text that it was written as."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..errors import StreamersError

MAX_ROW_CHARACTERS = 16_000_000
_QUOTED_START = r'"(?:[^"]|"")*+'
_TSV_CELL = rf'(?:{_QUOTED_START}"|(?!")[^\t]*+)'
_WELL_QUOTED = re.compile(rf"(?:{_TSV_CELL}(?:\t|\Z))*+")
_LEFT_OPEN = re.compile(rf"(?:{_TSV_CELL}\t)*+{_QUOTED_START}")


@dataclass(frozen=True)
class CsvRow:
    """One row, which may have taken several lines."""

    cells: list[str]
    source: str
    """As it was written, less its last line end."""


class _Lines:
    """Lines that can be looked at before they are taken. After the last comes an empty one."""

    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines
        self._peeked: str | None = None

    def peek(self) -> str:
        if self._peeked is None:
            self._peeked = next(self._lines, "")
        return self._peeked

    def take(self) -> str:
        line = self.peek()
        self._peeked = None
        return line


def table_rows(lines: Iterator[str], delimiter: str, width: int, name: str) -> Iterator[CsvRow]:
    """`lines` have their ends. `width` is the header's, or 0 if this is to be the header."""
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    rest = _Lines(lines)
    while line := rest.take():
        bare = line.rstrip("\r\n")
        if '"' not in bare or (delimiter == "\t" and _quotes_are_text(bare, width, rest)):
            yield CsvRow(bare.split(delimiter), bare)
            continue
        try:
            row = _quoted_row(line, rest, delimiter)
        except csv.Error as error:
            raise StreamersError(f"{name}: the row {bare[:30]!r} can't be read: {error}.") from None
        yield row


def joined_cells(cells: list[str], delimiter: str) -> str:
    """The cells as part of a row, quoted where they must be."""
    line = io.StringIO()
    # With one more cell, the csv module does not put a lone empty one in quotes.
    csv.writer(line, delimiter=delimiter).writerow([*cells, ""])
    return line.getvalue().removesuffix(f"{delimiter}\r\n")


def _quoted_row(first: str, rest: _Lines, delimiter: str) -> CsvRow:
    taken = [first]

    def as_needed() -> Iterator[str]:
        yield first
        size = 0
        while size < MAX_ROW_CHARACTERS and (line := rest.take()):
            taken.append(line)
            size += len(line)
            yield line
        raise csv.Error("a quote is not closed")

    cells = next(csv.reader(as_needed(), delimiter=delimiter, skipinitialspace=True))
    if len(taken) > 1:  # a stray quote swallows rows, which only the strict reader notices
        next(csv.reader(taken, delimiter=delimiter, skipinitialspace=True, strict=True))
    return CsvRow(cells, "".join(taken).rstrip("\r\n"))


def _quotes_are_text(line: str, width: int, rest: _Lines) -> bool:
    """Spreadsheets quote a TSV's cells, but other programs leave a quote in one as it is."""
    if _WELL_QUOTED.fullmatch(line):
        return False
    if not _LEFT_OPEN.fullmatch(line) or not width:
        return True
    if _cell_count(line) < width:  # so the open cell goes on in the next line
        return False
    last_cell = line.rpartition("\t")[2]
    if last_cell == '"' or not _LEFT_OPEN.fullmatch(last_cell):
        return True
    following = rest.peek()  # if that is a whole row, no cell goes on in it
    return not following or (width > 1 and _cell_count(following) == width)


def _cell_count(line: str) -> int:
    return line.count("\t") + 1
