"""`Transcriber`, the library's way to turn speech into text, with whichever model is named."""

import logging
import os
from collections import deque
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Self, Unpack

from ..base_streamer import BaseStreamer
from ..chunk import Chunk, Word
from ..errors import StreamersError
from ..events import ChunkEnd, Event, Notice
from ..formats import Layout
from ..generation_listener import GenerationListener
from ..interrupt import Interrupt, in_background
from ..protocols import SpeechInfo
from ..requests import TranscriptionOptions, TranscriptionRequest
from ..subtitles import CueRules
from ..whisper_text_streamer import take_words
from .call import Call, Events, EventStream, Outcome, Steps, ending_on_error
from .hardware import Device, check_device, usable_cores
from .models.locate import speaker_model
from .models.names import check_translates
from .models.speech_default import AUTO, check_request
from .models.store import ModelProgress
from .speech_loader import SpeechLoader, names_parakeet

if TYPE_CHECKING:
    import numpy as np

_MAX_WORKERS = 4  # each holds a batch in memory; more cores go to threads within them


@dataclass(frozen=True)
class Transcription(Outcome):
    """A finished recording. `language` is None if it was not given and nobody spoke."""

    text: str
    language: str | None
    duration: float
    chunks: tuple[Chunk, ...] = ()
    _events: tuple[Event, ...] = field(default=(), repr=False, compare=False)
    _layout: Layout = field(default_factory=Layout, repr=False, compare=False)

    @property
    def words(self) -> tuple[Word, ...]:
        """Empty unless `word_timestamps` was asked for."""
        return tuple(word for chunk in self.chunks for word in chunk.words)

    def format(self, name: str, *, timestamps: bool = False, rules: CueRules | None = None) -> str:
        """What `streamgen transcribe -f NAME` writes: text, md, html, srt, vtt, tsv, json, jsonl.

        `timestamps` starts each line of text with its times, and `rules` limits a subtitle's cues.
        json and jsonl have each word's times if `word_timestamps` was asked for.
        """
        layout = replace(self._layout, timestamps=timestamps, rules=rules or CueRules())
        return layout.render(name, self._events)

    def cleaned(self, language: str | None = None) -> "Transcription":
        """A copy without fillers, stutters and repeated false starts, as `--clean` gives it."""
        from ..transcripts import cleaned

        events = tuple(cleaned(self._events, language))
        for event in events:
            if isinstance(event, Notice) and event not in self._events:
                logging.getLogger(__name__).warning(event.message)
        chunks = tuple(event.chunk for event in events if isinstance(event, ChunkEnd))
        if not self._layout.words:
            chunks = tuple(replace(chunk, words=()) for chunk in chunks)
        text = "".join(chunk.text for chunk in chunks)
        return replace(self, text=text, chunks=chunks, _events=events)


class _WordKeepingCall(Call):
    """Keeps each word's times for subtitles, but shows them only to a caller who asked."""

    def __init__(
        self,
        request: TranscriptionRequest,
        tokenizer: Any,
        streamer: BaseStreamer | None,
        listener: GenerationListener | None,
    ) -> None:
        super().__init__(request, tokenizer, None, streamer, listener)
        self._shows_words = request.word_timestamps
        self._kept: deque[Word] = deque()

    def put(self, token_id: int, **timing: Any) -> None:
        if not self._shows_words:
            self._kept += timing.pop("words", ())
        super().put(token_id, **timing)

    def with_words(self, event: Event) -> Event:
        """Give a chunk the words that were kept from it. Call it on each event, in order."""
        if isinstance(event, ChunkEnd) and not self._shows_words:
            return replace(event, words=take_words(self._kept, event.text))
        return event


