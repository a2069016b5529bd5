"""Writes the records of `--output-file`, and goes on after those that an earlier run wrote."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from io import FileIO
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, Self

from streamers.errors import OutputError
from streamers.events import End, Error, Event
from streamers.tables.form import Form
from streamers.tables.job import Numbered
from streamers.text_files import write_all

from ..output_files import OutputFile, beside
from .progress import (
    DONE,
    FAILED,
    HEAD,
    TAIL,
    JobIdentity,
    JournalEntry,
    hashed,
    read_job,
    read_pieces,
    refuse_foreign,
)

_PROGRESS, _FAILURES = ".progress", ".failures"
SIDE_SUFFIXES = (_PROGRESS, _FAILURES)
_ADVICE = "Retry with all as it was, or answer every record again with --overwrite."


def failures_of(path: Path) -> Path:
    """Where the progress of a finished output is kept, if any of its records failed."""
    return beside(path, _FAILURES)


class JobFile:
    """`NAME.partial`, with `NAME.progress` beside it. It is an output, after the form's own.

    With `overwrite`, what another job left is dropped. With `retrying`, NAME exists already.
    """

    def __init__(
        self, path: Path, form: Form[Any], unit: str, overwrite: bool, retrying: bool
    ) -> None:
        self.path = path
        self.written = self.failed = 0
        """How many records it has, and how many of those failed."""
        self.input_has_changed = False
        """Whether the input differs from the earlier run's, in a part that was not yet answered."""
        self._form = form
        self._unit = unit
        self._overwrite = overwrite
        self._retrying = retrying
        self._progress_path = beside(path, _PROGRESS)
        self._progress: FileIO | None = None
        self._kept_size = 0  # of the output that an earlier run wrote
        self._progress_size = self._size_at_last_success = 0
        self._texts: list[str] = []
        self._kind = DONE
        self._is_cut_short = False
        refuse_foreign(self._progress_path)
        refuse_foreign(failures_of(path))
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = OutputFile(path, overwrite or retrying, may_skip=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        with closing(self._file):
            if self._progress is None:
                return
            with self._progress, suppress(OSError):
                if not self.written:
                    self._file.keep(0)
                    self._progress_path.unlink()
                elif kind and issubclass(kind, Exception):
                    # What ended the job also failed the records under way. They get another turn.
                    self._progress.truncate(self._size_at_last_success)

    def earlier_model(self) -> str | None:
        """The model that wrote the records which this run would go on from, if there are any."""
        if not (self._retrying or self._file.partial.stat().st_size):
            return None
        earlier = read_job(failures_of(self.path) if self._retrying else self._progress_path)
        if earlier and (self._retrying or self._has_records()):
            return earlier.model
        return None

    def pass_finished(self, job: JobIdentity, records: Numbered) -> Numbered:
        """The records after those that an earlier run of this job wrote. It changes no file."""
        if not self._goes_on(job):
            return records
        partial = self._file.partial
        for entry, piece, entry_end in read_pieces(self._progress_path, partial):
            place = "the header" if entry.kind == HEAD else f"{self._unit} {self.written + 1}"
            if entry.kind == TAIL:
                break
            if not entry.describes(piece):
                # A power cut leaves a file short, or with zeros where its data was to be.
                if len(piece) == entry.size and b"\0" not in piece:
                    self._refuse(f"{partial} has been edited, at {place}")
                break
            if entry.kind == HEAD:
                found = None
                is_same = piece == self._form.encode(self._form.head)
            else:
                found = next(records, None)
                is_same = found is not None and hashed(found[1].source) == entry.source
            if not is_same:
                self._refuse(f"{partial} was begun with another input, which differs at {place}")
                return chain([found], records) if found else records
            self._kept_size += entry.size
            self._progress_size = entry_end
            self._count(entry.kind)
        return records

    def begin(self, job: JobIdentity) -> None:
        """Drop all but the finished records, to write after them."""
        if not self.written:
            self._kept_size = self._progress_size = 0
        self._file.keep(self._kept_size)
        mode = self._file.partial.stat().st_mode & 0o777  # as private as the output
        self._progress = FileIO(
            self._progress_path, "a", opener=lambda name, flags: os.open(name, flags, mode)
        )
        self._progress.truncate(self._progress_size)
        if not self.written:
            self._note(job.line())
            self.add(HEAD, hashed(""), self._form.encode(self._form.head))
        self._size_at_last_success = self._progress_size

    @property
    def has_begun(self) -> bool:
        return self._progress is not None

    def write(self, text: str) -> None:
        self._texts.append(text)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Error):
            self._kind = FAILED
        elif isinstance(event, End):
            if event.finish_reason == "interrupted":
                self._is_cut_short = True
            if not self._is_cut_short:
                piece = self._form.encode("".join(self._texts))
                self.add(self._kind, hashed(event.input or ""), piece)
            self._texts, self._kind = [], DONE

    def add(self, kind: str, source: str, piece: bytes) -> None:
        """Write a piece of the output, and then its entry."""
        self._file.write(piece)
        self._note(JournalEntry.of(kind, source, piece).line())
        self._count(kind)
        if kind == DONE:
            self._size_at_last_success = self._progress_size

    def finish(self) -> None:
        """Give the output its name. Its progress stays only for `--retry-failed`."""
        assert self._progress is not None
        if self._is_cut_short:
            raise OutputError("the model was stopped before the job's end.")
        self.add(TAIL, hashed(""), self._form.encode(self._form.tail()))
        os.fsync(self._progress.fileno())
        self._file.publish()
        self._progress.close()
        self._progress = None
        if self.failed:
            self._progress_path.replace(failures_of(self.path))
        else:
            self._progress_path.unlink()
            failures_of(self.path).unlink(missing_ok=True)

    def _goes_on(self, job: JobIdentity) -> bool:
        """Whether the partial file has records of this very job."""
        partial = self._file.partial
        if not partial.stat().st_size:
            return False
        earlier = read_job(self._progress_path)
        if earlier is None:
            self._refuse(f"{partial} is there, but {self._progress_path} is missing or damaged")
            return False
        if not self._has_records():
            return False
        if difference := job.difference(earlier):
            self._refuse(f"{partial} was begun with {difference}")
            return False
        self.input_has_changed = bool(job.input and earlier.input and job.input != earlier.input)
        return True

    def _has_records(self) -> bool:
        pieces = read_pieces(self._progress_path, self._file.partial)
        return any(entry.kind in (DONE, FAILED) for entry, _, _ in pieces)

    def _refuse(self, reason: str) -> None:
        if not self._overwrite:
            restart = "delete the partial file" if self._retrying else "add --overwrite"
            raise OutputError(f"{reason}.\nGo on with all as it was, or {restart} to start again.")

    def _count(self, kind: str) -> None:
        if kind in (DONE, FAILED):
            self.written += 1
        if kind == FAILED:
            self.failed += 1

    def _note(self, line: bytes) -> None:
        assert self._progress is not None
        try:
            write_all(self._progress.fileno(), line)
        except OSError as error:
            raise OutputError(f"can't write {self._progress_path}: {error.strerror}") from error
        self._progress_size += len(line)


