"""Keeps the live region at the bottom of a terminal: text that may still change, then the panel.

A finished row is written once and never touched again. Between frames the cursor rests at the
region's top, so erasing the region needs no count of its rows, which a resize would falsify.
"""

import os
import signal
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING

from streamers.text_files import write_all

from ..signals import last_words
from .panel import View
from .rows import Row, Rows, painted
from .streams import MARKDOWN, STDERR, in_foreground, inert, paint

if TYPE_CHECKING:
    from .markdown import Document

_FRAME_SECONDS = 0.08
_PANEL_SECONDS = 0.25  # between renderings of the panel, which cost more than the text's
_PREVIEW_ROWS = 4
_PREVIEW_CHARACTERS = 2000  # more than those rows can show
_ROWS_ABOVE_PANEL = 3  # left for the text, if the window is tall enough
_MAX_WAITING_CHARACTERS = 1 << 16
# Erasing from the very first cell would make tmux keep the region in its history.
_ERASE = "\r\x1b[K\x1b[C\x1b[J\r"
_HIDE_CURSOR = "\x1b[?25l"
_SHOW_CURSOR = "\x1b[?25h"
_CLIP_LINES = "\x1b[?7l"
_WRAP_LINES = "\x1b[?7h"


class Flow:
    """Text in the style `MARKDOWN` makes up a document, which text in any other style ends."""

    def __init__(self) -> None:
        self._plain = Rows()
        self._document: Document | None = None

    def feed(self, text: str, style: str, width: int) -> list[str]:
        """The rows that `text` finishes."""
        if style == MARKDOWN:
            from .markdown import Document

            done = self._end_plain_row(width)
            self._document = self._document or Document()
            done += self._document.feed(text, width)
        else:
            done = self._end_document(width) + self._plain.feed(inert(text), style, width)
        return _painted(done)

    def rewrap(self, width: int) -> list[str]:
        """The rows that no longer fit in the unfinished one, if the window has shrunk."""
        return _painted(self._plain.feed("", "", width))

    def finish(self, width: int) -> list[str]:
        return _painted(self._end_document(width) + self._end_plain_row(width))

    def preview(self, provisional: str, width: int) -> list[str]:
        """The rows that may still change. Plain text has the `provisional` words after it."""
        if self._document:
            return _painted(self._document.preview(width))
        rows = self._plain.preview(inert(provisional), "dim", width)
        return _painted([row for row in rows if row])

    @property
    def is_in_document(self) -> bool:
        return self._document is not None

    def _end_plain_row(self, width: int) -> list[Row]:
        return self._plain.feed("\n", "", width) if self._plain.current else []

    def _end_document(self, width: int) -> list[Row]:
        document, self._document = self._document, None
        return document.finish(width) if document else []


def _painted(rows: list[Row]) -> list[str]:
    return [painted(row) for row in rows]


