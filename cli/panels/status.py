"""What the panel says. These listeners only count: another thread reads them and draws."""

import math
import time
from dataclasses import dataclass, field

from streamers import TranscriptionListener
from streamers.backends.relay import Tally

Fact = tuple[str, str]
"""A value and its label."""


@dataclass(frozen=True)
class Status:
    title: str
    facts: list[list[Fact]] = field(default_factory=list)
    bar: tuple[str, float | None, str] | None = None
    """Its label, how full it is (None if unknown), and the words after it."""

    def summary(self, width: float = math.inf) -> str:
        """The facts on one line, or on one for each row if that is too wide."""
        rows = [" · ".join(" ".join(fact).strip() for fact in row) for row in self.facts if row]
        return (" · " if len(" · ".join(rows)) <= width else "\n").join(rows)


def minutes(seconds: float) -> str:
    whole = int(seconds)
    return f"{whole // 3600}:" * (whole >= 3600) + f"{whole // 60 % 60:02}:{whole % 60:02}"


def megabytes(size: int) -> str:
    return (
        f"{size / 1e9:.1f} GB"
        if size >= 1e9
        else f"{size / 1e6:.0f} MB"
        if size >= 1e6
        else f"{size / 1e3:.0f} kB"
    )


class View(TranscriptionListener):
    def status(self) -> Status:
        raise NotImplementedError


class Work(View):
    """A download, a conversion or any other wait."""

    def __init__(self, label: str, total: int | None = None) -> None:
        self.label = label
        self.total = total
        self.done = 0
        self._started = time.monotonic()

    def status(self) -> Status:
        seconds = time.monotonic() - self._started
        if not (self.total and self.done):
            return Status(self.label, bar=("", None, minutes(seconds)))
        left = (self.total - self.done) * seconds / self.done
        words = f"{megabytes(self.done)} of {megabytes(self.total)} · {minutes(max(0, left))} left"
        return Status(self.label, bar=("", self.done / self.total, words))


class Counters(Tally, View):
    """The sums over every request of a run."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self.title = title
        self.finished = 0
        self.expected: int | None = 1
        """How many requests there will be, if that is known."""
        self._first_token: float | None = None
        self._last_token = 0.0

    def on_input_tokens(self, count: int) -> None:
        self.input += count

    def on_cached_input_tokens(self, count: int) -> None:
        self.cached += count

    def on_generated_tokens(self, count: int) -> None:
        self.generated += count
        self._last_token = self.seconds
        self._first_token = self._first_token or self._last_token

    def counts(self) -> list[Fact]:
        values = (self.input, self.cached, self.generated, self.thinking)
        labels = ("input", "cached", "generated", "thinking")
        return [(f"{value:,}", label) for value, label in zip(values, labels, strict=True)]

    def first_text(self) -> list[Fact]:
        first = self.first_text_seconds
        return [] if first is None else [(f"{first:.2f} s", "to first text")]

    def status(self) -> Status:
        speed = self.first_text()
        if self._first_token and self._last_token > self._first_token:
            rate = (self.generated - 1) / (self._last_token - self._first_token)
            speed.insert(0, (f"{rate:.1f}", "tokens/s"))
        if self.expected != 1:
            of = f" of {self.expected}" if self.expected else ""
            speed.insert(0, (f"{self.finished:,}{of}", "answered"))
        known, bar = self.cached + self.read, None
        if known < self.input and self.expected:
            bar = ("reading", known / self.input, f"{known:,} of {self.input:,}")
        return Status(self.title, [self.counts(), speed], bar)


class Listening(Counters):
    """One recording."""

    def __init__(self, title: str, live: bool) -> None:
        super().__init__(title)
        self.level = 0.0
        """The input's loudness, from 0 to 1."""
        self._live = live
        self._language: list[Fact] = []
        self._done = 0.0
        self._duration: float | None = None
        self._speed = 0.0

    def on_language(self, language: str, probability: float) -> None:
        self._language = [(language, "" if probability == 1 else f"({probability:.0%})")]

    def on_progress(self, seconds: float, duration: float | None) -> None:
        self._done, self._duration, self._speed = seconds, duration, seconds / self.seconds

    def status(self) -> Status:
        facts = [*self._language, (minutes(self._done), "heard")]
        bar: tuple[str, float | None, str] = ("", None, "")
        if self._live:
            bar = ("level", self.level, "")
        elif self._speed:
            facts += [(f"{self._speed:.1f}×", "real time"), *self.first_text()]
        if self._duration and not self._live:
            left = max(0, self._duration / self._speed - self.seconds) if self._speed else None
            rest = "" if left is None else f" · {minutes(left)} left"
            bar = ("", self._done / self._duration, f"of {minutes(self._duration)}{rest}")
            bar = (minutes(self._done), *bar[1:])
        return Status(self.title, [facts, self.counts()], bar)


class Decoding(Work):
    ids = 0

    def status(self) -> Status:
        seconds = max(1e-6, time.monotonic() - self._started)
        facts = [(f"{self.ids:,}", "ids"), (f"{self.ids / seconds:,.0f}", "ids/s")]
        return Status(self.label, [facts], super().status().bar)
