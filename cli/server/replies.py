"""Sends a reply: an error, or a job's events as one response or as server-sent events."""

import asyncio
import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any, Protocol

from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from streamers import Interrupt, Interrupted
from streamers.errors import DeviceLostError
from streamers.events import End, Error, Event, Gap, Notice, Progress, Text, Thinking
from streamers.filters.call_formats import UNKNOWN_FORMAT_WARNING

from .log import note

JsonObject = dict[str, Any]
Job = Callable[[Interrupt], Iterable[Event]]

ERROR_BODY = "streamgen.error_body"
"""The key in a request's scope of the function with which its protocol words an error."""
JOB_THREAD_NAME = "request"
KEEP_ALIVE_SECONDS = 3
"""How long a stream may be silent. Clients and proxies give up on one that says nothing."""
_ID_BYTES = 12
_CLIENT_LEFT = 499  # the status that logs customarily show for that
_ERROR_HEADERS: dict[int, dict[str, str]] = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": "1"},
    # In these two the rest of the body is unread, so the connection can't be used again.
    HTTPStatus.REQUEST_TIMEOUT: {"Connection": "close"},
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: {"Connection": "close"},
}
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # or nginx holds the stream back
]


class JsonResponse(JSONResponse):
    """This is JSON in ASCII, so that half a surrogate pair from a request can still be quoted."""

    separators = (", ", ": ")

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=self.separators).encode()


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
        self.param = param
        self.status = status
        self.code = code
        self.is_ours = status >= HTTPStatus.INTERNAL_SERVER_ERROR
        self.kind = "server_error" if self.is_ours else "invalid_request_error"
        self.summary = code or self.kind
        """What the log says of it, since the message may quote the request."""
        if param and param.isidentifier():
            self.summary += f" ({param:.40})"

    @classmethod
    def from_event(cls, error: Error) -> "ApiError":
        if error.code in ("internal", DeviceLostError.code):
            return cls(error.message, status=HTTPStatus.INTERNAL_SERVER_ERROR, code=error.code)
        return cls(error.message, code=error.code)

    @classmethod
    def from_exception(cls, error: Exception) -> "ApiError":
        return cls.from_event(Error(f"{type(error).__name__}: {error}", "internal"))

    @classmethod
    def client_left(cls) -> "ApiError":
        return cls("the client has left.", status=_CLIENT_LEFT, code="client_left")

    @classmethod
    def server_stopped(cls) -> "ApiError":
        message = "the server stopped before the answer was whole."
        return cls(message, status=HTTPStatus.SERVICE_UNAVAILABLE, code="server_stopped")


class ErrorResponse(Response):
    """This sends an error in the shape of the request's protocol, and names it in the log."""

    def __init__(self, error: ApiError) -> None:
        self._error = error

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error = self._error
        note(scope, error.summary)
        headers = _ERROR_HEADERS.get(error.status)
        await JsonResponse(scope[ERROR_BODY](error), error.status, headers)(scope, receive, send)


def server_sent(data: JsonObject, name: str | None = None) -> str:
    """Return the text of one server-sent event."""
    text = f"data: {json.dumps(data)}\n\n"
    return f"event: {name}\n{text}" if name else text


def new_id(prefix: str) -> str:
    return prefix + os.urandom(_ID_BYTES).hex()


def text_of(events: Iterable[Event], kind: type[Text | Thinking] = Text) -> str:
    return "".join(event.text for event in events if isinstance(event, kind))


class ReplyFormat(Protocol):
    """This says how one route words a request's events. It is never given an `Error`."""

    streamed_codes: tuple[str, ...] = ()
    """The errors that a stream reports in its events, even if it could still have a status."""

    def streamed(self, event: Event) -> Iterator[str]:
        """Yield the server-sent events that stand for this event."""

    def whole(self, events: Sequence[Event]) -> Response:
        """Return the response for all of a request's events."""

    def keep_alive(self) -> Iterator[str]:
        """Yield what a stream sends when it has had nothing to say for a while."""
        yield ": keep-alive\n\n"

    def failed(self, error: ApiError) -> Iterator[str]:
        """Yield the server-sent events that end a stream with this error."""


