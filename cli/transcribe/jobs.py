"""Gives the events of each input of `transcribe`: a recording, live audio or a saved transcript."""

import logging
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace

from streamers import Interrupt, Interrupted, StreamersError, TranscriptionRequest
from streamers.backends.models.voice_fallback import MISSING_VOICE_MODEL
from streamers.clocks import short_clock
from streamers.events import ChunkEnd, ChunkStart, End, Error, Event, Notice, Progress, Start, Text
from streamers.events.jobs import failure
from streamers.protocols import SpeechBackend
from streamers.transcripts import SavedTranscript
from streamers.transcripts.corrections import spoken_by

_NOTICEABLE_SECONDS = 6  # of audio still to do after Ctrl-C, from which the wait is explained
_ROUNDING_SECONDS = 1  # by which a file may overstate its length
_WINDOW_SECONDS = 30  # no word waits longer than this after it was heard

_MAX_DOUBTS = 3
# The options that only audio can obey, by their parameters' names.
_AUDIO_OPTIONS = (
    "model language initial_prompt beam_size no_vad channels track no_resume no_cache chunk "
    "special device threads compute_type keep cluster cluster_timeout cluster_insecure vocabulary "
    "voice_model no_voices"
)
_CUE_LIMITS = {"max_line_width", "max_line_count", "max_cps"}


class Recordings:
    """Transcribes recordings one after another, and opens the model when the first needs it.

    `connect` takes whether it may download. A model that fails ends the run.
    """

    def __init__(
        self, model: str, connect: Callable[[bool], SpeechBackend], interrupt: Interrupt
    ) -> None:
        self._model = model
        self._connect = connect
        self._interrupt = interrupt
        self._backend: SpeechBackend | None = None
        self._has_mentioned_voice_model = False

    def events(self, request: TranscriptionRequest, name: str) -> Iterator[Event]:
        try:
            self._backend = self._backend or self._connect(False)
        except StreamersError:  # nothing is fetched for audio that can't be read
            from streamers.backends.transcriber import probe

            try:
                self._interrupt.wait_for(lambda: probe(request, self._model))
            except StreamersError as error:
                yield from failure(error, request.index)
                return
            self._backend = self._connect(True)
        for event in self._backend.events(request, self._interrupt):
            if isinstance(event, Notice) and event.message == MISSING_VOICE_MODEL:
                self._mention_voice_model()
                continue
            if isinstance(event, Notice):
                event = replace(event, message=f"{request.label}: {event.message}")
            elif isinstance(event, Start):
                event = replace(event, file=name)
            yield event

    def _mention_voice_model(self) -> None:
        """It is the run that lacks the model, so this is said once for all its recordings."""
        if not self._has_mentioned_voice_model:
            self._has_mentioned_voice_model = True
            logging.getLogger("streamers").warning(MISSING_VOICE_MODEL)


def until_abandoned(
    events: Iterable[Event], request: TranscriptionRequest, first: Interrupt, second: Interrupt
) -> Iterator[Event]:
    """A live request's events. After the `first` interrupt, the backend finishes its audio.

    After the `second`, it is left to itself, wherever it runs, and the request ends with an error.
    """
    coming = iter(events)
    position = _Position(request)
    has_explained = False
    while True:
        try:
            event = second.wait_for(lambda: next(coming, None))
        except Interrupted:
            if not second.requested:
                raise
            yield from position.ending()
            return
        if event is None:
            return
        if isinstance(event, End):
            if event.finish_reason == "interrupted" and position.is_short_of_a_known_end:
                yield position.shortfall(position.heard)
                event = replace(event, finish_reason="error")
            yield event
            return
        position.follow(event)
        yield event
        if first.requested and not has_explained and position.backlog > _NOTICEABLE_SECONDS:
            has_explained = True
            message = f"finishing {position.backlog:.0f} s of audio. Ctrl-C again stops at once"
            yield Notice(message, index=request.index)


class _Position:
    """How far the audio has arrived, been heard and been written, in seconds."""

    def __init__(self, request: TranscriptionRequest) -> None:
        self._index = request.index
        self._asked_end = request.end or math.inf
        self._known_end = 0.0  # only a file that is read as live audio has one
        self._progress = Progress(request.start, None, index=request.index)
        self._received = self._written = request.start
        self._chunk: ChunkStart | None = None  # the one that is open
        self._chunk_text = ""

    @property
    def heard(self) -> float:
        return self._progress.done

    @property
    def backlog(self) -> float:
        return self._received - self.heard

    @property
    def is_short_of_a_known_end(self) -> bool:
        return self.heard + _ROUNDING_SECONDS < self._known_end

    def follow(self, event: Event) -> None:
        match event:
            case ChunkStart():
                self._chunk, self._chunk_text = event, ""
            case Text():
                self._chunk_text += event.text
            case ChunkEnd():
                self._chunk = None
                self._written = max(self._written, event.end)
            case Progress():
                self._progress = event
                self._known_end = min(event.total or 0, self._asked_end)
                self._received = max(self._received, event.received or event.done)
                self._written = max(self._written, event.done - _WINDOW_SECONDS)

    def ending(self) -> Iterator[Event]:
        """Close the open chunk, so that every format gets its words, and say what is missing."""
        if chunk := self._chunk:
            end = max(chunk.start, self.heard)
            yield ChunkEnd(
                chunk.start, end, self._chunk_text, speaker=chunk.speaker, index=self._index
            )
        yield self.shortfall(self._written)
        yield End.after(self._progress, "error")

    def shortfall(self, reached: float) -> Error:
        missing = math.ceil(max(self._received, self._known_end, reached) - reached)
        since = short_clock(reached)
        return Error(
            f"stopped early. The last {missing} s of audio, from {since}, are not transcribed.",
            index=self._index,
        )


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
    events = saved.events(request.start, request.end or math.inf)
    yield replace(next(events), index=index)  # its `Start`
    for warning in _warnings(saved, request, typed):
        yield Notice(f"{request.label}: {warning}", index=index)
    names = _new_names(saved, request)
    cuts_cues_again = not _CUE_LIMITS.isdisjoint(typed)
    for event in events:
        if isinstance(event, ChunkStart | ChunkEnd) and event.speaker in names:
            event = spoken_by(event, names[event.speaker])
        if isinstance(event, ChunkEnd) and cuts_cues_again:
            event = replace(event, lines=None)
        yield replace(event, index=index)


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
    idle = ["--" + name.replace("_", "-") for name in _AUDIO_OPTIONS.split() if name in typed]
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
    given = {f"Speaker {number}": name for number, name in enumerate(request.speaker_names, 1)}
    given = {label: name for label, name in given.items() if name not in ("", label)}
    in_order = {label: f"Speaker {number}" for number, label in enumerate(saved.speakers, 1)}
    return {label: given[place] for label, place in in_order.items() if place in given} | given
