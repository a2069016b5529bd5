"""Joins the input, the job, the output and the panel of `--each-line` and `--records`."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from streamers import Interrupted
from streamers.chat.question import Question
from streamers.chat.rows import DEFAULT_MAX_TOKENS, LineJob, RecordJob
from streamers.documents.selection import Selection
from streamers.errors import OutputError
from streamers.events.jobs import Output, Planned
from streamers.tables.form import EventForm, Form
from streamers.tables.source import BYTE_ORDER_MARK, Source

from ..hosting.local import ModelSpec
from ..hosting.model_options import ChatModelOptions
from ..hosting.options import ClusterOptions
from ..options.config_file import config_path
from ..output_files import beside, refuse_writing_inputs
from ..signals import interrupt
from ..terminal.console import Console
from ..terminal.streams import stdin_has_data, write_stdout
from .job_file import SIDE_SUFFIXES, FinishedOutput, GoodRecords, JobFile, Numbered, failures_of
from .kinds import Batch, BatchReader, describe_job
from .options import BatchOptions
from .panel import BatchPanel, ProgressLines
from .progress import Job

_MODEL_SUFFIXES = (".gguf", ".safetensors", ".bin", ".json", ".jinja", ".model")


def answer_each(question, options, model, answering, output, runtime, console):  # type: ignore
    answer_records(
        question,
        options,
        model,
        runtime,
        console,
        has_limit=answering.max_tokens is not None,
        as_events=output.format == "jsonl",
        shows_thinking=answering.thinking == "show",
    )


def protect_sources(prompt, batch, model, answering, tools):  # type: ignore
    named = [prompt.messages, answering.json_schema, answering.grammar_file, tools.tools]
    protect_inputs(batch, model, named, prompt.file or [])


def answer_records(
    question: Question,
    options: BatchOptions,
    model: ChatModelOptions,
    runtime: ClusterOptions,
    console: Console,
    *,
    has_limit: bool,
    as_events: bool,
    shows_thinking: bool,
) -> None:
    """Ask the question about each line or record of the input, and write the answers in order."""
    settings = question.settings
    limit_is_ours = not has_limit
    if limit_is_ours:
        settings = replace(settings, max_tokens=DEFAULT_MAX_TOKENS)
    events = EventForm(shows_thinking) if as_events else None
    if not events:  # a line has room for one call
        settings = replace(settings, parallel_tool_calls=False)
    question = replace(question, settings=settings)

    path = options.output_path
    if not (options.input_path or stdin_has_data()):
        console.drop_panel()  # it would draw over what the user types
    source = interrupt.wait_for(lambda: Source(options.input_path, options.encoding))
    if path and options.retry_failed and not _has_failures(path):
        console.note(f"no failures are recorded for {path}, so there is nothing to retry.")
        return

    reader = BatchReader(source, options, question, events)
    total, digest = None, ""
    if source.is_file:
        console.on_step(f"Reading {source.name}")
    if (console.screen or runtime.stats) and not options.retry_failed:
        total = interrupt.wait_for(reader.count)
    if path:
        digest = interrupt.wait_for(source.digest)
    batch = interrupt.wait_for(reader.open)
    run = _Run(batch, options, model, runtime, console, limit_is_ours, total)
    if path:
        run.to_file(path, digest)
    else:
        run.to_stdout()


def _has_failures(path: Path) -> bool:
    if path.exists():
        return failures_of(path).exists()
    state = "is not finished" if beside(path, ".partial").exists() else "is not there"
    raise OutputError(f"{path} {state}. Run the command without --retry-failed first.")


@dataclass(frozen=True)
class _Run:
    """An input that is open, and all that it takes to answer it."""

    batch: Batch
    options: BatchOptions
    model: ChatModelOptions
    runtime: ClusterOptions
    console: Console
    limit_is_ours: bool
    total: int | None

    def to_stdout(self) -> None:
        form = self.batch.form
        write = partial(_write_stdout, self.console, form)
        write(form.head)
        records = enumerate(self.batch.records)
        self._answer(self._spec(), records, BatchPanel(self.total), [form.output(write)])
        write(form.tail())

    def to_file(self, path: Path, input_digest: str) -> None:
        batch, options = self.batch, self.options
        with JobFile(path, batch.form, batch.unit, options.overwrite, options.retry_failed) as file:
            spec = self._spec()
            refuse_writing_inputs([path], [spec.path], SIDE_SUFFIXES)  # it may be in the store
            job = describe_job(batch, options, spec, input_digest)
            try:
                if options.retry_failed:
                    self._retry(file, spec, job)
                else:
                    records = self._begin(file, job)
                    panel = BatchPanel(self.total, file.written, file.failed)
                    self._answer(spec, records, panel, self._outputs(file))
                file.finish()
            except Interrupted:
                if file.has_begun and file.written:
                    done = self._counted(file.written)
                    self.console.note(f"stopped after {done}. The same command goes on from there.")
                raise
        if file.failed:
            self.console.error(
                f"{file.failed:,} of {self._counted(file.written)} failed. "
                "To answer only those again, add --retry-failed."
            )

    def _retry(self, file: JobFile, spec: ModelSpec, job: Job) -> None:
        form, unit = self.batch.form, self.batch.unit
        finished = interrupt.wait_for(lambda: FinishedOutput(file.path, job, form, unit))
        records = self._begin(file, job)
        count = finished.count_failed(file.written)
        self.console.note(f"answering {self._counted(count)} again.")
        good = GoodRecords(finished, file)
        failed = finished.failed_among(records, file.written)
        self._answer(spec, failed, BatchPanel(count), [good, *self._outputs(file)])
        good.copy()

    def _begin(self, file: JobFile, job: Job) -> Numbered:
        """The records that no earlier run has finished."""
        self.console.on_step(f"Opening {file.path}")
        records = interrupt.wait_for(lambda: file.pass_finished(job, enumerate(self.batch.records)))
        file.begin(job)
        if file.written:
            self.console.note(f"resuming {file.path} after {self._counted(file.written)}.")
        if file.written and file.input_has_changed:
            self.console.warn("the input has changed since the job began, but only after those")
        return records

    def _outputs(self, file: JobFile) -> list[Output]:
        def write(text: str) -> None:
            file.write(text)
            if self.console.screen and not self.console.screen.keeps_text:
                self.console.screen.write(_for_a_terminal(text))

        return [self.batch.form.output(write), file]

    def _spec(self) -> ModelSpec:
        model, settings = self.model, self.batch.question.settings
        parallel = self.options.parallel
        return self.runtime.chat_spec(model, model.model, settings, self.console, parallel)

    def _answer(
        self, spec: ModelSpec, records: Numbered, panel: BatchPanel, outputs: list[Output]
    ) -> None:
        batch, console = self.batch, self.console
        question = batch.question
        if self.limit_is_ours and self.options.retry_failed:  # or a long answer would fail again
            question = replace(question, settings=replace(question.settings, max_tokens=None))
        with self.runtime.chat_backend(spec, console) as backend:
            if self.runtime.stats and not console.screen:
                outputs = [*outputs, ProgressLines(panel, console.say)]
            lines = LineJob(backend, question, self.options.parallel, interrupt, self.limit_is_ours)
            job = RecordJob(lines.events, question.text, len(batch.lead), batch.form)
            console.play(chain([Planned(batch.unit)], job.events(records)), panel, outputs)

    def _counted(self, number: int) -> str:
        return f"{number:,} {self.batch.unit}{'' if number == 1 else 's'}"


def _write_stdout(console: Console, form: Form, text: str) -> None:
    """A pipe or a file gets the form's own bytes."""
    if console.on_terminal:
        console.write(_for_a_terminal(text))
        return
    if console.screen:
        console.screen.write(_for_a_terminal(text))
    write_stdout(form.encode(text))


