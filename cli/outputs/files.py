"""Output files that appear under their name only when whole, written by one job at a time."""

import errno
import os
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Literal

from streamers.events import End, Event, Start

from ..errors import OutputError, explain
from ..events import Output
from .formats import Layout
from .streams import write_all

_BINARY = getattr(os, "O_BINARY", 0)
Existing = Literal["refuse", "skip", "overwrite"]


class Taken(OutputError):
    """The output exists, or another job is writing it."""


class Files(ExitStack):
    """One recording's outputs, published at its `End`. Ctrl-C is how a `live` one ends."""

    def __init__(
        self, paths: dict[str, Path], layout: Layout, existing: Existing, live: bool
    ) -> None:
        super().__init__()
        self.claimed: dict[OutputFile, Output] = {}
        self._whole = ("stop", "interrupted") if live else ("stop",)
        self._started = False
        with ExitStack() as opened:
            for format, path in paths.items():
                with suppress(*[Taken] * (existing == "skip")), _as_output_error():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    file = opened.enter_context(closing(OutputFile(path, existing == "overwrite")))
                    self.claimed[file] = layout.output(format, file.write)
            self.push(opened.pop_all())

    def __call__(self, event: Event) -> None:
        self._started = self._started or isinstance(event, Start)
        ends = isinstance(event, End) and event.finish_reason in self._whole
        for file, output in self.claimed.items() if self._started else ():
            output(event)
            if ends:
                with _as_output_error():
                    file.publish()


@contextmanager
def _as_output_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(explain(error)) from error


class OutputFile:
    """Written as `NAME.partial`, which its job holds a lock on. A killed job's lock lapses."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path = path
        self._partial = path.with_name(_shortened(path.name) + ".partial")
        self._overwrite = overwrite
        self._written = False
        self._refuse_existing()
        self._descriptor: int | None = self._claim()
        try:
            self._refuse_existing()  # another job may have finished it just now
        except Taken:
            self.close()
            raise

    def write(self, text: str) -> None:
        assert self._descriptor is not None
        try:
            if not self._written:  # only now does an earlier run's partial file go
                os.ftruncate(self._descriptor, 0)
                self._written = True
            write_all(self._descriptor, text)
        except OSError as error:
            raise OutputError(f"can't write {self._partial}: {error.strerror}") from error

    def publish(self) -> None:
        self.write("")
        assert self._descriptor is not None
        os.fsync(self._descriptor)
        self._refuse_existing()
        with suppress(FileNotFoundError):
            shutil.copymode(self.path, self._partial)
        if sys.platform == "win32":  # it can't rename an open file
            self._release()
        self._partial.replace(self.path)
        self._release()

    def close(self) -> None:
        """Leave what has been written under the partial name."""
        if self._descriptor is not None and not os.fstat(self._descriptor).st_size:
            if sys.platform == "win32":
                self._release()
            self._partial.unlink(missing_ok=True)
        self._release()

    def _release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = None

    def _refuse_existing(self) -> None:
        if self.path.exists() and not self.path.is_file():
            raise OutputError(
                f"{self.path} is a folder or a device. Name a file, or write to stdout."
            )
        if not self._overwrite and os.path.lexists(self.path):
            raise Taken(f"{self.path} exists. Use --overwrite, or --skip-existing.")

    def _claim(self) -> int:
        mode = self.path.stat().st_mode & 0o777 | 0o200 if self.path.exists() else 0o666
        descriptor = os.open(self._partial, os.O_WRONLY | os.O_CREAT | _BINARY, mode)
        try:
            _lock(descriptor)
            # The job that held the lock may have renamed the file since it was opened here.
            if os.path.samestat(os.fstat(descriptor), self._partial.stat()):
                return descriptor
        except (BlockingIOError, PermissionError, FileNotFoundError):
            pass
        except OSError as error:
            if error.errno in (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP):
                return descriptor  # a file system without locks still serves one job
            os.close(descriptor)
            raise
        os.close(descriptor)
        raise Taken(f"another job is writing {self.path}. Use --skip-existing to pass over it.")


def _shortened(name: str) -> str:
    """With room for a suffix, within the 255 bytes that a name may have."""
    data = os.fsencode(name)
    return (
        name if len(data) < 245 else f"{data[:230].decode(errors='ignore')}-{zlib.crc32(data):08x}"
    )


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
