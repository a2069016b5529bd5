"""Reads JSON objects, one on each line or in an array, and holds only a few at a time."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from ..errors import StreamersError
from ..events import End
from ..requests import GenerationRequest
from .csv_rows import MAX_ROW_CHARACTERS
from .form import AddedFields, Form, OutputLayout, Records
from .source import Record

# A field that is in none of so many records is taken for a slip in the prompt.
_MAX_SEARCHED_RECORDS = 10_000
_OPENING_CHARACTERS = 3  # that are not white space, which tell an array from JSON Lines
_ARRAY_OR_INDENTED = re.compile(r"\s*(?:\[\s*[{\]]|\{[ \t]*\r?\n)")
_ARRAY_START = re.compile(r"\s*\[")
_GAP = re.compile(r"\s*,\s*|\s+")
_NUMBER_CHARACTERS = "0123456789+-.eE"

# These are valid in JSON as they are, but some readers take them for the end of a line.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
_INDENT = re.compile(r"\{[ \t]*(\r?\n[ \t]*)")


@dataclass(frozen=True)
class JsonRecord(Record):
    """A JSON value, which is an object unless something is wrong with it."""

    takes_answer: bool
    before: str = ""
    after: str = ""
    """With `before`, what stands around it: a line end, or an array's comma and indent."""


class JsonRecords(Records[JsonRecord]):
    """The values of a JSON file. Making one reads until each field has occurred."""

    def _open(self, format: str) -> None:
        self.tail = ""
        """What follows the last value, such as an array's bracket. It is known only at the end."""
        blocks = self.source.blocks()
        opening = ""
        while len("".join(opening.split())) < _OPENING_CHARACTERS:
            if (block := next(blocks, None)) is None:
                break
            opening += block
        self.head = ""
        """An array's opening bracket."""
        if _ARRAY_OR_INDENTED.match(opening):
            if bracket := _ARRAY_START.match(opening):
                self.head = bracket[0]
            records = self._values(opening.removeprefix(self.head), blocks)
        else:
            records = self._lines(chain([opening], blocks))

        first_records = self._until_fields_occur(records)
        self.names = list(first_records[0].fields) if first_records else []
        """The fields of the first record."""
        self._records = chain(first_records, records)

    def __iter__(self) -> Iterator[JsonRecord]:
        return self._records

    def form(self, request: GenerationRequest, layout: OutputLayout) -> Form[JsonRecord]:
        return _JsonForm(self, request, layout.into)

    def _until_fields_occur(self, records: Iterator[JsonRecord]) -> list[JsonRecord]:
        seen = []
        names: dict[str, Any] = {}
        size = 0
        for record in records:
            seen.append(record)
            names |= record.fields
            size += len(record.source)
            has_all = self.template.found_in(names) == len(self.template.wanted)
            if has_all or len(seen) == _MAX_SEARCHED_RECORDS or size > MAX_ROW_CHARACTERS:
                break
        self.source.check("".join(names), f"a field's name in {self.source.name}")
        self.template.check(names)
        return seen

    def _lines(self, blocks: Iterator[str]) -> Iterator[JsonRecord]:
        line_end = "\n"
        for line in self.source.whole_lines(blocks):
            if line.endswith("\n"):
                line_end = "\r\n" if line.endswith("\r\n") else "\n"
            if not (text := line.strip()):
                continue
            try:
                value = json.loads(text)
            except (ValueError, RecursionError) as error:
                problem = self.source.problem(text) or f"it is not JSON: {error}"
                yield JsonRecord(text, {}, [StreamersError(problem)], False, after=line_end)
            else:
                yield self._record(value, text, after=line_end)

    def _values(self, text: str, blocks: Iterator[str]) -> Iterator[JsonRecord]:
        """The items of an array, or objects that follow each other over many lines, as from jq."""
        decoder = json.JSONDecoder()
        is_array = bool(self.head)
        done = 0  # how much of `text` has been given
        number = 1
        while True:
            start = gap.end() if (gap := _GAP.match(text, done)) else done
            if is_array and text.startswith("]", start):
                self._finish(text[done : start + 1], chain([text[start + 1 :]], blocks))
                return
            try:
                value, end = decoder.raw_decode(text, start)
                if text[end - 1].isdigit() and not text[end:].strip(_NUMBER_CHARACTERS):
                    raise ValueError("it ends within a number")
            except (ValueError, RecursionError) as error:  # perhaps it is only not all here yet
                block = next(blocks, None)
                if block is None and start == len(text) and not is_array:
                    self.tail = text[done:]
                    return
                if block is None or len(text) - done > MAX_ROW_CHARACTERS:
                    raise self._unreadable(number, text[start:], error) from None
                text, done = text[done:] + block, 0
            else:
                yield self._record(value, text[start:end], before=text[done:start])
                done = end
                number += 1

    def _finish(self, bracket: str, rest: Iterator[str]) -> None:
        self.tail = bracket
        for block in rest:
            if block.strip():
                raise StreamersError(
                    f"{self.source.name} goes on after its array, with {block.strip()[:20]!r}. "
                    "Give one array, or one object a line."
                )
            self.tail += block

    def _unreadable(self, number: int, text: str, error: Exception) -> StreamersError:
        name = self.source.name
        if not text:
            return StreamersError(f"{name} ends before its array does. It may be cut short.")
        reason = getattr(error, "msg", str(error))  # without a position, which is only the block's
        return StreamersError(
            f"{name}: record {number}, {text[:30]!r}, is not JSON or is too long: {reason}."
        )

    def _record(self, value: Any, text: str, before: str = "", after: str = "") -> JsonRecord:
        if not isinstance(value, dict):
            error = StreamersError("it is not a JSON object")
            return JsonRecord(text, {}, [error], False, before, after)
        problem = self.source.problem(text)
        prompt = StreamersError(problem) if problem else self.template.fill(value)
        return JsonRecord(text, value, [prompt], True, before, after)


class _JsonForm(Form[JsonRecord]):
    """The new fields are spliced into the text, so that the old ones keep their spelling."""

    def __init__(self, records: JsonRecords, request: GenerationRequest, into: str | None) -> None:
        self._records = records
        self._added = AddedFields(records.names, request, into, properties=[])
        self.head = records.head

    def checked(self, record: JsonRecord) -> JsonRecord:
        """Each object has fields of its own, and one of them may have the answer's name."""
        for name in self._added.names:
            if name in record.fields:
                error = StreamersError(f"it already has {name!r}. Use --into")
                return replace(record, takes_answer=False, prompts=[error])
        return record

    def text(self, end: End | None) -> str:
        record = self.record
        text = self._with_answer(record.source, end) if record.takes_answer else record.source
        return record.before + text + record.after

    def tail(self) -> str:
        return self._records.tail

    def _with_answer(self, source: str, end: End | None) -> str:
        values = self._added.values(end)
        if values[0] is None and not self._added.answers_are_json:
            values[0] = ""
        opening = source.removesuffix("}").rstrip()
        separator, closing = ", ", "}"
        if indent := _INDENT.match(source):  # each field has a line of its own
            separator, closing = "," + indent[1], source.removeprefix(opening)
        added = separator.join(
            json.dumps({name: value}, ensure_ascii=False)[1:-1].translate(_LINE_BREAKS)
            for name, value in zip(self._added.names, values, strict=True)
        )
        if opening != "{":
            opening += separator
        return opening + added + closing
