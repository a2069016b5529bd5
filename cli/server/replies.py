"""A job's events as an HTTP response, whole or as server-sent events."""

import asyncio
import json
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, Protocol

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from streamers import Interrupt, Interrupted
from streamers.events import End, Error, Event, Notice, Progress

from .errors import Refusal

_HEADERS = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-cache")]


class Wording(Protocol):
    """How one route words its events."""

    def streamed(self, event: Event) -> Iterator[Any]: ...

    def whole(self, events: list[Any]) -> Response: ...


class Reply(Response):
    """The job runs on a thread and never waits for the client. If that leaves, the job stops."""

    def __init__(
        self, job: Callable[[Interrupt], Iterable[Event]], wording: Wording, stream: bool
    ) -> None:
        self._job, self._wording, self._stream = job, wording, stream
        self._interrupt = Interrupt()
        self._events: asyncio.Queue[Event | None] = asyncio.Queue()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._work, args=[loop], daemon=True).start()
        watching = asyncio.ensure_future(receive())
        watching.add_done_callback(lambda _: self._interrupt.request())
        try:
            events = [await self._events.get()]
            if self._stream and events[0] and not isinstance(events[0], Error):
                await self._send_stream(events[0], send)
                return
            while events[-1] is not None:
                events.append(await self._events.get())
            await self._whole(events[:-1])(scope, receive, send)
        finally:
            watching.cancel()
            self._interrupt.request()

    def _work(self, loop: asyncio.AbstractEventLoop) -> None:
        def put(event: Event | None) -> None:
            with suppress(RuntimeError):  # the server has stopped
                loop.call_soon_threadsafe(self._events.put_nowait, event)

        try:
            for event in self._job(self._interrupt):
                if isinstance(event, End) and event.finish_reason == "interrupted":
                    raise Interrupted
                if not isinstance(event, Progress | Notice):
                    put(event)
        except Interrupted:
            put(Error("the server stopped before the answer was whole.", "internal"))
        except Exception as error:
            put(Error(f"{type(error).__name__}: {error}", "internal"))
        put(None)

    def _whole(self, events: list[Any]) -> Response:
        failure = next((each for each in events if isinstance(each, Error)), None)
        return Refusal.of(failure).response() if failure else self._wording.whole(events)

    async def _send_stream(self, event: Event | None, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        while event is not None:
            failed = isinstance(event, Error)
            parts = (
                [Refusal.of(event).body]
                if isinstance(event, Error)
                else self._wording.streamed(event)
            )
            text = "".join(
                f"data: {part if isinstance(part, str) else json.dumps(part)}\n\n" for part in parts
            )
            await send({"type": "http.response.body", "body": text.encode(), "more_body": True})
            event = None if failed else await self._events.get()
        await send({"type": "http.response.body"})
