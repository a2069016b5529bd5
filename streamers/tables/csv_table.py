"""Reads CSV and TSV as spreadsheets save them, and notes the dialect to write them in again."""

import csv
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, count, zip_longest
from typing import Any

from ..errors import StreamersError, UsageError
from ..events import End
from ..formats import as_text_cell
from ..requests import GenerationRequest
from .csv_rows import CsvRow, joined_cells, table_rows
from .form import AddedFields, Form, OutputLayout, Records
from .source import BYTE_ORDER_MARK, PromptTemplate, Record, TableInput, line_end_of

_DELIMITERS = {"csv": ",;\t|", "tsv": "\t"}
_MAX_TITLE_LINES = 50
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[\s,;]*')
_QUOTED = re.compile(r'"[^"]*"')
_BLANK = " \t\r\n,;"

_SAMPLE_CHARACTERS = 32_000  # in which numbers are looked at for their decimal mark
# Three digits after the mark could be thousands, so they tell nothing.
_DECIMAL = re.compile(r"[^\w.,]*\d[\d\s'’]*(?:[.,]\d{3})*([.,])(?:\d\d?|\d{4,})[^\w.,]*")


@dataclass(frozen=True)
class _Header:
    """The row that names the columns. It takes the lines `start` to `end`."""

    names: list[str]
    source: str
    delimiter: str
    start: int
    end: int


class _OpeningLines:
    """The first lines of a table, which can be read many times. No more are read than asked for."""

    def __init__(self, lines: Iterator[str]) -> None:
        self.seen: list[str] = []
        self._lines = lines

    def at(self, number: int) -> str:
        """A line with its end, or nothing if the text is over."""
        while len(self.seen) <= number and (line := next(self._lines, "")):
            self.seen.append(line)
        return self.seen[number] if number < len(self.seen) else ""

    def read(self, start: int, taken: list[str]) -> Iterator[str]:
        """The lines from `start` on. Each is added to `taken` as it is given."""
        while line := self.at(start + len(taken)):
            taken.append(line)
            yield line


def _find_header(
    lines: _OpeningLines, delimiters: str, template: PromptTemplate, source: TableInput
) -> _Header | None:
    """The first row that has the prompt's fields. A table without any row has no header."""
    first = _next_filled(lines, 0)
    if hint := _EXCEL_HINT.fullmatch(lines.at(first)):
        delimiters = hint[1]
        first = _next_filled(lines, first + 1)
    if not lines.at(first):
        return None

    if not any(_readings(lines, first, delimiters)):  # reading it once more says why
        next(table_rows(lines.read(first, []), delimiters[0], 0, source.name))
    tried = []
    for start in range(first, first + _MAX_TITLE_LINES):
        for row in _readings(lines, start, delimiters):
            if not _may_be_header(row, lines, first):
                continue
            if _has_all(row, template):
                return _wider_header(row, lines, delimiters, template) or row
            tried.append(row)
    # The caller will refuse this one, and list its names.
    return max(tried, key=lambda row: (template.found_in(row.names), _width(row) > 1))


def _readings(lines: _OpeningLines, start: int, delimiters: str) -> Iterator[_Header]:
    """The row at `start` as each delimiter would split it, the most frequent one first."""
    if not lines.at(start).strip(_BLANK):
        return
    unquoted = _QUOTED.sub("", lines.at(start))
    for delimiter in sorted(delimiters, key=unquoted.count, reverse=True):
        # Between tabs, a quote that is left open may wrap a cell, or else be only a character.
        # The reader takes it for the first if the row is still short of its width.
        has_tabs = delimiter == "\t" and (delimiters == "\t" or "\t" in lines.at(start))
        for width in (sys.maxsize, 0) if has_tabs else (sys.maxsize,):
            taken: list[str] = []
            try:
                row = next(table_rows(lines.read(start, taken), delimiter, width, ""))
            except StreamersError:
                continue
            names = [cell.strip() for cell in row.cells]
            yield _Header(names, row.source, delimiter, start, start + len(taken))


def _may_be_header(row: _Header, lines: _OpeningLines, first: int) -> bool:
    """Whether only titles stand above it. If not, it is a row in which a cell reads like a name.

    Titles have fewer cells than the header, or a blank line after them.
    """
    for number in reversed(range(first, row.start)):
        line = lines.at(number)
        if not line.strip(_BLANK):
            break
        if row.delimiter + " " not in row.source:  # so this is prose, as in "Reviews, May"
            line = line.replace(row.delimiter + " ", " ")
        if _cell_count(line, row.delimiter) >= max(2, _width(row)):
            return False
    return True


def _wider_header(
    row: _Header, lines: _OpeningLines, delimiters: str, template: PromptTemplate
) -> _Header | None:
    """The real header, if `row` is a title that happens to be a field's name."""
    if _width(row) > 1:
        return None
    for below in _readings(lines, _next_filled(lines, row.end), delimiters):
        if _width(below) > 1 and _has_all(below, template):
            return below
    return None


def _has_all(row: _Header, template: PromptTemplate) -> bool:
    return template.found_in(row.names) == len(template.wanted)


def _width(row: _Header) -> int:
    return sum(bool(name) for name in row.names)


def _cell_count(line: str, delimiter: str) -> int:
    """How many cells of a line are filled."""
    return sum(bool(cell.strip()) for cell in _QUOTED.sub("x", line).split(delimiter))


def _next_filled(lines: _OpeningLines, start: int) -> int:
    """The number of the next line that is not blank, or of the end."""
    return next(n for n in count(start) if not lines.at(n) or lines.at(n).strip(_BLANK))


@dataclass(frozen=True)
class CsvRecord(Record):
    """A row of a table."""

    cells: str
    """As it is written again, with as many cells as the header."""
    surplus: str
    """The cells past the header's last, which are written after the answer."""


