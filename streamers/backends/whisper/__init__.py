"""Whisper, as a recognizer for `backends/speech`.

A window passes from recognizer.py through languages.py and search.py to model.py, which hands it
to one of two engines (engine.py): graphs.py on ONNX Runtime, or ctranslate.py.
"""

from typing import TYPE_CHECKING

from ...lazy import names_from

__all__ = [
    "Transcriber",
    "Transcription",
    "free_memory",
    "gpus",
    "microphones",
    "probe",
    "self_check",
]

__getattr__ = names_from(
    __name__,
    {
        "..transcriber": "Transcriber Transcription probe",
        "..speech.audio.microphone": "microphones",
        ".devices": "free_memory gpus",
        ".trials": "self_check",
    },
)

if TYPE_CHECKING:
    from ..speech.audio.microphone import microphones
    from ..transcriber import Transcriber, Transcription, probe
    from .devices import free_memory, gpus
    from .trials import self_check
