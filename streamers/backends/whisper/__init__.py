"""Transcription with Whisper on CTranslate2."""

from .audio.microphone import microphones
from .audio.opening import probe
from .recognition.devices import gpus
from .transcriber import Transcriber, Transcription

__all__ = ["Transcriber", "Transcription", "gpus", "microphones", "probe"]
