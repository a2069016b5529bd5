"""Writes an output file that appears under its name only when whole, one job at a time."""

import errno
import os
import shutil
import stat
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path

from streamers.errors import OutputError, UsageError
from streamers.text_files import write_all

from .terminal.streams import STDOUT

_BINARY = getattr(os, "O_BINARY", 0)  # only Windows has it
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP)
# A file's name may have 255 bytes. A longer one than this leaves no room for a suffix.
_LONG_NAME_BYTES = 245
_KEPT_NAME_BYTES = 230

_STDIN = 0


class Taken(OutputError):
    """The output exists, or another job is writing it."""


class OutputFile:
    """A file that is written as `NAME.partial`, and renamed when it is whole.

    The job locks the partial file itself, so no lock file lies among the user's outputs, and a
    killed job's lock lapses. With `may_skip`, errors suggest `--skip-existing`.

    A job that is not `repeatable`, such as one of live audio, has the only copy of its words. An
    empty `NAME.partial.keep` says so. No later job touches that partial file, and such a job
    touches no earlier one. They write `NAME.2.partial` instead, and so on.
    """

    def __init__(
        self, path: Path, overwrite: bool, may_skip: bool = True, repeatable: bool = True
    ) -> None:
        self.path = path
        self.spared: list[Path] = []
        """The partial files of earlier jobs that this one leaves as they are."""
        self._repeatable = repeatable
        self._overwrite = overwrite
        self._may_skip = may_skip
        self._written = False
        self._refuse_existing()
        self._descriptor: int | None
        self.partial, self._descriptor = self._claim()
        try:
            self._refuse_existing()  # another job may have finished it just now
        except Taken:
            self.close()
            raise

    def keep(self, size: int) -> None:
        """Go on after the first `size` bytes that an earlier run wrote, and drop the rest."""
        assert self._descriptor is not None
        if self._repeatable:
            self._unmark()  # the file that it marked has been taken away
        else:
            _mark_of(self.partial).touch()
        os.ftruncate(self._descriptor, size)
        os.lseek(self._descriptor, size, os.SEEK_SET)
        self._written = True

    def write(self, text: str | bytes) -> None:
        assert self._descriptor is not None
        try:
            if not self._written:  # only now does an earlier run's partial file go
                self.keep(0)
            write_all(self._descriptor, text)
        except OSError as error:
            raise OutputError(f"can't write {self.partial}: {error.strerror}") from error

    def publish(self) -> None:
        """Give the file its real name. One that it replaces passes on its permissions."""
        self.write("")
        assert self._descriptor is not None
        os.fsync(self._descriptor)
        self._refuse_existing()
        with suppress(FileNotFoundError):
            shutil.copymode(self.path, self.partial)
        if sys.platform == "win32":  # it can't rename an open file
            self._release()
        self.partial.replace(self.path)
        self._unmark()
        self._release()

    def close(self) -> None:
        """Leave what has been written under the partial name, or remove an empty file."""
        if self._descriptor is not None and os.fstat(self._descriptor).st_size == 0:
            if sys.platform == "win32":  # nor can it remove one
                self._release()
            self.partial.unlink(missing_ok=True)
            self._unmark()
        self._release()

    def _unmark(self) -> None:
        mark = _mark_of(self.partial)
        with suppress(FileNotFoundError):
            if mark.stat().st_size == 0:  # any other is not ours
                mark.unlink()

    def _release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)  # which also unlocks it
        self._descriptor = None

    def _refuse_existing(self) -> None:
        if self.path.exists() and not self.path.is_file():
            raise OutputError(
                f"{self.path} is a folder or a device. Name a file, or write to stdout."
            )
        if not self._overwrite and os.path.lexists(self.path):
            other_way = "--skip-existing" if self._may_skip else "name another file"
            raise Taken(f"{self.path} exists. Use --overwrite, or {other_way}.")

    def _claim(self) -> tuple[Path, int]:
        """The first partial file that this job may write, and its locked descriptor."""
        names = partial_names(self.path)
        while True:
            partial = next(names)
            if partial.is_symlink():  # we make none, so it leads to somebody else's file
                continue
            descriptor = self._open_locked(partial)
            may_replace = self._repeatable and not _mark_of(partial).exists()
            if may_replace or os.fstat(descriptor).st_size == 0:
                return partial, descriptor
            os.close(descriptor)
            self.spared.append(partial)

    def _open_locked(self, partial: Path) -> int:
        """Open and lock a partial file, and keep whatever is in it."""
        mode = 0o666
        if self.path.exists():  # the new text is as private as the file that it will replace
            mode = self.path.stat().st_mode & 0o777 | stat.S_IWUSR
        descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | _BINARY, mode)
        try:
            if not _try_lock(descriptor, partial):
                advice = "Use --skip-existing to pass over it" if self._may_skip else "Wait for it"
                raise Taken(f"another job is writing {self.path}. {advice}.")
        except BaseException:
            os.close(descriptor)
            raise
        return descriptor


