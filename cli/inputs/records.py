"""`--records`: stdin as CSV, TSV or JSON Lines, and a prompt that names their fields."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from streamers import StreamersError

from ..errors import UsageError
from .table_rows import table_rows
from .text import checked, lines_of, open_stdin, text_blocks

_FIELD = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")


@dataclass(frozen=True)
class Record:
    fields: dict[str, Any]
    source: str
    """As it was written, which is how it is written again."""
    problem: str = ""
    missing_cells: int = 0


class Records:
    """Making one reads the header, or the first object."""

    def __init__(self, kind: str) -> None:
        lines: Iterator[str] = map(_sound, lines_of(text_blocks(open_stdin(), exact=True)))
        first = next((line for line in lines if line.strip(" \t\r\n,;")), "")
        if re.search("\r[^\n]", first):  # rows end in CR, and only a cell has an LF
            lines = (
                row for line in chain([first], lines) for row in re.findall(".*?\r|.+", line, re.S)
            )
            first = next(lines)
        self.delimiter = "" if kind == "jsonl" else "\t" if kind == "tsv" else _delimiter(first)
        if stated := re.fullmatch(r'"?sep=(.)"?\s*', first):  # Excel's own hint
            self.delimiter, first = stated[1], next(lines, "")
        self.header = ""
        if not self.delimiter:
            head = [_object(first)] if first else []
            self.names = [*head[0].fields] if head else []
            self._rest = chain(head, (_object(line) for line in lines if line.strip()))
        elif first:
            row = next(table_rows(chain([first], lines), self.delimiter, 0, "stdin"))
            self.header, self.names = row.source, [cell.strip() for cell in row.cells]
            self._rest = chain(self._rows(lines))
        else:
            self.names, self._rest = [], chain()

    def __iter__(self) -> Iterator[Record]:
        return self._rest

    def _rows(self, lines: Iterator[str]) -> Iterator[Record]:
        width = len(self.names)
        for row in table_rows(lines, self.delimiter, width, "stdin"):
            if row.source.strip(" ") or width == 1:
                cells, missing = [*row.cells, *[""] * width], width - len(row.cells)
                problem = f"it has more cells than the header's {width}" * any(row.cells[width:])
                source = (
                    row.source if problem else row.source.removesuffix(self.delimiter * -missing)
                )
                yield Record(dict(zip(self.names, cells, strict=False)), source, problem, missing)


class Template:
    """`lead` is the text ahead of the first field, which all records share."""

    def __init__(self, prompt: str, names: list[str]) -> None:
        self._prompt = prompt
        fields = [found for found in _FIELD.finditer(prompt) if found[1]]
        self._wanted = [found[1].strip() for found in fields]
        there = ", ".join(f"{{{name[:40]}}}" for name in names[:40] if name)
        if not fields:
            raise UsageError(f"the prompt names no field. The records have: {there or 'none'}")
        for name in self._wanted if names else ():
            if names.count(name) != 1:
                what = "is there twice" if name in names else "is unknown (for a brace, write {{)"
                raise UsageError(f"the field {{{name}}} {what}.\nThe records have: {there}")
        self.lead = self._filled(prompt[: fields[0].start()], {})

    def fill(self, record: Record) -> str | StreamersError:
        """Empty if every field that the prompt names is."""
        if record.problem:
            return StreamersError(record.problem)
        if absent := [name for name in self._wanted if name not in record.fields]:
            return StreamersError(f"it has no field {absent[0]!r}")
        texts = {name: _text(record.fields[name]) for name in self._wanted}
        return self._filled(self._prompt, texts) if any(map(str.strip, texts.values())) else ""

    def _filled(self, text: str, fields: dict[str, str]) -> str:
        return _FIELD.sub(lambda found: fields[found[1].strip()] if found[1] else found[0][0], text)


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.replace("\r\n", "\n")
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def _sound(line: str) -> str:
    return checked(line, f"the line {line[:20].encode(errors='replace').decode()!r} of stdin")


def _delimiter(header: str) -> str:
    """Where the decimal mark is a comma, spreadsheets save CSV with semicolons."""
    return max(",;\t", key=re.sub(r'"[^"]*"', "", header).count)


def _object(line: str) -> Record:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError) as error:
        return Record({}, line.strip(), f"it is not JSON: {error}")
    if not isinstance(fields, dict):
        return Record({}, line.strip(), "it is not a JSON object. Give one object a line")
    return Record(fields, line.strip())
