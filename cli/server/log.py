"""Logs a line for each request, with none of the text that it holds."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Full, Queue
from urllib.parse import quote

from starlette.types import ASGIApp, Message, Receive, Scope, Send

Log = Callable[[str], None]

_NOTES = "streamgen.notes"
_LONGEST_PATH = 100
_MAX_WAITING_LINES = 1000
_FLUSH_SECONDS = 1


def note(scope: Scope, words: str) -> None:
    """Add to a request's line. The words must quote nothing that the client wrote as text."""
    scope[_NOTES].append(words)


class RequestLog:
    """This middleware logs each request when it has ended."""

    def __init__(self, app: ASGIApp, log: Log) -> None:
        self._app = app
        self._log = log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        notes: list[str] = []
        status = "-"

        async def send_and_keep_status(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = str(int(message["status"]))
            await send(message)

        try:
            await self._app({**scope, _NOTES: notes}, receive, send_and_keep_status)
        finally:
            path = quote(scope["path"], safe="/:")[:_LONGEST_PATH]
            seconds = time.perf_counter() - started
            self._log(", ".join([f"{scope['method']} {path} {status} in {seconds:.2f} s", *notes]))


@contextmanager
def never_waiting(log: Log) -> Iterator[Log]:
    """Give a log that writes on a thread, and drops lines if nobody reads them.

    Otherwise a parent that leaves our stderr in a full pipe would stop the server.
    """
    lines: Queue[str | None] = Queue(_MAX_WAITING_LINES)

    def write_lines() -> None:
        while line := lines.get():
            log(line)

    def add(line: str | None) -> None:
        with suppress(Full):
            lines.put_nowait(line)

    writer = threading.Thread(target=write_lines, name="log", daemon=True)
    writer.start()
    try:
        yield add
    finally:
        add(None)
        writer.join(_FLUSH_SECONDS)