class Transcriber:
    """A loaded speech model, which transcribes recordings and live audio.

    The default, `auto`, chooses among several, and fetches and loads each when it is first needed.

    `threads` are shared among `workers`, which decode windows side by side. One worker is faster
    for live audio and for clips under 30 s; the default is faster for anything longer.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = AUTO,
        *,
        device: Device = "auto",
        threads: int | None = None,
        workers: int | None = None,
        compute_type: str | None = None,
        offline: bool = False,
        progress: ModelProgress | None = None,
    ) -> None:
        from .speech.audio.voice import silero

        in_background(silero, awaited=True)  # loading the model keeps only one core busy
        threads = threads or usable_cores()
        workers = workers or _default_workers(threads)
        check_device(device)
        loader = SpeechLoader(device, threads, workers, compute_type, offline, progress)
        self._loader: SpeechLoader | None = loader
        self._model = model
        loaded = loader.model(loader.chosen(model))
        self.name = os.fspath(model)
        self.tokenizer = loaded.tokenizer
        self.device = loaded.device

    @property
    def info(self) -> SpeechInfo:
        return SpeechInfo(self.name)

    def events(
        self, request: TranscriptionRequest, interrupt: Interrupt | None = None
    ) -> EventStream:
        """The request's events, ending with one `End`. It starts when the first is asked for."""

        def make(own: Interrupt) -> Events:
            call = Call(request, self.tokenizer, own)
            return call.run(self._steps(request, call))

        return EventStream(make, interrupt)

    def transcribe(
        self,
        audio: "str | os.PathLike[str] | BinaryIO | np.ndarray | None",
        streamer: BaseStreamer | None = None,
        listener: GenerationListener | None = None,
        **options: Unpack[TranscriptionOptions],
    ) -> Transcription:
        """Transcribe a path, a binary file, 16 kHz samples, or for None the microphone.

        The options are the fields of `TranscriptionRequest`. Callbacks run on the calling thread.
        """
        with ending_on_error([] if streamer is None else [streamer]):
            request = TranscriptionRequest(audio, **options)
        call = _WordKeepingCall(request, self.tokenizer, streamer, listener)
        outcome, events = call.outcome(self._steps(replace(request, word_timestamps=True), call))
        last_of_type = {event.type: event for event in events}
        return Transcription(
            **outcome,
            text=call.text,
            language=last_of_type["start"].language,
            duration=round(last_of_type["progress"].done, 3),
            chunks=tuple(event.chunk for event in events if event.type == "chunk_end"),
            _events=tuple(map(call.with_words, events)),
            _layout=Layout(words=request.word_timestamps, speakers=request.labels_speakers),
        )

    def close(self, wait: bool = True) -> None:
        """Free the model, once the calls that are running have ended. It never has to `wait`."""
        self._loader = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _steps(self, request: TranscriptionRequest, call: Call) -> Steps:
        from .speech.speakers.models import speaker_models
        from .speech.transcription import transcribe

        loader = self._loader
        if loader is None:
            raise StreamersError("this Transcriber is closed")
        chosen = loader.chosen(self._model, request)
        model = call.interrupt.wait_for(lambda: loader.model(chosen))
        name = os.fspath(chosen) if self._model == AUTO else self.name
        load_speaker_models = partial(speaker_models, request, loader.offline, loader.progress)
        return (yield from transcribe(request, call, model, name, load_speaker_models))


def probe(request: TranscriptionRequest, model: str = "") -> float | None:
    """Raise, before a model is fetched, what is bound to fail. Gives the duration, if known."""
    from .speech.audio.opening import check_audio

    if names_parakeet(model):
        check_request(request, model)
    elif request.task == "translate":
        check_translates(model)
    return check_audio(request)


def prepare_speakers(
    request: TranscriptionRequest, offline: bool, progress: ModelProgress | None
) -> None:
    """Fetch the model that `speakers` always needs, and refuse a voice model that can't be used."""
    if request.voice_model:
        from .speech.speakers.voice_embedder import load_voice_embedder

        load_voice_embedder(Path(request.voice_model))
    speaker_model(offline, progress)


def _default_workers(threads: int) -> int:
    """The most workers among which the threads divide with none left over."""
    return max(count for count in range(1, _MAX_WORKERS + 1) if threads % count == 0)
