"""Reads ids from one column of a table that has a header, such as a CSV or TSV file."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

from streamers import StreamersError
from streamers.tables.csv_rows import table_rows

from .literals import FENCE, ids_in
from .scanner import (
    MAX_WORD_CHARACTERS,
    Item,
    RowEnd,
    Scanner,
    counts_up,
    may_name_ids,
    names_id_column,
    names_ids,
    parse_id,
)

_DELIMITERS = "\t;,"
_MAX_TITLE_LINES = 20
_MIN_NUMBERED_LINES = 3  # fewer could count up by chance
_SERIES_HEADER = ",0"  # of a pandas Series that was saved with its index
_CELL_END = re.compile(f"[{_DELIMITERS}]")
_LINE_WITHOUT_LISTS = re.compile(r"([^\n\[{]*)\n")
_NEXT_LINE = re.compile(r"\n.*\n")
_INDENT = re.compile(r" {0,4096}")
_DATA = re.compile(r" *[-0-9(\[{]")
_BLANK = re.compile(r"[\s,;\"]*")
_STARTS_WITH_WORD = re.compile(r"""[\s,;"'#]*+[^\W\d]""")
_LABELLED_NUMBER = re.compile(r"[:=]\s*-?[0-9]+\s*([,; ]|$)|\(-?[0-9]")  # `ids: 5`, `tensor(5`
_NUMBERED_LINE = re.compile(r"""\s*"?(\d+)"?[\s,;]+"?[\[(]?-?\d""")
_NUMBERED_COLUMNS = re.compile(r"[,;\t ]+0[,;\t ]+1[,;\t \d]*")  # pandas' header: `,0,1,2`
_NO_DELIMITER = "\0"
_LIST_OPENINGS = ("[", "(", "tensor", "array")
_ROWS_TO_JUDGE_BY = 8
_HOLDS_NUMBERS = re.compile(r"(tensor\(|array\()?[\[(]*-?\d+([,\s]+-?\d+)*(\.0*|[\])].*)?")


def opens_with_header(sample: str, key: str | None) -> bool:
    """Whether a column of ids is named before any data comes."""
    for line in sample.split("\n")[:_MAX_TITLE_LINES]:
        if "[" in line or "{" in line or _LABELLED_NUMBER.search(line):
            break
        cells = _bare_cells(line)
        if key in cells:
            return True
        if not key and len(cells) > 1 and any(map(names_id_column, cells)):
            return True
    return False


def take_header(scanner: Scanner, each_line: bool) -> str | None:
    """Take the lines of words that open the input, and return the last. The rest are a title."""
    header = None
    for _ in range(_MAX_TITLE_LINES):
        scanner.look(_INDENT)  # which waits for what follows it
        if scanner.match(_DATA):  # an open pipe of ids is not waited on for its line's end
            break
        scanner.wait(MAX_WORD_CHARACTERS)
        if not (found := scanner.match(_LINE_WITHOUT_LISTS)):
            break
        line = found[1]
        if not header and line == _SERIES_HEADER:
            scanner.skip(len(found[0]))
            return line
        is_words = _is_words(line)
        # Under --each-line, a blank line with no header above it is an empty row.
        is_blank = _BLANK.fullmatch(line) and (header or not each_line)
        is_fence = line.startswith(FENCE) and not each_line
        if not (is_words or is_blank or is_fence):
            break
        scanner.skip(len(found[0]))
        if is_words and not _is_comment(line):
            header = line
    return header


def has_numbered_lines(sample: str) -> bool:
    """Whether it is a table with no names, whose first column numbers the rows from 0 or 1."""
    lines = [line for line in sample.split("\n") if line.strip()]
    if len(lines) > 1 and _NUMBERED_COLUMNS.fullmatch(lines[0]) and lines[1].startswith("0"):
        del lines[0]
    rows = [_NUMBERED_LINE.match(line) for line in lines]
    if rows and not rows[-1] and not sample.endswith("\n"):
        del rows[-1]  # the rest of it has not arrived
    numbers = [row[1] if row else "" for row in rows]
    return len(numbers) >= _MIN_NUMBERED_LINES and numbers[0] in ("0", "1") and counts_up(numbers)


def _is_words(line: str) -> bool:
    if not _STARTS_WITH_WORD.match(line) or _LABELLED_NUMBER.search(line):
        return False
    return not any(cell.lstrip("-").isdecimal() for cell in _bare_cells(line))


def _is_comment(line: str) -> bool:
    """numpy.savetxt writes a header as a comment, so one that names ids does not count."""
    if not line.lstrip().startswith("#"):
        return False
    return not any(map(names_id_column, re.split(f"[#{_DELIMITERS}]", line)))


def _bare_cells(line: str) -> list[str]:
    return [cell.strip(" \"'") for cell in _CELL_END.split(line)]


@dataclass(frozen=True)
class _Row:
    """A row of the table, with a stripped cell for each column."""

    cells: list[str]
    is_blank: bool
    place: str
    next_has_arrived: bool


@dataclass(frozen=True)
class _Doubt:
    """A reason to think that a column does not hold the ids."""

    reason: str
    rows_needed: int
    """With fewer rows than this, it may be chance."""


