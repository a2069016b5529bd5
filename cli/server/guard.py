"""Checks where a request comes from and its key, and limits what it can take of the server."""

import asyncio
import hmac
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .log import note
from .replies import ApiError, ErrorResponse

MAX_TEXT_BYTES = 16_000_000
MAX_AUDIO_BYTES = 1_000_000_000
MAX_REQUESTS = 128
"""The most requests that may be under way or waiting."""
IDLE_SECONDS = 30
"""How long a client may send nothing that we wait for, or read nothing that we send."""

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Access:
    """This says who may use the server. In an origin or a host, `*` stands for any text."""

    key: str | None
    on_loopback: bool
    origins: Sequence[str] = ()
    hosts: Sequence[str] = ()


class SourceCheck:
    """This middleware keeps out web pages, except those that were allowed.

    `Host` is checked too, since a page can point its own name at loopback.
    """

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._on_loopback = access.on_loopback
        self._hosts = _any_of([*_LOOPBACK_NAMES, *access.hosts])
        self._origins = _any_of(access.origins)
        self._app = app
        if access.origins:
            self._app = CORSMiddleware(
                app,
                allow_origin_regex=self._origins.pattern,
                allow_methods=["GET", "POST"],
                allow_headers=["*"],
                allow_private_network=True,
                expose_headers=["Retry-After"],
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        try:
            self._check_host(host, own_address=scope["server"][0])
            self._check_origin(headers.get("origin"), host)
        except ApiError as error:
            await ErrorResponse(error)(scope, receive, send)
            return
        await self._app(scope, receive, send)

    def _check_host(self, host: str, own_address: str) -> None:
        name = _host_name(host)
        if not self._on_loopback or name == own_address or self._hosts.fullmatch(name):
            return
        message = (
            f"the Host {host!r} is not this machine's loopback. "
            f"To allow it, start the server with --allow-host {name or 'NAME'}"
        )
        raise ApiError(message, status=HTTPStatus.FORBIDDEN, code="host_not_allowed")

    def _check_origin(self, origin: str | None, host: str) -> None:
        if not origin or origin.partition("://")[2] == host or self._origins.fullmatch(origin):
            return
        message = (
            f"a web page (Origin {origin!r}) may not use this server. "
            f"To allow it, start the server with --allow-origin {origin}"
        )
        raise ApiError(message, status=HTTPStatus.FORBIDDEN, code="origin_not_allowed")


def _any_of(names: Sequence[str]) -> re.Pattern[str]:
    """Return a pattern for these names, in any case, with `*` as the only wildcard."""
    alternatives = "|".join(re.escape(name).replace(r"\*", ".*") for name in names)
    return re.compile(f"(?i:{alternatives})")


def _host_name(host_header: str) -> str:
    try:
        return urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        return ""


class Guard:
    """This middleware checks every request before a route sees it. `limits` has bytes by path."""

    def __init__(self, app: ASGIApp, key: str | None, limits: Mapping[str, int]) -> None:
        self._app = app
        self._key = key
        self._limits = limits
        self._open_requests = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        max_bytes = self._limits.get(scope["path"], MAX_TEXT_BYTES)
        try:
            if scope["path"] != "/health":
                self._check_key(headers)
                self._check_room(headers, max_bytes)
        except ApiError as error:
            await ErrorResponse(error)(scope, receive, send)
            return

        async def send_in_time(message: Message) -> None:
            await asyncio.wait_for(send(message), IDLE_SECONDS)

        self._open_requests += 1
        try:
            await self._app(scope, _LimitedBody(receive, max_bytes).receive, send_in_time)
        except TimeoutError:  # the client has stopped reading
            note(scope, "the client stopped reading")
        finally:
            self._open_requests -= 1

    def _check_key(self, headers: Headers) -> None:
        if not self._key:
            return
        _, _, token = headers.get("authorization", "").partition(" ")
        for sent in (token, headers.get("x-api-key", "")):
            own_bytes = sent.strip().encode("latin-1")
            if hmac.compare_digest(own_bytes, self._key.encode()):
                return
        message = "send the server's key in x-api-key, or as: Authorization: Bearer KEY"
        raise ApiError(message, status=HTTPStatus.UNAUTHORIZED, code="invalid_api_key")

    def _check_room(self, headers: Headers, max_bytes: int) -> None:
        if int(headers.get("content-length", 0)) > max_bytes:
            raise _too_large(max_bytes)
        if self._open_requests >= MAX_REQUESTS:
            message = f"{MAX_REQUESTS} requests are under way. Try again."
            raise ApiError(message, status=HTTPStatus.TOO_MANY_REQUESTS, code="rate_limit_exceeded")


class _LimitedBody:
    """This reads a request's body, and refuses one that stalls or grows too large."""

    def __init__(self, receive: Receive, max_bytes: int) -> None:
        self._receive = receive
        self._max_bytes = max_bytes
        self._bytes_read = 0
        self._expects_more = True

    async def receive(self) -> Message:
        timeout = IDLE_SECONDS if self._expects_more else None
        try:
            message = await asyncio.wait_for(self._receive(), timeout)
        except TimeoutError:
            problem = f"the body stalled for {IDLE_SECONDS} s."
            raise ApiError(problem, status=HTTPStatus.REQUEST_TIMEOUT) from None
        self._bytes_read += len(message.get("body", b""))
        self._expects_more = message.get("more_body", False)
        if self._bytes_read > self._max_bytes:
            raise _too_large(self._max_bytes)
        return message


def _too_large(max_bytes: int) -> ApiError:
    message = f"the body is over the limit of {max_bytes // 10**6} MB."
    return ApiError(message, status=HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
