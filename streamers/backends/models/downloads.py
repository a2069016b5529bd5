"""Requests to the Hugging Face hub, and downloads that go on from where they stopped.

The hub's client supplies the address, the user's token and the HTTP session, with any proxy. Its
own download functions are not used. They report on the machine to the hub, keep logs and caches in
the user's home, and can't resume a file. Only settings for the whole process turn that off, and
those belong to the program that imports us.
"""

import hashlib
import logging
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import huggingface_hub as hub
from huggingface_hub import constants
from huggingface_hub.errors import OfflineModeIsEnabled
from huggingface_hub.utils import get_token_to_send  # type: ignore[attr-defined]

_LOOKUP_SECONDS = 30
_MAX_REDIRECTS = 10
_MAX_REQUEST_BYTES = 8 << 30  # the hub serves its largest files only in ranges
_MAX_FRUITLESS_TRIES = 3
_RETRY_PAUSE_SECONDS = 1
_MAX_WAIT_SECONDS = 310  # the hub counts requests in windows of five minutes
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_PARTIAL_CONTENT = 206
_HASH_TAG = re.compile(r'(?:W/)?"?([0-9a-f]{40}|[0-9a-f]{64})"?')
_USED_UP_LIMIT = re.compile(r";\s*r=0\s*;\s*t=(\d+)")  # none remain, until a reset in t seconds

Result = TypeVar("Result")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FileInfo:
    """What the hub says of a file. A mirror may leave out any part."""

    commit: str | None
    size: int | None
    hash: str | None
    """In hex. It is the SHA-256 of a large file, and git's id of a small one."""


class WrongHash(Exception):
    """The file that arrived is not the one that was asked for."""


class _CutShort(Exception):
    """The server ended its reply before the file's end."""


def repo_info(repo: str, revision: str) -> dict[str, Any]:
    """The hub's description of a repo: its commit is `sha`, and its files are `siblings`."""
    url = f"{constants.ENDPOINT}/api/models/{repo}"
    if revision:
        url += f"/revision/{quote(revision, safe='')}"

    def ask() -> dict[str, Any]:
        reply = hub.get_session().get(url, headers=_headers(), timeout=_LOOKUP_SECONDS)
        hub.hf_raise_for_status(reply)
        return dict(reply.json())

    return _patiently(ask)


def file_info(url: str) -> FileInfo:
    return _patiently(lambda: _file_info(url))


def read_start(url: str, size: int, on_bytes: Callable[[int], None]) -> bytes:
    """The first `size` bytes of a file."""

    def read() -> bytes:
        data = bytearray()
        with _get(url, range(size)) as reply:
            hub.hf_raise_for_status(reply)
            for block in reply.iter_bytes():
                data += block[: size - len(data)]
                on_bytes(len(data))
                if len(data) == size:
                    break
        return bytes(data)

    return _patiently(read)


def download(url: str, info: FileInfo, target: Path, on_bytes: Callable[[int], None]) -> None:
    """Fetch a file and check its hash, going on from whatever an earlier run left of it.

    `on_bytes` is told how much of the file there is.
    """
    part = part_of(target)
    if target.exists():
        if info.hash is None:
            return
        target.replace(part)  # it may be another commit's, so it is checked again
    part.parent.mkdir(parents=True, exist_ok=True)
    part.touch()
    is_resumed = part.stat().st_size > 0
    _fetch_whole(url, info.size, part, on_bytes)
    if info.hash and not _has_hash(part, info.hash):
        part.unlink()
        if not is_resumed:
            raise WrongHash(f"{target.name} arrived without the hash that it should have")
        download(url, info, target, on_bytes)
        return
    with part.open("r+b") as file:
        os.fsync(file.fileno())
    part.replace(target)


def part_of(target: Path) -> Path:
    """Where a file is while it is being fetched."""
    return target.with_name(target.name + ".part")


def reply_of(error: BaseException) -> Any:
    """The HTTP reply that caused an error, or None."""
    return getattr(error, "response", None)


def status_of(error: BaseException) -> int | None:
    """The HTTP status that caused an error, if one did."""
    return getattr(reply_of(error), "status_code", None)


def wait_asked_by(error: BaseException) -> float:
    """The seconds that the server asked us to wait. It is 0 if it did not ask."""
    headers = getattr(reply_of(error), "headers", {})
    waits = [0.0]
    retry_after = headers.get("Retry-After", "")
    if retry_after.isdecimal():
        waits.append(int(retry_after))
    elif date := parsedate_tz(retry_after):
        waits.append(mktime_tz(date) - time.time())
    if limit := _USED_UP_LIMIT.search(headers.get("RateLimit", "")):
        waits.append(int(limit[1]) + 1)  # it is rounded to a whole second
    return max(waits)


def is_disk_error(error: BaseException) -> bool:
    is_from_system = isinstance(error, OSError) and error.errno is not None
    return is_from_system and not isinstance(error, ConnectionError)