def _for_a_terminal(text: str) -> str:
    return text.removeprefix(BYTE_ORDER_MARK).replace("\r\n", "\n").replace("\r", "\n")


def protect_inputs(
    batch: BatchOptions,
    model: ChatModelOptions,
    named: list[str | Path | None],
    attached: list[Path],
) -> None:
    """Raise if the output is a file that these options name, or is stdout and the input."""
    records = batch.input_path or "-"
    if batch.output_path is None:  # the other files have been read by now, and may be added to
        refuse_writing_inputs([], [records])
        return
    sources = [
        records,
        *named,
        *_attached_files(attached),
        config_path(),
        *_model_files(model.model),
    ]
    refuse_writing_inputs([batch.output_path], sources, SIDE_SUFFIXES)


def _attached_files(given: list[Path]) -> Iterator[Path]:
    for path in given:
        if path.is_dir() or not os.path.lexists(path):  # a folder or a pattern
            yield from Selection(path).files
        else:
            yield path


def _model_files(name: str) -> Iterator[Path]:
    """A model may be a file or a folder, and either may be followed by `:QUANT`."""
    for path in filter(None, (name, name.rpartition(":")[0])):
        yield Path(path)
        if os.path.isdir(path):  # noqa: PTH112 (Path's raises on a long name)
            yield from (file for file in Path(path).iterdir() if file.suffix in _MODEL_SUFFIXES)
