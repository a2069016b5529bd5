import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Self

from ...background import in_background
from ...base_streamer import BaseStreamer
from ...errors import StreamersError
from ...events import Start
from ...generation_listener import GenerationListener
from ...interrupt import Interrupt
from ...requests import TranscriptionRequest
from ..call import Call, Outcome, Steps, ending_on_error
from ..event_stream import Events, EventStream
from ..hardware import Device, usable_cores
from ..models.locate import whisper_model
from ..models.names import check_translates
from ..models.progress import ModelProgress
from .audio.opening import blocks_of, open_audio
from .audio.voice import VoiceDetector
from .live.follower import Live
from .recognition.batches import Batches
from .recognition.devices import candidates
from .recognition.model import WhisperModel
from .recognition.recognizer import Recognizer
from .stamper import Stamper

_MAX_WORKERS = 4  # each holds a batch in memory; more cores go to threads within them


@dataclass(frozen=True)
class Transcription(Outcome):
    """A finished recording. `language` is None if it was not given and nobody spoke."""

    text: str
    language: str | None
    duration: float


class Transcriber:
    """A loaded Whisper model.

    `threads` are shared among `workers`, which decode windows side by side. One worker is faster
    for live audio and for clips under 30 s; the default is faster for anything longer.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "small",
        *,
        device: Device = "auto",
        threads: int | None = None,
        workers: int | None = None,
        compute_type: str | None = None,
        offline: bool = False,
        progress: ModelProgress | None = None,
    ) -> None:
        devices = candidates(device)
        folder = whisper_model(model, offline, progress)
        cores = threads or usable_cores()
        count = workers or max(range(1, _MAX_WORKERS + 1), key=lambda n: (cores // n * n, n))
        self._model: WhisperModel | None = in_background(
            lambda: WhisperModel(folder, devices, compute_type, cores, count), awaited=True
        ).result()
        self.name = os.fspath(model)
        self.tokenizer = self._model.tokenizer
        self.device = self._model.device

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
        audio: Any,
        streamer: BaseStreamer | None = None,
        listener: GenerationListener | None = None,
        **options: Any,
    ) -> Transcription:
        """Transcribe as a `TranscriptionRequest` says. Callbacks run on the calling thread."""
        with ending_on_error([] if streamer is None else [streamer]):
            request = TranscriptionRequest(audio, **options)
        call = Call(request, self.tokenizer, None, streamer, listener)
        outcome, events = call.outcome(self._steps(request, call))
        last = {event.type: event for event in events}
        language, duration = last["start"].language, round(last["progress"].done, 3)
        return Transcription(**outcome, text=call.text, language=language, duration=duration)

    def close(self) -> None:
        """Free the model, once the calls that are running have ended."""
        self._model = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _steps(self, request: TranscriptionRequest, call: Call) -> Steps:
        if (model := self._model) is None:
            raise StreamersError("this Transcriber is closed")
        code = self._language(model, request)
        source = call.interrupt.wait_for(lambda: open_audio(request))
        start = Start(self.name, file=request.label, duration=source.duration, device=self.device)
        stamper = Stamper(call, model.first_stamp, start, request.word_timestamps)

        def recognizer(code: str) -> Recognizer:
            hint = request.initial_prompt or ""
            return Recognizer(model, code, request.task, hint, request.beam_size, stamper.warn)

        blocks, detector = blocks_of(source, stamper.warn), VoiceDetector(request.vad)
        if code:
            stamper.begin(code, 1.0, recognizer(code).prompt())
        yield
        try:
            if request.live:
                yield from Live(model, detector, code, recognizer, stamper).follow(blocks)
            else:
                batches = Batches(model, blocks, detector, source.duration, code, recognizer)
                with closing(batches):
                    yield from _follow(batches, stamper)
        finally:
            stamper.pass_warnings()
        if stamper.language is None:
            stamper.announce()
        return "stop"

    def _language(self, model: WhisperModel, request: TranscriptionRequest) -> str | None:
        code = request.language
        if request.task == "translate":
            check_translates(self.name, model.multilingual and not model.shape.is_pruned)
        if not model.multilingual and code not in (None, "en"):
            raise StreamersError(f"{self.name} knows only English, not {code}. Use small.")
        return code if model.multilingual else "en"


def _follow(batches: Batches, stamper: Stamper) -> Iterator[None]:
    while not stamper.stopped and (result := stamper.call.interrupt.wait_for(batches.take)):
        if stamper.language is None and batches.language.done():
            code, probability = batches.language.result()
            stamper.begin(code, probability, batches.make_recognizer(code).prompt())
        for segment in result[0]:
            stamper.open(segment.offset, segment.start)
            for word in segment.words:
                stamper.write(word, segment.scores)
            stamper.close()
        stamper.reach(result[1])
        yield
