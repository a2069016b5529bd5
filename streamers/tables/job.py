"""Answers many records side by side, and gives their events in the order of the input."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from queue import SimpleQueue
from typing import Any, Final, Unpack

from ..chat.question import Question, explained
from ..errors import StreamersError
from ..events import End, Error, Event, Progress, Start
from ..events.jobs import failure
from ..interrupt import Interrupt, Interrupted
from ..protocols import BackendLost, BlockBackend, ChatBackend
from ..requests import GenerationOptions, GenerationRequest
from .form import Form, Records
from .source import Record

Numbered = Iterator[tuple[int, Record]]
"""Records, each with its place in the input. Those that are done already may be left out."""

_READ_AHEAD = 8  # prompts for each slot, so that one long answer does not idle the others
# Where a record's requests end in different ways, the first of these stands for all.
_WORST_FIRST: Final = ("interrupted", "error", "context", "length")


@dataclass(frozen=True)
class RecordAnswer:
    """What became of one record."""

    fields: Mapping[str, Any]
    """The record's own."""
    text: str
    """Empty if the record is blank, or has failed."""
    error: str | None
    end: End
    """Has the counts of tokens, and the probabilities of any `choices`."""


def answer_records(
    model: ChatBackend,
    records: Records[Any],
    parallel: int = 16,
    **options: Unpack[GenerationOptions],
) -> Iterator[RecordAnswer]:
    """Each record's answer, in order. One that fails has an `error`, and the others go on."""
    if records.prompt is None:
        raise ValueError("the records were opened without a prompt, so there is nothing to ask")
    if parallel < 1:
        raise ValueError(f"parallel must be 1 or more, not {parallel}")
    question = Question(records.fitted(GenerationRequest("", **options)), [], "", records.prompt)
    interrupt, form = Interrupt(), Form[Record]()
    job = RecordJob(model, question, parallel, interrupt)
    error = None
    try:
        for event in job.events(records, enumerate(records), form):
            if isinstance(event, Error):
                error = error or event.message
            elif isinstance(event, End):
                text = "" if error else event.answer or ""
                yield RecordAnswer(form.record.fields, text, error, event)
                error = None
    finally:
        interrupt.request()  # the caller may have left early


@dataclass(frozen=True)
class _RecordPrompt:
    """One of the prompts of the record at `index`."""

    text: str | StreamersError
    record: Record
    index: int
    is_first: bool
    is_last: bool


@dataclass(frozen=True)
class _InputOver:
    """No more prompts are to be started: there are none, or the run is stopped or has failed."""

    error: Exception | None = None


