"""Loads speech models by name, each into the engine that it needs."""

import threading
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

from ..errors import StreamersError
from ..interrupt import in_background
from ..requests import TranscriptionRequest
from .hardware import Device
from .models.locate import Name, speech_model, stored_speech_model, whisper_model
from .models.lookup import resolve_name
from .models.parakeet_files import is_parakeet
from .models.speech_default import AUTO, LISTENER, PARAKEET, choose_speech_model
from .models.store import SPEECH_KINDS, ModelProgress

if TYPE_CHECKING:
    from .speech.recognizer import SpeechModel
    from .whisper.model import WhisperModel


@dataclass
class SpeechLoader:
    """Loads each model once, whichever thread asks. An engine is imported only when needed."""

    device: Device
    threads: int
    workers: int
    compute_type: str | None
    offline: bool
    progress: ModelProgress | None
    _loaded: "dict[Name, SpeechModel]" = field(default_factory=dict)
    _locks: dict[Name, threading.Lock] = field(default_factory=dict)

    def chosen(self, name: Name, request: TranscriptionRequest | None = None) -> Name:
        if name == AUTO:
            return choose_speech_model(self.device, self.compute_type, request)
        return name

    def model(self, name: Name) -> "SpeechModel":
        if name == AUTO:  # it refers to this loader, so keeping it would keep the models for ever
            return self._auto()
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._loaded:
                self._loaded[name] = self._load(name)
            return self._loaded[name]

    def _load(self, name: Name) -> "SpeechModel":
        if names_parakeet(name):
            from .parakeet.recognizer import load_parakeet

            folder = speech_model(
                name,
                self.offline,
                self.progress,
                device=self.device,
                compute_type=self.compute_type,
            )
            return load_parakeet(folder, self.threads, self.workers)
        from .whisper.recognizer import load_whisper

        return load_whisper(
            name,
            device=self.device,
            threads=self.threads,
            workers=self.workers,
            compute_type=self.compute_type,
            offline=self.offline,
            progress=self.progress,
        )

    def _auto(self) -> "SpeechModel":
        listener = self._listener
        from .auto import auto_model

        return auto_model(listener, self.model)

    @cached_property
    def _listener(self) -> "WhisperModel":
        speech_model(AUTO, self.offline, self.progress, device=self.device)
        if stored_speech_model(PARAKEET):  # it is likely to be needed, and takes longest
            in_background(lambda: self.model(PARAKEET), awaited=True)
        from .whisper.model import WhisperModel

        folder = whisper_model(LISTENER, offline=True)
        load = partial(WhisperModel, folder, ["cpu"], None, self.threads, self.workers)
        return in_background(load, awaited=True).result()


def names_parakeet(model: Name) -> bool:
    try:
        return model not in ("", AUTO) and is_parakeet(resolve_name(model, SPEECH_KINDS))
    except StreamersError:  # a name that means nothing is reported when the model is fetched
        return False
