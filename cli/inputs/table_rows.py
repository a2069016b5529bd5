"""The rows of CSV and TSV, as they arrive."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from streamers import StreamersError

_MAX_ROW_CHARACTERS = 16_000_000
_WELL_QUOTED = re.compile(r'(?:(?:"(?:[^"]|"")*+"|(?!")[^\t]*+)(?:\t|\Z))*+')
_LEFT_OPEN = re.compile(r'(?:(?:"(?:[^"]|"")*+"|(?!")[^\t]*+)\t)*+"(?:[^"]|"")*+')


@dataclass(frozen=True)
class TableRow:
    cells: list[str]
    source: str
    """As it was written, less its last line end."""


def table_rows(lines: Iterator[str], delimiter: str, width: int, name: str) -> Iterator[TableRow]:
    """`lines` have their ends. `width` is the header's, or 0 if this is to be the header."""
    csv.field_size_limit(_MAX_ROW_CHARACTERS)
    waiting: list[str] = []
    while line := waiting.pop() if waiting else next(lines, ""):
        bare = line.rstrip("\r\n")
        if '"' not in bare or (delimiter == "\t" and _is_literal(bare, width, lines, waiting)):
            yield TableRow(bare.split(delimiter), bare)
            continue
        taken = [line]
        try:
            read = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
            cells = next(read(_more(taken, waiting, lines)))
            if len(taken) > 1:  # a stray quote swallows rows, up to one that opens a cell
                next(read(taken, strict=True))
        except csv.Error as error:
            raise StreamersError(f"{name}: the row {bare[:30]!r} can't be read: {error}.") from None
        yield TableRow(cells, "".join(taken).rstrip("\r\n"))


def _more(taken: list[str], waiting: list[str], lines: Iterator[str]) -> Iterator[str]:
    yield taken[0]
    size = 0
    while size < _MAX_ROW_CHARACTERS and (line := waiting.pop() if waiting else next(lines, "")):
        taken.append(line)
        size += len(line)
        yield line
    raise csv.Error("a quote is not closed")


def _is_literal(line: str, width: int, lines: Iterator[str], waiting: list[str]) -> bool:
    """Spreadsheets quote a TSV's cells, and other programs leave a quote in one as it is."""
    if _WELL_QUOTED.fullmatch(line):
        return False
    if not _LEFT_OPEN.fullmatch(line) or not width:
        return True
    if line.count("\t") + 1 < width:
        return False
    if line.rpartition("\t")[2] == '"' or not _LEFT_OPEN.fullmatch(line.rpartition("\t")[2]):
        return True
    waiting.append(following := next(lines, ""))  # a whole row next means that no cell goes on
    return not following or (width > 1 and following.count("\t") + 1 == width)
