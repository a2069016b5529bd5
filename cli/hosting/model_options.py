"""The options that choose a model and say how to load it, with advice on an unused GPU."""

import os
from contextlib import suppress
from typing import Any, Literal

from streamers import TranscriptionRequest
from streamers.backends.models import DEFAULT_CHAT_MODEL, cache_dir
from streamers.backends.models.speech_default import (
    AUTO,
    WHISPER,
    choose_speech_model,
    may_have_nvidia_gpu,
    needs_whisper,
)

from ..options.declaring import option, option_group, switch, typed_names
from ..options.shared import HardwareOptions
from ..terminal.console import Console
from ..terminal.streams import STDERR

_CHECKED = "notes/unused-gpu-1"  # an empty file
_LISTING_SECONDS = 5

SMALLER_CHAT_MODELS = ("HuggingFaceTB/SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct")
DEFAULT_PARALLEL = 16
MAX_CONTEXT = 1 << 24

SMALLER_SPEECH_MODELS = ("base", "tiny")
_Int8 = Literal["int8", "int8_float32", "int8_float16", "int8_bfloat16"]
ComputeType = Literal["auto", _Int8, "float16", "bfloat16", "float32"]


def gpu_layers_option() -> Any:
    return option(
        "-ngl",
        "--gpu-layers",
        metavar="N",
        min=-1,
        max=9999,
        help="How many of the model's layers go on the GPU. Default: as many as fit.",
    )


@option_group
class ChatModelOptions(HardwareOptions):
    """The model of `generate` and `chat`."""

    model: str = option(
        "-m",
        "--model",
        metavar="MODEL",
        default=DEFAULT_CHAT_MODEL,
        help="A GGUF file, a folder, or a Hugging Face repo such as owner/name:Q4_K_M. "
        f"Default: {DEFAULT_CHAT_MODEL}.",
    )
    ctx_size: int | None = option(
        "-c",
        "--ctx-size",
        metavar="N",
        min=0,
        max=MAX_CONTEXT,
        help="Context size in tokens, for the prompt and the answer together. "
        "Default: 8192, or more for a long prompt.",
    )
    gpu_layers: int | None = gpu_layers_option()
    no_cache: bool = switch(
        "--no-cache", help="Don't use the prompt cache, which keeps long prompts on disk."
    )
    typed: frozenset[str] = typed_names()

    def new_scope(self) -> str:
        """Under --no-cache, a resident process shares nothing with other commands either."""
        return os.urandom(8).hex() if self.no_cache else ""


@option_group
class SpeechModelOptions(HardwareOptions):
    """The model of `transcribe`."""

    model: str | None = option(
        "-m",
        "--model",
        metavar="MODEL",
        help="parakeet, for 25 European languages. Or Whisper, from fastest to best: tiny, base, "
        "small, medium, turbo or large-v3. Or a folder, or a Hugging Face repo. "
        "Default: auto, which takes parakeet where it can, and else a Whisper.",
    )
    compute_type: ComputeType | None = option(
        "--compute-type",
        metavar="TYPE",
        help="Number format for the model, such as int8 or float16. "
        "Default: int8 on a CPU, float16 on a GPU.",
    )

    def name(self, request: TranscriptionRequest, is_remote: bool) -> str:
        """The model to open. Remote workers have their own memory and GPUs to choose by."""
        if self.model and self.model != AUTO:
            return self.model
        if is_remote:
            return WHISPER if needs_whisper(request) else AUTO
        return choose_speech_model(self.device, self.compute_type, request)


def mention_unused_gpu(console: Console) -> None:
    """Only a terminal is told. The engine and the driver are asked only the first time."""
    is_watched = os.isatty(STDERR) and not console.quiet
    if is_watched and may_have_nvidia_gpu() and _is_first_check():
        advice = unused_gpu_advice()
        if advice:
            console.note(advice)


def unused_gpu_advice() -> str | None:
    """Return what to tell the user, if there is an NVIDIA GPU and llama.cpp finds none."""
    from streamers.backends.llama import gpus

    if not may_have_nvidia_gpu() or gpus():
        return None
    name = _nvidia_gpu_name()
    if name is None:
        return None
    return (
        f"this build of llama.cpp can't use your {name}, so chat models run on the CPU.\n"
        "To use it, run this in streamgen's folder: make install GPU=cuda"
    )


def _is_first_check() -> bool:
    """Record the check. Where that can't be done, there is none, or else every run would pay."""
    record = cache_dir() / _CHECKED
    with suppress(OSError):
        record.parent.mkdir(parents=True, exist_ok=True)
        record.touch(exist_ok=False)
        return True
    return False


def _nvidia_gpu_name() -> str | None:
    import subprocess

    with suppress(OSError, subprocess.SubprocessError):
        listing = subprocess.check_output(
            ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_LISTING_SECONDS,
        )
        return listing.decode(errors="replace").partition("\n")[0].strip() or None
    return None
