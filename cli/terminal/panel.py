"""Says what a panel shows. A view keeps what events tell it, and another thread draws it."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from streamers.clocks import short_clock
from streamers.events import End, Event, Progress, Start, Text
from streamers.events.jobs import Loading


class Fact(NamedTuple):
    """A value and the words after it, such as `12.5` and `tokens/s`."""

    value: str
    label: str


class Bar(NamedTuple):
    """A progress bar between two texts. It pulses if `fraction` is None."""

    before: str = ""
    fraction: float | None = None
    after: str = ""


@dataclass(frozen=True)
class Status:
    """A panel's content at one moment: a title, rows of facts, and perhaps a bar."""

    title: str
    facts: list[list[Fact]] = field(default_factory=list)
    bar: Bar | None = None
    boxed: bool = True

    def summary(self, width: float = math.inf) -> str:
        """The facts on one line, or on one for each row if that is too wide."""
        rows = [" · ".join(" ".join(fact).strip() for fact in row) for row in self.facts if row]
        line = " · ".join(rows)
        return line if len(line) <= width else "\n".join(rows)


def megabytes(size: float) -> str:
    """A number of bytes in kB, MB or GB."""
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    if size >= 1e6:
        return f"{size / 1e6:.0f} MB"
    return f"{size / 1e3:.0f} kB"


class Counts(NamedTuple):
    """How many tokens of each kind there have been. The panel labels them with these names."""

    input: int = 0
    cached: int = 0
    generated: int = 0
    thinking: int = 0


def _counts_of(event: Progress | End) -> Counts:
    return Counts(
        event.input_tokens, event.cached_input_tokens, event.generated_tokens, event.thinking_tokens
    )


def _sum_of(counts: Iterable[Counts]) -> Counts:
    return Counts(*(sum(column) for column in zip(*counts, strict=True)))


class View:
    """The base of the panels. It counts tokens, and its clock starts at its first event."""

    sums_up = True
    """Whether its facts stay on the screen at the end."""

    def __init__(self, title: str = "") -> None:
        self.title = title
        self._started = 0.0
        self._progress = Progress(0, None)
        self._first_text: Fact | None = None
        self._ended = Counts()
        self._under_way: dict[int | None, Counts] = {}  # by the request's index

    def __call__(self, event: Event) -> None:
        self._started = self._started or time.monotonic()
        if isinstance(event, Progress):
            self._progress = event
            self._under_way[event.index] = _counts_of(event)
        elif isinstance(event, End):
            self._under_way.pop(event.index, None)
            self._ended = _sum_of([self._ended, _counts_of(event)])
        elif isinstance(event, Text) and not self._first_text:
            self._first_text = Fact(f"{self.seconds:.2f} s", "to first text")

    def status(self) -> Status:
        raise NotImplementedError

    @property
    def seconds(self) -> float:
        """The time since the first event. It is never 0, so that it can be divided by."""
        return max(1e-6, time.monotonic() - self._started)

    @property
    def totals(self) -> Counts:
        """The counts of the requests that have ended, and of the others so far."""
        return _sum_of([self._ended, *self._under_way.values()])

    def _count_facts(self) -> list[Fact]:
        return [Fact(f"{count:,}", kind) for kind, count in self.totals._asdict().items()]


class WorkPanel(View):
    """Shows a download, a conversion or any other wait."""

    def __call__(self, event: Event) -> None:
        if isinstance(event, Loading):
            event = Progress(event.done, event.total)
        super().__call__(event)

    def status(self) -> Status:
        return Status(self.title, bar=self._bar())

    def _bar(self) -> Bar:
        done, total = self._progress.done, self._progress.total
        if not (total and done):
            return Bar(after=short_clock(self.seconds))
        left = short_clock(max(0, total - done) * self.seconds / done)
        return Bar("", done / total, f"{megabytes(done)} of {megabytes(total)} · {left} left")


class WaitingPanel(View):
    """Shows one line, if the command before this one in a pipeline has any to show."""

    def __init__(self, line: Callable[[], str]) -> None:
        super().__init__()
        self._line = line

    def status(self) -> Status:
        return Status(self._line(), boxed=False)


def counted(count: int, noun: str) -> Fact:
    return Fact(f"{count:,}", noun if count == 1 else f"{noun}s")


def model_title(start: Start) -> str:
    name = start.model.rstrip("/").rpartition("/")[2]
    return f"{name} on {start.device}"
