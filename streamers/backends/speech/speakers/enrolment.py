"""Makes the print of a voice from a sample, and refuses a sample that would give wrong names."""

import math
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from ....clocks import short_clock
from ....errors import StreamersError
from ....requests.transcription import KnownVoice, TranscriptionRequest
from ....text_files import Warn
from ...models.locate import voice_model
from ...models.store import ModelProgress
from ..audio.opening import Excerpt, open_audio
from ..audio.samples import RATE
from .known import LEAST_PRINT_SECONDS, SAME_PERSON, Namer, likeness, likeness_by_name
from .models import speaker_models
from .pieces import FRAMES_A_SECOND
from .timeline import MINOR_SHARE, Stretch, Timeline, VoicePrint

_LEAST_SECONDS = 4
_AMPLE_SECONDS = 120  # from here on a print gets no better, so the reading stops
_STRAY_SECONDS = 1.5  # another voice that says less in all may be a cough
_WORD_SECONDS = 0.4  # a shorter sound seldom gives a word, and so a place among the labels
_SENTENCE_SECONDS = 3  # a minor voice's shorter turn may have too few words to get a label
_SOMEBODY_ELSE = 0.25  # the likeness under which two prints are surely not one person's
_DIGITS = 5


class Sample(NamedTuple):
    """A voice, and the second of the recording at which its longest turn starts."""

    voice: KnownVoice
    heard_at: int


class Heard(NamedTuple):
    """The speakers of a recording so far, by the tracker's numbers, in order of appearance."""

    model: str
    prints: dict[int, VoicePrint]
    seconds: dict[int, float]
    heard_at: dict[int, int]
    labelled_at: dict[int, float]
    """The second by which a transcript surely has a label for each."""


class _Turn(NamedTuple):
    speaker: int
    start: float
    seconds: float


def hear_sample(
    name: str,
    request: TranscriptionRequest,
    label: str | int | None,
    offline: bool = False,
    progress: ModelProgress | None = None,
    warn: Warn = lambda message: None,
) -> Sample:
    """The voice that a transcript gives this `label` or, without one, the only voice."""
    with closing(listen(request, offline, progress, warn)) as so_far:
        for heard in so_far:
            if label is None:
                speakers = _distinct(heard)
            else:
                speakers = _labelled(str(label), list(heard.prints), heard, request)
            if any(heard.seconds[each] >= _AMPLE_SECONDS for each in speakers):
                break
    if not heard.prints:
        raise StreamersError(f"found no speech in {request.label}. Give a recording of {name}.")
    if label is None and len(speakers) > 1:
        raise StreamersError(
            f"{request.label} has {len(speakers)} voices. {_who_is_heard(heard)}\n"
            "Say which is meant with --speaker, or where it speaks alone with --start and --end."
        )
    if not speakers:
        raise StreamersError(f"{request.label} has no speaker {label!r}. {_who_is_heard(heard)}")
    if label is not None:
        _refuse_doubtful_label(str(label), speakers, heard, request)
    speaker = max(speakers, key=heard.seconds.__getitem__)
    found, seconds = heard.prints[speaker], heard.seconds[speaker]
    if found.seconds < LEAST_PRINT_SECONDS:  # the rest was noise, or under other voices
        seconds = found.seconds
    if seconds < _LEAST_SECONDS:
        raise StreamersError(
            f"that voice says only {math.floor(seconds * 10) / 10} s in {request.label}. "
            f"It takes {_LEAST_SECONDS} s to know one, and 20 s are better."
        )
    rounded = tuple(round(number, _DIGITS) for number in found.vector.tolist())
    voice = KnownVoice(name, heard.model, rounded, round(seconds, 1), round(found.narrow, 2))
    return Sample(voice, heard.heard_at[speaker])


def listen(
    request: TranscriptionRequest,
    offline: bool = False,
    progress: ModelProgress | None = None,
    warn: Warn = lambda message: None,
) -> Generator[Heard, None, None]:
    """Who has been heard: every few minutes of the audio, and at its end."""
    with closing(Excerpt(open_audio(request), request.start, request.end)) as audio:
        path = request.voice_model or voice_model(offline, progress)
        models = speaker_models(replace(request, voice_model=path), offline, progress)
        assert models.identity
        tracker = models.tracker(start=audio.start)
        seconds, settled = audio.start, 0
        with closing(audio.blocks(warn)) as blocks:
            for block in blocks:
                tracker.feed(block)
                seconds += len(block) / RATE
                if progress:
                    progress.on_step("Listening")
                if len(tracker.timeline.stretches) > settled:
                    settled = len(tracker.timeline.stretches)
                    yield _heard(models.identity, tracker.timeline)
        tracker.settle(seconds)
        yield _heard(models.identity, tracker.timeline)


