"""Gives a command a backend whose model is in the resident process."""

import logging
import os
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import replace
from io import BufferedIOBase
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from streamers import (
    GenerationRequest,
    Interrupt,
    Interrupted,
    StreamersError,
    TranscriptionRequest,
)
from streamers.backends.models import ModelProgress
from streamers.backends.models.speech_default import AUTO
from streamers.events import End, Error, Event, Progress, Start, Text
from streamers.protocols import ChatInfo, SpeechInfo

from ..local import ModelSpec, load
from . import addresses
from .messages import Connection

_STARTUP_SECONDS = 15
_TRIES = 3  # a process may be leaving just as it is greeted
_NOBODY_LISTENS = (FileNotFoundError, ConnectionRefusedError)
_BLOCK_BYTES = 1 << 16
_STDIN = 0

Info = TypeVar("Info", ChatInfo, SpeechInfo)


def resident_backend(
    spec: ModelSpec, keep: float | None, may_shorten: bool = False
) -> "ResidentChat | ResidentSpeech | None":
    """Wait until a process has the model loaded. Return None if the command must load it itself.

    The model stays for `keep` idle seconds afterwards. With None, only a process that is already
    there is used. A process that was told to stay longer still does, unless `may_shorten` is set.
    """
    if keep == 0 or _has_cpu_time_limit():
        return None
    for _ in range(_TRIES):
        try:
            address = addresses.address_of(spec)
            lease = _greet(address, spec, keep, may_shorten)
        except ConnectionError:
            continue
        except OSError:
            return None
        try:
            loaded = lease.receive()  # a large model takes as long as it takes
        except OSError:  # it failed to load, and the command learns why by trying
            lease.close()
            return None
        if spec.kind == "chat":
            info = ChatInfo(spec.name, loaded["context_limit"], loaded["trained_length"])
            return ResidentChat(spec, info, address, lease)
        return ResidentSpeech(spec, SpeechInfo(spec.name), address, lease)
    return None


def _has_cpu_time_limit() -> bool:
    """Say whether `ulimit -t` is set. A shared process would add up every command's time."""
    if sys.platform == "win32":
        return False
    import resource

    soft_limit, _ = resource.getrlimit(resource.RLIMIT_CPU)
    return soft_limit != resource.RLIM_INFINITY


def _greet(address: Path, spec: ModelSpec, keep: float | None, may_shorten: bool) -> Connection:
    """Say hello to the process, which is started if need be, and wait until it answers."""

    def hello() -> Connection:
        return Connection.open(address, "hello", keep_seconds=keep, may_shorten=may_shorten)

    try:
        connection = hello()
    except _NOBODY_LISTENS:
        if keep is None:
            raise
        from . import launch

        launch.make_room(spec)
        with addresses.lock():
            try:
                connection = hello()  # another command may have started one by now
            except _NOBODY_LISTENS:
                launch.start(address, spec, keep)
                connection = hello()
    try:
        connection.receive(_STARTUP_SECONDS)
    except OSError:
        connection.close()
        raise
    return connection


class _ResidentBackend(Generic[Info]):
    """The process stays while `lease` is open. Each request has a connection of its own.

    If the process has gone before a request reaches it, the command loads the model itself.
    """

    def __init__(self, spec: ModelSpec, info: Info, address: Path, lease: Connection) -> None:
        self.info: Info = info
        self.progress = ModelProgress()
        """It hears of any model that is fetched in the middle of a request."""
        self._spec = spec
        self._address = address
        self._lease = lease
        self._local: Any = None
        self._loading = threading.Lock()
        self._notes_shown: set[str] = set()

    def close(self, wait: bool = True) -> None:
        self._lease.close()
        if self._local:
            self._local.close(wait)

    def _fall_back(self) -> Any:
        with self._loading:
            if self._local is None:
                self._local = load(self._spec, self.progress)
            return self._local

    def _follow(
        self, connection: Connection, interrupt: Interrupt, index: int | None
    ) -> Iterator[Event]:
        """Yield a request's events up to its `End`, which is made here if the process dies."""

        def cancel() -> None:
            with suppress(OSError):
                connection.send("cancel")

        texts = []
        progress = Progress(0, None, index=index)
        with closing(connection), interrupt.waking(cancel):
            while event := self._next_event(connection):
                if isinstance(event, Start) and self._spec.name != AUTO:
                    event = replace(event, model=self._spec.name)  # as this command named it
                elif isinstance(event, Progress):
                    progress = event
                elif isinstance(event, Text):
                    texts.append(event.text)
                yield event
                if isinstance(event, End):
                    return
        problem = "the resident process ended in mid-answer. Run this again."
        yield Error(addresses.pointing_to_log(problem), index=index)
        answer = "".join(texts) if self._spec.kind == "chat" else None
        yield End.after(progress, "error", answer=answer)

    def _next_event(self, connection: Connection) -> Event | None:
        """Return the next event, or None if the process has gone."""
        while True:
            try:
                message = connection.receive()
            except OSError:
                return None
            match message:
                case {"type": "event", "json": line}:
                    return Event.from_json(line)
                case {"type": "download", "name": name, "size": size}:
                    self.progress.on_download(name, size)
                case {"type": "step", "label": label, "done": done, "total": total}:
                    self.progress.on_step(label, done, total)
                case {"type": "cancelled"}:
                    raise Interrupted
                case {"type": "failed", "reason": reason}:
                    raise StreamersError(reason)
                case {"type": "note", "text": text} if text not in self._notes_shown:
                    self._notes_shown.add(text)
                    logging.getLogger("streamers").warning("%s", text)


