"""Talks to the server through the openai SDK, and words its failures without the key."""

import os
import re
import ssl
import threading
from collections.abc import Generator
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from queue import Empty, SimpleQueue
from typing import Any

from streamers import Interrupt, PromptTooLongError, StreamersError
from streamers.protocols import BackendLost

from .address import KEY_VARIABLE

RETRIES = 5
"""For a 429, a 5xx or a failed connection. Nothing is tried again once an answer has begun."""

Json = dict[str, Any]

_LISTING_RETRIES = 2  # so that a mistyped address is reported soon
_WAKING_SECONDS = 0.1
_LONGEST_REASON = 400
_TOO_LONG_CODES = ("context_length_exceeded", "exceed_context_size_error")
_FAULTS_OF_ONE_REQUEST = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
    HTTPStatus.INTERNAL_SERVER_ERROR,  # as when a model's output can't be parsed
)


class Unreachable(BackendLost):
    """The server can't be reached, or has stopped answering."""


def read_key() -> str:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not re.fullmatch(r"[!-~]*", key):
        raise StreamersError(f"{KEY_VARIABLE} has a space or a sign that no key has. Set it again.")
    return key


class Server:
    """Raises `StreamersError` where one request is at fault, and else `BackendLost`."""

    def __init__(self, url: str) -> None:
        # The SDK would take keys, headers and logging from these, which are meant for OpenAI.
        for name in list(os.environ):
            if name.startswith("OPENAI_"):
                del os.environ[name]
        import openai

        self.url = url
        self._key = read_key()
        if url.startswith("https:"):
            connections = openai.DefaultHttpxClient(follow_redirects=False)
        else:  # a proxy could read it all, and certificates are slow to load
            no_certificates = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            connections = openai.DefaultHttpxClient(
                follow_redirects=False, trust_env=False, verify=no_certificates
            )
        self._client = openai.OpenAI(
            base_url=url, api_key=self._key or "none", max_retries=RETRIES, http_client=connections
        )

    def models(self) -> list[Json]:
        """What the server says of each of its models."""
        try:
            client = self._client.with_options(max_retries=_LISTING_RETRIES)
            listing: Any = client.get("/models", cast_to=object)
            return [card for card in listing["data"] if isinstance(card["id"], str)]
        except Exception as error:
            raise self._explained(error) from None

    def stream(self, path: str, body: Json, interrupt: Interrupt) -> Generator[Json, None, None]:
        """The reply's chunks. A thread reads them, so that an interrupt need not wait for one."""
        arrived: SimpleQueue[Json | Exception | None] = SimpleQueue()
        is_abandoned = threading.Event()
        read = partial(self._read, path, body, arrived, is_abandoned)
        interrupt.check()
        threading.Thread(target=read, daemon=True).start()
        try:
            while True:
                interrupt.check()
                with suppress(Empty):
                    item = arrived.get(timeout=_WAKING_SECONDS)
                    if item is None:
                        return
                    if isinstance(item, Exception):
                        raise item
                    yield item
        finally:
            is_abandoned.set()

    def close(self) -> None:
        self._client.close()

    def _read(
        self,
        path: str,
        body: Json,
        arrived: "SimpleQueue[Json | Exception | None]",
        is_abandoned: threading.Event,
    ) -> None:
        import openai

        has_begun = False
        try:
            with self._client.post(
                path, body=body, cast_to=object, stream=True, stream_cls=openai.Stream[object]
            ) as chunks:
                has_begun = True
                for chunk in chunks:
                    if is_abandoned.is_set():  # closing the connection stops the server's work
                        return
                    if isinstance(chunk, dict):
                        arrived.put(chunk)
        except Exception as error:
            is_dropped = has_begun and isinstance(error, openai.APIConnectionError | ValueError)
            if not is_dropped:  # or the chunks just end, and their reader sees if that is too soon
                arrived.put(self._explained(error))
        arrived.put(None)

    def _explained(self, error: Exception) -> Exception:
        """A new error, since the SDK's may quote the key in its text or its traceback."""
        import openai

        url = self.url
        if isinstance(error, openai.APIConnectionError):
            reason = self.quoted(str(error.__cause__ or error))
            return Unreachable(f"can't reach {url}: {reason}.\nCheck --remote, and that it runs.")
        if not isinstance(error, openai.APIError):
            return BackendLost(f"{url} does not answer as OpenAI's API does. Check --remote.")
        details = error.body if isinstance(error.body, dict) else {"message": error.body}
        reason = self.quoted(str(details.get("message") or details.get("detail") or "no reason"))
        status = error.status_code if isinstance(error, openai.APIStatusError) else None
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):  # its text may quote a part
            problem = "refused the key" if self._key else "wants a key"
            return BackendLost(f"{url} {problem} ({status}). Put its key in {KEY_VARIABLE}.")
        if status and status < HTTPStatus.BAD_REQUEST:
            return BackendLost(f"{url} redirects ({status}). Give --remote the final address.")
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            return BackendLost(
                f"{url} is still refusing more requests (429): {reason}.\n"
                "Try again later. For many rows, lower --parallel."
            )
        if status and status not in _FAULTS_OF_ONE_REQUEST:
            return BackendLost(f"{url} answered with {status}: {reason}.")
        failure = StreamersError(f"{url} could not answer: {reason}")
        if details.get("code") in _TOO_LONG_CODES or details.get("type") in _TOO_LONG_CODES:
            failure.code = PromptTooLongError.code
        return failure

    def quoted(self, text: str) -> str:
        """Words of the server's, as part of one line."""
        return " ".join(self.without_key(text).split())[:_LONGEST_REASON].rstrip(".")

    def without_key(self, text: str) -> str:
        return text.replace(self._key, "***") if self._key else text