class CsvRecords(Records[CsvRecord]):
    """The rows of a table. Making one reads up to the end of its header."""

    def _open(self, format: str) -> None:
        source, template, delimiters = self.source, self.template, _DELIMITERS[format]
        blocks = source.blocks()
        first_block = next(blocks)
        lines = source.whole_lines(chain([first_block], blocks))
        opening = _OpeningLines(lines)
        header = _find_header(opening, delimiters, template, source)

        self.names: list[str] = []
        self.head = ""
        """All up to the header's last cell, as it was written: a `sep=` line and titles too."""
        self.delimiter = delimiters[0]
        self.line_end = "\n"
        self._lines: Iterator[str] = iter(())
        self._is_padded = False  # whether a space follows each delimiter
        if header:
            source.check(header.source, f"the header of {source.name}")
            self.names = header.names
            self.head = "".join(opening.seen[: header.start]) + header.source
            self.delimiter = header.delimiter
            self.line_end = line_end_of(opening.seen[header.end - 1])
            if first_block.startswith(self.head + "\r\r\n"):  # from Python's csv on Windows
                self.line_end = "\r\n"
            spaces = header.source.count(self.delimiter + " ")
            self._is_padded = spaces > 0 and spaces == len(self.names) - 1
            self._lines = chain(opening.seen[header.end :], lines)
        template.check(self.names)
        self.decimal_mark = _decimal_mark(first_block[:_SAMPLE_CHARACTERS], self.delimiter)

    def __iter__(self) -> Iterator[CsvRecord]:
        width = len(self.names)
        for row in table_rows(self._lines, self.delimiter, width, self.source.name):
            # In a table of one column, a blank line is a row with an empty cell.
            if row.source.strip(" ") or width == 1:
                yield self._record(row)

    def form(self, request: GenerationRequest, layout: OutputLayout) -> Form[CsvRecord]:
        return _CsvForm(self, request, layout)

    def fitted(self, request: GenerationRequest) -> GenerationRequest:
        """A key that the schema does not name would have no column to go in."""
        if not _schema_properties(request):
            return request
        return replace(request, json_schema=request.schema() | {"additionalProperties": False})

    def _record(self, row: CsvRow) -> CsvRecord:
        width, delimiter = len(self.names), self.delimiter
        cells, surplus = row.cells[:width], row.cells[width:]
        if surplus and (any(surplus) or not row.source.endswith(delimiter * len(surplus))):
            written = joined_cells(cells, delimiter)
        elif surplus:  # only delimiters
            written = row.source[: -len(surplus)]
        else:
            written = row.source + delimiter * (width - len(cells))
        if self._is_padded:
            cells = [cell.lstrip(" ") for cell in cells]
        fields = dict(zip_longest(self.names, cells, fillvalue=""))
        if any(surplus):
            error = StreamersError(f"it has more cells than the header's {width}")
            return CsvRecord(row.source, fields, [error], written, joined_cells(surplus, delimiter))
        problem = self.source.problem(row.source)
        prompt = StreamersError(problem) if problem else self.template.fill(fields)
        return CsvRecord(row.source, fields, [prompt], written, "")


def _decimal_mark(sample: str, delimiter: str) -> str:
    """The mark that most numbers have. Spreadsheets save semicolons where it is a comma."""
    rows = csv.reader(sample.splitlines(), delimiter=delimiter)
    marks = [found[1] for cell in chain.from_iterable(rows) if (found := _DECIMAL.fullmatch(cell))]
    usual, other = (",", ".") if delimiter == ";" else (".", ",")
    return other if marks.count(other) > marks.count(usual) else usual


def _schema_properties(request: GenerationRequest) -> list[str]:
    """The keys of the object that the request's schema asks for. In a table, each is a column."""
    schema = request.schema()
    return list(schema.get("properties", ())) if isinstance(schema, dict) else []


class _CsvForm(Form[CsvRecord]):
    """Keeps the table's titles, delimiter, line ends and decimal mark.

    A file also keeps its encoding. Stdout is always UTF-8, which Excel knows only by its mark.
    """

    def __init__(self, table: CsvRecords, request: GenerationRequest, layout: OutputLayout) -> None:
        self._table = table
        self._added = AddedFields(table.names, request, layout.into, _schema_properties(request))
        source = table.source
        if layout.keeps_encoding:
            self.encoding = source.encoding
        mark = source.mark if self.encoding == source.encoding else BYTE_ORDER_MARK
        if table.head:
            names = joined_cells(self._added.names, table.delimiter)
            self.head = mark + table.head + table.delimiter + names + table.line_end
        if problem := self._unwritable(self.head):
            raise UsageError(f"a new column's name {problem}.")

    def text(self, end: End | None) -> str:
        record, delimiter = self.record, self._table.delimiter
        cells = [self._cell(value) for value in self._added.values(end)]
        parts = [record.cells, joined_cells(cells, delimiter)]
        if record.surplus:
            parts.append(record.surplus)
        return delimiter.join(parts) + self._table.line_end

    def problem(self, end: End) -> str:
        if self.encoding == "utf-8":
            return ""
        problem = self._unwritable(self.text(end))
        return f"the answer {problem}" if problem else ""

    def _unwritable(self, text: str) -> str:
        try:
            self.encode(text)
        except UnicodeEncodeError as error:
            return (
                f"has {text[error.start]!r}, which {self.encoding} lacks. Save the table as UTF-8"
            )
        return ""

    def _cell(self, value: Any) -> str:
        if value is None:
            return ""
        if isinstance(value, str):
            return as_text_cell(value)
        text = json.dumps(value, ensure_ascii=False)
        return text.replace(".", self._table.decimal_mark) if isinstance(value, float) else text
