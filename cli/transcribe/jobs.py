"""Gives the events of each recording that `transcribe` is given."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from streamers import Interrupt, Interrupted, StreamersError, TranscriptionRequest
from streamers.events import ChunkEnd, ChunkStart, End, Error, Event, Notice, Progress, Start, Text
from streamers.events.jobs import failure
from streamers.protocols import SpeechBackend
from streamers.subtitles import clock

from ..hosting.local import probe

_NOTICEABLE_SECONDS = 6  # of audio still to do after Ctrl-C, from which the wait is explained
_ROUNDING_SECONDS = 1  # by which a file may overstate its length
_WINDOW_SECONDS = 30  # no word waits longer than this after it was heard


class Recordings:
    """Transcribes recordings one after another, and opens the model when the first needs it.

    `connect` takes whether it may download. A model that fails ends the run.
    """

    def __init__(
        self, model: str, connect: Callable[[bool], SpeechBackend], interrupt: Interrupt
    ) -> None:
        self._model = model
        self._connect = connect
        self._interrupt = interrupt
        self._backend: SpeechBackend | None = None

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
            elif isinstance(event, Start):
                event = replace(event, file=name)
            yield event


def until_abandoned(
    events: Iterable[Event], request: TranscriptionRequest, first: Interrupt, second: Interrupt
) -> Iterator[Event]:
    """A live request's events. After the `first` interrupt, the backend finishes its audio.

    After the `second`, it is left to itself, wherever it runs, and the request ends with an error.
    """
    coming = iter(events)
    position = _Position(request)
    has_explained = False
    while True:
        try:
            event = second.wait_for(lambda: next(coming, None))
        except Interrupted:
            if not second.requested:
                raise
            yield from position.ending()
            return
        if event is None:
            return
        if isinstance(event, End):
            if event.finish_reason == "interrupted" and position.is_short_of_a_known_end:
                yield position.shortfall(position.heard)
                event = replace(event, finish_reason="error")
            yield event
            return
        position.follow(event)
        yield event
        if first.requested and not has_explained and position.backlog > _NOTICEABLE_SECONDS:
            has_explained = True
            message = f"finishing {position.backlog:.0f} s of audio. Ctrl-C again stops at once"
            yield Notice(message, index=request.index)


class _Position:
    """How far the audio has arrived, been heard and been written, in seconds."""

    def __init__(self, request: TranscriptionRequest) -> None:
        self._index = request.index
        self._asked_end = request.end or math.inf
        self._known_end = 0.0  # only a file that is read as live audio has one
        self._progress = Progress(request.start, None, index=request.index)
        self._received = self._written = request.start
        self._chunk: ChunkStart | None = None  # the one that is open
        self._chunk_text = ""

    @property
    def heard(self) -> float:
        return self._progress.done

    @property
    def backlog(self) -> float:
        return self._received - self.heard

    @property
    def is_short_of_a_known_end(self) -> bool:
        return self.heard + _ROUNDING_SECONDS < self._known_end

    def follow(self, event: Event) -> None:
        match event:
            case ChunkStart():
                self._chunk, self._chunk_text = event, ""
            case Text():
                self._chunk_text += event.text
            case ChunkEnd():
                self._chunk = None
                self._written = max(self._written, event.end)
            case Progress():
                self._progress = event
                self._known_end = min(event.total or 0, self._asked_end)
                self._received = max(self._received, event.received or event.done)
                self._written = max(self._written, event.done - _WINDOW_SECONDS)

    def ending(self) -> Iterator[Event]:
        """Close the open chunk, so that every format gets its words, and say what is missing."""
        if chunk := self._chunk:
            end = max(chunk.start, self.heard)
            yield ChunkEnd(
                chunk.start, end, self._chunk_text, speaker=chunk.speaker, index=self._index
            )
        yield self.shortfall(self._written)
        yield End.after(self._progress, "error")

    def shortfall(self, reached: float) -> Error:
        missing = math.ceil(max(self._received, self._known_end, reached) - reached)
        since = clock(reached)[:-4]  # without the milliseconds
        return Error(
            f"stopped early. The last {missing} s of audio, from {since}, are not transcribed.",
            index=self._index,
        )
