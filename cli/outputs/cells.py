"""Text in a table's cells."""

import csv
import io
import re

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]?\d+)?")


def as_text_cell(text: str) -> str:
    """With an apostrophe, if a spreadsheet would run it."""
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def table_line(cells: list[str], delimiter: str) -> str:
    csv.writer(line := io.StringIO(), delimiter=delimiter).writerow([*cells, ""])
    return line.getvalue()[:-3]
