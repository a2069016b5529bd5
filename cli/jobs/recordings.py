"""Recordings, one after another, through a model that is opened when the first one needs it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from streamers import Interrupt, StreamersError, TranscriptionRequest
from streamers.events import ChunkStart, End, Event, Notice, Progress, Start, Text

from ..events import failure
from ..inputs.transcripts import Saved
from ..loading import Backend, probe

_MOST_DOUBTS = 3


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


def replay(saved: Saved, request: TranscriptionRequest) -> Iterator[Event]:
    """A transcript's events again, for the part and with the names that the request has."""
    index, chunks = request.index, sorted(saved.chunks, key=lambda chunk: chunk.start)
    labels = list(dict.fromkeys(chunk.speaker for chunk in chunks if chunk.speaker))
    names = {f"Speaker {at}": name for at, name in enumerate(request.speaker_names, 1)}
    names = dict(zip(labels, request.speaker_names, strict=False)) | names
    end = max((chunk.end for chunk in chunks), default=0)
    if request.task == "translate" or (request.labels_speakers and chunks and not labels):
        problem = "is a transcript. To translate, or to find its speakers, give the recording."
    else:
        problem = f"ends at {end:.1f} s, before the start asked for." * (request.start > end)
    if problem:
        yield from failure(StreamersError(f"{request.label} {problem}"), index)
        return
    yield replace(saved.start, index=index)
    for doubt in saved.doubts[:_MOST_DOUBTS]:
        yield Notice(f"{request.label}: {doubt}", index=index)
    for chunk in chunks:
        if name := names.get(chunk.speaker or ""):
            words = tuple(replace(word, speaker=name) for word in chunk.words or ())
            chunk = replace(chunk, speaker=name, words=words)
        if request.start <= (chunk.start + chunk.end) / 2 < (request.end or math.inf):
            yield ChunkStart(chunk.start, chunk.speaker, index=index)
            yield from [Text(chunk.text, index=index)] * bool(chunk.text)
            yield replace(chunk, index=index)
    yield Progress(end, None, index=index)
    yield End((), "stop", 0, 0, 0, 0, None, 0.0, index=index)
