"""Opens the input as the kind of records that the options name, with the form of its output."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from streamers import StreamersError
from streamers.chat.question import Question
from streamers.tables.csv_table import Table, TableForm, schema_properties
from streamers.tables.cues import CueForm, Cues
from streamers.tables.form import DEFAULT_FIELD, EventForm, Form, LineForm
from streamers.tables.objects import JsonForm, JsonRecords
from streamers.tables.source import Record, Source, Template, line_records

from ..hosting.local import ModelSpec
from .options import DEFAULT_LINE_WIDTH, BatchOptions
from .progress import Job, hashed

_DELIMITERS = {"csv": ",;\t|", "tsv": "\t"}

_PROMPT = ("prompt", "system", "raw", "tools", "tool_choice")
_FORM = ("choices", "json_schema", "grammar", "stop", "special", "show_prompt", "logprobs")
_SAMPLING = (
    "max_tokens",
    "thinking",
    "thinking_budget",
    "temperature",
    "top_k",
    "top_p",
    "min_p",
    "repeat_penalty",
    "seed",
)
_SAMPLES = 64
_SAMPLE_BYTES = 1 << 16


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


# Says what makes two runs the same job, so that one may go on where the other stopped.
#
# Where and how fast a job runs is no part of it: --parallel, --cluster, -c and the device may
# change.
# The hashes are stored, so a change in what goes into one needs a new format of progress.


def describe_job(batch: Batch, options: BatchOptions, model: ModelSpec, input_digest: str) -> Job:
    question = batch.question
    request = json.loads(question.request().to_json())
    layout = [options.records, options.into, options.max_line_width]
    return Job(
        model=model.name,
        weights=_sampled(Path(model.path)),
        prompt=_hash([request[name] for name in _PROMPT]),
        form=_hash(
            [*layout, isinstance(batch.form, EventForm), *(request[name] for name in _FORM)]
        ),
        sampling=_hash([request[name] for name in _SAMPLING]),
        encoding=batch.form.encoding,
        input=input_digest,
    )


def _hash(values: list[Any]) -> str:
    return hashed(json.dumps(values))


def _sampled(weights: Path) -> str:
    """A hash of evenly spread parts of a file, since reading gigabytes would delay each start."""
    if not weights.is_file():
        return ""
    size = weights.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with weights.open("rb") as file:
        for position in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
            file.seek(position)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:16]