class RecordJob:
    """One thread reads the records. Each prompt is answered on a thread, or by a cluster.

    They all report to one queue, which the caller of `events` puts back in order.
    If the `limit_is_ours`, and not the user's, a record whose answer reaches it fails.
    """

    def __init__(
        self,
        backend: ChatBackend,
        question: Question,
        slots: int,
        interrupt: Interrupt,
        limit_is_ours: bool = False,
    ) -> None:
        self._backend = backend
        self._blocks = backend if isinstance(backend, BlockBackend) else None
        question = replace(question, settings=question.settings.steady())
        self._question = question.with_thinking_capped(question.settings.max_tokens)
        self._slots = 1 if question.settings.exclusive else slots
        self._interrupt = interrupt
        self._limit_is_ours = limit_is_ours
        self._may_read = threading.Semaphore(0)
        self._allowed = 0  # how many prompts the reader has been allowed so far
        self._is_over = False
        self._arrived: SimpleQueue[Event | _RecordPrompt | _InputOver] = SimpleQueue()
        self._under_way: dict[
            int | None, _RecordPrompt
        ] = {}  # by the index that its events come with

    def events(self, source: Records[Any], records: Numbered, form: Form[Any]) -> Iterator[Event]:
        """Each record's events, up to its one `End`. Meanwhile it is the form's `record`.

        The `records` are those of the `source` that are to be answered. If the backend is lost,
        those under way end as interrupted, and its error is raised.
        """
        threading.Thread(target=self._read, args=[records, form], daemon=True).start()
        try:
            yield from self._by_record(self._in_order(source), form)
        finally:
            self._is_over = True
            self._may_read.release()

    def _read(self, records: Numbered, form: Form[Any]) -> None:
        try:
            for index, record in records:
                record = form.checked(record)
                for number, text in enumerate(record.prompts, 1):
                    self._may_read.acquire()
                    if self._is_over:
                        return
                    is_last = number == len(record.prompts)
                    self._arrived.put(_RecordPrompt(text, record, index, number == 1, is_last))
        except Exception as error:
            self._arrived.put(_InputOver(error))
        else:
            self._arrived.put(_InputOver())

    def _in_order(self, source: Records[Any]) -> Iterator[Event]:
        """Start the prompts as they are read. The Nth one's events have the index N, from 0."""
        held: dict[int | None, deque[Event]] = defaultdict(deque)
        started = ended = written = 0
        reading = True
        error = None
        self._allow_more(ended, written)
        with self._interrupt.waking(lambda: self._arrived.put(_InputOver())):
            while reading or written < started:
                match item := self._arrived.get():
                    case _RecordPrompt() if reading:
                        self._under_way[started] = item
                        self._start(item, source, started)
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
                        del held[written], self._under_way[written]
                        written += 1
                if isinstance(item, End):
                    ended += 1
                    self._allow_more(ended, written)
        if error:
            raise error

    def _by_record(self, events: Iterator[Event], form: Form[Any]) -> Iterator[Event]:
        """Give each event its record's index, and make one request of a record's several."""
        ends: list[End] = []
        failed = False
        for event in events:
            prompt = self._under_way.get(event.index)
            if prompt and event.index != prompt.index:
                event = replace(event, index=prompt.index)
            if prompt is None or isinstance(event, Progress):
                yield event
                continue
            form.record = prompt.record
            failed = failed or isinstance(event, Error)
            if isinstance(event, End):
                ends.append(event)
            elif prompt.is_first or not isinstance(event, Start):
                yield event
            if isinstance(event, End) and prompt.is_last:
                end = replace(_joined(ends), input=prompt.record.source)
                is_answered = not failed and end.finish_reason != "interrupted"
                if is_answered and (problem := form.problem(end)):
                    yield Error(problem, index=end.index)
                yield end
                ends, failed = [], False

    def _allow_more(self, ended: int, written: int) -> None:
        """Let the reader fill every free slot, unless too many answers wait for an earlier one."""
        slots = self._blocks.capacity if self._blocks else self._slots
        allowed = min(ended + slots, written + _READ_AHEAD * slots)
        if allowed > self._allowed:
            self._may_read.release(allowed - self._allowed)
            self._allowed = allowed

    def _start(self, item: _RecordPrompt, source: Records[Any], index: int) -> None:
        prompt = item.text
        report = partial(self._report, index)
        if isinstance(prompt, StreamersError):
            report(failure(prompt, index, answer=""))
            return
        if not prompt:
            name = self._backend.info.name
            start = Start(name, input_tokens=0, cached_input_tokens=0, index=index)
            report([start, End.empty(answer="", index=index)])
            return
        files = self._question.text
        request = self._question.request_for(files + prompt).quoting(source.own_texts(item.record))
        request = replace(request, index=index, reusable=len(files) + len(source.lead))
        if self._blocks:
            answered = self._blocks.submit(request)
            answered.add_done_callback(lambda _: report(self._answer(request, answered.result)))
        else:
            ask = partial(self._backend.events, request, self._interrupt)
            threading.Thread(target=report, args=[self._answer(request, ask)], daemon=True).start()

    def _report(self, index: int, events: Iterable[Event]) -> None:
        """Queue a prompt's events. Whatever happens, the last of them is its `End`."""
        put = self._arrived.put
        try:
            for event in events:
                put(event)
        except Interrupted:
            put(End.empty("interrupted", answer="", index=index))
        except BackendLost as error:  # the record has not failed, and a later run can answer it
            put(_InputOver(error))
            put(End.empty("interrupted", answer="", index=index))
        except Exception as error:
            put(_InputOver(error))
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
