"""Writes errors in the shape that OpenAI's clients expect."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from queue import Full, Queue
from typing import Any
from urllib.parse import quote

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamers.events import Error

from ..errors import DEVICE_LOST

Log = Callable[[str], None]

_NOTES = "streamgen.notes"
_LONGEST_PATH = 100
_MAX_WAITING_LINES = 1000
_FLUSH_SECONDS = 1

CLIENT_LEFT = 499
"""The status that logs customarily show for a request whose client has gone."""
CONTEXT_LENGTH_EXCEEDED = "context_length_exceeded"
_HEADERS: dict[int, dict[str, str]] = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": "1"},
    # In these two the rest of the body is unread, so the connection can't be used again.
    HTTPStatus.REQUEST_TIMEOUT: {"Connection": "close"},
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: {"Connection": "close"},
}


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


class JsonResponse(JSONResponse):
    """This is JSON in ASCII, so that half a surrogate pair from a request can still be quoted."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


class ApiError(Exception):
    """This ends a request with an error reply. `param` names the parameter that is at fault."""

    def __init__(
        self,
        message: str,
        param: str | None = None,
        *,
        status: int = HTTPStatus.BAD_REQUEST,
        code: str | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.is_ours = status >= HTTPStatus.INTERNAL_SERVER_ERROR
        kind = "server_error" if self.is_ours else "invalid_request_error"
        self.fields = {"message": message, "type": kind, "param": param, "code": code}
        self.summary = code or kind
        """What the log says of it, since the message may quote the request."""
        if param and param.isidentifier():
            self.summary += f" ({param:.40})"

    @classmethod
    def from_event(cls, error: Error) -> "ApiError":
        if error.code in ("internal", DEVICE_LOST):
            return cls(error.message, status=HTTPStatus.INTERNAL_SERVER_ERROR, code=error.code)
        return cls(error.message, code=error.code)

    @classmethod
    def from_exception(cls, error: Exception) -> "ApiError":
        return cls.from_event(Error(f"{type(error).__name__}: {error}", "internal"))

    @classmethod
    def client_left(cls) -> "ApiError":
        return cls("the client has left.", status=CLIENT_LEFT, code="client_left")

    @classmethod
    def server_stopped(cls) -> "ApiError":
        message = "the server stopped before the answer was whole."
        return cls(message, status=HTTPStatus.SERVICE_UNAVAILABLE, code="server_stopped")

    def response(self) -> JsonResponse:
        return _ErrorResponse(self)


class _ErrorResponse(JsonResponse):
    """This sends an error, and names it in the request's line of the log."""

    def __init__(self, error: ApiError) -> None:
        super().__init__({"error": error.fields}, error.status, _HEADERS.get(error.status))
        self._summary = error.summary

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        note(scope, self._summary)
        await super().__call__(scope, receive, send)
