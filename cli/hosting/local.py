"""Backends whose model is loaded in this very process, and the settings to load it with."""

import ctypes
import json
import logging
import math
import mmap
import platform
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from streamers import GenerationRequest, Interrupt, StreamersError, TranscriptionRequest
from streamers.events import Event
from streamers.events.jobs import failure
from streamers.protocols import ChatInfo, SpeechInfo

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

    kind: Literal["chat", "whisper"]
    name: str
    """As the user gave it."""
    path: str
    settings: dict[str, Any]
    """The keywords for `Generator` or `Transcriber`."""

    def to_json(self) -> str:
        return json.dumps(vars(self))


# Tunes glibc's allocator for Whisper. It acts on the whole process, so the library leaves it be.
#
# CTranslate2 allocates and frees tens of megabytes in every layer. By default glibc maps each such
# block afresh, and the page faults take a third of the encoder's time.


def keep_freed_memory() -> None:
    """Serve everything from one heap of huge pages, which is never given back."""
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_ARENA_MAX, 1)
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, _NEVER)
    # Grow the heap once, to ask for huge pages for all of it.
    libc.malloc.restype = ctypes.c_void_p
    if block := libc.malloc(ctypes.c_size_t(_HEAP_BYTES)):
        page = ctypes.c_void_p(block - block % mmap.PAGESIZE)
        libc.madvise(page, ctypes.c_size_t(_HEAP_BYTES), getattr(mmap, "MADV_HUGEPAGE", 0))
        libc.free(ctypes.c_void_p(block))


def give_back_holes() -> None:
    """Return freed memory to the system, after a model is loaded.

    Loading frees twice a model's size, in pieces too small for the encoder to use again.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(ctypes.c_size_t(_HEAP_BYTES))


class LocalChat:
    """The `ChatBackend` for a `Generator`, which it loads at once."""

    def __init__(self, spec: ModelSpec) -> None:
        from streamers.backends.llama import Generator

        self._generator = generator = Generator(spec.path, **spec.settings)
        generator.name = spec.name
        self.info = ChatInfo(spec.name, generator.context_limit, generator.trained_length)

    def events(self, request: GenerationRequest, interrupt: Interrupt) -> Iterable[Event]:
        return self._generator.events(request, interrupt)

    def count(self, request: GenerationRequest) -> int:
        return self._generator.count(request)

    def close(self, wait: bool = True) -> None:
        self._generator.close(wait)


class LocalSpeech:
    """Runs transcriptions in this process. The model is loaded once audio has proved readable.

    Brief audio (a clip, or live audio) is fastest with all threads on one worker, and a long
    recording with several workers. That is fixed when a model is loaded, so there may be a copy
    for each. Only if memory is short does one replace the other.

    A model that fails to load raises, since no later recording would do better.
    """

    def __init__(self, spec: ModelSpec) -> None:
        self.info = SpeechInfo(spec.name)
        self._spec = spec
        self._lock = threading.Lock()
        self._copies: dict[bool, Transcriber] = {}  # by whether it is for brief audio
        self._running = 0
        keep_freed_memory()

    def events(self, request: TranscriptionRequest, interrupt: Interrupt) -> Iterator[Event]:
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
        from streamers.backends import usable_cores

        threads = self._spec.settings.get("threads") or usable_cores()
        return threads == 1 or (brief and self._copies[False].device != "cpu")

    def _keeps_both(self, brief: bool) -> bool:
        from streamers.backends import memory

        if self._copies[not brief].device != "cpu":
            return False
        size = sum(file.stat().st_size for file in Path(self._spec.path).glob("*.bin"))
        _total, free = memory()
        return free > _ROOM_FOR_A_COPY * size

    def _load(self, brief: bool) -> "Transcriber":
        from streamers.backends.whisper import Transcriber

        workers = 1 if brief else None
        transcriber = Transcriber(self._spec.path, workers=workers, **self._spec.settings)
        transcriber.name = self.info.name
        give_back_holes()
        return transcriber

    def close(self, wait: bool = True) -> None:
        """The process's end frees it soon enough."""


def probe(request: TranscriptionRequest, model: str) -> float | None:
    """Raise if the request is bound to fail. Gives the audio's duration, if that is known."""
    from streamers.backends.whisper import probe as duration_of

    return duration_of(request, model)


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


def load(spec: ModelSpec) -> LocalChat | LocalSpeech:
    return LocalChat(spec) if spec.kind == "chat" else LocalSpeech(spec)
