"""A model with its load settings, and the backend that comes of it in this process."""

import json
import math
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from streamers import Interrupt, StreamersError, TranscriptionRequest
from streamers.events import Event

from .allocator import give_back_holes, keep_freed_memory
from .events import failure

_ONE_WINDOW_SECONDS = 30


class Backend(Protocol):
    """What a job is handed, whether the model is in this process or in the resident one."""

    @property
    def name(self) -> str: ...

    @property
    def context_limit(self) -> int: ...

    @property
    def trained_length(self) -> int: ...

    def events(self, request: Any, interrupt: Interrupt) -> Iterable[Event]: ...

    def close(self, wait: bool = True) -> None: ...


@dataclass(frozen=True)
class ModelSpec:
    kind: Literal["chat", "whisper"]
    name: str
    """As the user gave it."""
    path: str
    settings: dict[str, Any]
    """The loader's keywords."""

    def load(self) -> Backend:
        if self.kind == "whisper":
            return Speech(self)
        from streamers.backends.llama import Generator

        generator = Generator(self.path, **self.settings)
        generator.name = self.name
        return generator

    def to_json(self) -> str:
        return json.dumps(vars(self))


class Speech:
    """Loads Whisper once a recording has proved readable, with the workers that suit it.

    A model that fails to load raises, since no later recording would do better.
    """

    context_limit = trained_length = 0

    def __init__(self, spec: ModelSpec) -> None:
        self.name = spec.name
        self._spec = spec
        self._lock = threading.Lock()
        self._loaded: tuple[bool, Any] | None = None
        self._users = 0
        keep_freed_memory()

    def events(self, request: TranscriptionRequest, interrupt: Interrupt) -> Iterator[Event]:
        try:
            seconds = interrupt.wait_for(lambda: probe(request, self.name))
        except StreamersError as error:
            yield from failure(error, request.index)
            return
        end = min(filter(None, (seconds, request.end)), default=math.inf)
        short = end - request.start <= _ONE_WINDOW_SECONDS
        transcriber = interrupt.wait_for(lambda: self.transcriber(request.live or short))
        self._users += 1
        try:
            yield from transcriber.events(request, interrupt)
        finally:
            self._users -= 1

    def transcriber(self, brief: bool) -> Any:
        from streamers.backends.whisper import Transcriber

        with self._lock:
            if not self._loaded or (self._loaded[0] != brief and not self._users):
                self._loaded = None  # so that two are never held
                made = Transcriber(
                    self._spec.path, workers=1 if brief else None, **self._spec.settings
                )
                made.name, self._loaded = self.name, (brief, made)
                give_back_holes()
            return self._loaded[1]

    def close(self, wait: bool = True) -> None:
        """The process's end frees it soon enough."""


def probe(request: TranscriptionRequest, model: str) -> float | None:
    from streamers.backends.whisper import probe as duration_of

    return duration_of(request, model)
