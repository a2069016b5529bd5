"""The panel of `--each-line` and `--records`, and the lines that stand in for it in a script."""

import time
from collections.abc import Callable
from dataclasses import replace

from streamers.clocks import short_clock
from streamers.events import End, Error, Event

from ..terminal.answers import AnswerPanel
from ..terminal.panel import Bar, Fact, Status

_FIRST_LINE_SECONDS = 2
_MAX_SECONDS_BETWEEN_LINES = 60


class BatchPanel(AnswerPanel):
    """Adds how many records are done and have failed and, if the total is known, the time left.

    It starts with the counts of an earlier run, which tell nothing of the pace.
    """

    def __init__(self, total: int | None, done: int = 0, failed: int = 0) -> None:
        super().__init__()
        self._total = total
        self._done = self._done_earlier = done
        self._failures = failed
        self._is_failing = False

    def __call__(self, event: Event) -> None:
        super().__call__(event)
        if isinstance(event, Error):
            self._is_failing = True
        elif isinstance(event, End) and event.finish_reason != "interrupted":
            self._done += 1
            if self._is_failing:
                self._failures += 1
            self._is_failing = False

    def status(self) -> Status:
        status = super().status()
        counts, *others = ([f for f in row if f.label != "answered"] for row in status.facts)
        return replace(status, facts=[counts, self._record_facts(), *others], bar=self._bar())

    def line(self) -> str:
        return Status("", [self._record_facts()]).summary()

    def _record_facts(self) -> list[Fact]:
        of_all = "" if self._total is None else f" of {self._total:,}"
        facts = [
            Fact(f"{self._done:,}{of_all}", "answered"),
            Fact(f"{self._failures:,}", "failed"),
        ]
        done_now = self._done - self._done_earlier
        if self._total and self._done < self._total and done_now:
            seconds = (self._total - self._done) * self.seconds / done_now
            facts.append(Fact(short_clock(seconds), "left"))
        return facts

    def _bar(self) -> Bar | None:
        if not self._total:
            return None
        share = min(1, self._done / self._total)
        return Bar(f"{int(share * 100)}%", share, short_clock(self.seconds))


class ProgressLines:
    """Says how far the job is: soon after its start, then less often, down to once a minute."""

    def __init__(self, panel: BatchPanel, say: Callable[[str], None]) -> None:
        self._panel = panel
        self._say = say
        self._pause = _FIRST_LINE_SECONDS
        self._due = time.monotonic() + self._pause

    def __call__(self, event: Event) -> None:
        if time.monotonic() >= self._due:
            self._say(self._panel.line())
            self._pause = min(2 * self._pause, _MAX_SECONDS_BETWEEN_LINES)
            self._due = time.monotonic() + self._pause
