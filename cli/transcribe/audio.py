"""The options that say where `transcribe` gets its audio, and which part of it."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from streamers import StreamersError, TranscriptionRequest
from streamers.errors import UsageError
from streamers.text_files import open_stdin

from ..options.declaring import (
    OptionConflict,
    argument,
    option,
    refuse_together,
    switch,
    typed_names,
)
from ..terminal.streams import stdin_has_data

_AUDIO = "aac ac3 aif aiff amr ape au caf flac m4a m4b mka mp2 mp3 oga ogg opus w64 wav wma wv"
_VIDEO = "3gp avi flv m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts webm wmv"
RECORDING_EXTENSIONS = frozenset(f".{name}" for name in f"{_AUDIO} {_VIDEO}".split())

_TIME = re.compile(r"\d{1,9}(:[0-5]?\d){0,2}([.,]\d+)?")


def recordings_among(names: list[str]) -> list[str]:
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
    return not path.is_dir()


@dataclass(frozen=True)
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
        names = recordings_among(self.audio or ["-"])
        if names.count("-") > 1 or (self.live and len(names) > 1):
            raise UsageError("stdin can be read once, and --live takes one input.")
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
        start = _seconds("--start", self.start) or 0
        end = _seconds("--end", self.end)
        if end is not None and end <= start:
            raise UsageError(f"--end {self.end} must come after the start.")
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


def _seconds(name: str, given: str | None) -> float | None:
    if given is None:
        return None
    if not _TIME.fullmatch(given):
        raise UsageError(f"{name} takes seconds or H:MM:SS, not {given!r}.")
    seconds = 0.0
    for part in given.replace(",", ".").split(":"):
        seconds = seconds * 60 + float(part)
    return seconds