def compare_with_known(voice: KnownVoice, known: Iterable[KnownVoice], warn: Warn) -> None:
    """Raise if its name is somebody else's, and warn if it sounds like another name."""
    by_name = likeness_by_name(voice, known, voice.model)
    if by_name.pop(voice.name, 1) < _SOMEBODY_ELSE:
        raise StreamersError(
            f"this is not the voice that is known as {voice.name}.\n"
            "Give it another name, or first delete that one with: streamgen voices remove"
        )
    for name, alike in by_name.items():
        if alike >= SAME_PERSON:
            warn(
                f"{voice.name} sounds like {name}. Where they can't be told apart, neither is named"
            )


def _heard(model: str, timeline: Timeline) -> Heard:
    turns: defaultdict[int, list[_Turn]] = defaultdict(list)
    for turn in _turns(timeline):
        if turn.speaker in timeline.prints and turn.seconds >= _WORD_SECONDS:
            turns[turn.speaker].append(turn)
    heard = Heard(model, {}, {}, {}, {})
    all_seconds = sum(turn.seconds for own in turns.values() for turn in own)
    for speaker, own in turns.items():
        heard.prints[speaker] = timeline.prints[speaker]
        heard.seconds[speaker] = sum(turn.seconds for turn in own)
        heard.heard_at[speaker] = math.ceil(max(own, key=lambda turn: turn.seconds).start)
        is_minor = heard.seconds[speaker] < MINOR_SHARE * all_seconds
        sure = (turn.start for turn in own if not is_minor or turn.seconds >= _SENTENCE_SECONDS)
        heard.labelled_at[speaker] = next(sure, math.inf)
    return heard


def _turns(timeline: Timeline) -> Iterator[_Turn]:
    """Each run of one speaker's stretches. Its `seconds` leave out the pauses."""
    for speaker, group in groupby(_surest_stretches(timeline), key=lambda each: each.speaker):
        run = list(group)
        frames = sum(len(each.activity) for each in run)
        yield _Turn(speaker, run[0].first / FRAMES_A_SECOND, frames / FRAMES_A_SECOND)


def _surest_stretches(timeline: Timeline) -> Iterator[Stretch]:
    """One for each piece, in order. A doubtful piece has others, for whoever else it may be."""
    stretches = sorted(timeline.stretches, key=lambda each: each.first)
    for _, of_one_piece in groupby(stretches, key=lambda each: each.first):
        yield max(of_one_piece, key=lambda each: each.activity.sum())


def _distinct(heard: Heard) -> list[int]:
    """Whoever says the most, and those who are more than a stray sound or the same voice again."""
    if not heard.prints:
        return []
    main = max(heard.seconds, key=heard.seconds.__getitem__)
    return [main] + [
        speaker
        for speaker, voice in heard.prints.items()
        if heard.seconds[speaker] >= _STRAY_SECONDS
        and likeness(voice, heard.prints[main]) < SAME_PERSON
    ]


def _labelled(
    label: str, order: list[int], heard: Heard, request: TranscriptionRequest
) -> list[int]:
    """Who has this label, such as "Speaker 2", "2" or a known name, if numbered in this `order`."""
    namer = Namer(request, heard.model, warn=lambda message: None)
    wanted = " ".join(label.split()).casefold()
    speakers = []
    for place, speaker in enumerate(order):
        name = namer.label(place, speaker, heard.prints)
        if wanted in (name.casefold(), request.speaker_label(place).casefold(), str(place + 1)):
            speakers.append(speaker)
    return speakers


def _refuse_doubtful_label(
    label: str, speakers: list[int], heard: Heard, request: TranscriptionRequest
) -> None:
    """No words are known here, so neither is whether a brief sound took a transcript's number."""
    order = sorted(heard.labelled_at, key=heard.labelled_at.__getitem__)
    others = _labelled(label, order, heard, request)
    if set(others) != set(speakers):
        times = " or at ".join(short_clock(heard.heard_at[each]) for each in [*speakers, *others])
        raise StreamersError(
            f"{label!r} may be the voice at {times}, since somebody in {request.label} says very "
            "little at first.\nSay where yours speaks alone, with --start and --end."
        )


def _who_is_heard(heard: Heard) -> str:
    times = enumerate(heard.heard_at.values(), 1)
    return "You can hear " + ", ".join(f"Speaker {n} at {short_clock(at)}" for n, at in times) + "."
