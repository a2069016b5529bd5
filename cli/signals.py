"""Makes Ctrl-C and similar signals stop the job at a safe point. A second one does not wait."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from streamers import Interrupt

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
_STOPPING = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
_TIDYING_SECONDS = 3
_CTRL_C_EVENT = 0

interrupt = Interrupt()
last_words: list[Callable[[], None]] = []
"""Called before a second signal ends the process."""
_received: list[int] = []
_second_interrupts: list[Interrupt] = []
_console_handlers: list[Any] = []  # Windows keeps only a pointer to each


def listen() -> None:
    _hand_to(_on_signal)
    if sys.platform == "win32":
        import ctypes

        windows: Any = ctypes  # these two names exist only there
        handler = windows.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)(_on_console_event)
        _console_handlers.append(handler)
        windows.windll.kernel32.SetConsoleCtrlHandler(handler, True)


def die_if_received() -> None:
    """End the process by the signal that it got, if any. That stops a shell's loop too."""
    if not _received:
        return
    if sys.platform == "win32":  # no process dies by a signal there, so give a shell's code for it
        os._exit(128 + _received[0])
    _hand_to(signal.SIG_DFL)
    signal.raise_signal(_received[0])


@contextmanager
def second_interrupt() -> Iterator[Interrupt]:
    """An interrupt for the second signal, which then leaves a moment to write what is held."""
    _second_interrupts.append(Interrupt())
    try:
        yield _second_interrupts[-1]
    finally:
        _second_interrupts.pop()


def carry_on() -> None:
    """Forget one Ctrl-C, which was meant to stop an answer and not the whole chat."""
    if _received == [signal.SIGINT]:
        _received.clear()
        interrupt.requested = False


def _on_signal(number: int, frame: object) -> None:
    _received.append(number)
    if len(_received) == 1:
        interrupt.request()
    elif len(_received) == 2 and _second_interrupts:
        if sys.platform != "win32":  # the writing may be stuck behind a full pipe
            signal.signal(signal.SIGALRM, _on_signal)
            signal.alarm(_TIDYING_SECONDS)
        _second_interrupts[-1].request()
    else:
        for say in last_words:
            say()
        die_if_received()


def _on_console_event(event: int) -> bool:
    """Windows calls this on a thread of its own, so it also wakes a wait. True if it is handled."""
    if event == _CTRL_C_EVENT:
        _on_signal(signal.SIGINT, None)
    return event == _CTRL_C_EVENT


def _hand_to(handler: "signal._HANDLER") -> None:
    for number in _STOPPING:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, handler)
