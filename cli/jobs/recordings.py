"""Recordings, one after another, through a model that loads when the first one needs it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from streamers import Interrupt, StreamersError, TranscriptionRequest
from streamers.events import Event, Notice, Start

from ..events import failure

if TYPE_CHECKING:
    from streamers.backends.whisper import Transcriber


class Recordings:
    """`load` takes the first recording's length. A model that fails ends the run."""

    def __init__(
        self, model: str, load: Callable[[float], "Transcriber"], interrupt: Interrupt
    ) -> None:
        self._model = model
        self._load = load
        self._interrupt = interrupt
        self._backend: Transcriber | None = None

    def events(self, request: TranscriptionRequest, name: str) -> Iterator[Event]:
        if self._backend is None:
            try:
                seconds = self._interrupt.wait_for(lambda: self._probe(request))
            except StreamersError as error:
                yield from failure(error, request.index)
                return
            self._backend = self._interrupt.wait_for(lambda: self._load(seconds))
        for event in self._backend.events(request, self._interrupt):
            if isinstance(event, Notice):
                event = replace(event, message=f"{request.label}: {event.message}")
            yield replace(event, file=name) if isinstance(event, Start) else event

    def _probe(self, request: TranscriptionRequest) -> float:
        from streamers.backends.whisper import probe

        return probe(request, self._model) or math.inf
