"""Where a run's data, notes and panel go, by the flags and by what stdout and stderr are."""

import logging
import os
from typing import Self

from streamers.backends.models.progress import ModelProgress

from ..outputs.streams import STDERR, STDOUT, inert, write_stderr, write_stdout
from .screen import Screen, panel_fits, stdout_is_the_screen
from .status import View, Work, megabytes
from .styles import is_dumb


class Console(ModelProgress):
    """`smaller` is the advice that goes with a first download."""

    def __init__(
        self,
        panel: bool | None = None,
        stats: bool = False,
        quiet: bool = False,
        verbose: bool = False,
        smaller: str = "",
        to_stdout: bool = True,
    ) -> None:
        forced = panel and os.isatty(STDERR) and not is_dumb()
        drawn = forced or (panel is None and not quiet and panel_fits())
        self.screen = Screen(to_stdout and stdout_is_the_screen()) if drawn else None
        self.on_terminal = os.isatty(STDOUT)
        self._stats = stats
        self._quiet = quiet
        self._smaller = smaller
        self._verbose = verbose

    def __enter__(self) -> Self:
        self._take_logs()
        return self

    def __exit__(self, *exception: object) -> None:
        self.drop_panel()

    def drop_panel(self) -> None:
        screen, self.screen = self.screen, None
        if screen:
            screen.close()

    def write(self, text: str) -> None:
        """Data, for stdout."""
        if self.screen:
            self.screen.write(text)
        if not (self.screen and self.screen.keeps_text):
            write_stdout(inert(text) if self.on_terminal else text)

    def write_painted(self, text: str) -> None:
        """Data for a terminal, already made inert and styled. It takes the panel's place."""
        self.drop_panel()
        write_stdout(text)

    def show(self, view: View | None) -> None:
        if self.screen:
            self.screen.view = view

    def say(self, message: str) -> None:
        if self.screen:
            self.screen.note(message)
        else:
            write_stderr(message + "\n")

    def note(self, message: str) -> None:
        if not self._quiet:
            self.say(f"streamgen: {message}")

    def warn(self, message: str) -> None:
        self.note(f"warning: {message}")

    def error(self, message: str) -> None:
        """A failure that the run goes on after."""
        self.say(f"streamgen: error: {message}")

    def sum_up(self, view: View) -> None:
        """A last line of figures, under a panel or for `--stats`."""
        if self.screen:
            self.screen.note(view.status().summary(os.get_terminal_size(STDERR).columns), "dim")
        elif self._stats:
            write_stderr(view.status().summary() + "\n")

    def on_download(self, name: str, size: int) -> None:
        how_large = f" ({megabytes(size)})" if size else ""
        self.note(f"downloading {name}{how_large}, this once. {self._smaller}".rstrip())

    def on_step(self, label: str, done: int = 0, total: int | None = None) -> None:
        if self.screen:
            view = self.screen.view
            if not (isinstance(view, Work) and view.label == label):
                view = self.screen.view = Work(label)
            view.done, view.total = done, total

    def _take_logs(self) -> None:
        """Show the library's warnings, and under -v what the engines and the hub client log."""
        console = self

        class Handler(logging.Handler):
            def emit(self, record: logging.LogRecord) -> None:
                if console._verbose:
                    console.say(record.getMessage())
                elif record.name.startswith("streamers"):
                    console.warn(record.getMessage())

        logging.getLogger().addHandler(Handler())
        logging.getLogger("streamers").setLevel(logging.DEBUG if self._verbose else logging.WARNING)
        logging.captureWarnings(True)
        if not self._verbose:
            os.environ.setdefault("HF_HUB_VERBOSITY", "critical")
