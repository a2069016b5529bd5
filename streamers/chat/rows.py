"""Answers many short requests side by side, and gives their events in the order of the input."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from queue import SimpleQueue
from typing import Final, Protocol

from .. import GenerationRequest, Interrupt, Interrupted, StreamersError
from ..events import End, Error, Event, Progress, Start
from ..events.jobs import failure
from ..protocols import BackendLost, BlockBackend, ChatBackend
from ..tables.source import Record
from .question import Question, explained

DEFAULT_MAX_TOKENS = 256
"""Without -n, a longer answer fails, so that one that rambles does not hold up the job."""
_READ_AHEAD = 8  # lines for each slot, so that one long answer does not idle the others

# Where a record's requests end in different ways, the first of these stands for all.
_WORST_FIRST: Final = ("interrupted", "error", "context", "length")


@dataclass(frozen=True)
class Line:
    """One line or record of the input."""

    message: str | StreamersError
    """What to ask. Empty for a blank line, or the error of one that could not be read."""
    shared: int
    """How many of the message's characters all lines start with."""
    input: str


@dataclass(frozen=True)
class _InputOver:
    """No more lines are to be started: there are none, or the run is interrupted or has failed."""

    error: Exception | None = None


class LineJob:
    """One thread reads the lines. Each is answered on a thread of its own, or by a cluster.

    They all report to one queue, which the caller of `events` puts back in order.
    If the `limit_is_ours`, and not the user's, a line whose answer reaches it fails.
    """

    def __init__(
        self,
        backend: ChatBackend,
        question: Question,
        slots: int,
        interrupt: Interrupt,
        limit_is_ours: bool,
    ) -> None:
        self._backend = backend
        self._blocks = backend if isinstance(backend, BlockBackend) else None
        self._question = question.with_thinking_capped(question.settings.max_tokens)
        self._slots = 1 if question.settings.exclusive else slots
        self._interrupt = interrupt
        self._limit_is_ours = limit_is_ours
        self._may_read = threading.Semaphore(0)
        self._allowed = 0  # how many lines the reader has been allowed so far
        self._arrived: SimpleQueue[Event | Line | _InputOver] = SimpleQueue()

    def events(self, lines: Iterator[Line]) -> Iterator[Event]:
        """The Nth line's events have the index N, from 0.

        If the backend is lost, the lines under way end as interrupted, and its error is raised.
        """
        threading.Thread(target=self._read, args=[lines], daemon=True).start()
        held: dict[int | None, deque[Event]] = defaultdict(deque)
        started = ended = written = 0
        reading = True
        error = None
        self._allow_more(ended, written)
        with self._interrupt.waking(lambda: self._arrived.put(_InputOver())):
            while reading or written < started:
                match item := self._arrived.get():
                    case Line() if reading:
                        self._start(item, started)
                        started += 1
                    case Progress():  # only the panel reads it, so it need not wait its turn
                        yield item
                    case Event():
                        held[item.index].append(item)
                    case _InputOver():
                        reading = False
                        error = error or item.error
                while held[written]:
                    event = held[written].popleft()
                    yield event
                    if isinstance(event, End):
                        del held[written]
                        written += 1
                if isinstance(item, End):
                    ended += 1
                    self._allow_more(ended, written)
        if error:
            raise error

    def _allow_more(self, ended: int, written: int) -> None:
        """Let the reader fill every free slot, unless too many answers wait for an earlier one."""
        slots = self._blocks.capacity if self._blocks else self._slots
        allowed = min(ended + slots, written + _READ_AHEAD * slots)
        if allowed > self._allowed:
            self._may_read.release(allowed - self._allowed)
            self._allowed = allowed

    def _read(self, lines: Iterator[Line]) -> None:
        try:
            for line in lines:
                self._may_read.acquire()
                self._arrived.put(line)
        except Exception as error:
            self._arrived.put(_InputOver(error))
        else:
            self._arrived.put(_InputOver())

    def _start(self, line: Line, index: int) -> None:
        report = partial(self._report, line, index)
        if isinstance(line.message, StreamersError):
            report(failure(line.message, index, answer=""))
            return
        if not line.message:
            name = self._backend.info.name
            start = Start(name, input_tokens=0, cached_input_tokens=0, index=index)
            report([start, End.empty(answer="", index=index)])
            return
        request = self._question.request_for(line.message)
        request = replace(request, index=index, reusable=line.shared)
        if self._blocks:
            answered = self._blocks.submit(request)
            answered.add_done_callback(lambda _: report(self._answer(request, answered.result)))
        else:
            ask = partial(self._backend.events, request, self._interrupt)
            threading.Thread(target=report, args=[self._answer(request, ask)], daemon=True).start()

    def _report(self, line: Line, index: int, events: Iterable[Event]) -> None:
        """Queue the line's events. Whatever happens, the last of them is its `End`."""

        def put(event: Event) -> None:
            self._arrived.put(replace(event, input=line.input) if isinstance(event, End) else event)

        try:
            for event in events:
                put(event)
        except Interrupted:
            put(End.empty("interrupted", answer="", index=index))
        except BackendLost as error:  # the line has not failed, and a later run can answer it
            self._arrived.put(_InputOver(error))
            put(End.empty("interrupted", answer="", index=index))
        except Exception as error:
            self._arrived.put(_InputOver(error))
            for event in failure(error, index, answer=""):
                put(event)

    def _answer(
        self, request: GenerationRequest, get_events: Callable[[], Iterable[Event]]
    ) -> Iterator[Event]:
        has_failed = False
        for event in explained(get_events(), request, self._backend.info):
            has_failed = has_failed or isinstance(event, Error)
            is_cut = isinstance(event, End) and event.finish_reason == "length"
            if is_cut and self._limit_is_ours and not has_failed:
                yield Error(
                    f"the answer had not ended after {request.max_tokens} tokens. "
                    "Raise -n, or lift the limit with -n -1.",
                    "length",
                    index=request.index,
                )
            yield event


