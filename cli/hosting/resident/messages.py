"""Defines what a command and a resident process say to each other.

Each message is one line of JSON, whose `type` names its record. A connection is opened for one
of five exchanges:

    Hello        -> Alive, then ChatLoaded, SpeechLoaded or LoadFailed
    Run          -> any Note and EventSent up to the `End`, unless Cancelled or Failed comes first
    Count        -> Counted or Failed
    AskActivity  -> Activity
    AskGpu       -> GpuMemory

Both ends always run the same code, so the messages need no version.
"""

import json
import os
import socket
import struct
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, ClassVar, Self

_TYPES: dict[str, type["Message"]] = {}

TIMEOUT_SECONDS = 5.0
_OPENING_BYTE = b" "  # a pipe can only be sent along with some data
_LINUX_CREDENTIALS = struct.Struct("3I")  # struct ucred: the process, user and group
_MACOS_CREDENTIALS = struct.Struct("2I68x")  # struct xucred: a version, the user, and groups
_SOL_LOCAL = 0
_LOCAL_PEERCRED = 1


@dataclass(frozen=True)
class Message:
    """This is the base of the records, each of which gives its tag as the keyword `type`."""

    type: ClassVar[str]

    def __init_subclass__(cls, type: str) -> None:
        cls.type = type
        _TYPES[type] = cls

    def to_line(self) -> bytes:
        return json.dumps({"type": self.type, **vars(self)}).encode() + b"\n"

    @staticmethod
    def from_line(line: bytes) -> "Message":
        """Read a message. Raises ValueError for a line that is not one."""
        try:
            fields = dict(json.loads(line))
            return _TYPES[fields.pop("type")](**fields)
        except (KeyError, TypeError):
            raise ValueError("this is not a message of the resident process") from None


@dataclass(frozen=True)
class Hello(Message, type="hello"):
    """A command wants the model. It holds this connection open for as long as it runs."""

    keep_seconds: float | None
    may_shorten: bool
    """Whether `keep_seconds` replaces a longer time that an earlier command asked for."""


@dataclass(frozen=True)
class Alive(Message, type="alive"):
    """The process has heard, though its model may still be loading."""


@dataclass(frozen=True)
class ChatLoaded(Message, type="chat_loaded"):
    """The chat model is ready."""

    context_limit: int
    trained_length: int


@dataclass(frozen=True)
class SpeechLoaded(Message, type="speech_loaded"):
    """The speech model is ready."""


@dataclass(frozen=True)
class LoadFailed(Message, type="load_failed"):
    """The model could not be loaded. The command loads it itself, and so learns the reason."""


@dataclass(frozen=True)
class Run(Message, type="run"):
    """The command wants a request's events."""

    request_json: str


@dataclass(frozen=True)
class Cancel(Message, type="cancel"):
    """The command interrupts its request. Closing the connection does so too."""


@dataclass(frozen=True)
class EventSent(Message, type="event"):
    """This carries one of the request's events."""

    event_json: str


@dataclass(frozen=True)
class Note(Message, type="note"):
    """The library has logged a warning, such as that it is not using the GPU."""

    text: str


@dataclass(frozen=True)
class Cancelled(Message, type="cancelled"):
    """The request was interrupted before it had an `End`."""


@dataclass(frozen=True)
class Failed(Message, type="failed"):
    """The backend raised an error."""

    reason: str


@dataclass(frozen=True)
class Count(Message, type="count"):
    """The command wants to know how many tokens a request's prompt has."""

    request_json: str


@dataclass(frozen=True)
class Counted(Message, type="counted"):
    """This answers `Count`."""

    tokens: int


@dataclass(frozen=True)
class AskActivity(Message, type="ask_activity"):
    """A command wants to know what the process is doing. That does not count as using it."""


@dataclass(frozen=True)
class Activity(Message, type="activity"):
    """This answers `AskActivity`."""

    busy: bool
    seconds_left: float
    """The time until the process leaves, once it is idle."""


@dataclass(frozen=True)
class AskGpu(Message, type="ask_gpu"):
    """A command that is about to load a model wants to know whether this one is in its way."""


@dataclass(frozen=True)
class GpuMemory(Message, type="gpu_memory"):
    """This answers `AskGpu`."""

    free_bytes: int | None
    """What is free on the model's GPUs, or None if it is on the CPU."""


class Connection:
    """This is one end of a connection. Once the other end has gone, its methods raise OSError."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected
        self._lines = connected.makefile("rb")

    @classmethod
    def open(cls, address: Path, first: Message, pipe: int | None = None) -> Self:
        """Connect to a resident process, and send it a message and perhaps a pipe's descriptor.

        Each wait lasts at most `TIMEOUT_SECONDS`, until `set_timeout` is called.
        """
        connection = cls(socket.socket(socket.AF_UNIX))
        try:
            connection._connect(address, pipe)
            connection.send(first)
        except OSError:
            connection.close()
            raise
        return connection

    def accept(self) -> BinaryIO | None:
        """Answer the other end's `open`. Return the pipe that it sent, for the caller to close."""
        check_same_user(self._socket)
        _, descriptors, _, _ = socket.recv_fds(self._socket, len(_OPENING_BYTE), maxfds=1)
        return os.fdopen(descriptors[0], "rb") if descriptors else None

    def set_timeout(self, seconds: float | None) -> None:
        self._socket.settimeout(seconds)

    def send(self, message: Message) -> None:
        self._socket.sendall(message.to_line())

    def receive(self) -> Message:
        try:
            line = self._lines.readline()
        except ValueError:  # another thread has closed the connection
            line = b""
        if not line.endswith(b"\n"):
            raise ConnectionResetError("the other end has gone")
        return Message.from_line(line)

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # this also wakes a thread that is reading
        self._lines.close()
        self._socket.close()

    def _connect(self, address: Path, pipe: int | None) -> None:
        self.set_timeout(TIMEOUT_SECONDS)
        self._socket.connect(str(address))
        check_same_user(self._socket)
        if pipe is None:
            self._socket.sendall(_OPENING_BYTE)
        else:
            socket.send_fds(self._socket, [_OPENING_BYTE], [pipe])


def check_same_user(connected: socket.socket) -> None:
    """Raise PermissionError unless the process at the other end is this user's."""
    if sys.platform == "linux":
        data = connected.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _LINUX_CREDENTIALS.size)
        _, user, _ = _LINUX_CREDENTIALS.unpack(data)
    else:
        data = connected.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, _MACOS_CREDENTIALS.size)
        _, user = _MACOS_CREDENTIALS.unpack(data)
    if user != os.getuid():
        raise PermissionError(f"the other end of the socket is user {user}")
