"""Reads `chat`'s messages as they are typed or pasted, with editing and history."""

import os
import re
import shlex
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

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

_STDERR = 2
_MARK_PASTES = b"\x1b[?2004h"
_STOP_MARKING_PASTES = b"\x1b[?2004l"

_BACKSLASH_ESCAPES = os.sep != "\\"
_MAX_DRAGGED_CHARACTERS = 100_000
_DRAGGED_START = re.compile(r"""['"]?(/(?!/)|~/|file://|[A-Za-z]:\\)""")

Complete = Callable[[str], list[str]]
"""For the start of a line, the longer lines that Tab can make of it."""


# Keeps the keys that are typed during an answer off the screen, and ready for the next prompt.
#
# The keys simply wait in the terminal's own queue, so nothing has to read them meanwhile.


@contextmanager
def holding_keys() -> Iterator[None]:
    """Turn the terminal's echo and line editing off. Ctrl-C and Ctrl-Z work as before."""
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
            if _may_set_modes():
                termios.tcsetattr(STDIN, termios.TCSANOW, held)

    def restore() -> None:
        _send(_STOP_MARKING_PASTES)
        with suppress(termios.error):  # the terminal may have gone
            if _may_set_modes():
                termios.tcflush(STDIN, termios.TCIFLUSH)  # the shell must not run a message
                termios.tcsetattr(STDIN, termios.TCSANOW, before)

    hold()
    mark_pastes()
    handler = signal.signal(signal.SIGCONT, hold)  # after Ctrl-Z, the shell has set its own modes
    last_words.append(restore)
    try:
        yield
    finally:
        last_words.remove(restore)
        signal.signal(signal.SIGCONT, handler)
        restore()


def mark_pastes() -> None:
    """Have the terminal bracket what is pasted, so that its lines stay one message."""
    _send(_MARK_PASTES)


def _may_set_modes() -> bool:
    """A job in the background would be stopped for it."""
    try:
        return os.tcgetpgrp(STDIN) == os.getpgrp()
    except OSError:  # no job control applies
        return True


def _send(code: bytes) -> None:
    if sys.platform != "win32" and os.environ.get("TERM") not in ("dumb", "unknown"):
        with suppress(OSError):
            os.write(_STDERR, code)


# Reads and completes paths in `chat`, where no shell has unquoted them.
#
# A terminal spells a file that is dragged onto it with backslashes, in quotes or as a file:// URL.


def typed_path(text: str) -> Path:
    """One path, which need not exist. It may have bare spaces."""
    words = _words(text)
    if len(words) == 1 and not _exists(text):
        return Path(_expanded(words[0]))
    return Path(_expanded(text))


def typed_paths(text: str) -> list[Path]:
    """One path, or several with spaces between them."""
    words = _words(text)
    if not _exists(text) and any(map(_exists, words)):
        return [Path(_expanded(word)) for word in words]
    return [typed_path(text)]


def is_only_dragged_files(line: str) -> bool:
    """Whether a line is nothing but the whole paths of files or folders that exist."""
    if len(line) > _MAX_DRAGGED_CHARACTERS or not _DRAGGED_START.match(line):
        return False
    paths = typed_paths(line)
    return all(path.is_absolute() and path.name and _exists(str(path)) for path in paths)


def path_completions(typed: str) -> list[str]:
    """The paths that begin with `typed`, quoted as that is. A folder's ends in a slash."""
    quote = typed[0] if typed.startswith(("'", '"')) else ""
    is_escaped = _BACKSLASH_ESCAPES and "\\" in typed and not quote
    plain = re.sub(r"\\(.)", r"\1", typed) if is_escaped else typed.removeprefix(quote)
    folder, start = os.path.split(plain)
    parent = Path(_expanded(folder))
    try:
        names = sorted(each.name for each in parent.iterdir() if each.name.startswith(start))
    except (OSError, ValueError):
        return []
    found = []
    for name in names:
        if name.startswith(".") and not start:
            continue
        rest = name.removeprefix(start)
        if is_escaped:
            rest = re.sub(r"""([\s'"\\])""", r"\\\1", rest)
        is_folder = os.path.isdir(parent / name)  # noqa: PTH112
        found.append(typed + rest + (os.sep if is_folder else quote))
    return found


def _words(text: str) -> list[str]:
    """The text as a shell would split it, or whole if it has a lone quote, as in Ann's.txt."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    if not _BACKSLASH_ESCAPES:
        lexer.escape = ""
    try:
        return list(lexer)
    except ValueError:
        return [text]


def _expanded(name: str) -> str:
    if name.startswith(("file:///", "file://localhost/")):
        from urllib.request import url2pathname

        return url2pathname(urlsplit(name).path)
    return os.path.expanduser(name)  # noqa: PTH111  Path's own methods raise on odd names


def _exists(name: str) -> bool:
    return os.path.lexists(_expanded(name))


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
            mark_pastes()  # which the prompt has turned off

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
