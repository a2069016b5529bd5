"""Shows a model's answers: as plain text, Markdown or shades of doubt, and in the panel."""

import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from streamers.clocks import short_clock
from streamers.events import End, Event, Progress, Prompt, Start, Text, Thinking, ToolCall
from streamers.events.jobs import Planned, Step, Write

from .panel import Bar, Fact, Status, View, model_title

if TYPE_CHECKING:
    from .screen import Screen

_UNSURE_PROBABILITY = 0.5
_DOUBTFUL_PROBABILITY = 0.2
_FEWEST_BATCHES_FOR_A_TREND = 4
_SLOW_READING_SECONDS = 30
_MIN_TIMED_SECONDS = 1e-3  # tokens that came closer together than this give no speed


WriteStyled = Callable[[str, str], None]
"""Takes text and the name of its style."""


@dataclass
class PlainText:
    """Writes each answer as it is, and ends its line. A blank line parts two answers."""

    write: Write
    _separator: str = ""
    _line_open: bool = False

    def __call__(self, event: Event) -> None:
        match event:
            case Start(index=index) if index:
                self._separator = "\n"
            case Text(text) | Prompt(text):
                self._add(self._separator + text)
            case ToolCall():
                line_end = "\n" if self._line_open else ""
                self._add(f"{line_end}{self._separator}{event.line()}\n")
            case End() if self._line_open:
                self._add("\n")

    def _add(self, text: str) -> None:
        if text:
            self._separator = ""
            self._line_open = not text.endswith("\n")
            self.write(text)


@dataclass
class MarkdownText:
    """Writes each answer as a Markdown document, and a prompt or a tool's call as it is."""

    write_markdown: Write
    write_plain: Write
    """It ends the document, even with no text."""

    def __call__(self, event: Event) -> None:
        match event:
            case Start(index=index) if index:
                self.write_plain("\n")
            case Text(text):
                self.write_markdown(text)
            case Prompt(text):
                self.write_plain(text.removesuffix("\n") + "\n")
            case ToolCall():
                self.write_plain(event.line() + "\n")
            case End():
                self.write_plain("")


@dataclass
class SourceList:
    """Lists an answer's sources under it. It must get each event after the answer's output does."""

    write: Write

    def __call__(self, event: Event) -> None:
        if isinstance(event, End) and event.sources:
            lines = [f"[{source.number}] {source.place}\n" for source in event.sources]
            self.write("\n" + "".join(lines))


@dataclass
class Reasoning:
    """Shows the model's reasoning dimmed, with a blank line before the answer."""

    screen: "Screen"
    _last: str = ""

    def __call__(self, event: Event) -> None:
        if isinstance(event, Thinking):
            self.screen.write(event.text, "dim")
            self._last = event.text
        elif isinstance(event, Text) and self._last:
            self.screen.write("\n" if self._last.endswith("\n") else "\n\n")
            self._last = ""


@dataclass
class Shading:
    """Colours the words of an answer that the model was unsure of.

    It must get each event before the output does that calls its `write`.
    """

    write_styled: WriteStyled
    _spelled: str = ""  # the text of the tokens that have not been written yet
    _probabilities: list[float] = field(default_factory=list)  # one for each of its characters

    def __call__(self, event: Event) -> None:
        if isinstance(event, Text | Thinking | End):
            for token in event.logprobs or ():
                self._spelled += token.text
                self._probabilities += [math.exp(token.logprob)] * len(token.text)
        if isinstance(event, Thinking):
            self._take(event.text)

    def write(self, text: str) -> None:
        for word in re.findall(r"\s+|\S+", text):
            probability = self._take(word)
            self.write_styled(word, "" if word.isspace() else _shade(probability))

    def _take(self, text: str) -> float:
        """Use up the tokens that spell `text`, and give the least probability among them."""
        least = 1.0
        for character in text:
            at = self._spelled.find(character)
            if at < 0:  # a token that is part of a character is spelled as U+FFFD
                at = self._spelled.find("\ufffd")
            if at >= 0:
                least = min(least, self._probabilities[at])
                self._spelled = self._spelled[at + 1 :]
                del self._probabilities[: at + 1]
        return least


def _shade(probability: float) -> str:
    if probability < _DOUBTFUL_PROBABILITY:
        return "doubtful"
    if probability < _UNSURE_PROBABILITY:
        return "unsure"
    return ""


