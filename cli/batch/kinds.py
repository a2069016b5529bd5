"""Opens the input as the kind of records that the options name, with the form of its output."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from streamers import StreamersError

from ..inputs.records.cues import Cues
from ..inputs.records.lines import line_records
from ..inputs.records.objects import JsonRecords
from ..inputs.records.record import Record
from ..inputs.records.source import Source
from ..inputs.records.table import Table
from ..inputs.records.template import Template
from ..jobs.question import Question
from ..options.batch import DEFAULT_LINE_WIDTH, BatchOptions
from ..outputs.records.cues import CueForm
from ..outputs.records.form import DEFAULT_FIELD, EventForm, Form, LineForm
from ..outputs.records.objects import JsonForm
from ..outputs.records.table import TableForm, schema_properties

_DELIMITERS = {"csv": ",;\t|", "tsv": "\t"}


@dataclass(frozen=True)
class Batch:
    """Records that are ready to be asked about."""

    unit: str
    """What messages call each: a line, a record or a cue."""
    question: Question
    records: Iterable[Record]
    lead: str
    """What each record's prompt starts with."""
    form: Form


@dataclass(frozen=True)
class BatchReader:
    """Reads the input from its start. With `events`, that is the form, whatever the records are."""

    source: Source
    options: BatchOptions
    question: Question
    events: EventForm | None

    def open(self) -> Batch:
        match kind := self.options.records:
            case None:
                return self._lines()
            case "csv" | "tsv":
                return self._table(_DELIMITERS[kind])
            case "jsonl" | "json":
                return self._objects()
            case "srt" | "vtt":
                template = Template(self.question.prompt)
                return self._cues(Cues(self.source, kind, template), template)

    def count(self) -> int | None:
        """How many records a file has. If it is broken further on, the job will say so there."""
        if not self.source.is_file:
            return None
        records = self.open().records
        try:
            return sum(1 for _ in records)
        except StreamersError:
            return None

    def _lines(self) -> Batch:
        lead = f"{self.question.prompt}\n\n" if self.question.prompt else ""
        records = line_records(self.source, lead)
        return Batch("line", self.question, records, lead, self.events or LineForm())

    def _table(self, delimiters: str) -> Batch:
        question = self.question
        template = Template(question.prompt)
        table = Table(self.source, delimiters, template)
        to_file = self.options.output_path is not None
        form = self.events or TableForm(table, self.source, question.settings, self._into, to_file)
        if schema_properties(question.settings):
            question = _without_other_keys(question)
        return Batch("record", question, table, template.lead, form)

    def _objects(self) -> Batch:
        template = Template(self.question.prompt)
        objects = JsonRecords(self.source, template)
        if self.events:
            return Batch("record", self.question, objects, template.lead, self.events)
        form = JsonForm(objects, self.question.settings, self._into)
        return Batch("record", self.question, map(form.checked, objects), template.lead, form)

    def _cues(self, cues: Cues, template: Template) -> Batch:
        width = self.options.max_line_width or DEFAULT_LINE_WIDTH
        form = self.events or CueForm(cues, self.source.mark, width)
        return Batch("cue", self.question, cues, template.lead, form)

    @property
    def _into(self) -> str:
        return self.options.into or DEFAULT_FIELD


def _without_other_keys(question: Question) -> Question:
    """A key that the schema does not name would have no column to go in."""
    schema = question.settings.schema() | {"additionalProperties": False}
    return replace(question, settings=replace(question.settings, json_schema=schema))
