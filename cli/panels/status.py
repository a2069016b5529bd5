"""What the panel says. A view only keeps what events tell it: another thread draws."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import add
from pathlib import Path

from streamers import TranscriptionRequest
from streamers.events import End, Event, Progress, Start, Text

from ..events import Loading, Planned, Step

Fact = tuple[str, str]
"""A value and its label."""
Counts = tuple[int, ...]
"""Input, cached, generated and thinking tokens."""


@dataclass(frozen=True)
class Status:
    title: str
    facts: list[list[Fact]] = field(default_factory=list)
    bar: tuple[str, float | None, str] | None = None
    """Its label, how full it is (None if unknown), and the words after it."""
    boxed: bool = True

    def summary(self, width: float = math.inf) -> str:
        """The facts on one line, or on one for each row if that is too wide."""
        rows = [" · ".join(" ".join(fact).strip() for fact in row) for row in self.facts if row]
        return (" · " if len(" · ".join(rows)) <= width else "\n").join(rows)


def minutes(seconds: float) -> str:
    whole = int(seconds)
    return f"{whole // 3600}:" * (whole >= 3600) + f"{whole // 60 % 60:02}:{whole % 60:02}"


def megabytes(size: float) -> str:
    if size >= 1e9:
        return f"{size / 1e9:.1f} GB"
    return f"{size / 1e6:.0f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"


def _counts(event: Progress | End) -> Counts:
    given = event.input_tokens, event.cached_input_tokens
    return (*given, event.generated_tokens, event.thinking_tokens)


class View:
    """Its clock starts at its first event. Counts are the `End`s', and the rest's progress."""

    sums_up = True
    """Whether its facts stay on the screen at the end."""

    def __init__(self, title: str = "") -> None:
        self.title = title
        self._started = 0.0
        self._latest = Progress(0, None)
        self._first_text: list[Fact] = []
        self._ended: Counts = (0, 0, 0, 0)
        self._open: dict[int | None, Counts] = {}

    def __call__(self, event: Event) -> None:
        self._started = self._started or time.monotonic()
        if isinstance(event, Progress):
            self._latest, self._open[event.index] = event, _counts(event)
        elif isinstance(event, End):
            self._open.pop(event.index, None)
            self._ended = tuple(map(add, self._ended, _counts(event)))
        elif isinstance(event, Text) and not self._first_text:
            self._first_text = [(f"{self.seconds:.2f} s", "to first text")]

    def status(self) -> Status:
        raise NotImplementedError

    @property
    def seconds(self) -> float:
        return max(1e-6, time.monotonic() - self._started)

    @property
    def totals(self) -> list[int]:
        return [sum(each) for each in zip(self._ended, *list(self._open.values()), strict=True)]

    def _count_facts(self) -> list[Fact]:
        labels = ("input", "cached", "generated", "thinking")
        return [(f"{value:,}", label) for value, label in zip(self.totals, labels, strict=True)]


class Work(View):
    """A download, a conversion or any other wait."""

    def __call__(self, event: Event) -> None:
        super().__call__(Progress(event.done, event.total) if isinstance(event, Loading) else event)

    def status(self) -> Status:
        done, total = self._latest.done, self._latest.total
        if not (total and done):
            return Status(self.title, bar=("", None, minutes(self.seconds)))
        left = minutes(max(0, total - done) * self.seconds / done)
        words = f"{megabytes(done)} of {megabytes(total)} · {left} left"
        return Status(self.title, bar=("", done / total, words))


class Waiting(View):
    """One line, if the command before this one has any to show."""

    def __init__(self, line: Callable[[], str]) -> None:
        super().__init__()
        self._line = line

    def status(self) -> Status:
        return Status(self._line(), boxed=False)


class Decoding(Work):
    sums_up = False

    def status(self) -> Status:
        ids = self.totals[0]
        facts = [(f"{ids:,}", "ids"), (f"{ids / self.seconds:,.0f}", "ids/s")]
        return Status(self.title, [facts], super().status().bar)


class Answering(View):
    _planned: Planned | None = None
    _finished = _cut = 0
    _token_times: tuple[float, ...] = ()  # of the first and the latest

    def __call__(self, event: Event) -> None:
        event = event.end if isinstance(event, Step) else event
        super().__call__(event)
        self._finished += isinstance(event, End)
        self._cut += (
            isinstance(event, End) and event.finish_reason == "length" and bool(event.answer)
        )
        if isinstance(event, Progress | End) and event.generated_tokens:
            self._token_times = (*(self._token_times[:1] or [self.seconds]), self.seconds)
        elif isinstance(event, Start) and event.device:
            self.title = _model_title(event)
        elif isinstance(event, Planned):
            self._planned, self._finished = event, 0

    def status(self) -> Status:
        speed, times, plan = list(self._first_text), self._token_times, self._planned
        if times and times[1] > times[0] + 1e-3 and self.totals[2] > 1:
            speed.insert(0, (f"{(self.totals[2] - 1) / (times[1] - times[0]):.1f}", "tokens/s"))
        if plan and plan.count != 1:
            of = f" of {plan.count}" if plan.count else ""
            speed.insert(0, (f"{self._finished:,}{of}", "answered"))
        if self._cut:
            speed.append((f"{self._cut} cut off" if plan else "cut off", "by -n"))
        done, total, bar = self._latest.done, self._latest.total or 0, None
        if done < total and (not plan or plan.count):
            bar = ("reading", done / total, f"{done:,} of {total:,}")
        return Status(self.title, [self._count_facts(), speed], bar)


class Listening(View):
    """One of `count` recordings."""

    def __init__(self, request: TranscriptionRequest, count: int) -> None:
        number = "" if request.index is None else f" ({request.index + 1} of {count})"
        super().__init__(Path(request.label).name + number)
        self._name, self._live, self._origin = self.title, request.live, request.start
        self._language: list[Fact] = []
        self._level = self._speed = 0.0

    def __call__(self, event: Event) -> None:
        super().__call__(event)
        if isinstance(event, Progress) and event.level is not None:
            self._level = max(event.level, self._level * 0.9)
        elif isinstance(event, Progress):
            self._speed = (event.done - self._origin) / self.seconds
        elif isinstance(event, Start):
            self.title += f" · {_model_title(event)}" * bool(event.device)
            if event.language and (sure := event.language_probability):
                self._language = [(event.language, "" if sure == 1 else f"({sure:.0%})")]

    def line(self) -> str:
        done, total = self._latest.done, self._latest.total
        verb, of = (
            "listening to" if self._live else "transcribing",
            f" of {minutes(total)}" if total else "",
        )
        return f"{verb} {self._name}: {minutes(done)}{of}"

    def status(self) -> Status:
        done, total = self._latest.done, self._latest.total
        facts = [*self._language, (minutes(done), "heard")]
        bar: tuple[str, float | None, str] = (
            ("level", self._level, "") if self._live else ("", None, "")
        )
        if self._speed and not self._live:
            facts += [(f"{self._speed:.1f}×", "real time"), *self._first_text]
        if total and not self._live:
            needed = (total - self._origin) / self._speed if self._speed else None
            left = needed and f" · {minutes(max(0, needed - self.seconds))} left"
            bar = (minutes(done), done / total, f"of {minutes(total)}{left or ''}")
        return Status(self.title, [facts, self._count_facts()], bar)


def _model_title(start: Start) -> str:
    return f"{start.model.rstrip('/').rpartition('/')[2]} on {start.device}"