class JobResponse(Response):
    """This response runs a job on a thread, and sends the job's events in a route's format.

    The job never waits for the client, so a slow reader holds up nobody. If the client leaves or
    the server is `stopping`, the response ends at once and the job is interrupted.
    """

    def __init__(self, job: Job, format: ReplyFormat, stream: bool, stopping: Interrupt) -> None:
        self._job = job
        self._format = format
        self._stream = stream
        self._stopping = stopping
        self._interrupt = Interrupt()
        self._loop = asyncio.get_running_loop()
        self._arrived: asyncio.Queue[Event | ApiError | None] = asyncio.Queue()  # None is last
        self._ends: list[End] = []
        self._is_device_lost = False
        self._has_unknown_format = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        threading.Thread(target=self._run_job, name=JOB_THREAD_NAME, daemon=True).start()
        leaving = asyncio.ensure_future(receive())  # after the body, all that can come is that
        leaving.add_done_callback(lambda _: self._put(ApiError.client_left()))
        try:
            with self._stopping.waking(lambda: self._put(ApiError.server_stopped())):
                if self._stream:
                    await self._send_stream(scope, receive, send)
                else:
                    response = await self._whole_response(scope)
                    await response(scope, receive, send)
        finally:
            leaving.cancel()
            self._interrupt.request()
            if self._ends:
                note(scope, _counts(self._ends))
            if self._has_unknown_format:
                note(scope, UNKNOWN_FORMAT_WARNING)
            if self._is_device_lost:  # no later request would do better
                self._stopping.request()

    def _put(self, item: Event | ApiError | None) -> None:
        with suppress(RuntimeError):  # the server has stopped
            self._loop.call_soon_threadsafe(self._arrived.put_nowait, item)

    def _run_job(self) -> None:
        try:
            for event in self._job(self._interrupt):
                if isinstance(event, End) and event.finish_reason == "interrupted":
                    raise Interrupted
                if isinstance(event, Error):
                    self._is_device_lost = event.code == DeviceLostError.code
                    self._put(ApiError.from_event(event))
                elif isinstance(event, Notice):  # any other may quote the client
                    self._has_unknown_format |= event.message == UNKNOWN_FORMAT_WARNING
                elif not isinstance(event, Progress):
                    self._put(event)
        except Interrupted:
            self._put(ApiError.server_stopped())
        except Exception as error:
            self._put(ApiError.from_exception(error))
        self._put(None)

    async def _next(self, scope: Scope) -> Event | ApiError | None:
        item = await self._arrived.get()
        if isinstance(item, End):
            self._ends.append(item)
        elif isinstance(item, Gap):  # no format of a transcript has a mark for one
            note(scope, f"no words for the speech at {item.start:.1f}-{item.end:.1f} s")
        return item

    async def _whole_response(self, scope: Scope) -> Response:
        events = []
        while (item := await self._next(scope)) is not None:
            if isinstance(item, ApiError):
                return ErrorResponse(item)
            events.append(item)
        return self._format.whole(events)

    async def _send_stream(self, scope: Scope, receive: Receive, send: Send) -> None:
        stream = _EventStream(send)
        while True:
            try:
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    item = await self._next(scope)
            except TimeoutError:
                await stream.write(self._format.keep_alive())
                continue
            if not isinstance(item, Event):
                break
            await stream.write(self._format.streamed(item))
        if item is None:
            await stream.end()
        elif stream.has_begun or item.code in self._format.streamed_codes:
            note(scope, item.summary)
            await stream.write(self._format.failed(item))
            await stream.end()
        else:  # an error that comes first can still have its own status
            await ErrorResponse(item)(scope, receive, send)


class _EventStream:
    """This sends the status and headers of a stream only with its first text."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self.has_begun = False

    async def write(self, texts: Iterable[str]) -> None:
        if not self.has_begun:
            self.has_begun = True
            await self._send(
                {"type": "http.response.start", "status": HTTPStatus.OK, "headers": _STREAM_HEADERS}
            )
        if text := "".join(texts):
            body = text.encode()
            await self._send({"type": "http.response.body", "body": body, "more_body": True})

    async def end(self) -> None:
        await self._send({"type": "http.response.body"})


def _counts(ends: Sequence[End]) -> str:
    """Sum up a request for the log. A transcription reads no tokens."""
    read = sum(end.input_tokens for end in ends)
    cached = sum(end.cached_input_tokens for end in ends)
    written = sum(end.generated_tokens for end in ends)
    if not read:
        return f"{written} tokens out"
    return f"{read} tokens in ({cached} cached), {written} out, {ends[-1].finish_reason}"
