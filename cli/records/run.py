"""Joins the input, the job, the output and the panel of `--each-line` and `--records`."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from streamers import Interrupted, StreamersError
from streamers.backends.models import DEFAULT_CHAT_MODEL
from streamers.chat.question import Question
from streamers.documents import files_of
from streamers.errors import OutputError
from streamers.events.jobs import Output, Planned, Write
from streamers.formats import JsonLines
from streamers.tables import Record, Records, TableInput, open_records
from streamers.tables.form import Form, OutputLayout
from streamers.tables.job import Numbered, RecordJob
from streamers.tables.source import BYTE_ORDER_MARK

from ..hosting.local import ChatSpec
from ..hosting.opening import find_chat_model, open_backend
from ..hosting.options import ChatModelOptions, ClusterOptions
from ..options.config_file import config_path
from ..output_files import beside, refuse_writing_inputs
from ..signals import interrupt
from ..terminal.console import Console
from ..terminal.streams import stdin_has_data, write_stdout
from .job_file import SIDE_SUFFIXES, FinishedOutput, GoodRecords, JobFile, failures_of
from .options import DEFAULT_LINE_WIDTH, DEFAULT_MAX_TOKENS, BatchOptions
from .panel import BatchPanel, ProgressLines
from .progress import JobIdentity, identity_of

_MODEL_SUFFIXES = (".gguf", ".safetensors", ".bin", ".json", ".jinja", ".model")
_FORMER_DEFAULT = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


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
    path = options.output_path
    if not (options.input_path or stdin_has_data()):
        console.drop_panel()  # it would draw over what the user types
    source = interrupt.wait_for(
        lambda: TableInput(options.input_path, options.encoding, option="--encoding")
    )
    if path and options.retry_failed and not _has_failures(path):
        console.note(f"no failures are recorded for {path}, so there is nothing to retry.")
        return

    reopen = partial(open_records, source, question.prompt, options.records or "txt")
    total = None
    if source.is_file:
        console.on_step(f"Reading {source.name}")
        if (console.screen or runtime.stats) and not options.retry_failed:
            total = interrupt.wait_for(lambda: _count(reopen()))
    digest = interrupt.wait_for(source.digest) if path else ""
    records = interrupt.wait_for(reopen)

    settings = records.fitted(question.settings)
    if not has_limit:
        settings = replace(settings, max_tokens=DEFAULT_MAX_TOKENS)
    if as_events:
        form: Form[Any] = _EventForm(shows_thinking)
    else:
        settings = replace(settings, parallel_tool_calls=False)  # a line has room for one call
        width = options.max_line_width or DEFAULT_LINE_WIDTH
        form = records.form(settings, OutputLayout(options.into, width, keeps_encoding=bool(path)))
    question = replace(question, settings=settings)
    run = _BatchRun(records, form, question, options, model, runtime, console, has_limit, total)
    if path:
        run.to_file(path, digest)
    else:
        run.to_stdout()


def _count(records: Records[Any]) -> int | None:
    """If the file is broken further on, the job will say so there."""
    try:
        return sum(1 for _ in records)
    except StreamersError:
        return None


def _has_failures(path: Path) -> bool:
    if path.exists():
        return failures_of(path).exists()
    state = "is not finished" if beside(path, ".partial").exists() else "is not there"
    raise OutputError(f"{path} {state}. Run the command without --retry-failed first.")


@dataclass
class _EventForm(Form[Record]):
    """The events of `-f jsonl`, whatever the records are."""

    shows_thinking: bool
    errors = "backslashreplace"

    def output(self, write: Write) -> Output:
        return JsonLines(write, self.shows_thinking)


@dataclass(frozen=True)
class _BatchRun:
    """An input that is open, and all that it takes to answer it."""

    records: Records[Any]
    form: Form[Any]
    question: Question
    options: BatchOptions
    model: ChatModelOptions
    runtime: ClusterOptions
    console: Console
    has_limit: bool
    """Whether the user gave -n."""
    total: int | None

    def to_stdout(self) -> None:
        form = self.form
        write = partial(_write_stdout, self.console, form)
        write(form.head)
        records = enumerate(self.records)
        self._answer(self._spec(), records, BatchPanel(self.total), [form.output(write)])
        write(form.tail())

    def to_file(self, path: Path, input_digest: str) -> None:
        form, unit, options = self.form, self.records.unit, self.options
        with JobFile(path, form, unit, options.overwrite, options.retry_failed) as file:
            self._refuse_a_new_default(file)
            spec = self._spec()
            refuse_writing_inputs([path], [spec.path], SIDE_SUFFIXES)  # it may be in the store
            as_events = isinstance(form, _EventForm)
            layout = [options.records, options.into, options.max_line_width, as_events]
            job = identity_of(self.question.request(), layout, spec, form.encoding, input_digest)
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

    def _refuse_a_new_default(self, file: JobFile) -> None:
        """The command is the same, so not even its --overwrite means that the work should go.

        This comes before the model is looked for, since the job has no need of the download.
        """
        is_default = self.model.model == DEFAULT_CHAT_MODEL and "model" not in self.model.typed
        if is_default and file.earlier_model() == _FORMER_DEFAULT:
            raise OutputError(
                f"{file.path} was begun with a model that is no longer the default. "
                f"To go on, add: -m {_FORMER_DEFAULT}\n"
                f"To start again with the new one, run it with: -m {DEFAULT_CHAT_MODEL} --overwrite"
            )

    def _retry(self, file: JobFile, spec: ChatSpec, job: JobIdentity) -> None:
        form, unit = self.form, self.records.unit
        finished = interrupt.wait_for(lambda: FinishedOutput(file.path, job, form, unit))
        records = self._begin(file, job)
        count = finished.count_failed(file.written)
        self.console.note(f"answering {self._counted(count)} again.")
        good = GoodRecords(finished, file)
        failed = finished.failed_among(records, file.written)
        self._answer(spec, failed, BatchPanel(count), [good, *self._outputs(file)])
        good.copy()

    def _begin(self, file: JobFile, job: JobIdentity) -> Numbered:
        """The records that no earlier run has finished."""
        self.console.on_step(f"Opening {file.path}")
        records = interrupt.wait_for(lambda: file.pass_finished(job, enumerate(self.records)))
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

        return [self.form.output(write), file]

    def _spec(self) -> ChatSpec:
        model, settings, parallel = self.model, self.question.settings, self.options.parallel
        return find_chat_model(model, model.model, settings, self.console, self.runtime, parallel)

    def _answer(
        self, spec: ChatSpec, records: Numbered, panel: BatchPanel, outputs: list[Output]
    ) -> None:
        question, console = self.question, self.console
        limit_is_ours = not self.has_limit
        if limit_is_ours and self.options.retry_failed:  # or a long answer would fail again
            question = replace(question, settings=replace(question.settings, max_tokens=None))
        with open_backend(spec, console, self.runtime) as backend:
            if self.runtime.stats and not console.screen:
                outputs = [*outputs, ProgressLines(panel, console.say)]
            job = RecordJob(backend, question, self.options.parallel, interrupt, limit_is_ours)
            events = job.events(self.records, records, self.form)
            console.play(chain([Planned(self.records.unit)], events), panel, outputs)

    def _counted(self, number: int) -> str:
        return f"{number:,} {self.records.unit}{'' if number == 1 else 's'}"


def _write_stdout(console: Console, form: Form[Any], text: str) -> None:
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
    """Raise if the output is a file that the run reads. Those `attached` may be folders too."""
    records = batch.input_path or "-"
    if batch.output_path is None:  # the other files have been read by now, and may be added to
        refuse_writing_inputs([], [records])
        return
    sources = [
        records,
        *named,
        *chain.from_iterable(map(files_of, attached)),
        config_path(),
        *_model_files(model.model),
    ]
    refuse_writing_inputs([batch.output_path], sources, SIDE_SUFFIXES)


def _model_files(name: str) -> Iterator[Path]:
    """A model may be a file or a folder, and either may be followed by `:QUANT`."""
    for path in filter(None, (name, name.rpartition(":")[0])):
        yield Path(path)
        if os.path.isdir(path):  # noqa: PTH112 (Path's raises on a long name)
            yield from (file for file in Path(path).iterdir() if file.suffix in _MODEL_SUFFIXES)
