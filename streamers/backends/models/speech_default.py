"""What Parakeet can do, and so how `auto` chooses among the speech models. It loads none."""

import os
import shutil

from ...errors import StreamersError
from ...languages import language_name
from ...requests import TranscriptionRequest
from ..hardware import memory

AUTO = "auto"
LISTENER = "tiny"
"""It names each passage's language, which decides between the next two."""
PARAKEET = "parakeet"
WHISPER = "small"
LIVE_WHISPER = "base"
"""It takes the place of `WHISPER` for live audio, which that can't keep up with on a CPU."""

PARAKEET_LANGUAGES = "bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk"
_LEAST_MEMORY = 2_500_000_000  # a recording that changes language has three models loaded


def choose_speech_model(
    device: str, compute_type: str | None, request: TranscriptionRequest | None = None
) -> str:
    """The Whisper that is to do all of the work, or AUTO if each passage's language decides."""
    if device not in ("auto", "cpu") or (device == "auto" and may_have_nvidia_gpu()):
        return WHISPER
    if compute_type or (request and needs_whisper(request)) or memory().total < _LEAST_MEMORY:
        return LIVE_WHISPER if request and request.live else WHISPER
    return AUTO


def needs_whisper(request: TranscriptionRequest) -> bool:
    """Whether it asks for something that Parakeet can't do, on any machine."""
    if request.task == "translate" or request.initial_prompt or request.beam_size:
        return True
    return not all(map(parakeet_knows, requested_languages(request)))


def requested_languages(request: TranscriptionRequest) -> list[str]:
    """Their codes. None at all means any."""
    return request.language.split(",") if request.language else []


def parakeet_knows(language: str) -> bool:
    return language in PARAKEET_LANGUAGES.split()


def models_of_auto() -> list[str]:
    """Every model that AUTO may come to need on this machine. The chief one is last."""
    if may_have_nvidia_gpu():
        return [WHISPER]
    if choose_speech_model("cpu", None) == WHISPER:
        return [LIVE_WHISPER, WHISPER]
    return [LISTENER, LIVE_WHISPER, WHISPER, PARAKEET]


def may_have_nvidia_gpu() -> bool:
    """A guess that needs no engine, since a model is chosen before one is loaded."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not is_hidden and shutil.which("nvidia-smi") is not None


def check_request(request: TranscriptionRequest, name: str) -> None:
    """Refuse what Parakeet can't do. `name` is what errors call the model."""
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
