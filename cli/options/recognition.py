"""The options that choose a speech model, and say what it listens for."""

import re
import shutil
from dataclasses import dataclass, replace
from typing import Any, Literal

from streamers import TranscriptionRequest
from streamers.backends import models

from ..console import Console
from ..errors import UsageError
from ..loading import ModelSpec
from ..outputs.history import keeps_history
from ..signals import interrupt
from .declaring import option, refuse_together, switch, typed_names
from .shared import HardwareOptions

SMALLER_SPEECH_MODELS = ("base", "tiny")
_Int8 = Literal["int8", "int8_float32", "int8_float16", "int8_bfloat16"]
ComputeType = Literal["auto", _Int8, "float16", "bfloat16", "float32"]

_SPEAKER_COUNT = re.compile(r"([1-9]\d?)(?:-(\d\d?))?")
_RENAMING = re.compile(r"Speaker \d+ ?=.+", re.IGNORECASE)


@dataclass(frozen=True)
class SpeechModelOptions(HardwareOptions):
    """The model of `transcribe`."""

    model: str | None = option(
        "-m",
        "--model",
        metavar="MODEL",
        help="Whisper, from fastest to best: tiny, base, small, medium, turbo or large-v3. Or "
        "parakeet, which is fast and accurate in 25 European languages. Or a folder, or a "
        "Hugging Face repo. Default: small, but base for live audio on a CPU.",
    )
    compute_type: ComputeType | None = option(
        "--compute-type",
        metavar="TYPE",
        help="Number format for the model, such as int8 or float16. "
        "Default: int8 on a CPU, float16 on a GPU.",
    )

    def name(self, live: bool) -> str:
        if self.model:
            return self.model
        return "base" if live and not self._expects_gpu() else "small"

    def spec(self, name: str, offline: bool, console: Console) -> ModelSpec:
        """Find the model, fetching it if need be."""
        path = interrupt.wait_for(
            lambda: models.speech_model(
                name, offline, console, device=self.device, compute_type=self.compute_type
            )
        )
        return ModelSpec("whisper", name, str(path), self.settings())

    def settings(self) -> dict[str, Any]:
        return self.hardware_settings() | {"compute_type": self.compute_type}

    def _expects_gpu(self) -> bool:
        """A guess that needs no engine, since the model is chosen before one is loaded."""
        if self.device == "auto":
            return shutil.which("nvidia-smi") is not None
        return self.device != "cpu"


@dataclass(frozen=True)
class RecognitionOptions:
    """The language, the speakers, and how hard to search."""

    language: str | None = option(
        "-l",
        "--language",
        metavar="NAME",
        help="The language spoken, such as de or German, or a list such as de,en. "
        "Default: detected, also when it changes.",
    )
    task: Literal["transcribe", "translate"] = option(
        "--task", default="transcribe", help="Choose translate to get the text in English."
    )
    initial_prompt: str | None = option(
        "--initial-prompt", metavar="TEXT", help="Names and spellings for the model to expect."
    )
    beam_size: int | None = option(
        "--beam-size",
        metavar="N",
        min=1,
        max=16,
        help="How many readings to weigh at once. 5 is slower, and a little better.",
    )
    no_vad: bool = switch(
        "--no-vad", help="Don't skip what does not sound like speech. Use it for song."
    )
    speakers: bool = switch("--speakers", help="Label who is speaking.")
    speaker_count: str | None = option(
        "--speaker-count", metavar="N|N-M", help="How many people speak, if you know: 3, or 2-4."
    )
    speaker_names: str | None = option(
        "--speaker-names", metavar="A,B", help="Their names, in the order that they first speak."
    )
    channels: bool = switch(
        "--channels", help="Take each audio channel for one speaker, as in a recorded call."
    )
    no_resume: bool = switch(
        "--no-resume", help="Start afresh, even if an earlier run stopped part way."
    )
    no_cache: bool = switch(
        "--no-cache", help="Keep no progress on disk. A run that stops then starts over."
    )
    typed: frozenset[str] = typed_names()

    @property
    def renamings(self) -> list[str]:
        """Any of the speakers' names that is written for `--rename`, as `Speaker 2=Bob` is."""
        return [name for name in self._names() if _RENAMING.fullmatch(name)]

    @property
    def warnings(self) -> list[str]:
        """What to say of names that look like renamings."""
        warnings = []
        for name in self._names():
            if name in self.renamings:
                warnings.append(f'--speaker-names is a list, so this is taken as --rename "{name}"')
            elif "=" in name:
                warnings.append(
                    f'--speaker-names calls a speaker "{name}". To change a name, use --rename'
                )
        return warnings

    def applied_to(self, request: TranscriptionRequest) -> TranscriptionRequest:
        refuse_together("--channels", self.channels, speaker_count=self.speaker_count)
        refuse_together(
            "--no-speakers",
            "speakers" in self.typed and not self.speakers,
            speaker_count=self.speaker_count,
            speaker_names=self.speaker_names,
            channels=self.channels,
        )
        keeps_progress = keeps_history() and not self.no_cache
        return replace(
            request,
            language=self.language,
            task=self.task,
            initial_prompt=self.initial_prompt,
            beam_size=self.beam_size,
            vad=not self.no_vad,
            speakers=self.speakers,
            speaker_count=self._speaker_range(),
            speaker_names=[name for name in self._names() if name not in self.renamings],
            channels=self.channels,
            resume=not self.no_resume if keeps_progress else None,
        )

    def _speaker_range(self) -> tuple[int, int] | None:
        if self.speaker_count is None:
            return None
        if found := _SPEAKER_COUNT.fullmatch(self.speaker_count):
            fewest, most = int(found[1]), int(found[2] or found[1])
            if fewest <= most:
                return fewest, most
        raise UsageError(
            f"--speaker-count takes N or N-M, from 1 to 99, not {self.speaker_count!r}."
        )

    def _names(self) -> list[str]:
        if self.speaker_names is None:
            return []
        names = [" ".join(name.split()) for name in self.speaker_names.split(",")]
        if "" in names or len(set(names)) < len(names):
            raise UsageError("--speaker-names takes different names, with commas: Ann,Bo")
        return names
