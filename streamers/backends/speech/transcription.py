"""Runs one transcription: opens the audio, and hands it to the live or the recorded path."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing

from ...events import Start
from ...interrupt import Interrupt, in_background
from ...requests import TranscriptionRequest
from ..call import Call, Steps
from ..models.voice_fallback import MISSING_VOICE_MODEL
from .audio.opening import Excerpt, open_audio
from .audio.samples import Audio
from .live.transcription import LiveTranscription
from .recognizer import Language, SpeechModel
from .recordings import RecordingTranscription
from .speakers.models import SpeakerModels
from .writer import TranscriptWriter


def transcribe(
    request: TranscriptionRequest,
    call: Call,
    model: SpeechModel,
    model_name: str,
    load_speaker_models: Callable[[], SpeakerModels],
) -> Steps:
    """The steps of a request, each of which feeds `call` something."""
    recognizer = model.new_recognizer(request, model_name)
    speakers = None
    if request.labels_speakers and not request.channels:
        speakers = call.interrupt.wait_for(load_speaker_models)
    source = _open(request, call.interrupt)
    with closing(Excerpt(source, request.start, request.end)) as audio:
        name = recognizer.model_name or model_name
        start = Start(name, file=request.label, duration=source.duration, device=model.device)
        voice_model = speakers.identity if speakers else None
        writer = TranscriptWriter(call, request, start, recognizer, model.tokenizer, voice_model)
        if speakers and not voice_model:
            writer.warn(MISSING_VOICE_MODEL)
        if recognizer.fixed_language:
            writer.begin(Language(recognizer.fixed_language, 1.0))
        if recognizer.request_warning:
            writer.warn(recognizer.request_warning)
        yield
        try:
            if request.live:
                yield from LiveTranscription(request, recognizer, writer, speakers).run(audio)
            else:
                recorded = RecordingTranscription(request, model, recognizer, writer, speakers)
                yield from recorded.run(audio)
        finally:
            writer.send_warnings()
    writer.finish()
    return "stop"


def _open(request: TranscriptionRequest, interrupt: Interrupt) -> Audio:
    """Opening can wait on a pipe. If we give up first, the audio is closed once it has opened."""

    def close_late(opened: "Future[Audio]") -> None:
        if opened.exception() is None:
            opened.result().close()

    interrupt.check()
    opening = in_background(lambda: open_audio(request))
    try:
        return interrupt.wait_for(opening.result)
    except BaseException:
        opening.add_done_callback(close_late)
        raise
