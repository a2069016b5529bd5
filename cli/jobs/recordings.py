"""Recordings, one after another, through a model that is opened when the first one needs it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from streamers import Interrupt, StreamersError, TranscriptionRequest
from streamers.events import ChunkEnd, ChunkStart, End, Event, Notice, Start, Text

from ..events import failure
from ..loading import Backend, probe


class Recordings:
    """`connect` takes whether it may download. A model that fails ends the run."""

    def __init__(
        self, model: str, connect: Callable[[bool], Backend], interrupt: Interrupt
    ) -> None:
        self._model = model
        self._connect = connect
        self._interrupt = interrupt
        self._backend: Backend | None = None

    def events(self, request: TranscriptionRequest, name: str) -> Iterator[Event]:
        try:
            self._backend = self._backend or self._connect(False)
        except StreamersError:  # nothing is fetched for audio that can't be read
            try:
                self._interrupt.wait_for(lambda: probe(request, self._model))
            except StreamersError as error:
                yield from failure(error, request.index)
                return
            self._backend = self._connect(True)
        for event in self._backend.events(request, self._interrupt):
            if isinstance(event, Notice):
                event = replace(event, message=f"{request.label}: {event.message}")
            yield replace(event, file=name) if isinstance(event, Start) else event


def replay(start: Start, chunks: list[ChunkEnd], request: TranscriptionRequest) -> Iterator[Event]:
    """A transcript's events again, for the part and with the names that the request has."""
    index, numbers = request.index, dict[str, int]()
    yield replace(start, index=index)
    for chunk in chunks:
        if chunk.speaker and (number := numbers.setdefault(chunk.speaker, len(numbers))) < len(
            request.speaker_names
        ):
            name = request.speaker_label(number)
            chunk = replace(
                chunk,
                speaker=name,
                words=tuple(replace(w, speaker=name) for w in chunk.words or ()),
            )
        if request.start <= (chunk.start + chunk.end) / 2 < (request.end or math.inf):
            yield ChunkStart(chunk.start, chunk.speaker, index=index)
            yield from [Text(chunk.text, index=index)] * bool(chunk.text)
            yield replace(chunk, index=index)
    yield End((), "stop", 0, 0, 0, 0, None, 0.0, index=index)
