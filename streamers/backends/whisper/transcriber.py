import os
from dataclasses import dataclass
from typing import Any, BinaryIO, Literal, Self

import numpy as np

from ...base_streamer import BaseStreamer
from ...errors import StreamersError
from ...generation_listener import GenerationListener
from ...whisper_text_streamer import WhisperTextStreamer
from ..background import in_background
from ..hardware import Device, usable_cores
from ..models.languages import check_translates, language_code
from ..models.locate import whisper_model
from ..models.progress import ModelProgress
from ..relay import Outcome, Relay
from .audio import Array, Audio, Blocks, Samples, Warn
from .batches import Batches
from .devices import candidates
from .live import Live
from .model import Model
from .recognition import Recognizer
from .recording import Recording
from .stamper import Stamper
from .voice import VoiceDetector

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
        self._model: Model | None = in_background(
            lambda: Model(folder, devices, compute_type, cores, count), awaited=True
        ).result()
        self._name = os.fspath(model)
        self.tokenizer = self._model.tokenizer
        self.device = self._model.device

    def transcribe(
        self,
        audio: "str | os.PathLike[str] | BinaryIO | Samples | Audio",
        streamer: BaseStreamer | None = None,
        listener: GenerationListener | None = None,
        *,
        language: str | None = None,
        task: Literal["transcribe", "translate"] = "transcribe",
        initial_prompt: str | None = None,
        beam_size: int | None = None,
        vad: bool = True,
        word_timestamps: bool = False,
        track: int | None = None,
        pcm_rate: int | None = None,
        live: bool = False,
    ) -> Transcription:
        """Transcribe a path, a binary file or 16 kHz samples. Callbacks run on the calling thread.

        `live` commits words as the audio arrives. `pcm_rate` reads raw mono 16-bit samples.
        """
        with Relay(streamer, listener, WhisperTextStreamer, self._silent_streamer) as relay:
            if self._model is None:
                raise StreamersError("this Transcriber is closed")
            if beam_size is not None and beam_size < 1:
                raise ValueError(f"beam_size must be at least 1, not {beam_size}")
            model, code = self._model, self._language(self._model, language, task)
            source = _open(audio, track, pcm_rate, live)
            stamper = Stamper(relay, model.first_stamp, source.duration, word_timestamps)

            def make_recognizer(code: str) -> Recognizer:
                return Recognizer(model, code, task, initial_prompt or "", beam_size, stamper.warn)

            blocks, detector = _blocks(source, stamper.warn), VoiceDetector(vad)
            if code:
                stamper.begin(code, 1.0, make_recognizer(code).prompt())
            try:
                if live:
                    Live(model, detector, code, make_recognizer, stamper).follow(blocks)
                else:
                    _follow(
                        Batches(model, blocks, detector, source.duration, code, make_recognizer),
                        stamper,
                    )
            finally:
                stamper.pass_warnings()
        return Transcription(
            tuple(relay.tokens),
            **relay.tally.fields("stop"),
            text="".join(relay.texts),
            language=stamper.language,
            duration=round(stamper.reached, 3),
        )

    def close(self) -> None:
        """Free the model, once the calls that are running have ended."""
        self._model = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _silent_streamer(self) -> WhisperTextStreamer:
        return WhisperTextStreamer(self.tokenizer, True, callback_function=len)

    def _language(self, model: Model, language: str | None, task: str) -> str | None:
        if task not in ("transcribe", "translate"):
            raise ValueError(f"task must be 'transcribe' or 'translate', not {task!r}")
        code = language_code(language) if language else None
        if task == "translate":
            check_translates(self._name, model.multilingual)
        if not model.multilingual and code not in (None, "en"):
            raise StreamersError(f"{self._name} knows only English, not {language}. Use small.")
        return code if model.multilingual else "en"


def _open(audio: Any, track: int | None, pcm_rate: int | None, live: bool) -> Audio:
    if isinstance(audio, Audio):
        return audio
    if isinstance(audio, np.ndarray):
        return Array(audio)
    return in_background(lambda: Recording(audio, track, pcm_rate, live)).result()


def _blocks(source: Audio, warn: Warn) -> Blocks:
    """The thread that reads the source is the one that closes it."""
    try:
        yield from source.blocks(warn)
    finally:
        source.close()


def _follow(batches: Batches, stamper: Stamper) -> None:
    for segments, reached in batches:
        if stamper.language is None and batches.language.done():
            code, probability = batches.language.result()
            stamper.begin(code, probability, batches.make_recognizer(code).prompt())
        for segment in segments:
            stamper.open(segment.offset, segment.start)
            for word in segment.words:
                stamper.write(word, segment.scores)
            stamper.close()
        stamper.reach(reached)
        if stamper.stopped:
            return
