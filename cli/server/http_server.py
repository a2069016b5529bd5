"""Opens the server's socket, and runs uvicorn on it."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import nullcontext

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from streamers import Interrupt, StreamersError
from streamers.protocols import ChatBackend, SpeechBackend

from . import guard
from .errors import Log, RequestLog, never_waiting
from .guard import Access, SourceCheck
from .openai.routes import application

_BACKLOG = 1024
_SHUTDOWN_SECONDS = 1


def listen(host: str, port: int) -> socket.socket:
    """Open the socket. Call this before the models load, so that a port in use is told at once."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (")[0]  # the rest repeats the address
        message = f"can't listen on {host}, port {port}: {reason}. Choose another."
        raise StreamersError(message) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(
    listener: socket.socket,
    chats: Sequence[ChatBackend],
    speech: Sequence[SpeechBackend],
    access: Access,
    log: Log,
    interrupt: Interrupt,
) -> None:
    """Serve the models until `interrupt` is requested. `log` gets a line for each request."""
    guarded = guard.Guard(application(chats, speech, interrupt), access.key)
    with never_waiting(log) as background_log:
        _run_uvicorn(RequestLog(SourceCheck(guarded, access), background_log), listener, interrupt)


def _run_uvicorn(app: ASGIApp, listener: socket.socket, interrupt: Interrupt) -> None:
    config = uvicorn.Config(
        app,
        http=_IdleClosingProtocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=guard.IDLE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(config)
    # The app already listens for signals, and tells us through `interrupt`.
    server.capture_signals = nullcontext  # type: ignore[method-assign,assignment]

    def stop() -> None:
        server.should_exit = True

    with interrupt.waking(stop):
        server.run([listener])


class _IdleClosingProtocol(H11Protocol):
    """This closes a connection that never finishes its headers, for which uvicorn would wait."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._look_again_later()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _look_again_later(self) -> None:
        was_idle = self.cycle is None or self.cycle.response_complete
        last_request = self.cycle

        def look() -> None:
            if was_idle and self.cycle is last_request:
                self.transport.abort()
            else:
                self._look_again_later()

        self._timer = asyncio.get_running_loop().call_later(guard.IDLE_SECONDS, look)
