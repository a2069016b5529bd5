"""Reads `chat`'s messages as they are typed or pasted, with editing and history."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.output import create_output
from prompt_toolkit.shortcuts import CompleteStyle

from streamers import Interrupt
from streamers.text_files import STDIN

from ..signals import last_words
from ..terminal.streams import STDERR, in_foreground, is_dumb

_MARK_PASTES = b"\x1b[?2004h"  # the terminal brackets a paste, so that its lines stay one message
_STOP_MARKING_PASTES = b"\x1b[?2004l"

Complete = Callable[[str], list[str]]
"""For the start of a line, the longer lines that Tab can make of it."""


@contextmanager
def holding_keys() -> Iterator[None]:
    """Turn the terminal's echo and line editing off. Ctrl-C and Ctrl-Z work as before.

    Keys that are typed during an answer then stay off the screen. They wait for the next prompt
    in the terminal's own queue, so nothing has to read them meanwhile.
    """
    if sys.platform == "win32":  # whose console echoes keys only while they are being read
        yield
        return
    import termios
    import tty

    before = termios.tcgetattr(STDIN)
    held = termios.tcgetattr(STDIN)
    held[tty.LFLAG] &= ~(termios.ECHO | termios.ICANON)
    held[tty.LFLAG] |= termios.NOFLSH  # or Ctrl-C would empty the queue
    held[tty.IFLAG] &= ~termios.ICRNL
    held[tty.CC][termios.VMIN] = 1

    def hold(*signal_arguments: object) -> None:
        with suppress(termios.error):
            if in_foreground(STDIN):  # a job in the background would be stopped for this
                termios.tcsetattr(STDIN, termios.TCSANOW, held)

    def restore() -> None:
        _send(_STOP_MARKING_PASTES)
        with suppress(termios.error):  # the terminal may have gone
            if in_foreground(STDIN):
                termios.tcflush(STDIN, termios.TCIFLUSH)  # the shell must not run a message
                termios.tcsetattr(STDIN, termios.TCSANOW, before)

    hold()
    _send(_MARK_PASTES)
    handler = signal.signal(signal.SIGCONT, hold)  # after Ctrl-Z, the shell has set its own modes
    last_words.append(restore)
    try:
        yield
    finally:
        last_words.remove(restore)
        signal.signal(signal.SIGCONT, handler)
        restore()


def _send(code: bytes) -> None:
    if sys.platform != "win32" and not is_dumb():
        with suppress(OSError):
            os.write(STDERR, code)


class Keyboard:
    """The `> ` prompt. The arrow keys recall `earlier` messages."""

    def __init__(self, earlier: list[str], complete: Complete, interrupt: Interrupt) -> None:
        keys = KeyBindings()
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        self._interrupt = interrupt
        self._session: PromptSession[str] = PromptSession(
            [("bold", "> ")],
            history=InMemoryHistory(earlier),
            key_bindings=keys,
            completer=_LineCompleter(complete),
            complete_style=CompleteStyle.READLINE_LIKE,  # a menu would need blank rows kept for it
            complete_while_typing=False,
            enable_suspend=True,
            reserve_space_for_menu=0,
            output=create_output(sys.stderr),
        )

    def read(self) -> str | None:
        """None at Ctrl-D. Ctrl-C drops the line."""
        try:
            with self._interrupt.waking(self._leave):
                return self._session.prompt(handle_sigint=False, pre_run=self._interrupt.check)
        except KeyboardInterrupt:
            return ""
        except EOFError:
            return None
        finally:
            _send(_MARK_PASTES)  # which the prompt has turned off

    def _leave(self) -> None:
        """End the prompt as Ctrl-D does, when a signal asks the command to stop."""
        app = self._session.app

        def end_prompt() -> None:
            if not app.is_done:
                app.exit(exception=EOFError)

        if app.loop:
            app.loop.call_soon_threadsafe(end_prompt)


class _LineCompleter(Completer):
    def __init__(self, complete: Complete) -> None:
        self._complete = complete

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterator[Completion]:
        typed = document.text_before_cursor
        for line in self._complete(typed):
            yield Completion(line, -len(typed), display=line.partition(" ")[2] or line)
