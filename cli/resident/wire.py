"""One connection: a JSON line that asks, then JSON lines that answer.

A connection asks one of `hello`, `request` and `status`. A `hello` stays open for as long as its
command runs. During a `request`, any byte or the connection's end interrupts it.
"""

import json
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .places import check_peer

PATIENCE_SECONDS = 5


class Wire:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.lines = connection.makefile("rb")

    @classmethod
    def ask(cls, address: Path, message: dict[str, Any], pipes: Sequence[int] = ()) -> "Wire":
        """It waits for no longer than `PATIENCE_SECONDS` at a time, until told otherwise."""
        wire = cls(socket.socket(socket.AF_UNIX))
        try:
            wire.socket.settimeout(PATIENCE_SECONDS)
            wire.socket.connect(str(address))
            check_peer(wire.socket)
            socket.send_fds(wire.socket, [b" "], pipes) if pipes else wire.socket.sendall(b" ")
            wire.send(message)
        except OSError:
            wire.close()
            raise
        return wire

    def send(self, message: dict[str, Any]) -> None:
        self.socket.sendall(json.dumps(message).encode() + b"\n")

    def line(self) -> bytes:
        if not (line := self.lines.readline()).endswith(b"\n"):
            raise ConnectionResetError("the other end has gone")
        return line

    def receive(self) -> Any:
        return json.loads(self.line())

    def interrupt(self) -> None:
        with suppress(OSError):
            self.socket.send(b"!")

    def close(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)  # which also wakes a thread that reads
        self.lines.close()
        self.socket.close()
