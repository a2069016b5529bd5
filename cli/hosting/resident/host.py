"""The resident process, which loads one model, answers commands, and leaves when idle.

It has no stderr, but a log. That says what happened and where in the code, and never holds a
prompt, an answer, a transcript or a recording's name. So a request's exception is logged without
its message, and the engines' own output is not logged at all: either may quote the input.
"""

import faulthandler
import io
import json
import logging
import os
import select
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from streamers import (
    GenerationRequest,
    Interrupt,
    Interrupted,
    StreamersError,
    TranscriptionRequest,
)
from streamers.backends.models import ModelProgress
from streamers.errors import DeviceLostError
from streamers.events import Error, Event, Progress, Start

from ...errors import explain
from ..local import ModelSpec, library_warnings, load
from . import addresses
from .messages import Connection

LOG_BYTES = 250_000
"""The size at which the log starts again. One older file is kept."""
_PROGRESS_SECONDS = 0.05  # more often would only wake the command
_CHECK_SECONDS = 1.0  # between looks at whether it is time to leave

log = logging.getLogger("streamgen.resident")


class _Downloads(ModelProgress):
    """Tells the commands that have a request running of a model that is being fetched."""

    def __init__(self) -> None:
        self._connections: set[Connection] = set()

    @contextmanager
    def told_to(self, connection: Connection) -> Iterator[None]:
        self._connections.add(connection)
        try:
            yield
        finally:
            self._connections.discard(connection)

    def on_download(self, name: str, size: int) -> None:
        self._send("download", name=name, size=size)

    def on_step(self, label: str, done: int = 0, total: int | None = None) -> None:
        self._send("step", label=label, done=done, total=total)

    def _send(self, kind: str, **fields: object) -> None:
        for connection in list(self._connections):
            with suppress(OSError):
                connection.send(kind, **fields)


class Host:
    """Accepts connections on the main thread, and serves each on a thread of its own."""

    def __init__(self, listener: socket.socket, spec: ModelSpec, keep_seconds: float) -> None:
        self._listener = listener
        self._spec = spec
        self._keep_seconds = keep_seconds
        self._address = Path(listener.getsockname())
        self._inode = self._address.stat().st_ino
        self._backend: Any = None  # of the kind that `spec` says
        self._device = "cpu"  # as the latest request reported it
        self._load_ended = threading.Event()
        self._warnings = library_warnings()
        self._downloads = _Downloads()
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
            self._backend = load(self._spec, self._downloads)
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
                case {"type": "ask_activity"}:
                    seconds_left = self._seconds_left()
                    connection.send("activity", busy=bool(self._users), seconds_left=seconds_left)
                case {"type": "ask_gpu"}:
                    connection.send("gpu_memory", free_bytes=self._free_gpu_bytes())
                case {"type": "hello", "keep_seconds": keep_seconds, "may_shorten": may_shorten}:
                    with self._used_by(connection):
                        self._greet(connection, keep_seconds, may_shorten)
                case {"type": "count", "request": request}:
                    with self._used_by(connection), _reporting_errors(connection):
                        tokens = self._loaded().count(GenerationRequest.from_json(request))
                        connection.send("counted", tokens=tokens)
                case {"type": "run", "request": request}:
                    with self._used_by(connection), _reporting_errors(connection):
                        events = self._events(request, pipe, _cancelled_by(connection))
                        with self._downloads.told_to(connection):
                            self._send_events(events, connection)

    @contextmanager
    def _used_by(self, connection: Connection) -> Iterator[None]:
        self._users.add(connection)
        try:
            yield
        finally:
            self._last_used = time.monotonic()
            self._users.discard(connection)

    def _greet(self, connection: Connection, keep_seconds: float | None, may_shorten: bool) -> None:
        if keep_seconds and (may_shorten or keep_seconds > self._keep_seconds):
            self._keep_seconds = keep_seconds
        connection.send("alive")
        if backend := self._loaded():
            connection.send("loaded", **vars(backend.info))
            connection.receive()  # nothing more is sent, so this lasts until the command ends

    def _loaded(self) -> Any:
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

    def _events(self, sent: str, pipe: BinaryIO | None, interrupt: Interrupt) -> Iterator[Event]:
        if self._spec.kind == "chat":
            events = self._loaded().events(GenerationRequest.from_json(sent), interrupt)
            yield from _with_less_progress(events)
        else:
            request = TranscriptionRequest.from_json(sent)
            if pipe:
                request = replace(request, audio=pipe)
            yield from self._loaded().events(request, interrupt)

    def _send_events(self, events: Iterable[Event], connection: Connection) -> None:
        warnings_sent = 0
        is_device_lost = False
        for event in events:
            for text in self._warnings.texts[warnings_sent:]:
                connection.send("note", text=text)
                warnings_sent += 1
            if isinstance(event, Start):
                self._device = event.device or "cpu"
            elif isinstance(event, Error) and event.code == DeviceLostError.code:
                is_device_lost = True
            connection.send("event", json=event.to_json())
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
        connection.send("cancelled")
    except (StreamersError, OSError) as error:
        connection.send("failed", reason=explain(error))
    except Exception as error:
        record_failure(error)
        reason = str(error).partition("\n")[0]
        problem = f"the resident process failed with {type(error).__name__}: {reason}"
        connection.send("failed", reason=addresses.pointing_to_log(problem))


def _with_less_progress(events: Iterable[Event]) -> Iterator[Event]:
    """Leave out most of an answer's `Progress` events, of which there is one for each token."""
    due = 0.0
    for event in events:
        if isinstance(event, Progress):
            if event.generated_tokens > 1 and time.monotonic() < due:
                continue
            due = time.monotonic() + _PROGRESS_SECONDS
        yield event


def start_log() -> None:
    log.propagate = False
    log.setLevel(logging.INFO)
    with suppress(OSError):  # the model is still useful without a log
        if file := addresses.log_file():
            handler = _PrivateFile(file, maxBytes=LOG_BYTES, backupCount=1)
            handler.setFormatter(logging.Formatter("%(asctime)s [%(process)d] %(message)s"))
            log.addHandler(handler)


def record_failure(error: BaseException) -> None:
    """Log an exception's type and stack, but not its message."""
    stack = "".join(traceback.format_tb(error.__traceback__))
    log.error("a request failed with %s:\n%s", type(error).__name__, stack.rstrip())


class _PrivateFile(RotatingFileHandler):
    """A log file that only its owner can read, and that gets the stacks if an engine crashes."""

    def _open(self) -> io.TextIOWrapper:
        descriptor = os.open(self.baseFilename, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        file = os.fdopen(descriptor, "a", encoding="utf-8", errors="backslashreplace")
        faulthandler.enable(file)
        return file


def _reset_signals() -> None:
    """Stop ignoring or blocking signals, as `nohup` or a background job would have us do."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in signal.valid_signals():
        if number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python turns these into exceptions
            continue
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


if __name__ == "__main__":
    # The socket is already open. Its path is the last argument, for `control.py` to find us by.
    descriptor, seconds, spec_json, _ = sys.argv[1:]
    _reset_signals()
    start_log()
    listening = socket.socket(fileno=int(descriptor))
    Host(listening, ModelSpec(**json.loads(spec_json)), float(seconds)).run()