class IdColumn:
    """Gives the ids in a table's column as one row. If its cells hold lists, each is a row."""

    def __init__(self, scanner: Scanner, header: str, each_line: bool, key: str | None) -> None:
        self._scanner = scanner
        self._header = header
        self._each_line = each_line
        delimiters = [each for each in _DELIMITERS if each in header]
        self._delimiter = max(delimiters, key=header.count, default=_NO_DELIMITER)
        (names,) = csv.reader([header], delimiter=self._delimiter)
        self._names = [name.strip(" '#") for name in names]
        self._is_stated = key in self._names
        self._column = self._names.index(key) if key in self._names else self._choose_column()
        self._held: list[int] = []  # ids are gathered for as long as more lines are at hand

    def __iter__(self) -> Iterator[Item]:
        rows = self._rows()
        if not self._is_stated and len(self._names) > 1:
            rows = chain(self._checked_first_rows(rows), rows)
        try:
            yield from self._items(rows)
        except StreamersError:
            yield self._take_held()  # the text before a fault is still written
            raise

    def _items(self, rows: Iterator[_Row]) -> Iterator[Item]:
        has_lone_ids = has_lists = False
        empty_cells = 0  # each is an empty row, once it is known that cells are rows
        for row in rows:
            cell = row.cells[self._column]
            is_list = cell.startswith(_LIST_OPENINGS)
            has_lists = has_lists or is_list
            blank_is_a_row = self._each_line and len(self._names) == 1
            if not cell and (blank_is_a_row or not row.is_blank):
                empty_cells += 1
            if self._each_line or has_lists:
                yield from (RowEnd() for _ in range(empty_cells))
                empty_cells = 0
            if cell and not is_list:
                self._held.append(self._parse(cell, row))
                has_lone_ids = True
            if self._held and (is_list or self._each_line or not row.next_has_arrived):
                yield self._take_held()
                if self._each_line:
                    yield RowEnd()
            if is_list:
                yield from ids_in(cell, row.place)
        if not (has_lone_ids or has_lists):
            raise self._scanner.error(
                f"{self._header[:40]!r} at position 0 is not a token id, and none follow it"
            )
        if has_lone_ids and not self._each_line:
            yield self._take_held()
            yield RowEnd()

    def _take_held(self) -> list[int]:
        ids, self._held = self._held, []
        return ids

    def _parse(self, cell: str, row: _Row) -> int:
        try:
            return parse_id(cell)
        except ValueError as error:
            name = self._names[self._column]
            raise StreamersError(
                f"{row.place}, column 1: {cell[:40]!r} under {name!r} {error}."
            ) from None

    def _rows(self) -> Iterator[_Row]:
        scanner = self._scanner
        width = len(self._names)
        for row in table_rows(scanner.lines(), self._delimiter, width, scanner.place()):
            if row.source.strip() == FENCE:
                continue
            cells = [cell.strip() for cell in row.cells]
            if any(cells[width:]):
                raise scanner.error(f"this row has more cells than the header's {width}")
            cells += [""] * (width - len(cells))
            is_blank = not row.source.strip(self._delimiter + " ")
            yield _Row(cells, is_blank, scanner.place(), bool(scanner.match(_NEXT_LINE)))

    def _choose_column(self) -> int:
        """The first of these tests that exactly one name passes decides."""
        names = self._names
        has_one_name = len([name for name in names if name]) == 1
        tests: list[Callable[[str], bool]] = [
            lambda name: names_ids(name + "s") and name.lower() not in ("id", "token"),
            lambda name: names_ids(name) and name.lower() != "tokens",
            lambda name: name.lower() == "tokens",
            lambda name: name.lower() == "id",
            lambda name: has_one_name and name != "" and may_name_ids(name),
        ]
        for test in tests:
            matches = [column for column, name in enumerate(names) if test(name)]
            if len(matches) == 1:
                return matches[0]
        listed = ", ".join(repr(name[:30]) for name in names[:8])
        raise self._scanner.error(
            f"can't tell which column holds ids among {listed}. Choose with --key"
        )

    def _checked_first_rows(self, rows: Iterator[_Row]) -> list[_Row]:
        """Read rows until it is clear whether the chosen column holds ids or numbers the rows."""
        taken: list[_Row] = []
        filled: list[_Row] = []
        doubt = None
        for row in rows:
            taken.append(row)
            if not row.cells[self._column]:
                continue
            filled.append(row)
            doubt = self._doubt(filled)
            if doubt is None or len(filled) == _ROWS_TO_JUDGE_BY:
                break
        if doubt and len(filled) >= doubt.rows_needed:
            raise StreamersError(
                f"{filled[0].place}: {doubt.reason}. Choose the column with --key."
            )
        return taken

    def _doubt(self, rows: list[_Row]) -> _Doubt | None:
        """Why the chosen column may not be the ids, judging by `rows`.

        A vague name such as `id` needs less against it than `token_id` does. Its rivals are the
        other columns that could hold ids.
        """
        name = self._names[self._column]
        is_vague = name.lower() == "id" or not names_id_column(name)
        rivals = [
            other
            for column, other in enumerate(self._names)
            if column != self._column and may_name_ids(other) and _mostly_numbers(rows, column)
        ]
        token_rivals = [other for other in rivals if "tok" in other.lower()]
        if is_vague and token_rivals:
            return _Doubt(f"both {name!r} and {token_rivals[0]!r} hold numbers", rows_needed=1)
        numbers = [row.cells[self._column] for row in rows]
        if not counts_up(numbers):
            return None
        reason = f"{name!r} counts up by one, as row numbers do"
        is_from_the_top = int(numbers[0]) <= 1
        if is_vague and rivals:
            return _Doubt(reason, rows_needed=1 if is_from_the_top else _MIN_NUMBERED_LINES)
        if is_from_the_top and (is_vague or token_rivals):
            return _Doubt(reason, rows_needed=_MIN_NUMBERED_LINES)
        return None


def _mostly_numbers(rows: list[_Row], column: int) -> bool:
    """Whether most of the column's cells that are not empty hold a whole number or a list."""
    cells = [row.cells[column] for row in rows if row.cells[column]]
    numbers = [cell for cell in cells if _HOLDS_NUMBERS.fullmatch(cell)]
    return len(numbers) > len(cells) / 2
