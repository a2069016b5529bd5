"""Runs the resident process, which loads one model, answers commands, and leaves when idle."""

import os
import select
import signal
import socket
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NoReturn

from streamers import (
    GenerationRequest,
    Interrupt,
    Interrupted,
    StreamersError,
    TranscriptionRequest,
)
from streamers.events import Error, Event, Progress, Start

from ...errors import DEVICE_LOST, explain
from ..local import LocalChat, LocalSpeech, ModelSpec, library_warnings, load
from . import addresses
from .control import log, pointing_to_log, record_failure
from .messages import (
    Activity,
    Alive,
    AskActivity,
    AskGpu,
    Cancelled,
    ChatLoaded,
    Connection,
    Count,
    Counted,
    EventSent,
    Failed,
    GpuMemory,
    Hello,
    LoadFailed,
    Note,
    Run,
    SpeechLoaded,
)

_PROGRESS_SECONDS = 0.05  # more often would only wake the command
_CHECK_SECONDS = 1.0  # between looks at whether it is time to leave


class Host:
    """This accepts connections on the main thread, and serves each on a thread of its own."""

    def __init__(self, listener: socket.socket, spec: ModelSpec, keep_seconds: float) -> None:
        self._listener = listener
        self._spec = spec
        self._keep_seconds = keep_seconds
        self._address = Path(listener.getsockname())
        self._inode = self._address.stat().st_ino
        self._backend: LocalChat | LocalSpeech | None = None
        self._device = "cpu"  # as the latest request reported it
        self._load_ended = threading.Event()
        self._warnings = library_warnings()
        self._users: set[Connection] = set()
        self._last_used = time.monotonic()
        self._must_leave = False
        self._wake_reader, self._wake_writer = os.pipe()

    def run(self) -> NoReturn:
        signal.signal(signal.SIGTERM, lambda *_: self._leave_soon())
        log.info("started for %s", self._spec.name)
        threading.Thread(target=self._load, daemon=True).start()
        while not self._must_leave and self._owns_address() and self._seconds_left() > 0:
            self._accept_one(timeout=min(_CHECK_SECONDS, max(0, self._seconds_left())))
        self._leave()

    def _load(self) -> None:
        try:
            self._backend = load(self._spec)
        except Exception:
            log.exception("the model could not be loaded")
            self._leave_soon()
        self._load_ended.set()

    def _owns_address(self) -> bool:
        """Say whether commands can still reach us. The socket may be deleted or replaced."""
        with suppress(OSError):
            return self._address.stat().st_ino == self._inode
        return False

    def _seconds_left(self) -> float:
        if self._users:
            return self._keep_seconds
        return self._keep_seconds - (time.monotonic() - self._last_used)

    def _accept_one(self, timeout: float) -> None:
        listener = self._listener.fileno()
        readable, _, _ = select.select([listener, self._wake_reader], [], [], timeout)
        if listener in readable:
            with suppress(OSError):
                accepted, _ = self._listener.accept()
                connection = Connection(accepted)
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _leave_soon(self) -> None:
        self._must_leave = True
        os.write(self._wake_writer, b"!")

    def _leave(self) -> NoReturn:
        log.info("leaving")
        with suppress(OSError), addresses.lock():
            if self._owns_address():
                self._address.unlink()
        self._listener.close()  # a command that has just queued will start another process
        for connection in list(self._users):
            connection.close()
        if self._backend:
            self._backend.close()  # this stores the conversations that it holds
        os._exit(0)

    def _serve(self, connection: Connection) -> None:
        # The pipe is closed after the connection, since that waits for any read under way.
        with suppress(OSError, ValueError), ExitStack() as pipes, closing(connection):
            pipe = connection.accept()
            if pipe:
                pipes.enter_context(pipe)
            match connection.receive():
                case AskActivity():
                    connection.send(Activity(bool(self._users), self._seconds_left()))
                case AskGpu():
                    connection.send(GpuMemory(self._free_gpu_bytes()))
                case Hello() as hello:
                    with self._used_by(connection):
                        self._greet(connection, hello)
                case Count(request_json):
                    with self._used_by(connection), _reporting_errors(connection):
                        connection.send(Counted(self._count(request_json)))
                case Run(request_json):
                    with self._used_by(connection), _reporting_errors(connection):
                        events = self._events(request_json, pipe, _cancelled_by(connection))
                        self._send_events(events, connection)

    @contextmanager
    def _used_by(self, connection: Connection) -> Iterator[None]:
        self._users.add(connection)
        try:
            yield
        finally:
            self._last_used = time.monotonic()
            self._users.discard(connection)

    def _greet(self, connection: Connection, hello: Hello) -> None:
        if hello.keep_seconds and (hello.may_shorten or hello.keep_seconds > self._keep_seconds):
            self._keep_seconds = hello.keep_seconds
        connection.send(Alive())
        match self._loaded_backend():
            case LocalChat(info=info):
                connection.send(ChatLoaded(info.context_limit, info.trained_length))
            case LocalSpeech():
                connection.send(SpeechLoaded())
            case None:
                connection.send(LoadFailed())
        connection.receive()  # nothing more is sent, so this lasts until the command ends

    def _loaded_backend(self) -> LocalChat | LocalSpeech | None:
        self._load_ended.wait()
        return self._backend

    def _free_gpu_bytes(self) -> int | None:
        if self._device == "cpu":
            return None
        if self._spec.kind != "chat":
            from streamers.backends.whisper import free_memory

            return free_memory(self._device)
        from streamers.backends.llama import gpus

        try:
            return sum(gpu.free_bytes() for gpu in gpus() if gpu.name in self._device.split(", "))
        except StreamersError:  # the GPU has failed
            return 0

    def _count(self, request_json: str) -> int:
        backend = self._loaded_backend()
        assert isinstance(backend, LocalChat)
        return backend.count(GenerationRequest.from_json(request_json))

    def _events(
        self, request_json: str, pipe: BinaryIO | None, interrupt: Interrupt
    ) -> Iterable[Event]:
        backend = self._loaded_backend()
        if isinstance(backend, LocalChat):
            events = backend.events(GenerationRequest.from_json(request_json), interrupt)
            return _with_less_progress(events)
        assert isinstance(backend, LocalSpeech)
        request = TranscriptionRequest.from_json(request_json)
        if pipe:
            request = replace(request, audio=pipe)
        return backend.events(request, interrupt)

    def _send_events(self, events: Iterable[Event], connection: Connection) -> None:
        warnings_sent = 0
        is_device_lost = False
        for event in events:
            for text in self._warnings.texts[warnings_sent:]:
                connection.send(Note(text))
                warnings_sent += 1
            if isinstance(event, Start):
                self._device = event.device or "cpu"
            elif isinstance(event, Error) and event.code == DEVICE_LOST:
                is_device_lost = True
            connection.send(EventSent(event.to_json()))
        if is_device_lost:  # only a new process can use the GPU again
            log.error("the GPU failed")
            self._leave_soon()


def _cancelled_by(connection: Connection) -> Interrupt:
    """Return an interrupt that is requested when the command cancels or goes away."""
    interrupt = Interrupt()

    def watch() -> None:
        with suppress(OSError, ValueError):
            connection.receive()
        interrupt.request()

    threading.Thread(target=watch, daemon=True).start()
    return interrupt


@contextmanager
def _reporting_errors(connection: Connection) -> Iterator[None]:
    """Send the command whatever the backend raises."""
    try:
        yield
    except Interrupted:
        connection.send(Cancelled())
    except (StreamersError, OSError) as error:
        connection.send(Failed(explain(error)))
    except Exception as error:
        record_failure(error)
        reason = str(error).partition("\n")[0]
        problem = f"the resident process failed with {type(error).__name__}: {reason}"
        connection.send(Failed(pointing_to_log(problem)))


def _with_less_progress(events: Iterable[Event]) -> Iterator[Event]:
    """Leave out most of an answer's `Progress` events, of which there is one for each token."""
    due = 0.0
    for event in events:
        if isinstance(event, Progress):
            if event.generated_tokens > 1 and time.monotonic() < due:
                continue
            due = time.monotonic() + _PROGRESS_SECONDS
        yield event