class RecordListener(Protocol):
    """Whatever puts records and their answers together."""

    def on_record(self, record: Record) -> None:
        """The events up to the next `End` are about this record."""

    def problem(self, end: End) -> str:
        """What is wrong with its answer, if anything is. The record then fails."""


@dataclass(frozen=True)
class _Request:
    """One of the requests for the record at `index`."""

    index: int
    record: Record
    is_first: bool
    is_last: bool


class RecordJob:
    """Some records may be left out, as being done already, and one may take several requests.

    Each prompt comes after `files`, and starts with `shared` characters that all have.
    """

    def __init__(
        self,
        answer_lines: Callable[[Iterator[Line]], Iterable[Event]],
        files: str,
        shared: int,
        listener: RecordListener,
    ) -> None:
        self._answer_lines = answer_lines
        self._files = files
        self._shared = len(files) + shared
        self._listener = listener
        self._under_way: dict[int | None, _Request] = {}  # by the index that its events come with

    def events(self, records: Iterator[tuple[int, Record]]) -> Iterator[Event]:
        """Each record's events, of which the last is its one `End`."""
        started = None
        ends: list[End] = []
        failed = False
        for event in self._answer_lines(self._lines(records)):
            position = event.index
            request = self._under_way.get(position)
            if request is None:  # it is about the whole job
                yield event
                continue
            if position != request.index:
                event = replace(event, index=request.index)
            if started != request.index and not isinstance(event, Progress):
                started, ends, failed = request.index, [], False
                self._listener.on_record(request.record)

            if isinstance(event, End):
                del self._under_way[position]
                ends.append(event)
                if request.is_last:
                    yield from self._ending(_joined(ends), failed)
            elif request.is_first or not isinstance(event, Start):
                failed = failed or isinstance(event, Error)
                yield event

    def _lines(self, records: Iterator[tuple[int, Record]]) -> Iterator[Line]:
        position = 0
        for index, record in records:
            for number, prompt in enumerate(record.prompts, 1):
                is_last = number == len(record.prompts)
                self._under_way[position] = _Request(index, record, number == 1, is_last)
                position += 1
                if prompt and not isinstance(prompt, StreamersError):
                    prompt = self._files + prompt
                yield Line(prompt, self._shared, record.source)

    def _ending(self, end: End, failed: bool) -> Iterator[Event]:
        is_answered = not failed and end.finish_reason != "interrupted"
        if is_answered and (problem := self._listener.problem(end)):
            yield Error(problem, index=end.index)
        yield end


def _joined(ends: list[End]) -> End:
    """One end for all of a record's requests. Each has one line of its answer."""
    if len(ends) == 1:
        return ends[0]
    reasons = [end.finish_reason for end in ends]
    return replace(
        ends[-1],
        finish_reason=next((each for each in _WORST_FIRST if each in reasons), reasons[-1]),
        input_tokens=sum(end.input_tokens for end in ends),
        cached_input_tokens=sum(end.cached_input_tokens for end in ends),
        generated_tokens=sum(end.generated_tokens for end in ends),
        thinking_tokens=sum(end.thinking_tokens for end in ends),
        answer="\n".join(" ".join((end.answer or "").splitlines()) for end in ends),
    )