class Screen:
    """Shows streamed text above a panel, and redraws them on a thread of its own.

    With `keeps_text`, finished rows go to the scrollback. Otherwise the text is going to a file,
    and only its last few rows show, until the end. Without a `view` there is no panel.
    """

    def __init__(self, keeps_text: bool, terminal: int = STDERR) -> None:
        self.keeps_text = keeps_text
        self._terminal = terminal
        self.view: View | None = None
        self.partial = ""
        """Words that may still change, shown after the text."""
        self._waiting: deque[tuple[str, str]] = deque()  # text and its style, for the next frame
        self._waiting_characters = 0
        self._notes: deque[str] = deque()
        self._flow: Flow | None = None
        self._preview: deque[str] = deque(maxlen=_PREVIEW_ROWS - 1)
        self._panel: list[str] = []
        self._panel_key: object = None  # what `_panel` was drawn from
        self._region: list[str] = []  # what is on the screen now
        self._lock = threading.RLock()
        self._closed = threading.Event()
        self._has_text = threading.Event()
        last_words.append(self._abandon)
        threading.Thread(target=self._animate, daemon=True).start()
        if sys.platform != "win32":
            signal.signal(signal.SIGTSTP, self._suspend)

    def write(self, text: str, style: str = "") -> None:
        if not self.keeps_text:
            text = text[-_PREVIEW_CHARACTERS:]
        self._waiting.append((text, style))
        self._waiting_characters += len(text)
        self._has_text.set()
        if self._waiting_characters > _MAX_WAITING_CHARACTERS:
            self._frame()

    def note(self, text: str, style: str = "") -> None:
        """Add lines to the scrollback, above the unfinished row."""
        self._notes.append(paint(inert(text), style))

    def close(self) -> None:
        self._closed.set()
        self._frame(last=True)
        last_words.remove(self._abandon)

    def _abandon(self) -> None:
        """Restore the terminal for a process that is about to die. It takes no lock."""
        self._closed.set()
        with suppress(OSError):
            write_all(self._terminal, _ERASE + _WRAP_LINES + _SHOW_CURSOR)

    def _animate(self) -> None:
        while not (self._has_text.wait(_FRAME_SECONDS) or self._closed.is_set()):
            self._frame()
        while not self._closed.is_set():  # the first word has waited for no frame
            self._frame()
            self._closed.wait(_FRAME_SECONDS)

    def _frame(self, last: bool = False) -> None:
        with self._lock, suppress(OSError):  # the terminal may have gone
            size = os.get_terminal_size(self._terminal)
            width, height = size.columns or 80, size.lines or 24
            done = self._finished_rows(width)
            if last and self.keeps_text and self._flow:
                done += self._flow.finish(width)
            while self._notes:
                done.append(self._notes.popleft())
            is_shown = not self._closed.is_set() and in_foreground(self._terminal)
            self._show(done, self._live_rows(width, height) if is_shown else [])

    def _finished_rows(self, width: int) -> list[str]:
        """Wrap the text that waits, and give the rows that are for the scrollback."""
        if self._flow is None:
            if not (self._waiting or self.partial):
                return []

            self._flow = Flow()
        done = self._flow.rewrap(width)
        while self._waiting:
            text, style = self._waiting.popleft()
            done += self._flow.feed(text, style, width)
        self._waiting_characters = 0
        if self.keeps_text:
            return done
        self._preview.extend(done)
        return []

    def _live_rows(self, width: int, height: int) -> list[str]:
        text = list(self._preview)
        if self._flow:
            text += self._flow.preview(self.partial, width)
        panel = self._panel_rows(width, height)
        text_rows = height - len(panel)  # a row that scrolled away could not be erased
        if not (self._flow and self._flow.is_in_document):
            text_rows = min(_PREVIEW_ROWS, text_rows)
        return text[-text_rows:] + panel

    def _panel_rows(self, width: int, height: int) -> list[str]:
        """The panel, drawn again only if the view or the window has changed, or time has passed."""
        view = self.view
        if view is None:
            return []
        key = (view, width, height, time.monotonic() // _PANEL_SECONDS)
        if key != self._panel_key:
            from .drawing import draw

            room = min(height - 1, max(1, height - _ROWS_ABOVE_PANEL))
            self._panel = draw(view.status(), width, room)
            self._panel_key = key
        return self._panel

    def _show(self, done: list[str], region: list[str]) -> None:
        """In one write: erase the old region, add the `done` rows, and draw the new region."""
        if not done and region == self._region:
            return
        out = _ERASE if self._region else ""
        out += "".join(row + "\n" for row in done)
        if region:
            up = f"\x1b[{len(region) - 1}A" if len(region) > 1 else ""
            out += _HIDE_CURSOR + _CLIP_LINES + "\n".join(region) + _WRAP_LINES + up + "\r"
        elif self._region:
            out += _WRAP_LINES + _SHOW_CURSOR  # Ctrl-C discards output, which may cut a frame short
        self._region = region
        write_all(self._terminal, out)

    def _suspend(self, number: int, frame: object) -> None:
        """On Ctrl-Z, hand the shell a clean screen and its cursor."""
        with self._lock:
            self._show([], [])
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
            signal.signal(number, self._suspend)
