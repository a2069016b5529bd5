"""Refuses what Parakeet can't do, with the name of a Whisper that can. It needs no model."""

from ...errors import StreamersError
from ...languages import language_name
from ...requests import TranscriptionRequest
from ..models.speech_default import PARAKEET_LANGUAGES, parakeet_knows, requested_languages


def check_request(request: TranscriptionRequest, name: str) -> None:
    """`name` is what errors call the model."""
    if request.task == "translate":
        raise StreamersError(f"{name} can't translate. Use a Whisper: small, medium or large-v3.")
    if request.initial_prompt:
        raise StreamersError(f"{name} takes no initial prompt. Use a Whisper, such as small.")
    if request.beam_size not in (None, 1):
        raise StreamersError(
            f"{name} has no beam search, so it takes no beam size of {request.beam_size}. "
            "Use a Whisper, such as small."
        )
    for code in requested_languages(request):
        if not parakeet_knows(code):
            raise StreamersError(
                f"{name} doesn't know {language_name(code).title()} ({code}). "
                f"Use a Whisper, such as small.\nIt knows: {PARAKEET_LANGUAGES}"
            )
