"""What a backend is asked to do. The fields mean what the command's options do."""

from .base import Request
from .generation import MAX_CHOICES, GenerationOptions, GenerationRequest, Messages, stop_strings
from .transcription import TranscriptionOptions, TranscriptionRequest

__all__ = [
    "MAX_CHOICES",
    "GenerationOptions",
    "GenerationRequest",
    "Messages",
    "Request",
    "TranscriptionOptions",
    "TranscriptionRequest",
    "stop_strings",
]
