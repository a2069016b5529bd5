"""Many short requests side by side, with their events in the order of the input."""

import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from queue import SimpleQueue
from typing import Any

from streamers import Interrupt, Interrupted, StreamersError
from streamers.events import End, Event, Progress, Start

from ..events import Row, failure
from ..loading import Backend
from .answers import Question, answer

_READ_AHEAD = 8  # lines for each slot, so that one long answer does not idle the others


@dataclass(frozen=True)
class Line:
    text: str | StreamersError
    """What to ask. Empty for a blank line, or the error of one that could not be read."""
    shared: int
    """How many of its characters all lines start with."""
    input: str
    record: Any = None


def answer_lines(
    backend: Backend, question: Question, lines: Iterator[Line], slots: int, interrupt: Interrupt
) -> Iterator[Event]:
    slots = 1 if question.request.exclusive else slots
    question = question.with_room(question.request.max_tokens)
    free, unwritten = threading.Semaphore(slots), threading.Semaphore(_READ_AHEAD * slots)
    arrived: SimpleQueue[Event | Line | Exception | None] = SimpleQueue()

    def read() -> None:
        try:
            for line in lines:
                unwritten.acquire()
                free.acquire()
                arrived.put(line)
        except Exception as error:
            arrived.put(error)
        arrived.put(None)

    def run(line: Line, index: int) -> None:
        try:
            for event in _answer_line(backend, question, line, index, interrupt):
                arrived.put(replace(event, input=line.input) if isinstance(event, End) else event)
        except Interrupted:
            arrived.put(End((), "interrupted", 0, 0, 0, 0, None, 0.0, "", line.input, index=index))
        except Exception as error:  # so that the index still gets its end
            arrived.put(error)
            for event in failure(error, index, answer="", input=line.input):
                arrived.put(event)
        free.release()

    threading.Thread(target=read, daemon=True).start()
    held: dict[int | None, deque[Event]] = defaultdict(deque)
    started, written, reading, error = 0, 0, True, None
    with interrupt.waking(lambda: arrived.put(None)):
        while reading or written < started:
            match item := arrived.get():
                case Line() if reading:
                    threading.Thread(target=run, args=(item, started), daemon=True).start()
                    started += 1
                case Progress():
                    yield item
                case Event():
                    held[item.index].append(item)
                case None | Exception():
                    reading, error = False, error or item
            while held[written]:
                yield (event := held[written].popleft())
                if isinstance(event, End):
                    del held[written]
                    written += 1
                    unwritten.release()
    if error:
        raise error


def _answer_line(
    backend: Backend, question: Question, line: Line, index: int, interrupt: Interrupt
) -> Iterator[Event]:
    if line.record is not None:
        yield Row(line.record, index=index)
    if isinstance(line.text, StreamersError):
        yield from failure(line.text, index, answer="")
    elif not line.text:
        yield Start(backend.name, input_tokens=0, cached_input_tokens=0, index=index)
        yield End((), "stop", 0, 0, 0, 0, None, 0.0, "", index=index)
    else:
        yield from answer(
            backend, question.saying(line.text, index=index, reusable=line.shared), interrupt
        )
