"""Opens the server's socket, and runs the protocols' routes on it with uvicorn."""

import asyncio
import socket
from contextlib import nullcontext
from functools import partial

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from streamers import Interrupt, StreamersError

from . import guard
from .anthropic.routes import ANTHROPIC
from .guard import Access, SourceCheck
from .infill.routes import INFILL
from .log import Log, RequestLog, never_waiting
from .openai.routes import OPENAI
from .replies import ERROR_BODY, ApiError, ErrorResponse, JsonResponse
from .served import Served

_APIS = [OPENAI, ANTHROPIC, INFILL]  # the first also words the errors of paths that none has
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


def run(listener: socket.socket, served: Served, access: Access, log: Log) -> None:
    """Serve the models until `served.stopping` is requested. `log` gets a line for each request."""
    with never_waiting(log) as background_log:
        app = RequestLog(_application(served, access), background_log)
        _run_uvicorn(app, listener, served.stopping)


def _application(served: Served, access: Access) -> ASGIApp:
    rows = [row for api in _APIS for row in api.routes]
    routes = [Route(row.path, partial(row.answer, served), methods=[row.method]) for row in rows]
    handlers = dict.fromkeys((ApiError, HTTPException, ClientDisconnect, Exception), _failed)
    router = Starlette(routes=[*routes, Route("/health", _health)], exception_handlers=handlers)
    limits = {row.path: row.max_bytes for row in rows}
    guarded = SourceCheck(guard.Guard(router, access.key, limits), access)
    apis = {row.path: api for api in _APIS for row in api.routes}

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        scope[ERROR_BODY] = apis.get(scope["path"], _APIS[0]).error_body
        await guarded(scope, receive, send)

    return application


async def _health(http: Request) -> Response:
    return JsonResponse({"status": "ok"})


async def _failed(http: Request, error: Exception) -> Response:
    if isinstance(error, ApiError):
        return ErrorResponse(error)
    if isinstance(error, HTTPException):
        message = f"{http.method} {http.url.path}: {error.detail}"
        return ErrorResponse(ApiError(message, status=error.status_code))
    if isinstance(error, ClientDisconnect):
        return ErrorResponse(ApiError.client_left())
    return ErrorResponse(ApiError.from_exception(error))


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
