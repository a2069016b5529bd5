"""A `Screen` in this process that draws on a terminal emulator, a frame at a time."""

import os
import signal

import pyte

from streamgen.terminal import screen
from streamgen.terminal.streams import MARKDOWN


class Emulator(pyte.Screen):
    """Keeps the rows that scroll away. It is far quicker than pyte's own `HistoryScreen`."""

    def __init__(self, columns, rows):
        super().__init__(columns, rows)
        self.scrollback = []

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.scrollback.append(self.row(0))
        super().index()

    def row(self, y):
        return [self.buffer[y][x] for x in range(self.columns)]


class Window:
    """`cells` and `lines` are the scrollback and the screen, and `raw` is all that was sent."""

    def __init__(self, monkeypatch, columns=80, rows=24, view=None):
        self.emulator = Emulator(columns, rows)
        self.raw = ""
        self._stream = pyte.Stream(self.emulator)
        monkeypatch.setattr(screen, "write_all", self._receive)
        monkeypatch.setattr(screen, "in_foreground", lambda terminal: True)
        monkeypatch.setattr(screen.Screen, "_animate", lambda self: None)
        monkeypatch.setattr(os, "get_terminal_size", self._size)
        handler = signal.getsignal(signal.SIGTSTP)
        self.screen = screen.Screen(keeps_text=True)
        signal.signal(signal.SIGTSTP, handler)
        self.screen.view = view

    def write(self, *pieces):
        """Each piece of Markdown gets a frame of its own."""
        for piece in pieces:
            self.screen.write(piece, MARKDOWN)
            self.screen._frame()
        return self

    def close(self):
        self.screen.close()
        return self

    @property
    def cells(self):
        emulator = self.emulator
        rows = [*emulator.scrollback, *(emulator.row(y) for y in range(emulator.lines))]
        while rows and all(cell.data == " " for cell in rows[-1]):
            rows.pop()
        return rows

    @property
    def lines(self):
        return ["".join(cell.data for cell in row).rstrip() for row in self.cells]

    def cell_of(self, text):
        """The cell at which `text` first starts."""
        for row, line in zip(self.cells, self.lines, strict=True):
            if text in line:
                return [cell for cell in row if cell.data][line.index(text)]
        raise AssertionError(f"{text!r} is not in {self.lines}")

    def _size(self, descriptor=None):
        return os.terminal_size((self.emulator.columns, self.emulator.lines))

    def _receive(self, descriptor, text):
        self.raw += text
        self._stream.feed(text.replace("\n", "\r\n"))