class ResidentChat(_ResidentBackend[ChatInfo]):
    """The `ChatBackend` for a model in the resident process."""

    def events(self, request: GenerationRequest, interrupt: Interrupt) -> Iterator[Event]:
        try:
            connection = Connection.open(self._address, "run", request=request.to_json())
        except OSError:
            yield from interrupt.wait_for(self._fall_back).events(request, interrupt)
            return
        yield from self._follow(connection, interrupt, request.index)

    def count(self, request: GenerationRequest) -> int:
        try:
            connection = Connection.open(self._address, "count", request=request.to_json())
            with closing(connection):
                answer = connection.receive()
        except OSError:
            return int(self._fall_back().count(request))
        if answer["type"] == "failed":
            raise StreamersError(answer["reason"])
        return int(answer["tokens"])


class ResidentSpeech(_ResidentBackend[SpeechInfo]):
    """The `SpeechBackend` for a model in the resident process."""

    def events(self, request: TranscriptionRequest, interrupt: Interrupt) -> Iterator[Event]:
        handover = _Handover(request)
        try:
            connection = Connection.open(
                self._address, "run", handover.descriptor, request=handover.request.to_json()
            )
        except OSError:
            handover.abandon()
            yield from interrupt.wait_for(self._fall_back).events(request, interrupt)
            return
        handover.start()
        for event in self._follow(connection, interrupt, request.index):
            if isinstance(event, End) and handover.error:  # the process saw only the pipe's end
                reason = f"can't read {request.label}: {handover.error.strerror}"
                yield Error(reason, index=event.index)
                event = replace(event, finish_reason="error")
            yield event


class _Handover:
    """One recording on its way to the resident process.

    A file that the user named goes by its real path. Anything else goes as a descriptor, because
    a path may be a playlist of other files and stdin may not. That is the file which stdin was
    redirected from, or else a pipe that we copy the audio into.

    Call `start` once the descriptor has been sent, or `abandon` if it could not be.
    """

    def __init__(self, request: TranscriptionRequest) -> None:
        self._source = request.audio
        self._writer: int | None = None
        self.request = replace(request, audio="", name=request.label)
        """The request as the other process should get it."""
        self.descriptor: int | None = None
        self.error: OSError | None = None
        """Why the recording could not be read to its end."""
        if isinstance(request.audio, str) and (path := _real_path(request.audio)):
            self.request = replace(self.request, audio=path)
        elif not isinstance(request.audio, str) and _stdin_is_an_unread_file():
            self.descriptor = os.dup(_STDIN)
        else:
            self.descriptor, self._writer = os.pipe()

    def start(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
        if self._writer is not None:
            threading.Thread(target=self._copy, args=[self._writer], daemon=True).start()

    def abandon(self) -> None:
        for descriptor in (self.descriptor, self._writer):
            if descriptor is not None:
                os.close(descriptor)

    def _copy(self, writer: int) -> None:
        with suppress(BrokenPipeError), os.fdopen(writer, "wb") as pipe:
            try:
                with self._open_source() as source:
                    while block := source.read1(_BLOCK_BYTES):
                        pipe.write(block)
                        pipe.flush()
            except BrokenPipeError:  # the other process wants no more
                pass
            except OSError as error:
                self.error = error  # before the pipe closes, which ends the transcript

    def _open_source(self) -> AbstractContextManager[BufferedIOBase]:
        if isinstance(self._source, str):
            return Path(self._source).open("rb")
        return nullcontext(cast(BufferedIOBase, self._source))  # stdin is not ours to close


def _real_path(name: str) -> str | None:
    """Return a path by which another process can open this file.

    A missing file or a folder has one too, so that the other process reports the problem.
    """
    real = os.path.realpath(name)
    try:
        mode = Path(name).stat().st_mode
    except OSError:
        return real
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)) or real.startswith("/dev/fd/"):
        return None
    with suppress(OSError):
        if Path(name).samefile(real):
            return real
    return None


def _stdin_is_an_unread_file() -> bool:
    return stat.S_ISREG(os.fstat(_STDIN).st_mode) and os.lseek(_STDIN, 0, os.SEEK_CUR) == 0
