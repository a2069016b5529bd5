"""Sends a run's data, notes and panel to where the flags and the terminal say that they go."""

import logging
import os
import stat
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Self

from streamers.backends.models import ModelProgress
from streamers.events import End, Error, Event, Notice
from streamers.events.jobs import Loading, Output, Planned, Step

from ..errors import REMEDIES, Failed
from ..signals import interrupt
from .panel import View, WorkPanel, megabytes
from .streams import (
    MARKDOWN,
    STDERR,
    STDOUT,
    in_foreground,
    inert,
    is_dumb,
    paint,
    stdout_is_the_screen,
    write_stderr,
    write_stdout,
)

if TYPE_CHECKING:
    from .screen import Screen


class Console(ModelProgress):
    """A command's stdout and stderr, with the live panel if there is one.

    `smaller` lists ever smaller models, for the advice that goes with a first download.
    """

    def __init__(
        self,
        panel: bool | None = None,
        stats: bool = False,
        quiet: bool = False,
        verbose: bool = False,
        smaller: tuple[str, ...] = (),
        to_stdout: bool = True,
    ) -> None:
        self.screen: Screen | None = None
        if _draws_panel(panel, quiet):
            self.screen = _open_screen(to_stdout and stdout_is_the_screen(), STDERR)
        self._bare_screen: Screen | None = None  # for Markdown, where no panel shows stdout
        self.on_terminal = os.isatty(STDOUT)
        self._stats = stats
        self.quiet = quiet
        self.remedies = dict(REMEDIES)
        """What is added to an error, by its code. A command may put in advice of its own."""
        self._smaller = smaller
        self._verbose = verbose
        self._failed = self._line_open = False
        self._logs = logging.Handler()
        self._logs.emit = self._log  # type: ignore[method-assign]

    def __enter__(self) -> Self:
        self._take_logs()
        return self

    def __exit__(self, kind: type | None, *exception: object) -> None:
        if self._line_open and self.on_terminal:
            self.write("\n")
        self._close_bare_screen()
        self.drop_panel()
        logging.getLogger().removeHandler(self._logs)
        if self._failed and kind is None:
            raise Failed

    def play(self, events: Iterable[Event], view: View, outputs: Sequence[Output]) -> None:
        """Give a job's events to its outputs and its panel, and tell its warnings and errors."""
        readers = list(outputs)
        if self.screen or self._stats:
            readers.append(view)
        unit = ""  # what each request is called, if the job has several
        errors: list[str] = []
        whole_job_failed = False
        for event in events:
            for read in readers:
                read(event)
            self.show(view)
            match event:
                case Planned():
                    unit = event.unit
                case Notice():
                    self.warn(_place(unit, event) + event.message)
                case Step() if not self.screen and (self._stats or os.isatty(STDERR)):
                    self.note(event.note)
                case Error() if unit:
                    errors.append(_place(unit, event) + event.message)
                case Error():
                    errors.append(event.message + self.remedies.get(event.code or "", ""))
                case End() if errors:  # only now is its line of output finished
                    self.error("\n".join(errors))
                    errors = []
                    whole_job_failed = not unit
        interrupt.check()
        if not whole_job_failed:
            self._sum_up(view)

    def show(self, view: View) -> None:
        if self.screen:
            self.screen.view = view

    def drop_panel(self) -> None:
        screen, self.screen = self.screen, None
        if screen:
            screen.close()

    def write(self, text: str, style: str = "") -> None:
        """Data, for stdout. Only a terminal gets the style."""
        self._close_bare_screen()
        if text:
            self._line_open = not text.endswith("\n")
        if self.screen:
            self.screen.write(text, style)
        if not (self.screen and self.screen.keeps_text):
            write_stdout(paint(inert(text), style) if self.on_terminal else text)

    @property
    def can_show_markdown(self) -> bool:
        return self.on_terminal and in_foreground(STDOUT) and not is_dumb()

    def write_markdown(self, text: str) -> None:
        """Data for a terminal that `can_show_markdown`. The next `write` ends the document."""
        if self.screen and self.screen.keeps_text:
            self.screen.write(text, MARKDOWN)
            return
        self._bare_screen = self._bare_screen or _open_screen(True, STDOUT)
        self._bare_screen.write(text, MARKDOWN)

    def write_painted(self, text: str) -> None:
        """Data for a terminal, already made inert and styled. It takes the panel's place."""
        self.drop_panel()
        write_stdout(text)

    def say(self, message: str) -> None:
        """A line for stderr, whatever the flags."""
        if self.screen:
            self.screen.note(message)
        elif self._bare_screen and stdout_is_the_screen():
            self._bare_screen.note(message)
        else:
            write_stderr(message + "\n")

    def note(self, message: str) -> None:
        """A line for stderr, which -q leaves out."""
        if not self.quiet:
            self.say(f"streamgen: {message}")

    def tell(self, line: str) -> None:
        """A line for stderr that is wanted only beside a panel or under --stats."""
        if self.screen or self._stats:
            self.say(line)

    def warn(self, message: str) -> None:
        self.note(f"warning: {message}")

    def error(self, message: str) -> None:
        """A failure that the run goes on after, to exit with 1."""
        self._failed = True
        self.say(f"streamgen: error: {message}")

    def on_download(self, name: str, size: int) -> None:
        message = f"downloading {name}"
        if size:
            message += f" ({megabytes(size)})"
        message += ", this once."
        if smaller := self._next_smaller(name):
            message += f" For a smaller model: -m {smaller}"
        self.note(message)

    def on_step(self, label: str, done: int = 0, total: int | None = None) -> None:
        if self.screen:
            view = self.screen.view
            if not (isinstance(view, WorkPanel) and view.title == label):
                view = WorkPanel(label)
            view(Loading(label, done, total))
            self.screen.view = view

    def _close_bare_screen(self) -> None:
        screen, self._bare_screen = self._bare_screen, None
        if screen:
            screen.close()

    def _next_smaller(self, name: str) -> str | None:
        remaining = self._smaller
        for at, model in enumerate(self._smaller):
            if model in name:
                remaining = self._smaller[at + 1 :]
        return remaining[0] if remaining else None

    def _sum_up(self, view: View) -> None:
        if self.screen and (view.sums_up or self._stats):
            self.screen.note(view.status().summary(os.get_terminal_size(STDERR).columns), "dim")
        elif self._stats:
            write_stderr(view.status().summary() + "\n")

    def _take_logs(self) -> None:
        logging.getLogger().addHandler(self._logs)
        logging.getLogger("streamers").setLevel(logging.DEBUG if self._verbose else logging.WARNING)
        logging.captureWarnings(True)
        if not self._verbose:
            os.environ.setdefault("HF_HUB_VERBOSITY", "critical")

    def _log(self, record: logging.LogRecord) -> None:
        """Show the library's warnings, and under -v what the engines and the hub client log."""
        if self._verbose and not (self.quiet and record.levelno == logging.WARNING):
            self.say(self._logs.format(record))
        elif record.name.startswith("streamers"):
            self.warn(record.getMessage())


def _draws_panel(chosen: bool | None, quiet: bool) -> bool:
    """Unasked, only a command in the foreground draws one, and only the last of a pipeline."""
    if not os.isatty(STDERR) or is_dumb():
        return False
    if chosen is not None:
        return chosen
    if quiet or not in_foreground():
        return False
    return stdout_is_the_screen() or stat.S_ISREG(os.fstat(STDOUT).st_mode)


def _open_screen(keeps_text: bool, terminal: int) -> "Screen":
    from .screen import Screen  # with Rich, which a run in a pipe never loads

    return Screen(keeps_text, terminal)


def _place(unit: str, event: Event) -> str:
    """Such as `line 3: `, for an event of one of a job's several requests."""
    return f"{unit} {event.index + 1}: " if unit and event.index is not None else ""
