"""Gives a speaker the name of a known voice, if that is beyond doubt, and otherwise a number.

Likeness is the cosine of two prints, less what a telephone's band adds to it.
benchmarks/known_voices.py measures what these limits give.
"""

import math
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from ....requests.transcription import KnownVoice, TranscriptionRequest
from .timeline import VoicePrint

SAME_PERSON = 0.58
"""The likeness from which two prints are taken for one person's."""
_LEAD = 0.1  # by which a name must fit better than any other, and no other speaker fit it better
_SHARED_ON_A_TELEPHONE = 0.12  # by any two voices
LEAST_PRINT_SECONDS = 2


def likeness(one: VoicePrint | KnownVoice, other: VoicePrint | KnownVoice) -> float:
    shared = _SHARED_ON_A_TELEPHONE * math.sqrt(one.narrow * other.narrow)
    return float(np.dot(one.vector, other.vector)) - shared


def likeness_by_name(
    heard: VoicePrint | KnownVoice, voices: Iterable[KnownVoice], model: str | None
) -> dict[str, float]:
    """For each name that has a print by this `model`, how like `heard` its nearest one is."""
    by_name: dict[str, float] = {}
    for voice in voices:
        if voice.model == model and len(voice.vector) == len(heard.vector):
            by_name[voice.name] = max(likeness(heard, voice), by_name.get(voice.name, -1))
    return by_name


class Namer:
    """Labels one request's speakers. `model` is the identity of its voice model, if it has one.

    A speaker keeps a name. One who had said too little to be known gets it later, with a warning.
    """

    def __init__(
        self, request: TranscriptionRequest, model: str | None, warn: Callable[[str], None]
    ) -> None:
        self._request = request
        self._model = model
        self._warn = warn
        self._names: dict[int, str] = {}
        self._numbered: set[int] = set()
        if not request.channels:
            self._warn_of_unusable_voices()

    def label(self, place: int, speaker: int, heard: Mapping[int, VoicePrint]) -> str:
        """The label of the tracker's `speaker`, who has this `place` in the order of appearance."""
        label = self._request.speaker_label(place)
        if self._request.speaker_name(place):
            return label
        if speaker not in self._names and (name := self._name_of(speaker, heard)):
            self._names[speaker] = name
            if speaker in self._numbered:
                self._warn(f"{label} turns out to be {name}, and is called so from here on")
        self._numbered.add(speaker)
        return self._names.get(speaker, label)

    def _name_of(self, speaker: int, heard: Mapping[int, VoicePrint]) -> str | None:
        own = self._likeness(heard.get(speaker))
        if not own:
            return None
        name = max(own, key=own.__getitem__)
        best = own.pop(name)
        if best < SAME_PERSON or any(other > best - _LEAD for other in own.values()):
            return None
        if any(self._likeness(voice).get(name, -1) > best + _LEAD for voice in heard.values()):
            return None
        is_given_to_another = name.casefold() in map(str.casefold, self._request.speaker_names)
        return None if is_given_to_another else name

    def _likeness(self, voice: VoicePrint | None) -> dict[str, float]:
        if voice is None or voice.seconds < LEAST_PRINT_SECONDS:
            return {}
        return likeness_by_name(voice, self._request.voices, self._model)

    def _warn_of_unusable_voices(self) -> None:
        voices = self._request.voices
        usable = {voice.name for voice in voices if voice.model == self._model}
        names = ", ".join(sorted({voice.name for voice in voices} - usable))
        if names and self._request.labels_speakers:
            self._warn(
                f"can't recognize {names} without the voice model that they were added with. "
                "Give that as --voice-model, or add them again"
            )
