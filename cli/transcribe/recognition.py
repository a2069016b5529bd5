"""The options that choose a speech model, and say what it listens for."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from streamers import TranscriptionRequest
from streamers.chat.history import keeps_history
from streamers.errors import UsageError

from ..options.declaring import option, refuse_together, switch, typed_names

_SPEAKER_COUNT = re.compile(r"([1-9]\d?)(?:-(\d\d?))?")
_RENAMING = re.compile(r"Speaker \d+ ?=.+", re.IGNORECASE)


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
