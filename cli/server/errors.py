"""Refusals, in OpenAI's shape."""

import json
from typing import Any

from starlette.responses import JSONResponse

from streamers.events import Error


class Refusal(Exception):
    def __init__(
        self, message: str, param: str | None = None, status: int = 400, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        kind = "invalid_request_error" if status < 500 else "server_error"
        self.body: dict[str, Any] = {
            "error": {"message": message, "type": kind, "param": param, "code": code}
        }

    @classmethod
    def of(cls, error: Error) -> "Refusal":
        code = "context_length_exceeded" if error.code == "prompt_too_long" else error.code
        return cls(error.message, code=code, status=500 if code == "internal" else 400)

    def response(self) -> JSONResponse:
        headers = {429: {"Retry-After": "1"}, 401: {"WWW-Authenticate": "Bearer"}}.get(
            self.status, {}
        )
        return Json(
            self.body,
            self.status,
            headers | {"Connection": "close"} if self.status in (408, 413) else headers,
        )


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        """In ASCII, so that half a surrogate pair in a request can still be quoted."""
        return json.dumps(content).encode()