class _ReadingClock:
    """Follows the progress of one prompt after another.

    A token attends to all those before it, so its cost rises in a line with its position. The
    average so far would promise half the real time.
    """

    def __init__(self) -> None:
        self._last = Progress(0, None)
        self._last_seconds = 0.0
        self._positions: list[float] = []  # the middle of each batch
        self._costs: list[float] = []  # its seconds for each token

    def add(self, progress: Progress, seconds: float) -> None:
        last = self._last
        is_same_prompt = (progress.index, progress.total) == (last.index, last.total)
        if not is_same_prompt or progress.done < last.done:
            self._positions, self._costs = [], []
        elif progress.done > last.done:
            self._positions.append((last.done + progress.done) / 2)
            self._costs.append((seconds - self._last_seconds) / (progress.done - last.done))
        else:
            return
        self._last, self._last_seconds = progress, seconds

    def seconds_left(self, now: float) -> float | None:
        """None until a batch has been read."""
        batches = list(zip(self._positions, self._costs, strict=False))  # another thread adds
        done, total = self._last.done, self._last.total or 0
        if not batches:
            return None
        needed = (total - done) * _cost_at((done + total) / 2, batches)
        return max(0, needed - (now - self._last_seconds))


def _cost_at(position: float, batches: list[tuple[float, float]]) -> float:
    """The line through the means of the earlier and the later batches. It never falls."""
    half = len(batches) // 2
    late_position, late_cost = _mean(batches[half:])
    if len(batches) < _FEWEST_BATCHES_FOR_A_TREND:
        return late_cost
    early_position, early_cost = _mean(batches[:half])
    slope = max(0, late_cost - early_cost) / (late_position - early_position)
    return late_cost + slope * (position - late_position)


def _mean(batches: list[tuple[float, float]]) -> tuple[float, float]:
    positions, costs = zip(*batches, strict=True)
    return sum(positions) / len(batches), sum(costs) / len(batches)


class SlowReading:
    """Gives its advice once, as soon as the pace shows that a prompt takes long to read."""

    def __init__(
        self, say: Callable[[str], None], advice: str, now: Callable[[], float] = time.monotonic
    ) -> None:
        self._say = say
        self._advice = advice
        self._now = now
        self._reading = _ReadingClock()
        self._started: float | None = None
        self._is_said = False

    def __call__(self, event: Event) -> None:
        if self._is_said or not isinstance(event, Progress) or event.done >= (event.total or 0):
            return
        if self._started is None:
            self._started = self._now()
        seconds = self._now() - self._started
        self._reading.add(event, seconds)
        left = self._reading.seconds_left(seconds)
        if left is not None and seconds + left > _SLOW_READING_SECONDS:
            self._is_said = True
            self._say(
                f"reading all this takes {short_clock(math.ceil(left))} more.\n{self._advice}"
            )


class AnswerPanel(View):
    """Shows the counts and speed of one answer, or of a job's many."""

    def __init__(self) -> None:
        super().__init__()
        self._plan: Planned | None = None
        self._answered = 0
        self._cut_off = 0
        self._first_token_at = 0.0
        self._latest_token_at = 0.0
        self._reading = _ReadingClock()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Step):
            event = event.end
        super().__call__(event)
        if isinstance(event, Progress):
            self._reading.add(event, self.seconds)
        if isinstance(event, End):
            self._answered += 1
            if event.finish_reason == "length" and event.answer:
                self._cut_off += 1
        if isinstance(event, Progress | End) and event.generated_tokens:
            self._latest_token_at = self.seconds
            self._first_token_at = self._first_token_at or self._latest_token_at
        elif isinstance(event, Start) and event.device:
            self.title = model_title(event)
        elif isinstance(event, Planned):
            self._plan = event
            self._answered = 0

    def status(self) -> Status:
        return Status(self.title, [self._count_facts(), self._pace_facts()], self._reading_bar())

    def _pace_facts(self) -> list[Fact]:
        facts = []
        plan = self._plan
        if plan and plan.count != 1:
            of_all = f" of {plan.count}" if plan.count else ""
            facts.append(Fact(f"{self._answered:,}{of_all}", "answered"))
        seconds = self._latest_token_at - self._first_token_at
        timed_tokens = self.totals.generated - 1  # the clock starts at the first
        if seconds > _MIN_TIMED_SECONDS and timed_tokens > 0:
            facts.append(Fact(f"{timed_tokens / seconds:.1f}", "tokens/s"))
        if self._first_text:
            facts.append(self._first_text)
        if self._cut_off:
            facts.append(Fact(f"{self._cut_off} cut off" if plan else "cut off", "by -n"))
        return facts

    def _reading_bar(self) -> Bar | None:
        """How much of the prompt has been read. A job of unknown length shows none."""
        done, total = self._progress.done, self._progress.total or 0
        if done >= total or (self._plan and not self._plan.count):
            return None
        after = f"{done:,} of {total:,}"
        seconds_left = self._reading.seconds_left(self.seconds)
        if seconds_left is not None:
            after += f" · {short_clock(math.ceil(seconds_left))} left"
        return Bar("reading", done / total, after)
