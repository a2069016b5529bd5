"""Loads a model in this very process."""

import ctypes
import json
import logging
import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NewType

from streamers import Interrupt, StreamersError, TranscriptionRequest
from streamers.backends.models import ModelProgress
from streamers.backends.models.speech_default import AUTO
from streamers.events import Event
from streamers.protocols import ChatBackend, SpeechBackend, SpeechInfo

if TYPE_CHECKING:
    from streamers.backends.whisper import Transcriber

# The numbers of mallopt's options, from malloc.h.
_TRIM_THRESHOLD = -1
_MMAP_MAX = -4
_ARENA_MAX = -8
_NEVER = 2**31 - 1
_HEAP_BYTES = 1 << 30  # address space only: a page counts once it is used

_ONE_WINDOW_SECONDS = 30
_ROOM_FOR_A_COPY = 4  # times the model's files: loading and batches take more than its weights


@dataclass(frozen=True)
class ModelSpec:
    """All that a process needs to load a model which is on disk."""

    kind: Literal["chat", "whisper", "remote"]
    name: str
    """As the user gave it."""
    path: str
    """For `auto`, which finds its own models, that of the largest one which is stored.
    For a `remote` model, its server's address."""
    settings: dict[str, Any]
    """The keywords for `Generator` or `Transcriber`."""

    def to_json(self) -> str:
        return json.dumps(vars(self))


ChatSpec = NewType("ChatSpec", ModelSpec)
SpeechSpec = NewType("SpeechSpec", ModelSpec)


def load(spec: ModelSpec, progress: ModelProgress | None = None) -> ChatBackend | SpeechBackend:
    """`progress` hears of any speech model that is fetched in the middle of a request."""
    if spec.kind != "chat":
        return LocalSpeech(spec, progress)
    from streamers.backends.llama import Generator

    generator = Generator(spec.path, **spec.settings)
    generator.name = spec.name
    return generator


class LocalSpeech:
    """Runs transcriptions in this process. The model is loaded once audio has proved readable.

    Brief audio (a clip, or live audio) is fastest with all threads on one worker, and a long
    recording with several workers. That is fixed when a model is loaded, so there may be a copy
    for each. Only if memory is short does one replace the other.

    A model that fails to load raises, since no later recording would do better.
    """

    def __init__(self, spec: ModelSpec, progress: ModelProgress | None = None) -> None:
        self.info = SpeechInfo(spec.name)
        self._progress = progress
        self._spec = spec
        self._lock = threading.Lock()
        self._copies: dict[bool, Transcriber] = {}  # by whether it is for brief audio
        self._running = 0
        keep_freed_memory()

    def events(self, request: TranscriptionRequest, interrupt: Interrupt) -> Iterator[Event]:
        from streamers.backends.whisper import probe
        from streamers.events.jobs import failure

        try:
            duration = interrupt.wait_for(lambda: probe(request, self.info.name))
        except StreamersError as error:
            yield from failure(error, request.index)
            return
        end = min(filter(None, (duration, request.end)), default=math.inf)
        brief = request.live or end - request.start <= _ONE_WINDOW_SECONDS
        transcriber = interrupt.wait_for(lambda: self.transcriber(brief))
        self._running += 1
        try:
            yield from transcriber.events(request, interrupt)
        finally:
            self._running -= 1

    def transcriber(self, brief: bool) -> "Transcriber":
        """The copy of the model to use for brief audio or for long, which is loaded if need be."""
        with self._lock:
            if brief in self._copies:
                return self._copies[brief]
            if self._copies:
                if self._other_copy_will_do(brief):
                    return self._copies[not brief]
                if not self._keeps_both(brief):
                    if self._running:  # the other copy can't be freed yet
                        return self._copies[not brief]
                    self._copies.clear()
            self._copies[brief] = self._load(brief)
            return self._copies[brief]

    def _other_copy_will_do(self, brief: bool) -> bool:
        """One thread can't be shared out, and on a GPU a spare worker slows nothing."""
        from streamers.backends.hardware import usable_cores

        threads = self._spec.settings.get("threads") or usable_cores()
        return threads == 1 or (brief and self._copies[False].device != "cpu")

    def _keeps_both(self, brief: bool) -> bool:
        from streamers.backends.hardware import memory

        if self._copies[not brief].device != "cpu":
            return False
        size = sum(file.stat().st_size for file in Path(self._spec.path).glob("*"))
        _total, free = memory()
        return free > _ROOM_FOR_A_COPY * size

    def _load(self, brief: bool) -> "Transcriber":
        from streamers.backends.whisper import Transcriber

        spec = self._spec
        transcriber = Transcriber(
            AUTO if spec.name == AUTO else spec.path,
            workers=1 if brief else None,
            progress=self._progress,
            **spec.settings,
        )
        transcriber.name = self.info.name
        if libc := _glibc():
            # Loading frees twice a model's size, in pieces too small for the encoder to use again.
            libc.malloc_trim(ctypes.c_size_t(_HEAP_BYTES))
        return transcriber

    def close(self, wait: bool = True) -> None:
        """The process's end frees it soon enough."""


def keep_freed_memory() -> None:
    """Serve everything from one heap of huge pages, which is never given back.

    CTranslate2 allocates and frees tens of megabytes in every layer. By default glibc maps each
    such block afresh, and the page faults take a third of the encoder's time. This acts on the
    whole process, so the library leaves it be.
    """
    import mmap

    libc = _glibc()
    if libc is None:
        return
    libc.mallopt(_ARENA_MAX, 1)
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, _NEVER)
    # Grow the heap once, to ask for huge pages for all of it.
    libc.malloc.restype = ctypes.c_void_p
    if block := libc.malloc(ctypes.c_size_t(_HEAP_BYTES)):
        page = ctypes.c_void_p(block - block % mmap.PAGESIZE)
        libc.madvise(page, ctypes.c_size_t(_HEAP_BYTES), getattr(mmap, "MADV_HUGEPAGE", 0))
        libc.free(ctypes.c_void_p(block))


def _glibc() -> ctypes.CDLL | None:
    import platform

    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


class KeptWarnings(logging.Handler):
    """Has each warning once, such as that the GPU is not being used."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.texts: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage() not in self.texts:
            self.texts.append(record.getMessage())


@cache
def library_warnings() -> KeptWarnings:
    """The warnings that have been logged since this was first called."""
    kept = KeptWarnings()
    logging.getLogger("streamers").addHandler(kept)
    return kept
