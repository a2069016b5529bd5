"""Gives a command a backend whose model is in the resident process, or failing that in its own."""

import logging
import os
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import replace
from io import BufferedIOBase
from pathlib import Path
from typing import Generic, TypeVar, cast

from streamers import (
    GenerationRequest,
    Interrupt,
    Interrupted,
    StreamersError,
    TranscriptionRequest,
)
from streamers.events import End, Error, Event, Progress, Start, Text
from streamers.protocols import ChatBackend, ChatInfo, SpeechBackend, SpeechInfo

from ..local import LocalChat, LocalSpeech, ModelSpec
from .control import pointing_to_log
from .launch import Lease, lease_process, make_room
from .messages import (
    Cancel,
    Cancelled,
    ChatLoaded,
    Connection,
    Count,
    Counted,
    EventSent,
    Failed,
    Hello,
    Note,
    Run,
)

_BLOCK_BYTES = 1 << 16
_STDIN = 0

Local = TypeVar("Local", LocalChat, LocalSpeech)


class Handover:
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


def open_chat(spec: ModelSpec, keep: float | None, may_shorten: bool = False) -> ChatBackend:
    """Return a backend for a chat model, which stays loaded for `keep` idle seconds afterwards.

    With None, only a process that is already there is used. A process that was told to stay
    longer still does, unless `may_shorten` is set.
    """
    if lease := lease_process(spec, Hello(keep, may_shorten)):
        return ResidentChat(spec, lease)
    make_room(spec)
    return LocalChat(spec)


def open_speech(spec: ModelSpec, keep: float | None, may_shorten: bool = False) -> SpeechBackend:
    """Return a backend for a speech model, as `open_chat` does for a chat model."""
    if lease := lease_process(spec, Hello(keep, may_shorten)):
        return ResidentSpeech(spec, lease)
    make_room(spec)
    return LocalSpeech(spec)


class _ResidentBackend(Generic[Local]):
    """This is what the two resident backends share. Each request has a connection of its own.

    If the process has gone before a request reaches it, the command loads the model itself.
    """

    def __init__(self, spec: ModelSpec, lease: Lease, load: Callable[[ModelSpec], Local]) -> None:
        self._spec = spec
        self._lease = lease
        self._load: Callable[[ModelSpec], Local] = load
        self._local: Local | None = None
        self._loading = threading.Lock()
        self._notes_shown: set[str] = set()

    def close(self, wait: bool = True) -> None:
        self._lease.connection.close()
        if self._local:
            self._local.close(wait)

    def _fall_back(self) -> Local:
        with self._loading:
            if self._local is None:
                self._local = self._load(self._spec)
            return self._local

    def _follow(
        self, connection: Connection, interrupt: Interrupt, index: int | None
    ) -> Iterator[Event]:
        """Yield a request's events up to its `End`, which is made here if the process dies."""

        def cancel() -> None:
            with suppress(OSError):
                connection.send(Cancel())

        texts = []
        progress = Progress(0, None, index=index)
        connection.set_timeout(None)
        with closing(connection), interrupt.waking(cancel):
            while event := self._next_event(connection):
                if isinstance(event, Start):
                    event = replace(event, model=self._spec.name)  # as this command named it
                elif isinstance(event, Progress):
                    progress = event
                elif isinstance(event, Text):
                    texts.append(event.text)
                yield event
                if isinstance(event, End):
                    return
        problem = "the resident process ended in mid-answer. Run this again."
        yield Error(pointing_to_log(problem), index=index)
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
                case EventSent(event_json):
                    return Event.from_json(event_json)
                case Cancelled():
                    raise Interrupted
                case Failed(reason):
                    raise StreamersError(reason)
                case Note(text) if text not in self._notes_shown:
                    self._notes_shown.add(text)
                    logging.getLogger("streamers").warning("%s", text)


class ResidentChat(_ResidentBackend[LocalChat]):
    """This is the `ChatBackend` for a model in the resident process."""

    def __init__(self, spec: ModelSpec, lease: Lease) -> None:
        super().__init__(spec, lease, LocalChat)
        assert isinstance(lease.loaded, ChatLoaded)
        self.info = ChatInfo(spec.name, lease.loaded.context_limit, lease.loaded.trained_length)

    def events(self, request: GenerationRequest, interrupt: Interrupt) -> Iterator[Event]:
        try:
            connection = Connection.open(self._lease.address, Run(request.to_json()))
        except OSError:
            yield from interrupt.wait_for(self._fall_back).events(request, interrupt)
            return
        yield from self._follow(connection, interrupt, request.index)

    def count(self, request: GenerationRequest) -> int:
        question = Count(request.to_json())
        with suppress(OSError), closing(Connection.open(self._lease.address, question)) as asked:
            asked.set_timeout(None)
            match asked.receive():
                case Counted(tokens):
                    return tokens
                case Failed(reason):
                    raise StreamersError(reason)
        return self._fall_back().count(request)


class ResidentSpeech(_ResidentBackend[LocalSpeech]):
    """This is the `SpeechBackend` for a model in the resident process."""

    def __init__(self, spec: ModelSpec, lease: Lease) -> None:
        super().__init__(spec, lease, LocalSpeech)
        self.info = SpeechInfo(spec.name)

    def events(self, request: TranscriptionRequest, interrupt: Interrupt) -> Iterator[Event]:
        handover = Handover(request)
        run = Run(handover.request.to_json())
        try:
            connection = Connection.open(self._lease.address, run, handover.descriptor)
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
