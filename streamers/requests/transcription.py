"""What a speech backend is asked to do."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, BinaryIO, Literal, NamedTuple

from .base import Request, SharedOptions
from .vocabulary import checked_terms


class KnownVoice(NamedTuple):
    """One sample of a person's voice, as a print. It is personal data, so its repr hides it."""

    name: str
    model: str
    """The SHA-256 of the voice model that made the print."""
    vector: tuple[float, ...]
    seconds: float
    """How much speech it was made of."""
    narrow: float = 0
    """The share of that which had only a telephone's band."""

    def __repr__(self) -> str:
        return f"<the voice of {self.name!r}>"


@dataclass(frozen=True)
class TranscriptionRequest(Request):
    """A recording to transcribe, and how to transcribe it.

    `audio` is a path, a binary file, 16 kHz samples, or None for the microphone.
    """

    audio: str | os.PathLike[str] | BinaryIO | Any
    _: KW_ONLY
    language: str | None = None
    task: Literal["transcribe", "translate"] = "transcribe"
    initial_prompt: str | None = None
    beam_size: int | None = None
    vad: bool = True
    word_timestamps: bool = False
    track: int | None = None
    pcm_rate: int | None = None
    live: bool = False
    until_silence: float | None = None
    start: float = 0
    end: float | None = None
    speakers: bool = False
    speaker_count: int | Sequence[int] | None = None
    """How many there are, or the fewest and the most."""
    speaker_names: Sequence[str] = ()
    """In order of appearance. An empty one leaves that speaker to `voices`."""
    channels: bool = False
    resume: bool | None = None
    """Unless None, a file's progress is kept in the cache. If True, the work goes on from it."""
    microphone: str | None = None
    """A part of the device's name, or its number."""
    name: str | None = None
    """What messages and events call the audio, if not its path."""
    vocabulary: Sequence[str] = ()
    """Names and terms to favour, and to write in this spelling."""
    voice_model: str | os.PathLike[str] | None = None
    """An ONNX speaker embedding model, in place of the default."""
    voices: Sequence[KnownVoice] = ()
    """A speaker who has one of these voices gets its name."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("language", _language_codes(self.language))
        self._set("speaker_count", _speaker_range(self.speaker_count))
        self._set("speaker_names", tuple(self.speaker_names))
        self._set("vocabulary", checked_terms(self.vocabulary))
        self._set("voices", tuple(map(_known_voice, self.voices)))
        if self.until_silence is not None and not self.live:
            raise ValueError("until_silence ends a live run, and this is not one")
        if self.end is not None and self.end <= self.start:
            raise ValueError(f"end must come after start, but is {self.end} s")
        if self.task not in ("transcribe", "translate"):
            raise ValueError(f"task must be 'transcribe' or 'translate', not {self.task!r}")

    @property
    def labels_speakers(self) -> bool:
        return bool(self.speakers or self.speaker_count or self.speaker_names or self.channels)

    def speaker_name(self, number: int) -> str:
        """The name that the request gives this speaker, or "". `number` counts from 0."""
        return self.speaker_names[number] if number < len(self.speaker_names) else ""

    def speaker_label(self, number: int) -> str:
        return self.speaker_name(number) or f"Speaker {number + 1}"

    @property
    def label(self) -> str:
        """What messages and events call the audio."""
        if self.name:
            return self.name
        if isinstance(self.audio, str | os.PathLike):
            return os.fspath(self.audio)
        return "the audio"


def _language_codes(names: str | None) -> str | None:
    """`de,en` for `German,en`. None if any language will do."""
    from ..languages import language_code

    codes = [language_code(name) for name in (names or "auto").split(",")]
    if None in codes:
        return None
    return ",".join(dict.fromkeys(code for code in codes if code))


def _speaker_range(count: int | Sequence[int] | None) -> tuple[int, ...] | None:
    """The fewest and the most speakers."""
    if count is None:
        return None
    bounds = (count, count) if isinstance(count, int) else tuple(count)
    if not (len(bounds) == 2 and 1 <= bounds[0] <= bounds[1]):
        raise ValueError(f"speaker_count must be from 1, the fewest first, not {count}")
    return bounds


def _known_voice(fields: Sequence[Any]) -> KnownVoice:
    """JSON makes lists of a voice and of its vector."""
    voice = KnownVoice(*fields)
    return voice._replace(vector=tuple(voice.vector))


class TranscriptionOptions(SharedOptions, total=False):
    """A `TranscriptionRequest`'s fields as keywords, for editors and type checkers."""

    language: str | None
    task: Literal["transcribe", "translate"]
    initial_prompt: str | None
    beam_size: int | None
    vad: bool
    word_timestamps: bool
    track: int | None
    pcm_rate: int | None
    live: bool
    until_silence: float | None
    start: float
    end: float | None
    speakers: bool
    speaker_count: int | Sequence[int] | None
    speaker_names: Sequence[str]
    channels: bool
    resume: bool | None
    microphone: str | None
    name: str | None
    vocabulary: Sequence[str]
    voice_model: str | os.PathLike[str] | None
    voices: Sequence[KnownVoice]