def beside(path: Path, suffix: str) -> Path:
    """The name of a file that belongs to the output at `path`."""
    return path.with_name(_shortened(path.name) + suffix)


def partial_names(path: Path) -> Iterator[Path]:
    """The names that an output may have until it is whole, in the order that they are tried."""
    yield beside(path, ".partial")
    for number in count(2):
        yield beside(path, f".{number}.partial")


def _mark_of(partial: Path) -> Path:
    return beside(partial, ".keep")


def _try_lock(descriptor: int, path: Path) -> bool:
    """Lock the file that was opened at `path`. False if another job has it."""
    from filelock import lock_descriptor  # loaded here, so that a run to stdout starts sooner

    try:
        if not lock_descriptor(descriptor, blocking=False):
            return False
        # The job that held the lock may have renamed the file since it was opened here.
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except (FileNotFoundError, PermissionError):  # renamed, or locked on an SMB share
        return False
    except OSError as error:
        if error.errno in _NO_LOCKS:
            return True  # a file system without locks still serves one job
        raise


def _shortened(name: str) -> str:
    """`name`, or if it is too long for a suffix, its start and a checksum."""
    data = os.fsencode(name)
    if len(data) < _LONG_NAME_BYTES:
        return name
    return f"{data[:_KEPT_NAME_BYTES].decode(errors='ignore')}-{zlib.crc32(data):08x}"


def refuse_writing_inputs(
    outputs: Sequence[Path],
    inputs: Iterable[str | Path | None],
    side_suffixes: Sequence[str] = (),
    advice: str = "Name another output.",
) -> None:
    """Raise if an output is one of the inputs, by whatever name, link or redirection.

    An output's partial files count, and those that `side_suffixes` name. With no outputs, stdout
    is checked. Among the inputs, "-" is stdin, and whatever is no regular file is passed over.
    """
    read = {}
    for name in filter(None, inputs):
        if identity := _identity(_STDIN if name == "-" else name):
            read[identity] = "the file on stdin" if name == "-" else str(name)
    if not outputs and (identity := _identity(STDOUT)) in read:
        raise UsageError(f"{read[identity]} is both an input and stdout. Write to another file.")
    for output in outputs:
        for path in _written_for(output, side_suffixes):
            if (identity := _identity(path)) not in read:
                continue
            if read[identity] == str(output):
                raise UsageError(f"{output} is an input, and would replace itself. {advice}")
            raise UsageError(
                f"{read[identity]} is an input, and writing {output} would replace it. {advice}"
            )


def _written_for(output: Path, side_suffixes: Sequence[str]) -> Iterator[Path]:
    yield output
    if output.name:  # a path such as . has no files beside it
        yield from takewhile(os.path.lexists, partial_names(output))
        yield from (beside(output, suffix) for suffix in side_suffixes)


def _identity(file: str | Path | int) -> tuple[int, int] | None:
    """The same pair for all the names of one regular file. None for anything else."""
    try:
        status = os.stat(file)  # noqa: PTH116  it may be a descriptor
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
