"""A shell command on a real pseudo-terminal, seen through a screen emulator."""

import fcntl
import os
import select
import signal
import struct
import subprocess
import sys
import termios
import time
import tty
from pathlib import Path

import pyte

from .running import CHAT

RECITE = f"python -P {Path(__file__).with_name('reciting.py')} generate -m {CHAT}"
"""`generate`, with the scripted model of reciting.py."""


class Terminal:
    """Runs a command. `lines` is what a person would see, and `raw` every byte that was sent."""

    opened = []  # noqa: RUF012 (conftest.py closes any that a test leaves)

    def __init__(self, command, rows=24, columns=80, env=None, cwd=None):
        self.screen = pyte.HistoryScreen(columns, rows, history=100_000)
        self.raw = b""
        self.stream = pyte.ByteStream(self.screen)
        self._master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        # Ctrl-C discards what is unread, and this terminal, unlike a real one, reads only at times.
        modes = termios.tcgetattr(slave)
        modes[tty.LFLAG] |= termios.NOFLSH
        termios.tcsetattr(slave, termios.TCSANOW, modes)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.process = subprocess.Popen(
            ["bash", "-c", command],
            **dict.fromkeys(("stdin", "stdout", "stderr"), slave),
            env=os.environ | {"TERM": "xterm-256color", "NO_COLOR": "", "PATH": path} | (env or {}),
            cwd=cwd,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(slave)
        self.opened.append(self)

    @property
    def lines(self):
        """The scrollback and the screen, less the blank rows at the end."""
        rows = [
            *self.screen.history.top,
            *(self.screen.buffer[y] for y in range(self.screen.lines)),
        ]
        texts = ["".join(row[x].data for x in range(self.screen.columns)).rstrip() for row in rows]
        return "\n".join(texts).rstrip().split("\n")

    @property
    def text(self):
        return "\n".join(self.lines)

    def type(self, keys):
        os.write(self._master, keys.encode())

    def wait_for(self, wanted, seconds=90):
        return self.wait_until(lambda: wanted in self.text, seconds)

    def wait_until(self, condition, seconds=90):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline and self._read(), self.text
        return self

    def finish(self, seconds=120):
        deadline = time.monotonic() + seconds
        while self._read():
            assert time.monotonic() < deadline, self.text
        os.close(self._master)
        self.status = self.process.wait(10)
        return self

    def close(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self._master)

    def _read(self):
        """Take in what has come, waiting briefly. False once the terminal has closed."""
        try:
            if select.select([self._master], [], [], 0.1)[0]:
                data = os.read(self._master, 65536)
                self.raw += data
                self.stream.feed(data)
                return bool(data)
        except OSError:  # the other end has closed
            return False
        return True
