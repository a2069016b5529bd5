"""Carries what a command and a resident process say to each other.

Each message is one line of JSON, with a `type`. A connection is opened for one of five exchanges:

    hello         -> alive, then loaded. The command holds it open for as long as it runs.
    run           -> any note, download, step and event up to the `End`, unless cancelled or failed
                     comes first. The command may send cancel, which closing it also means.
    count         -> counted or failed
    ask_activity  -> activity
    ask_gpu       -> gpu_memory

The last two may be put to a process of an earlier version, so they stay as they are. For the rest,
both ends run the same code. `multiprocessing.connection` would add to every command's start, and
has neither timeouts nor a way to wake a reader.
"""

import json
import os
import socket
import struct
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, Self

TIMEOUT_SECONDS = 5.0
_OPENING_BYTE = b" "  # a pipe can only be sent along with some data
_LINUX_CREDENTIALS = struct.Struct("3I")  # struct ucred: the process, user and group
_MACOS_CREDENTIALS = struct.Struct("2I68x")  # struct xucred: a version, the user, and groups
_SOL_LOCAL = 0
_LOCAL_PEERCRED = 1


class Connection:
    """One end of a connection. Once the other end has gone, its methods raise OSError."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected
        self._lines = connected.makefile("rb")
        self._sending = threading.Lock()

    @classmethod
    def open(cls, address: Path, kind: str, pipe: int | None = None, **fields: object) -> Self:
        """Connect to a resident process, and send it a message and perhaps a pipe's descriptor."""
        connection = cls(socket.socket(socket.AF_UNIX))
        try:
            connection._connect(address, pipe)
            connection.send(kind, **fields)
        except OSError:
            connection.close()
            raise
        return connection

    def accept(self) -> BinaryIO | None:
        """Answer the other end's `open`. Return the pipe that it sent, for the caller to close."""
        check_same_user(self._socket)
        _, descriptors, _, _ = socket.recv_fds(self._socket, len(_OPENING_BYTE), maxfds=1)
        return os.fdopen(descriptors[0], "rb") if descriptors else None

    def send(self, kind: str, **fields: object) -> None:
        with self._sending:
            self._socket.sendall(json.dumps({"type": kind, **fields}).encode() + b"\n")

    def receive(self, timeout: float | None = None) -> Any:
        self._socket.settimeout(timeout)
        try:
            line = self._lines.readline()
        except ValueError:  # another thread has closed the connection
            line = b""
        if not line.endswith(b"\n"):
            raise ConnectionResetError("the other end has gone")
        return json.loads(line)

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # this also wakes a thread that is reading
        self._lines.close()
        self._socket.close()

    def _connect(self, address: Path, pipe: int | None) -> None:
        self._socket.settimeout(TIMEOUT_SECONDS)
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
