"""The forms in which the answers to many records are written."""

import json
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from .. import GenerationRequest
from ..errors import UsageError
from ..events import End, Error, Event, Prompt, Text, ToolCall
from ..events.jobs import Output, Write
from ..formats import JsonLines
from .source import Record

DEFAULT_FIELD = "answer"
Kind = TypeVar("Kind", bound=Record)

_LINE_ENDS = "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"  # all that `str.splitlines` splits at
_ESCAPED_LINE_ENDS = {ord(end): end.encode("unicode_escape").decode() for end in _LINE_ENDS}
# JSON may have these as they are, but they would break a line or be changed for a terminal.
_ESCAPED_IN_JSON = {code: f"\\u{code:04x}" for code in (*range(0x7F, 0xA0), 0x2028, 0x2029)}


class Form:
    """An output is a `head`, a piece of text for each record, and a `tail`."""

    head = ""
    encoding = "utf-8"
    errors = "backslashreplace"
    """What becomes of a byte of the input that was not of its encoding."""

    def output(self, write: Write) -> Output:
        """What writes the pieces."""
        raise NotImplementedError

    def tail(self) -> str:
        return ""

    def on_record(self, record: Record) -> None:
        """The events up to the next `End` are about this record."""

    def problem(self, end: End) -> str:
        """Why this answer can't be written, if it can't. Its record then fails."""
        return ""

    def encode(self, text: str) -> bytes:
        return text.encode(self.encoding, self.errors)


class LineForm(Form):
    """Only the answers, one on each line."""

    def output(self, write: Write) -> Output:
        return UntilInterrupted(OneLine(write))


@dataclass
class EventForm(Form):
    """The events of `-f jsonl`."""

    reasoning: bool

    def output(self, write: Write) -> Output:
        return JsonLines(write, self.reasoning)


class RecordForm(Form, Generic[Kind]):
    """Each record as it came in, with its answer."""

    errors = "surrogateescape"
    record: Kind
    """The one whose events are coming."""

    def text(self, end: End | None) -> str:
        """The record's piece. One that is blank or has failed has no `end`."""
        raise NotImplementedError

    def on_record(self, record: Record) -> None:
        self.record = cast(Kind, record)

    def output(self, write: Write) -> Output:
        failed = False

        def read(event: Event) -> None:
            nonlocal failed
            if isinstance(event, Error):
                failed = True
            elif isinstance(event, End):
                write(self.text(event if event.answer and not failed else None))
                failed = False

        return UntilInterrupted(read)


class UntilInterrupted:
    """Passes events on up to the first record that Ctrl-C cut short.

    So all that is written is whole, and is the start of what a full run would have written.
    """

    def __init__(self, output: Output) -> None:
        self._output = output
        self._interrupted = False

    def __call__(self, event: Event) -> None:
        if isinstance(event, End) and event.finish_reason == "interrupted":
            self._interrupted = True
        if not self._interrupted:
            self._output(event)


class AddedFields:
    """The fields that an answer adds to a record: one, or one for each of `properties`."""

    def __init__(
        self, existing: list[str], request: GenerationRequest, into: str, properties: list[str]
    ) -> None:
        self.answers_are_json = request.json_schema is not None
        self._properties = properties
        is_named = into != DEFAULT_FIELD
        if not properties:
            self.names = [into]
        elif is_named or any(key in existing for key in properties):
            self.names = [f"{into}_{key}" for key in properties]
        else:
            self.names = list(properties)
        if request.choices:
            self.names.append(f"{into}_probability" if is_named else "probability")
        for name in self.names:
            if name in existing:
                raise UsageError(f"the records already have {name!r}. Name another with --into.")

    def values(self, end: End | None) -> list[Any]:
        """One for each name. A record without an answer gets None for all."""
        values: list[Any] = []
        if end and end.answer:
            answer = json.loads(end.answer) if self.answers_are_json else end.answer
            if self._properties and isinstance(answer, dict):
                values = [answer.get(key) for key in self._properties]
            else:
                values = [answer]
            if end.choices:
                values.append(round(max(end.choices.values()), 6))
        return values + [None] * (len(self.names) - len(values))


def _call_line(call: ToolCall) -> str:
    fields = {"id": call.id, "name": call.name, "arguments": call.arguments}
    return json.dumps(fields, ensure_ascii=False).translate(_ESCAPED_IN_JSON)


@dataclass
class OneLine:
    """Writes exactly one line for each answer, with a newline as `\\n`. A failed one is blank."""

    write: Write
    _line: str = ""
    _failed: bool = False

    def __call__(self, event: Event) -> None:
        if isinstance(event, Text | Prompt):
            self._line += event.text
        elif isinstance(event, ToolCall):
            self._line = _call_line(event)
        elif isinstance(event, Error):
            self._failed = True
        elif isinstance(event, End):
            line = "" if self._failed else self._line.translate(_ESCAPED_LINE_ENDS)
            self.write(line + "\n")
            self._line = ""
            self._failed = False
