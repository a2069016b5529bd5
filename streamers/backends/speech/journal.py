"""Stores a long file's progress, so that a run that stopped can go on with the same result.

`progress/v1/KEY.said` has the plan of the batches, and then each batch's result. `KEY.heard` has
what the voice detector and the speakers' segmenter gave. So a run is resumed by replay: reading the
audio again rebuilds the same state, and runs no model but the voice model. A run holds the lock
`KEY.lock`. Whatever goes wrong here costs time only.
"""

import hashlib
import json
import os
import struct
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, astuple, replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from ...chunk import Scores, Word
from ...requests import TranscriptionRequest
from ..models.store import progress_dir, progress_files
from .audio.samples import Samples
from .batches import MOST_FIRST_WINDOWS, BatchPlan, BatchResult
from .recognizer import Language
from .words import Segment, TimedWord

KEPT_DAYS = 14
_METHOD = 1  # raise it when the same plan would give other windows, batches or tracks
_ROW_HEADER = struct.Struct("<II")  # the length and the checksum of the bytes that follow
_MAX_ROW_BYTES = 1 << 26


class Journal:
    """The progress of one job. Making it raises OSError if it can't be kept, or is in use."""

    def __init__(self, request: TranscriptionRequest, model: object, afresh: bool) -> None:
        progress_dir().parent.mkdir(0o700, parents=True, exist_ok=True)
        progress_dir().mkdir(0o700, exist_ok=True)
        _delete_old_progress()
        self._stem = progress_dir() / _key(request, model)
        with ExitStack() as cleanup:
            lock = FileLock(self._path(".lock"), timeout=0, mode=0o600, thread_local=False)
            cleanup.enter_context(lock)
            cleanup.callback(_delete, self._path(".lock"))
            self._said = cleanup.enter_context(closing(_RowFile(self._path(".said"), afresh)))
            self._heard = cleanup.enter_context(closing(_RowFile(self._path(".heard"), afresh)))
            self._cleanup = cleanup.pop_all()

    def recall(self, work: Callable[[], Samples]) -> Samples:
        """The next stored output of a small network, or else that of `work`, which is stored."""
        row = self._heard.read()
        if row is not None:
            return np.frombuffer(row, np.float32)
        output = work()
        self._heard.append(output.tobytes())
        return output

    def plan(self, new: BatchPlan) -> BatchPlan:
        """The plan that the job began with. If it begins now, that is `new`."""
        row = self._said.read()
        if row is None:
            self._said.append(json.dumps(astuple(new)).encode())
            return new
        most_windows, workers, *rest = json.loads(row)
        if rest:
            return BatchPlan(most_windows, workers, rest[0])
        # A plan of two numbers is from a version whose first batch was no larger than the others.
        return BatchPlan(most_windows, workers, min(MOST_FIRST_WINDOWS, most_windows))

    def results(self) -> Iterator[BatchResult]:
        while row := self._said.read():
            fields = json.loads(row)
            fields["segments"] = [_segment(each) for each in fields["segments"]]
            if fields["language"]:
                fields["language"] = Language(*fields["language"])
            yield BatchResult(**fields)

    def add(self, result: BatchResult) -> None:
        self._said.append(json.dumps(asdict(result)).encode())

    def close(self, finished: bool) -> None:
        self._cleanup.close()
        if finished:
            _delete(self._path(".said"))
            _delete(self._path(".heard"))

    def _path(self, suffix: str) -> Path:
        return self._stem.with_suffix(suffix)


def has_progress(request: TranscriptionRequest, model: object) -> bool:
    return (progress_dir() / f"{_key(request, model)}.said").exists()


def stopped_at(request: TranscriptionRequest, model: object) -> float | None:
    """How far this job got, if it has stopped. A request to start afresh deletes its progress."""
    if not has_progress(request, model):
        return None
    try:
        journal = Journal(request, model, afresh=not request.resume)
    except OSError:  # it is running
        return None
    journal.plan(BatchPlan(most_windows=1, workers=1))  # which comes before the results
    results = list(journal.results())
    journal.close(finished=not results)
    return results[-1].reached if results else None


class _RowFile:
    """A file of checksummed rows, which is read to its end and then appended to."""

    def __init__(self, path: Path, afresh: bool) -> None:
        flags = os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0)
        if afresh:
            flags |= os.O_TRUNC
        self._file = os.fdopen(os.open(path, flags, 0o600), "r+b", buffering=0)
        self._is_reading = True
        self._has_failed = False

    def read(self) -> bytes | None:
        """The next row, or None from the first that is missing or damaged, which is cut off."""
        if not self._is_reading:
            return None
        with suppress(OSError, ValueError):  # ValueError: another thread has closed the file
            start = self._file.tell()
            header = self._file.read(_ROW_HEADER.size)
            if len(header) == _ROW_HEADER.size:
                size, checksum = _ROW_HEADER.unpack(header)
                row = self._file.read(min(size, _MAX_ROW_BYTES))
                if size and zlib.crc32(row) == checksum:
                    return row
            self._file.seek(start)
            self._file.truncate()
        self._is_reading = False
        return None

    def append(self, row: bytes) -> None:
        """After one failure nothing is added, since a hole would shift what follows."""
        if self._has_failed:
            return
        data = _ROW_HEADER.pack(len(row), zlib.crc32(row)) + row
        try:
            self._has_failed = self._file.write(data) != len(data)
        except (OSError, ValueError):
            self._has_failed = True

    def close(self) -> None:
        self._file.close()


def _key(request: TranscriptionRequest, model: object) -> str:
    """A name for the job, which changes with the file, the model and what is asked of it."""
    assert isinstance(request.audio, str | os.PathLike)
    file = Path(request.audio).resolve().stat()
    audio = file.st_dev, file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns
    # None of these fields changes what is heard.
    settings = replace(
        request,
        audio="",
        resume=True,
        chunk="word",
        special=False,
        index=None,
        name=None,
        speaker_names=(),
        word_timestamps=False,
    )
    fields = json.loads(settings.to_json())
    # Jobs were stored before these fields came, and keep their keys.
    del fields["voices"], fields["voice_model"]  # `model` has the latter's identity
    if not request.vocabulary:
        del fields["vocabulary"]
    identity = ascii((_METHOD, audio, model, json.dumps(fields), request.labels_speakers))
    return hashlib.sha256(identity.encode()).hexdigest()[:24]


def _delete_old_progress() -> None:
    oldest_kept = time.time() - KEPT_DAYS * 86_400
    for path in progress_files():
        with suppress(FileNotFoundError):  # its job has just finished
            if path.stat().st_mtime < oldest_kept:
                _delete(path)
                _delete(path.with_suffix(".lock"))  # a run that was killed leaves one


def _delete(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _segment(fields: dict[str, Any]) -> Segment:
    words = [TimedWord(**each | {"word": Word(**each["word"])}) for each in fields["words"]]
    return replace(Segment(**fields), words=words, scores=Scores(**fields["scores"]))
