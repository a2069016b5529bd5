"""What every request must pass before a route sees it, and the limits on each."""

import asyncio
import hmac
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .errors import Refusal

MAX_TEXT_BYTES = 16_000_000
MAX_AUDIO_BYTES = 1_000_000_000
MAX_REQUESTS = 128
"""Under way or waiting."""
IDLE_SECONDS = 30
_LOCAL = ("localhost", "127.0.0.1", "::1")


class Guard:
    """On loopback, `Host` must name loopback: a web page can point its own name at this machine."""

    def __init__(self, app: ASGIApp, key: str | None, local: bool) -> None:
        self._app, self._key, self._local = app, key, local
        self._open = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        limit = MAX_AUDIO_BYTES if scope["path"].startswith("/v1/audio/") else MAX_TEXT_BYTES
        try:
            self._check(scope, Headers(scope=scope), limit)
        except Refusal as refusal:
            await refusal.response()(scope, receive, send)
            return
        size, reading = 0, True

        async def limited() -> Message:
            nonlocal size, reading
            try:
                message = await asyncio.wait_for(receive(), IDLE_SECONDS if reading else None)
            except TimeoutError:
                raise Refusal(f"the body stalled for {IDLE_SECONDS} s.", status=408) from None
            size, reading = size + len(message.get("body", b"")), message.get("more_body", False)
            if size > limit:
                raise _too_large(limit)
            return message

        self._open += 1
        try:
            await self._app(
                scope, limited, lambda message: asyncio.wait_for(send(message), IDLE_SECONDS)
            )
        except TimeoutError:  # the client has stopped reading
            pass
        finally:
            self._open -= 1

    def _check(self, scope: Scope, headers: Headers, limit: int) -> None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if self._local and _name_in(f"//{host}") not in (*_LOCAL, scope["server"][0]):
            raise Refusal(f"the Host {host!r} is not this machine's loopback.", status=403)
        if origin is not None and origin.partition("://")[2] != host:
            raise Refusal(f"a web page (Origin {origin!r}) may not use this server.", status=403)
        given = headers.get("authorization", "").partition(" ")[2].strip().encode("latin-1")
        if scope["path"] == "/health":
            return
        if self._key and not hmac.compare_digest(given, self._key.encode()):
            raise Refusal(
                "send the server's key as: Authorization: Bearer KEY", None, 401, "invalid_api_key"
            )
        if int(headers.get("content-length", 0)) > limit:
            raise _too_large(limit)
        if self._open >= MAX_REQUESTS:
            raise Refusal(
                f"{MAX_REQUESTS} requests are under way. Try again.",
                None,
                429,
                "rate_limit_exceeded",
            )


def _too_large(limit: int) -> Refusal:
    return Refusal(f"the body is over the limit of {limit // 10**6} MB.", status=413)


def _name_in(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None
