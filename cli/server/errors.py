"""Writes errors in the shape that OpenAI's clients expect."""

import json
from http import HTTPStatus
from typing import Any

from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from streamers.events import Error

from ..errors import DEVICE_LOST
from .request_log import note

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
