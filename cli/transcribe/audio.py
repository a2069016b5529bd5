"""The options that make a request: which audio `transcribe` hears, and what it listens for."""

import os
import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from streamers import StreamersError, TranscriptionRequest
from streamers.clocks import clock_seconds
from streamers.errors import UsageError
from streamers.requests.vocabulary import terms_given
from streamers.text_files import open_stdin

from ..options.declaring import (
    OptionConflict,
    argument,
    option,
    option_group,
    refuse_together,
    switch,
    typed_names,
)
from ..options.shared import keeps_history
from ..terminal.streams import stdin_has_data

_AUDIO = "aac ac3 aif aiff amr ape au caf flac m4a m4b mka mp2 mp3 oga ogg opus w64 wav wma wv"
_VIDEO = "3gp avi flv m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts webm wmv"
RECORDING_EXTENSIONS = frozenset(f".{name}" for name in f"{_AUDIO} {_VIDEO}".split())
PAGE_COPY = re.compile(r".*\.page-[0-9a-f]{8}\.\w+", re.S)  # what page_recording.py makes

_TIME = re.compile(r"\d{1,9}(:[0-5]?\d){0,2}([.,]\d+)?")
_SPEAKER_COUNT = re.compile(r"([1-9]\d?)(?:-(\d\d?))?")
_RENAMING = re.compile(r"Speaker \d+ ?=.+", re.IGNORECASE)


@option_group
class AudioOptions:
    """The recordings, the stream or the microphone."""

    audio: list[str] | None = argument(
        "AUDIO...",
        "Audio or video files, folders of them, or transcripts to export again. - is stdin.",
    )
    track: int | None = option(
        "--track", metavar="N", min=0, help="Which audio track of a video to use, counting from 0."
    )
    live: bool = switch("--live", help="Write words as the audio arrives on stdin.")
    mic: bool = switch("--mic", help="Transcribe the microphone as you speak.")
    mic_device: str | None = option(
        "--mic-device", metavar="NAME", help="Use this microphone. `streamgen info` lists them."
    )
    pcm: int | None = option(
        "--pcm",
        metavar="RATE",
        min=1000,
        max=768_000,
        help="Read raw 16-bit mono samples (s16le) at this rate, such as 16000.",
    )
    until_silence: float | None = option(
        "--until-silence",
        metavar="SECONDS",
        min=0.1,
        help="Stop listening after this long a silence.",
    )
    start: str | None = option(
        "--start", metavar="TIME", help="Begin at this time, in seconds or as H:MM:SS."
    )
    end: str | None = option("--end", metavar="TIME", help="Stop at this time.")
    typed: frozenset[str] = typed_names()

    @property
    def uses_microphone(self) -> bool:
        if "mic_device" in self.typed:
            return True
        if "mic" in self.typed:
            return self.mic
        # A default only says which microphone is meant when no other audio is given.
        has_other_audio = bool(self.audio) or (self.live and stdin_has_data())
        return self.mic or (self.mic_device is not None and not has_other_audio)

    @cached_property
    def names(self) -> list[str]:
        """Each input, with folders replaced by the recordings in them."""
        if self.uses_microphone:
            refuse_together("--mic", True, pcm=self.pcm, track=self.track is not None)
            if self.audio:
                raise OptionConflict(f"--mic takes no file, but got {self.audio[0]}.", "--mic")
            return ["microphone"]
        if not (self.audio or self.live):
            raise UsageError("there is no audio. Name a file, - for stdin, or --mic.")
        names = _recordings_among(self.audio or ["-"])
        if names.count("-") > 1 or (self.live and len(names) > 1):
            raise UsageError("stdin can be read once, and --live takes one input.", "--live")
        if "-" in names and not stdin_has_data():
            raise UsageError("stdin is a terminal. Pipe audio in, or use --mic.")
        return names

    def request(self, index: int) -> TranscriptionRequest:
        """The request for one of `names`, with all that these options say."""
        live = self.live or self.uses_microphone
        if self.until_silence is not None and not live:
            raise OptionConflict(
                "--until-silence ends a live run. Add --mic or --live.", "--until-silence"
            )
        start, end = excerpt_seconds(self.start, self.end)
        name = self.names[index]
        return TranscriptionRequest(
            self._open(name),
            name="stdin" if name == "-" else name,
            index=index if len(self.names) > 1 else None,
            live=live,
            until_silence=self.until_silence,
            start=start,
            end=end,
            track=self.track,
            pcm_rate=self.pcm,
            microphone=self.mic_device,
        )

    def _open(self, name: str) -> object:
        if self.uses_microphone:
            return None
        return open_stdin() if name == "-" else name


def _recordings_among(names: list[str]) -> list[str]:
    """`names`, with each folder replaced by its recordings."""
    found = []
    for name in names:
        if os.path.isdir(name):  # noqa: PTH112 (Path takes an empty name for this folder)
            found += _recordings_in(name)
        else:
            found.append(name)
    return found


def _recordings_in(folder: str) -> list[str]:
    """The recordings directly in `folder`, sorted by name. Hidden files are passed over."""
    found = sorted(str(path) for path in Path(folder).iterdir() if _is_recording(path))
    if not found:
        raise StreamersError(f"the folder {folder} has no recordings. Name the files themselves.")
    return found


def _is_recording(path: Path) -> bool:
    if path.name.startswith(".") or path.suffix.lower() not in RECORDING_EXTENSIONS:
        return False
    return not (path.is_dir() or PAGE_COPY.fullmatch(path.name))


def excerpt_seconds(start: str | None, end: str | None) -> tuple[float, float | None]:
    """The values of `--start` and `--end`."""
    first, last = _seconds("--start", start) or 0, _seconds("--end", end)
    if last is not None and last <= first:
        raise UsageError(f"--end {end} must come after the start.", "--end")
    return first, last


def _seconds(name: str, given: str | None) -> float | None:
    if given is None:
        return None
    if not _TIME.fullmatch(given):
        raise UsageError(f"{name} takes seconds or H:MM:SS, not {given!r}.", name)
    return clock_seconds(given)


def voice_model_option() -> Any:
    return option(
        "--voice-model", metavar="FILE", help="Tell voices apart with this ONNX embedding model."
    )


@option_group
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
    vocabulary: list[str] | None = option(
        "--vocabulary",
        metavar="TERMS|FILE",
        allow_from_autoenv=False,
        help="Names and terms to listen for, with commas between them, or a file of them.",
    )
    initial_prompt: str | None = option(
        "--initial-prompt",
        metavar="TEXT",
        help="Text in the style to write, for Whisper. For names, use --vocabulary.",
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
    voice_model: Path | None = voice_model_option()
    no_voices: bool = switch("--no-voices", help="Number the speakers that `voices` knows, too.")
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
            vocabulary=terms_given(self.vocabulary or ()),
            initial_prompt=self.initial_prompt,
            beam_size=self.beam_size,
            vad=not self.no_vad,
            speakers=self.speakers,
            speaker_count=self._speaker_range(),
            speaker_names=[name for name in self._names() if name not in self.renamings],
            channels=self.channels,
            voice_model=str(self.voice_model.absolute()) if self.voice_model else None,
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
            f"--speaker-count takes N or N-M, from 1 to 99, not {self.speaker_count!r}.",
            "--speaker-count",
        )

    def _names(self) -> list[str]:
        if self.speaker_names is None:
            return []
        names = [" ".join(name.split()) for name in self.speaker_names.split(",")]
        if "" in names or len(set(names)) < len(names):
            raise UsageError(
                "--speaker-names takes different names, with commas: Ann,Bo", "--speaker-names"
            )
        return names
