"""Ids in a spreadsheet's column, under a header."""

import csv
import re
from collections.abc import Callable, Iterator

from streamers import StreamersError

from ..table_rows import table_rows
from .items import MAX_FIELD_CHARACTERS, MAX_WORD_CHARACTERS, Item, RowEnd, may_name_ids, names_ids
from .literals import Literals
from .numbers import parse_id
from .scanner import Scanner

_HEAD = re.compile(r"[^\n\[{]+")
_INDENT = re.compile(r" +")
_BLANK = re.compile(r"[\s,;\"]*")
_STARTS_WITH_WORD = re.compile(r"""[\s,;"'#]*+[^\W\d]""")
_LABELLED = re.compile(r"[:=]\s*-?[0-9]+\s*([,; ]|$)|\(-?[0-9]")
_MAX_TITLE_LINES = 20


def take_header(scanner: Scanner, each_line: bool) -> str | None:
    """The last of the lines of words that open the input, which a title may precede."""
    header = None
    for _ in range(_MAX_TITLE_LINES):
        indent = scanner.take(_INDENT, strict=False)
        starts_data = scanner.peek() in "-0123456789("
        scanner.give_back(indent)
        if not header and scanner.ahead(0).startswith(",0\n"):  # a pandas Series, with its index
            scanner.take_line()
            scanner.skip()
            return ",0"
        if starts_data:  # an open pipe of ids is not waited on for its line's end
            break
        line = scanner.take(_HEAD, MAX_WORD_CHARACTERS, strict=False)
        words = _STARTS_WITH_WORD.match(line) and not (_LABELLED.search(line) or _has_number(line))
        blank = (header or not each_line) and _BLANK.fullmatch(line)
        if scanner.peek() != "\n" or not (words or blank):
            scanner.give_back(line)
            break
        scanner.skip()
        is_comment = line.lstrip().startswith("#") and not any(
            map(_is_id_column, re.split("[#,;\t]", line))
        )
        header = line if words and not is_comment else header
    return header


def _has_number(line: str) -> bool:
    return any(cell.strip(" \"'").lstrip("-").isdecimal() for cell in re.split(r"[,;\t]", line))


def opens_with_header(sample: str, key: str | None) -> bool:
    """Whether a column of ids is named before any data comes."""
    for line in sample.split("\n")[:_MAX_TITLE_LINES]:
        if re.search(r"[\[{]", line) or _LABELLED.search(line):
            break
        cells = [cell.strip(" \"'") for cell in re.split("[,;\t]", line)]
        if key in cells or (not key and len(cells) > 1 and any(map(_is_id_column, cells))):
            return True
    return False


def read_table(
    scanner: Scanner, header: str, each_line: bool, key: str | None = None
) -> Iterator[Item]:
    """The column is one row of ids. If its cells hold lists, each is a row, empty or not."""
    delimiter = max("\t;,", key=header.count) if re.search(r"[\t;,]", header) else "\0"
    names = [name.strip(" '#") for name in next(csv.reader([header], delimiter=delimiter))]
    column = names.index(key) if key in names else _choose_column(scanner, names)
    rival = (
        names.index("token")
        if not key and names[column].lower() == "id" and "token" in names
        else None
    )
    ids: list[int] = []  # gathered for as long as more lines are at hand
    found = row_open = has_lists = False
    empty = 0
    try:
        for row in table_rows(_lines(scanner), delimiter, len(names), scanner.place()):
            if any(map(str.strip, row.cells[len(names) :])):
                raise scanner.error(f"this row has more cells than the header's {len(names)}")
            cells = [*row.cells, *[""] * len(names)]
            if rival is not None and not found and cells[rival].strip().isdecimal():
                raise scanner.error("both 'id' and 'token' hold numbers. Choose with --key")
            cell = cells[column].strip()
            is_list = cell.startswith(("[", "(", "tensor", "array"))
            found, has_lists = found or bool(cell), has_lists or is_list
            empty += not cell and bool(
                row.source.strip(delimiter + " ") or (each_line and len(names) == 1)
            )
            if each_line or has_lists:
                yield from [RowEnd()] * empty
                empty = 0
            if cell and not is_list:
                ids.append(_id_in(scanner, cell, names[column]))
                row_open = not each_line
            if ids and (is_list or each_line or not scanner.has_next_line()):
                yield ids
                yield from [RowEnd()] * each_line
                ids = []
            if is_list:
                yield from Literals(Scanner(iter([cell]), scanner.place()), each_line=False)
    except StreamersError:
        yield ids
        raise
    if not found:
        raise scanner.error(f"{header[:40]!r} at position 0 is not a token id, and none follow it")
    yield from [ids, RowEnd()] * row_open


def _is_id_column(name: str) -> bool:
    return names_ids(name) or names_ids(name.strip() + "s")


def _id_in(scanner: Scanner, cell: str, column: str) -> int:
    try:
        return parse_id(cell)
    except ValueError as error:
        raise scanner.error(
            f"{cell[:40]!r} under {column!r} {error}", MAX_FIELD_CHARACTERS
        ) from None


def _lines(scanner: Scanner) -> Iterator[str]:
    while scanner.peek():
        yield scanner.take_line() + "\n"
        scanner.skip()


def _choose_column(scanner: Scanner, names: list[str]) -> int:
    tests: tuple[Callable[[str], object], ...] = (
        lambda name: names_ids(name + "s") and name.lower() not in ("id", "token"),
        lambda name: names_ids(name) and name.lower() != "tokens",
        lambda name: name.lower() == "tokens",
        lambda name: name.lower() == "id",
        lambda name: sum(map(bool, names)) == 1 and name and may_name_ids(name),
    )
    for test in tests:
        if len(matches := [index for index, name in enumerate(names) if test(name)]) == 1:
            return matches[0]
    listed = ", ".join(repr(name[:30]) for name in names[:8])
    raise scanner.error(f"can't tell which column holds ids among {listed}. Choose with --key")
