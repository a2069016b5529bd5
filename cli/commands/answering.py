"""Runs `generate`'s requests, and writes their answers in the order of the input."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, Queue, SimpleQueue
from typing import TYPE_CHECKING, Any

from streamers import StreamersError, TextStreamer
from streamers.backends.background import in_background
from streamers.backends.relay import FinishReason, Tally
from streamers.filters.chunking import Chunking

from ..errors import explain
from ..outputs.events import Events
from ..outputs.output import Output, Write
from ..outputs.text import OneLine, Text
from ..panels.asides import Thinking
from ..panels.console import Console
from ..panels.status import Counters

if TYPE_CHECKING:
    from streamers.backends.llama import Generator

_READ_AHEAD = 8  # lines for each slot, so that one long answer does not idle the others


@dataclass(frozen=True)
class Question:
    """What all of a run's requests have in common."""

    prompt: str
    history: list[dict[str, Any]]
    raw: bool
    thinking: bool

    def after(self, text: str) -> str:
        if not (self.prompt and text.strip()):
            return self.prompt or (text if self.raw else text.rstrip("\n"))
        return text.rstrip("\n") + "\n\n" + self.prompt

    def before(self, line: str) -> str:
        return f"{self.prompt}\n\n{line}" if self.prompt else line

    def arguments(self, text: str) -> dict[str, Any]:
        turn = [{"role": "user", "content": text}] if text else []
        prompt = text if self.raw else [*self.history, *turn]
        return {"prompt": prompt, "raw": self.raw, "thinking": self.thinking}


@dataclass(frozen=True)
class Job:
    text: str | StreamersError | None
    """None for a blank line, or the error of a line that could not be read."""
    index: int | None = None
    line: str | None = None


class _Progress(Tally):
    """Counts a request for its `end` event, and starts its output once the counts are known."""

    def __init__(self, start: Callable[[dict[str, int]], None]) -> None:
        super().__init__()
        self.texts: list[str] = []
        self._start = start

    def on_cached_input_tokens(self, count: int) -> None:
        super().on_cached_input_tokens(count)
        self._start({"input_tokens": self.input, "cached_input_tokens": count})

    def on_text(self, chunk: str) -> None:
        super().on_text(chunk)
        self.texts.append(chunk)


@dataclass
class Answering:
    generator: "Generator"
    model: str
    console: Console
    question: Question
    settings: dict[str, Any]
    format: str
    chunk: Chunking
    special: bool
    shows_thinking: bool
    shows_prompt: bool
    failed: bool = False
    _counters: Counters = field(init=False)

    def __post_init__(self) -> None:
        self._counters = Counters(
            f"{self.model.rstrip('/').rpartition('/')[2]} on {self.generator.device}"
        )
        self.console.show(self._counters)

    def answer_one(self, job: Job) -> None:
        if error := self._answer(job, self.console.write):
            raise error
        self.console.sum_up(self._counters)

    def answer_pieces(self, jobs: list[Job]) -> None:
        self._counters.expected = len(jobs)
        for job in jobs:
            self._report(job, self._answer(job, self.console.write))
        self.console.sum_up(self._counters)

    def answer_lines(self, jobs: Iterator[Job], slots: int) -> None:
        """Each job runs on a thread and queues what it writes. This thread empties the queues."""
        self._counters.expected = None
        started: Queue[tuple[Job, SimpleQueue[Any]] | None] = Queue(_READ_AHEAD * slots)
        free = threading.Semaphore(slots)

        def run(job: Job, written: "SimpleQueue[Any]") -> None:
            try:
                written.put(self._answer(job, written.put))
            except BaseException as error:
                written.put(error)
            finally:
                free.release()

        def start_all() -> None:
            try:
                for job in jobs:
                    free.acquire()
                    written: SimpleQueue[Any] = SimpleQueue()
                    in_background(partial(run, job, written))
                    started.put((job, written))
            finally:
                started.put(None)

        reading = in_background(start_all)
        while head := started.get():
            try:
                self._report(head[0], self._copy(head[1]))
            except KeyboardInterrupt:
                self.generator.close(wait=False)
                self._copy(head[1], patience=0.5)
                raise
        reading.result()
        self.console.sum_up(self._counters)

    def _copy(self, written: "SimpleQueue[Any]", patience: float | None = None) -> Any:
        """Write a job's output as it comes, and give its error."""
        with suppress(Empty):
            while isinstance(item := written.get(timeout=patience), str):
                self.console.write(item)
            return item

    def _report(self, job: Job, error: BaseException | None) -> None:
        if error and not isinstance(error, StreamersError):
            raise error
        if error:
            self.failed = True
            where = f"{'piece' if job.line is None else 'line'} {(job.index or 0) + 1}"
            self.console.error(f"{where}: {error}")

    def _answer(self, job: Job, write: Write) -> StreamersError | None:
        """Run one request. Its output gets an `end` whatever happens."""
        output = self._output(job, write)

        def start(counts: dict[str, int]) -> None:
            output.on_start({"model": self.model, **counts})
            if self.shows_prompt and isinstance(job.text, str):
                ids = self.generator.encode_prompt(**self.question.arguments(job.text))
                output.on_prompt(self.generator.tokenizer.decode(ids, False), ids)

        progress, error = _Progress(start), None
        reason: FinishReason = "interrupted"
        try:
            reason = self._generate(job, output, progress)
            error = self._shortfall(reason, progress)
            if error and reason != "context":  # which the `end` event says by itself
                output.on_error(str(error))
        except StreamersError as failure:
            reason, error = "error", failure
            output.on_error(str(failure) if job.index is not None else explain(failure))
        finally:
            line = {} if job.line is None else {"input": job.line}
            output.on_end({**progress.fields(reason), "answer": "".join(progress.texts), **line})
            self._counters.finished += 1
        return error

    def _generate(self, job: Job, output: Output, progress: _Progress) -> FinishReason:
        if isinstance(job.text, StreamersError):
            raise job.text
        if job.text is None:
            progress.on_cached_input_tokens(0)
            return "stop"
        streamer = TextStreamer(
            self.generator.tokenizer,
            skip_prompt=True,
            skip_special_tokens=not self.special,
            callback_function=len,
            token_callback_function=output.on_tokens,
            chunk=self.chunk,
            thinking=True,
        )
        listener = Output.compose(progress, self._counters, output)
        arguments = self.question.arguments(job.text) | self.settings
        return self.generator.generate(
            streamer=streamer, listener=listener, **arguments
        ).finish_reason

    def _shortfall(self, reason: FinishReason, progress: _Progress) -> StreamersError | None:
        if reason == "context":
            total = progress.input + progress.generated
            return StreamersError(
                f"the answer is cut short: it filled the context of {total} tokens.\n"
                "Raise -c, or limit the answer with -n."
            )
        if reason == "length" and "grammar" in self.settings and progress.generated:
            return StreamersError(
                f"the answer is cut short by -n {progress.generated}, before its schema or "
                "grammar was complete. Raise -n."
            )
        return None

    def _output(self, job: Job, write: Write) -> Output:
        if self.format == "jsonl":
            return Events(write, job.index, self.shows_thinking)
        if job.line is not None:
            return OneLine(write)
        screen = self.console.screen
        aside = Thinking(screen) if screen and self.shows_thinking else None
        return Output.compose(aside, Text(write, "\n" if job.index else ""))