class FinishedOutput:
    """An output of `job` in which some records failed. Making one checks that it is unchanged."""

    def __init__(self, path: Path, job: JobIdentity, form: Form[Any], unit: str) -> None:
        self._path = path
        self._form = form
        self._unit = unit
        earlier = read_job(failures_of(path))
        if earlier is None:
            raise OutputError(f"{failures_of(path)} is damaged, so what failed is not known.")
        if difference := job.difference(earlier, retrying=True):
            raise OutputError(f"{path} was made with {difference}.\n{_ADVICE}")
        self._encoding = earlier.encoding
        self._check()

    def count_failed(self, start: int) -> int:
        """How many records failed, from the one at `start` on."""
        return sum(entry.kind == FAILED for entry, _ in self._records(start))

    def failed_among(self, records: Numbered, start: int) -> Numbered:
        """Those that failed, which may have been corrected since. No other may have changed."""
        entries = (entry for entry, _ in self._records(start))
        for index, (entry, found) in enumerate(zip_longest(entries, records), start):
            if entry and found and entry.kind == FAILED:
                yield found
            elif not (entry and found and entry.source == hashed(found[1].source)):
                raise self._other_input(f"{self._unit} {index + 1}")

    def good_pieces(self, start: int) -> Iterator[tuple[int, str, bytes]]:
        """The index, the input's hash and the bytes of each record that did not fail."""
        for index, (entry, piece) in enumerate(self._records(start), start):
            if entry.kind == DONE:
                yield index, entry.source, self._in_new_encoding(piece, index)

    def _records(self, start: int) -> Iterator[tuple[JournalEntry, bytes]]:
        pieces = read_pieces(failures_of(self._path), self._path)
        records = ((entry, piece) for entry, piece, _ in pieces if entry.kind in (DONE, FAILED))
        return islice(records, start, None)

    def _check(self) -> None:
        size = 0
        for entry, piece, _ in read_pieces(failures_of(self._path), self._path):
            if not entry.describes(piece):
                raise self._edited()
            if entry.kind == HEAD and piece != self._form.encode(self._form.head):
                raise self._other_input("the header")
            size += entry.size
        if size != self._path.stat().st_size:
            raise self._edited()

    def _in_new_encoding(self, piece: bytes, index: int) -> bytes:
        """Records may have failed for want of `--encoding`, which then holds for all."""
        if self._encoding == self._form.encoding:
            return piece
        try:
            return self._form.encode(piece.decode(self._encoding, "surrogateescape"))
        except UnicodeEncodeError:
            raise OutputError(
                f"{self._unit} {index + 1} of {self._path} can't be written as "
                f"{self._form.encoding}. Save the input as UTF-8, and retry with that."
            ) from None

    def _edited(self) -> OutputError:
        return OutputError(
            f"{self._path} has been edited since it was made, so its failed {self._unit}s "
            "can't be put in their places."
        )

    def _other_input(self, place: str) -> OutputError:
        return OutputError(
            f"{self._path} was made from another input, which differs at {place}.\n{_ADVICE}"
        )


class GoodRecords:
    """Copies the records that did not fail. As an output, it must come before the file."""

    def __init__(self, finished: FinishedOutput, file: JobFile) -> None:
        self._file = file
        self._pieces = finished.good_pieces(file.written)
        self._next = next(self._pieces, None)

    def __call__(self, event: Event) -> None:
        if isinstance(event, End):
            self.copy()

    def copy(self) -> None:
        """Copy all up to the next record that failed."""
        while self._next and self._next[0] == self._file.written:
            _, source, piece = self._next
            self._file.add(DONE, source, piece)
            self._next = next(self._pieces, None)
