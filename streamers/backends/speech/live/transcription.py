"""Transcribes audio as it arrives: one thread reads, one recognizes, and the caller writes."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from queue import SimpleQueue

from ....background import in_background
from ....chunk import Word
from ....requests import TranscriptionRequest
from ....subtitles.sentences import binds_next
from ..audio.opening import Excerpt
from ..audio.samples import RATE, always_compute
from ..audio.voice import Voice
from ..recognizer import Recognizer
from ..speakers.channels import ChannelTracker
from ..speakers.segmenter import Segmenter
from ..speakers.tracker import VoiceTracker
from ..words import breaks_chunk, ends_sentence
from ..writer import TranscriptWriter
from .agreement import Decision
from .inbox import Inbox
from .steps import LiveStepper, Update

_BEHIND_SECONDS = 6
_SECONDS_BETWEEN_WARNINGS = 60
_LONG_CHUNK_SECONDS = 4
_MAX_CHUNK_SECONDS = 7


@dataclass(frozen=True)
class _Arrived:
    """The loudness of the audio that has just arrived, and the time at which it ends."""

    level: float
    seconds: float


class _Signal(Enum):
    INTERRUPTED = auto()
    FINISHED = auto()


@dataclass
class _OpenChunk:
    start: float
    last_word: Word
    language: str | None
    speaker: int

    def ends_before(self, word: Word, language: str | None, speaker: int) -> bool:
        if language != self.language or speaker != self.speaker:
            return True
        if word.end - self.start > _MAX_CHUNK_SECONDS and not binds_next(self.last_word.word):
            return True
        return breaks_chunk(self.start, self.last_word, word, _LONG_CHUNK_SECONDS)


class LiveTranscription:
    """One request's work on live audio. When interrupted, it finishes all that has arrived."""

    def __init__(
        self,
        request: TranscriptionRequest,
        recognizer: Recognizer,
        writer: TranscriptWriter,
        speaker_model: Path | None,
    ) -> None:
        self._request = request
        self._recognizer = recognizer
        self._writer = writer
        self._speaker_model = speaker_model
        self._messages: SimpleQueue[Update | Voice | _Arrived | _Signal] = SimpleQueue()
        self._chunk: _OpenChunk | None = None
        self._partial = ""

    def run(self, audio: Excerpt) -> Iterator[None]:
        """Do the work, pausing whenever something has been written."""
        interrupt = self._writer.call.interrupt
        stepper = LiveStepper(self._request, self._recognizer, self._new_tracker(audio.start))
        inbox = Inbox(
            audio.blocks(self._writer.warn),
            lambda level, seconds: self._messages.put(_Arrived(level, audio.start + seconds)),
            can_wait=self._request.audio is not None,
        )
        recognizing = in_background(lambda: self._recognize(inbox, stepper), awaited=True)
        try:
            with interrupt.waking(lambda: self._messages.put(_Signal.INTERRUPTED)):
                yield from self._write_messages(inbox)
        except KeyboardInterrupt:
            self._messages.put(_Signal.INTERRUPTED)
            yield from self._write_messages(inbox)
            raise
        finally:
            inbox.discard()
        if not self._writer.stopped:  # raise what went wrong on the other threads
            recognizing.result()
            if not (stepper.quiet.has_come or interrupt.requested):
                inbox.reading.result()
        if interrupt.requested and self._writer.has_begun:
            self._writer.finish()
        interrupt.check()

    def _new_tracker(self, start: float) -> VoiceTracker | ChannelTracker | None:
        if self._request.channels:
            return ChannelTracker(start)
        if self._speaker_model:
            segmenter = Segmenter(self._speaker_model, always_compute)
            return VoiceTracker(segmenter, self._request.speaker_count, start)
        return None

    def _recognize(self, inbox: Inbox, stepper: LiveStepper) -> None:
        warned_at = -math.inf
        try:
            while True:
                arrival = inbox.take()
                behind = len(arrival.samples) / RATE + arrival.waiting_seconds
                may_warn = time.monotonic() > warned_at + _SECONDS_BETWEEN_WARNINGS
                if behind > _BEHIND_SECONDS and may_warn:
                    warned_at = time.monotonic()
                    advice = "so taking larger steps. Nothing is dropped"
                    self._writer.warn(f"{behind:.0f} s behind the audio, {advice}")
                stalled_seconds = 0 if len(arrival.samples) else inbox.stalled_seconds
                for update in stepper.step(arrival.samples, arrival.is_last, stalled_seconds):
                    self._messages.put(update)
                if arrival.is_last or stepper.quiet.has_come:
                    return
        finally:
            self._messages.put(_Signal.FINISHED)

    def _write_messages(self, inbox: Inbox) -> Iterator[None]:
        writer = self._writer
        while not writer.stopped:
            message = self._messages.get()
            if isinstance(message, Update):
                if message.decision:
                    self._write(message.decision, message.speakers)
                writer.report_progress(message.heard_seconds)
            elif isinstance(message, Voice):
                writer.hear([message])
            elif isinstance(message, _Arrived):
                writer.call.events.progress(message.level, received=message.seconds)
            elif message is _Signal.FINISHED:
                break
            else:
                inbox.finish()
                writer.call.events.progress()  # so that the caller can tell of the wait
            yield
        self._messages.put(_Signal.FINISHED)  # for a second reading, after Ctrl-C
        self._close_chunk()

    def _write(self, decision: Decision, speakers: tuple[int, ...]) -> None:
        writer = self._writer
        for message in decision.warnings:
            writer.warn(message)
        if decision.language or decision.words or decision.partial:
            writer.begin(decision.language)
        if not writer.has_begun:
            return
        language = decision.language.code if decision.language else self._recognizer.fixed_language
        for timed, speaker in zip(decision.words, speakers, strict=True):
            word = timed.word
            if (
                self._chunk
                and timed.starts_word
                and self._chunk.ends_before(word, language, speaker)
            ):
                self._close_chunk()
            if self._chunk is None:
                if not timed.letters:
                    continue  # punctuation for a chunk that has closed
                self._chunk = _OpenChunk(word.start, word, language, speaker)
                writer.open_chunk(word.start, word.start, language, speaker)
            self._chunk.last_word = word
            writer.write_word(timed, decision.scores)
        writer.call.flush()

        if self._chunk:
            last_word = self._chunk.last_word
            if (decision.paused or ends_sentence(last_word)) and not binds_next(last_word.word):
                self._close_chunk()
        if decision.partial != self._partial or (decision.words and decision.partial):
            self._partial = decision.partial
            writer.call.listener.on_partial(decision.partial)

    def _close_chunk(self) -> None:
        if self._chunk:
            self._chunk = None
            self._writer.close_chunk()
