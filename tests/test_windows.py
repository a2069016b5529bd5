"""The code for Windows, against stand-ins for what that system is documented to do."""

import ctypes
import errno
import os
import sys
import threading
from types import SimpleNamespace

import pytest
from support.running import ROOT

from streamers import Interrupt, Interrupted, text_files
from streamers.errors import OutputError
from streamgen import signals
from streamgen.terminal import streams


@pytest.fixture
def on_windows(monkeypatch):
    for module in (signals, streams, text_files):
        monkeypatch.setattr(module, "sys", SimpleNamespace(platform="win32"))


def failing_with(number):
    def write(descriptor, data):
        raise OSError(number, os.strerror(number))

    return write


def test_ctrl_c_wakes_a_wait_from_the_consoles_thread(on_windows, monkeypatch):
    handlers = []
    kernel32 = SimpleNamespace(SetConsoleCtrlHandler=lambda handler, add: handlers.append(handler))
    monkeypatch.setattr(ctypes, "windll", SimpleNamespace(kernel32=kernel32), raising=False)
    monkeypatch.setattr(ctypes, "WINFUNCTYPE", ctypes.CFUNCTYPE, raising=False)
    monkeypatch.setattr(signals, "interrupt", Interrupt())
    monkeypatch.setattr(signals, "_received", [])
    monkeypatch.setattr(signals, "_STOPPING", [])
    monkeypatch.setattr(signals, "os", SimpleNamespace(_exit=sys.exit))
    signals.listen()
    (handler,) = handlers
    window_closed, ctrl_c, never = 2, 0, threading.Event()
    assert not handler(window_closed)

    with pytest.raises(Interrupted):
        signals.interrupt.wait_for(lambda: handler(ctrl_c) and never.wait())
    never.set()
    with pytest.raises(SystemExit, match="130"):
        signals.die_if_received()


def test_a_console_is_not_handed_bare_bytes(on_windows, monkeypatch):
    screen, terminal = os.openpty()
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", failing_with(errno.EILSEQ))
        text_files.write_all(terminal, "déjà 🦊")
    assert os.read(screen, 99).decode() == "déjà 🦊"
    os.close(screen)
    os.close(terminal)  # which fails if the write has closed it


@pytest.mark.parametrize(
    ("number", "raised"), [(errno.EINVAL, streams.ReaderGone), (errno.ENOSPC, OutputError)]
)
def test_a_closed_pipe_is_no_error(number, raised, on_windows, monkeypatch):
    monkeypatch.setattr(text_files, "_write_some", failing_with(number))
    with pytest.raises(raised):
        streams.write_stdout("text")


def test_nothing_reads_or_writes_at_an_offset():
    sources = [*(ROOT / "cli").rglob("*.py"), *(ROOT / "streamers").rglob("*.py")]
    calls = ("os.pread", "os.pwrite")
    assert [path for path in sources if any(call in path.read_text() for call in calls)] == []