def _patiently(request: Callable[[], Result]) -> Result:
    """Make a short request, and again if the hub answers that it is busy."""
    for _ in range(_MAX_FRUITLESS_TRIES - 1):
        try:
            return request()
        except Exception as error:
            if not (status_of(error) and _may_pass(error)):
                raise
            _pause_after(error)
    return request()


def _pause_after(error: Exception) -> None:
    seconds = wait_asked_by(error)
    if seconds:
        log.warning("the hub is busy, and asks for a wait of %.0f s", seconds)
    time.sleep(seconds or _RETRY_PAUSE_SECONDS)


def _file_info(url: str) -> FileInfo:
    """Follow the hub's redirects until one states the size, without going on to its storage."""
    session = hub.get_session()
    timeout = max(_LOOKUP_SECONDS, constants.HF_HUB_ETAG_TIMEOUT)
    request = session.build_request("HEAD", url, headers=_headers(), timeout=timeout)
    commit = tag = None
    for _ in range(_MAX_REDIRECTS):
        reply = session.send(request, follow_redirects=False)
        commit = commit or reply.headers.get("X-Repo-Commit")
        tag = tag or reply.headers.get("X-Linked-ETag")
        size = reply.headers.get("X-Linked-Size")
        if reply.next_request is None:
            hub.hf_raise_for_status(reply)
            size = size or reply.headers.get("Content-Length")
            # The storage has tags of its own, which look alike.
            if "X-Repo-Commit" in reply.headers:
                tag = tag or reply.headers.get("ETag")
        if size or reply.next_request is None:
            stated = _HASH_TAG.fullmatch(tag or "")
            return FileInfo(commit, int(size) if size else None, stated[1] if stated else None)
        request = reply.next_request
    raise ConnectionError("there are too many redirects")


def _has_hash(path: Path, expected: str) -> bool:
    """The hub does not say which kind a hash is. Git's covers a header, and then the bytes."""
    algorithm = hashlib.sha256 if len(expected) == 64 else hashlib.sha1

    def hash_after(header: bytes) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, lambda: algorithm(header)).hexdigest()

    return hash_after(b"") == expected or hash_after(b"blob %d\0" % path.stat().st_size) == expected


def _fetch_whole(url: str, size: int | None, part: Path, on_bytes: Callable[[int], None]) -> None:
    """A connection that stalls or breaks is made again, for as long as that brings more."""
    furthest = part.stat().st_size
    fruitless_tries = 0
    while True:
        try:
            _fetch_rest(url, size, part, on_bytes)
            return
        except Exception as error:  # the HTTP client's own errors share no base with the hub's
            reached = part.stat().st_size
            fruitless_tries = 0 if reached > furthest else fruitless_tries + 1
            furthest = max(furthest, reached)
            if fruitless_tries == _MAX_FRUITLESS_TRIES or not _may_pass(error):
                raise
            _pause_after(error)


def _fetch_rest(url: str, size: int | None, part: Path, on_bytes: Callable[[int], None]) -> None:
    if size is None:
        _fetch_range(url, None, part, on_bytes)
        return
    while (start := part.stat().st_size) < size:
        wanted = range(start, min(size, start + _MAX_REQUEST_BYTES))
        _fetch_range(url, None if len(wanted) == size else wanted, part, on_bytes)
        if part.stat().st_size < wanted.stop:
            raise _CutShort(f"the server sent {part.stat().st_size:,} of {size:,} bytes")
    if start > size:
        part.write_bytes(b"")
        raise _CutShort(f"the server sent {start:,} bytes of a file that has {size:,}")


def _fetch_range(
    url: str, wanted: range | None, part: Path, on_bytes: Callable[[int], None]
) -> None:
    """Add the `wanted` bytes to `part`. A server that sends the whole file starts it afresh."""
    with _get(url, wanted) as reply:
        hub.hf_raise_for_status(reply)
        with part.open("ab" if reply.status_code == _PARTIAL_CONTENT else "wb") as file:
            for block in reply.iter_bytes():
                file.write(block)
                on_bytes(file.tell())


def _get(url: str, wanted: range | None) -> Any:
    """A streamed reply, to use in a `with`. It raises if the server goes silent."""
    headers = _headers()
    if wanted:
        headers["Range"] = f"bytes={wanted.start}-{wanted.stop - 1}"
    timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
    return hub.get_session().stream(
        "GET", url, headers=headers, timeout=timeout, follow_redirects=True
    )


def _headers() -> dict[str, str]:
    # Compression is off so that sizes and ranges are those of the file.
    headers = {"User-Agent": "streamgen", "Accept-Encoding": "identity"}
    if token := get_token_to_send(None):
        headers["Authorization"] = f"Bearer {token}"
    return headers


def _may_pass(error: Exception) -> bool:
    """Whether another try might succeed."""
    if status := status_of(error):
        return status in _PASSING_STATUSES and wait_asked_by(error) <= _MAX_WAIT_SECONDS
    return not (is_disk_error(error) or isinstance(error, OfflineModeIsEnabled))
