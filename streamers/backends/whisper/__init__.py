"""Transcription with Whisper on CTranslate2."""

from .transcriber import Transcriber, Transcription

__all__ = ["Transcriber", "Transcription"]
