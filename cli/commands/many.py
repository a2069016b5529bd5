"""`generate`'s flags for a request a line or a record."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from streamers import GenerationRequest, StreamersError
from streamers.events import Event

from ..console import Console
from ..errors import UsageError
from ..events import Output, Planned
from ..inputs import text as inputs
from ..jobs.answers import Question
from ..jobs.lines import Line, answer_lines
from ..loading import Backend
from ..outputs.text import OneLine
from ..signals import interrupt
from .chat_flags import SLOTS
from .flags import Writing, flag, switch


@dataclass(frozen=True)
class Many:
    each_line: bool = switch("--each-line", "Answer each line of stdin, on a line of its own.")
    records: Literal["csv", "tsv", "jsonl"] | None = flag(
        None, None, "Answer each record of stdin. PROMPT names fields as {field}."
    )
    into: str | None = flag(
        None, "NAME", "The field that a record's answer goes in.", show_default="answer"
    )
    parallel: int = flag(SLOTS, "N", "Lines to answer at once.", min=1, max=256)

    def __post_init__(self) -> None:
        if self.into is not None and not (self.records and self.into.strip()):
            raise UsageError("--into takes a field's name, and goes with --records.")

    @property
    def wanted(self) -> bool:
        return self.each_line or self.records is not None

    def open(
        self, question: Question, writing: Writing, console: Console
    ) -> tuple[Iterator[Line], list[Output]]:
        """The lines, and what writes their answers. Any files lead every request."""
        if not inputs.stdin_has_data():
            console.drop_panel()  # it would draw over what the user types
        if not self.records:
            lead = question.text + (f"{question.prompt}\n\n" if question.prompt else "")
            return (_line(lead, each) for each in inputs.read_lines()), [OneLine(console.write)]
        from ..inputs.records import Records, Template
        from ..outputs.records import AnsweredRecords

        records = Records(self.records)
        template, outputs = Template(question.prompt, records.names), list[Output]()
        rows = iter(records)
        if writing.format == "text":
            request, into = question.request, self.into or "answer"
            outputs = [
                table := AnsweredRecords(console.write, records, request, into, _keys(request))
            ]
            rows = map(table.checked, rows)
        shared = len(question.text + template.lead)
        filled = ((template.fill(record), record) for record in rows)
        lines = (
            Line(
                question.text + text if text and isinstance(text, str) else text,
                shared,
                record.source,
                record,
            )
            for text, record in filled
        )
        return lines, outputs

    def job(self, backend: Backend, question: Question, lines: Iterator[Line]) -> Iterator[Event]:
        if self.records in ("csv", "tsv") and _keys(request := question.request):
            closed = request.schema() | {"additionalProperties": False}  # they'd have no column
            question = replace(question, request=replace(request, json_schema=closed))
        yield Planned("record" if self.records else "line")
        yield from answer_lines(backend, question, lines, self.parallel, interrupt)


def _line(lead: str, line: str | StreamersError) -> Line:
    if isinstance(line, StreamersError):
        return Line(line, 0, "")
    return Line(lead + line if line.strip() else "", len(lead), line)


def _keys(request: GenerationRequest) -> list[str]:
    schema = request.schema()
    return [*schema.get("properties", ())] if isinstance(schema, dict) else []
