"""How a format reads its records and writes their answers, and the plainest format: lines."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from ..errors import StreamersError, UsageError
from ..events import End, Error, Event, Prompt, Text, ToolCall
from ..events.jobs import Output, Write
from ..requests import GenerationRequest
from ..text_files import lines_of
from .source import PromptTemplate, Record, TableInput

Kind = TypeVar("Kind", bound=Record)

_DEFAULT_FIELD = "answer"
_LINE_ENDS = "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"  # all that `str.splitlines` splits at
_ESCAPED_LINE_ENDS = {ord(end): end.encode("unicode_escape").decode() for end in _LINE_ENDS}


@dataclass(frozen=True)
class OutputLayout:
    """The user's wishes for the output. A format takes those that apply to it."""

    into: str | None
    """The field for the answer."""
    line_width: int
    keeps_encoding: bool


class Form(Generic[Kind]):
    """An output is a `head`, a piece of text for each record, and a `tail`."""

    head = ""
    encoding = "utf-8"
    errors = "surrogateescape"
    """What becomes of a byte of the input that was not of its encoding. It comes out unchanged."""
    record: Kind
    """The one whose events are coming."""

    def text(self, end: End | None) -> str:
        """The record's piece. One that is blank or has failed has no `end`."""
        raise NotImplementedError

    def tail(self) -> str:
        return ""

    def checked(self, record: Kind) -> Kind:
        """The record, made to fail if it has no room for an answer."""
        return record

    def problem(self, end: End) -> str:
        """Why this answer can't be written, if it can't. Its record then fails."""
        return ""

    def output(self, write: Write) -> Output:
        """What writes the pieces, up to the first record that Ctrl-C cut short.

        So all that is written is whole, and is the start of what a full run would have written.
        """
        events: list[Event] = []
        is_interrupted = False

        def read(event: Event) -> None:
            nonlocal is_interrupted
            if not isinstance(event, End):
                events.append(event)
                return
            is_interrupted = is_interrupted or event.finish_reason == "interrupted"
            if not is_interrupted:
                failed = any(isinstance(each, Error) for each in events)
                write(self.text(None) if failed else self._answered(events, event))
            events.clear()

        return read

    def _answered(self, events: list[Event], end: End) -> str:
        return self.text(end if end.answer else None)

    def encode(self, text: str) -> bytes:
        return text.encode(self.encoding, self.errors)


class Records(Generic[Kind]):
    """The records of an input, as they arrive. Each format has a subclass.

    Making one reads as far as it takes to check the prompt's fields.
    """

    unit = "record"
    """What messages call each."""

    def __init__(self, source: TableInput, prompt: str | None, format: str) -> None:
        self.source = source
        self.prompt = prompt
        self.template = PromptTemplate(prompt)
        self.lead = self.template.lead
        """What each record's prompt starts with."""
        self._open(format)

    def _open(self, format: str) -> None:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Kind]:
        raise NotImplementedError

    def form(self, request: GenerationRequest, layout: OutputLayout) -> Form[Kind]:
        """What writes the records again, with the answers to this request."""
        raise NotImplementedError

    def own_texts(self, record: Kind) -> list[str]:
        """The parts of a record's prompts that come from the record, and so can be quoted."""
        return self.template.texts_of(record.fields)

    def fitted(self, request: GenerationRequest) -> GenerationRequest:
        """The request, held to answers that the format has room for."""
        return request

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.source.close()


class AddedFields:
    """The fields that an answer adds to a record: one, or one for each of `properties`."""

    def __init__(
        self,
        existing: list[str],
        request: GenerationRequest,
        into: str | None,
        properties: list[str],
    ) -> None:
        self.answers_are_json = request.json_schema is not None
        self._properties = properties
        into = into or _DEFAULT_FIELD
        is_named = into != _DEFAULT_FIELD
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
                raise UsageError(
                    f"the records already have {name!r}. Name another with --into.", "--into"
                )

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


class LineRecords(Records[Record]):
    """Each line, with the prompt before it. Braces in this prompt name no field."""

    unit = "line"

    def _open(self, format: str) -> None:
        self.lead = f"{self.prompt}\n\n" if self.prompt else ""

    def __iter__(self) -> Iterator[Record]:
        for line in lines_of(self.source.blocks()):
            text = line.rstrip("\r\n")
            if problem := self.source.problem(text, "the line"):
                yield Record("", {}, [StreamersError(problem)])
            else:
                yield Record(text, {"text": text}, [self.lead + text if text.strip() else ""])

    def form(self, request: GenerationRequest, layout: OutputLayout) -> Form[Record]:
        return _LineForm()

    def own_texts(self, record: Record) -> list[str]:
        return [record.source]


class _LineForm(Form[Record]):
    """Only the answers, one on each line, with a newline as `\\n`. A failed one is blank."""

    errors = "backslashreplace"

    def text(self, end: End | None) -> str:
        return "\n"

    def _answered(self, events: list[Event], end: End) -> str:
        line = ""
        for event in events:
            if isinstance(event, Text | Prompt):
                line += event.text
            elif isinstance(event, ToolCall):
                line = event.line()
        return line.translate(_ESCAPED_LINE_ENDS) + "\n"
