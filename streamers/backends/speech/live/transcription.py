"""Transcribes audio as it arrives: one thread reads, one recognizes, and the caller writes."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from queue import SimpleQueue

import numpy as np

from ....chunk import Word
from ....interrupt import in_background
from ....requests import TranscriptionRequest
from ....sentences import binds_next, is_last_word
from ..audio.opening import Excerpt
from ..audio.samples import RATE, Blocks, Samples, silence
from ..audio.voice import Voice
from ..recognizer import Recognizer
from ..speakers.models import SpeakerModels
from ..speakers.tracker import ChannelTracker, VoiceTracker
from ..words import breaks_chunk
from ..writer import TranscriptWriter
from .agreement import Decision
from .steps import LiveStepper, Update

_MAX_STEP_SECONDS = 10  # with one more block and the buffer, this still fits in a window
_LOOK_SECONDS = 0.15  # how often to listen for a pause
_STALL_SECONDS = 0.6  # without audio, beyond the writer's usual gaps, that count as a pause
_LONGEST_USUAL_GAP_SECONDS = 7
_GAP_HALF_LIFE_SECONDS = 30  # of audio, over which a long gap is half forgotten
_MAX_WAITING_SECONDS = 120  # past this the writer of a pipe waits
# Audio that was on its way when the end was asked for, in pipes and in FFmpeg, is still taken in.
_LAST_CALL_SECONDS = 0.3
_MAX_LATE_SECONDS = 60

_BEHIND_SECONDS = 6
_SECONDS_BETWEEN_WARNINGS = 60
_LONG_CHUNK_SECONDS = 4
_MAX_CHUNK_SECONDS = 7


@dataclass(frozen=True)
class Arrival:
    """The audio for one step."""

    samples: Samples
    waiting_seconds: float
    """How much more has arrived already."""
    is_last: bool


class Inbox:
    """Reads `blocks` on a thread, and keeps the audio that has not been taken yet.

    `on_block` gets each block's level, and the seconds of audio so far. A source that can't wait,
    such as a microphone, is read however much is waiting.
    """

    def __init__(
        self, blocks: Blocks, on_block: Callable[[float, float], None], can_wait: bool
    ) -> None:
        self._on_block = on_block
        self._room_seconds = _MAX_WAITING_SECONDS if can_wait else math.inf
        self._blocks: deque[Samples] = deque()
        self._sample_count = 0
        self._ended = False
        self._last_arrival = -math.inf
        self._usual_gap = 0.0
        self._changed = threading.Condition()
        self.reading = in_background(lambda: self._read(blocks))

    def take(self) -> Arrival:
        """Wait a moment for audio, and take up to a step of it. There may be none."""
        with self._changed:
            enough = _LOOK_SECONDS * RATE
            self._changed.wait_for(
                lambda: self._ended or self._sample_count >= enough, 2 * _LOOK_SECONDS
            )
            taken = []
            count = 0
            while self._blocks and count < _MAX_STEP_SECONDS * RATE:
                taken.append(self._blocks.popleft())
                count += len(taken[-1])
            self._sample_count -= count
            self._changed.notify_all()
            samples = np.concatenate(taken) if taken else silence()
            return Arrival(samples, self._sample_count / RATE, self._ended and not self._blocks)

    @property
    def stalled_seconds(self) -> float:
        """How long no audio has come for, or 0 if that is nothing unusual for this writer."""
        seconds = time.monotonic() - self._last_arrival
        return seconds if seconds > _STALL_SECONDS + self._usual_gap else 0

    def finish(self) -> None:
        """Take in what is on its way, and then no more. All that is waiting can still be taken."""
        with self._changed:
            self._room_seconds += _MAX_LATE_SECONDS
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._ended, _LAST_CALL_SECONDS)
        self._end()

    def discard(self) -> None:
        """Take in no more, and drop what is waiting."""
        with self._changed:
            self._blocks.clear()
            self._sample_count = 0
            self._end()

    def _end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _read(self, blocks: Blocks) -> None:
        received = 0
        try:
            for block in blocks:
                self._note_arrival(block)
                received += len(block)
                level = _level(block)
                with self._changed:
                    if self._ended:
                        return
                    self._on_block(level, received / RATE)
                    self._blocks.append(block)
                    self._sample_count += len(block)
                    self._changed.notify_all()
                    self._changed.wait_for(
                        lambda: self._ended or self._sample_count < self._room_seconds * RATE
                    )
                    if self._ended:
                        return
        finally:
            self._end()
            blocks.close()

    def _note_arrival(self, block: Samples) -> None:
        """Some writers send a second or more at a time, and cut words where they do."""
        now = time.monotonic()
        gap = now - self._last_arrival
        self._last_arrival = now
        self._usual_gap *= 0.5 ** (len(block) / RATE / _GAP_HALF_LIFE_SECONDS)
        if gap < _LONGEST_USUAL_GAP_SECONDS:
            self._usual_gap = max(self._usual_gap, gap)


def _level(block: Samples) -> float:
    """The peak, from 0 at -60 dB to 1 at full scale."""
    decibels = 20 * math.log10(np.abs(block).max(initial=1e-3))
    return min(1, 1 + decibels / 60)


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
    model: str | None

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
        speakers: SpeakerModels | None,
    ) -> None:
        self._request = request
        self._recognizer = recognizer
        self._writer = writer
        self._speakers = speakers
        self._messages: SimpleQueue[Update | Voice | _Arrived | _Signal] = SimpleQueue()
        self._chunk: _OpenChunk | None = None
        self._model: str | None = None  # of the latest pass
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
        if self._speakers:
            return self._speakers.tracker(self._request.speaker_count, start)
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
                    writer.prints = message.prints or writer.prints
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
        self._model = decision.model or self._model
        if decision.language or decision.words or decision.partial:
            writer.begin(decision.language, self._model)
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
                self._chunk = _OpenChunk(word.start, word, language, speaker, self._model)
                writer.open_chunk(word.start, word.start, language, speaker)
            self._chunk.last_word = word
            writer.write_word(timed, decision.scores)
        writer.call.flush()

        if self._chunk:
            last_word = self._chunk.last_word.word
            if (decision.paused or is_last_word(last_word)) and not binds_next(last_word):
                self._close_chunk()
        if decision.partial != self._partial or (decision.words and decision.partial):
            self._partial = decision.partial
            writer.call.listener.on_partial(decision.partial)

    def _close_chunk(self) -> None:
        if self._chunk:
            chunk, self._chunk = self._chunk, None
            self._writer.close_chunk(chunk.model)
