"""Gives the events of a saved transcript, as if its recording were being transcribed."""

import heapq
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from .. import StreamersError, TranscriptionRequest
from ..events import ChunkEnd, ChunkStart, End, Event, Gap, Notice, Progress, Text
from ..events.jobs import failure
from . import SavedTranscript
from .corrections import spoken_by

_MAX_DOUBTS = 3
# The options that only audio can obey, by their parameters' names.
_AUDIO_OPTIONS = (
    "model",
    "language",
    "initial_prompt",
    "beam_size",
    "no_vad",
    "channels",
    "track",
    "no_resume",
    "no_cache",
    "chunk",
    "special",
    "device",
    "threads",
    "compute_type",
    "keep",
    "cluster",
    "cluster_timeout",
    "cluster_insecure",
)
_CUE_LIMITS = {"max_line_width", "max_line_count", "max_cps"}


def replay(
    saved: SavedTranscript, request: TranscriptionRequest, typed: Collection[str] = ()
) -> Iterator[Event]:
    """The events of a saved transcript, for the part and with the names that `request` has.

    `typed` names the options on the command line. Those that can do nothing here get a warning.
    """
    index = request.index
    if problem := _impossibility(saved, request):
        yield from failure(StreamersError(f"{request.label} {problem}"), index)
        return
    yield replace(saved.start, index=index)
    for warning in _warnings(saved, request, typed):
        yield Notice(f"{request.label}: {warning}", index=index)
    cuts_cues_again = not _CUE_LIMITS.isdisjoint(typed)
    for event in _contents(saved, request):
        if isinstance(event, ChunkEnd) and cuts_cues_again:
            event = replace(event, lines=None)
        yield replace(event, index=index)
    yield Progress(saved.end, None, index=index)
    yield End.empty(index=index)


def _contents(saved: SavedTranscript, request: TranscriptionRequest) -> Iterator[Event]:
    """The events of the chunks and the gaps."""
    names = _new_names(saved, request)
    chunks = ((chunk, saved.opens_paragraph(at)) for at, chunk in enumerate(saved.chunks))
    gaps = ((gap, None) for gap in saved.gaps or ())
    parts: Iterable[tuple[ChunkEnd | Gap, bool | None]]
    parts = heapq.merge(chunks, gaps, key=lambda pair: pair[0].start)
    for part, opens_paragraph in parts:
        middle = (part.start + part.end) / 2
        if not request.start <= middle < (request.end or math.inf):
            continue
        if isinstance(part, ChunkEnd):
            if part.speaker in names:
                part = spoken_by(part, names[part.speaker])
            yield ChunkStart(part.start, part.speaker, opens_paragraph)
            if part.text:
                yield Text(part.text)
        yield part


def _impossibility(saved: SavedTranscript, request: TranscriptionRequest) -> str | None:
    """Why the transcript can't give what was asked for, to follow its name. None if it can."""
    if request.live or request.pcm_rate:
        return "is a transcript, and --live and --pcm are for audio. Leave them out."
    if not saved.has_times:
        return (
            "has no times, such as [05:01], at the start of its paragraphs.\n"
            "Give what -f md wrote, or add --times-from with the JSON of the same recording."
        )
    lacks_speakers = request.labels_speakers and saved.chunks and not saved.speakers
    if request.task == "translate" or lacks_speakers:
        return "is a transcript. To translate, or to find its speakers, give the recording."
    _, most = _speaker_bounds(request)
    if len(saved.speakers) > most:
        return (
            f"is a transcript with {len(saved.speakers)} speakers, which --speaker-count can't "
            f"make {most}.\nGive the recording, or correct the labels in the transcript."
        )
    if request.start > saved.end:
        return f"ends at {saved.end:.1f} s, before the start asked for."
    return None


def _warnings(
    saved: SavedTranscript, request: TranscriptionRequest, typed: Collection[str]
) -> Iterator[str]:
    idle = ["--" + name.replace("_", "-") for name in _AUDIO_OPTIONS if name in typed]
    if idle:
        yield f"it is a transcript, and these options have no effect on one: {', '.join(idle)}"
    fewest, _ = _speaker_bounds(request)
    if len(saved.speakers) < fewest:
        yield (
            f"--speaker-count can't raise a transcript's speakers from {len(saved.speakers)} to "
            f"{fewest}. Give the recording to find them again"
        )
    yield from saved.doubts[:_MAX_DOUBTS]


def _speaker_bounds(request: TranscriptionRequest) -> tuple[float, float]:
    count = request.speaker_count
    if count is None:
        return 0, math.inf
    fewest, most = (count, count) if isinstance(count, int) else count
    return fewest, most


def _new_names(saved: SavedTranscript, request: TranscriptionRequest) -> dict[str, str]:
    """The name for each label: `Speaker N` takes the Nth, and any other goes by its order."""
    names = dict(zip(saved.speakers, request.speaker_names, strict=False))
    for number, name in enumerate(request.speaker_names, 1):
        names[f"Speaker {number}"] = name
    return names
