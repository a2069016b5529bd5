"""Transcribes a finished recording in batches, and goes on from where an earlier run stopped.

decode and resample -> voice detection -> windows cut at pauses -> workers -> written in order
"""

import math
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import count
from queue import SimpleQueue

from ...clocks import short_clock
from ...errors import StreamersError
from ...interrupt import in_background
from ...requests import TranscriptionRequest
from .audio.containers import is_named_file
from .audio.opening import Excerpt
from .audio.samples import Recall, always_compute
from .audio.voice import VoiceDetector, frames
from .audio.windows import WindowCutter
from .batches import BatchPlan, BatchResult, WindowBatch, WindowBatcher
from .journal import Journal, has_progress, stopped_at
from .recognizer import LanguageRelay, Recognition, Recognizer, SpeechModel
from .speakers.models import SpeakerModels
from .words import Segment
from .writer import TranscriptWriter

_WORTH_RESUMING_SECONDS = 30
_PLAN_WITH_SPEAKERS = BatchPlan(most_windows=8, workers=2)
"""Speakers are decided batch by batch, so those batches must be the same on every machine."""

_BATCHES_AHEAD = 3  # for each worker


class RecordingTranscription:
    """One request's work on a recording: a thread reads, workers recognize, the caller writes."""

    def __init__(
        self,
        request: TranscriptionRequest,
        model: SpeechModel,
        recognizer: Recognizer,
        writer: TranscriptWriter,
        speakers: SpeakerModels | None,
    ) -> None:
        self._request = request
        self._model = model
        self._recognizer = recognizer
        self._writer = writer
        self._speakers = speakers
        self._unwritten: list[Segment] = []

    def run(self, audio: Excerpt) -> Iterator[None]:
        """Do the work, pausing whenever something has been written."""
        journal = self._open_journal(audio.known_end)
        finished = False
        try:
            plan = BatchPlan(self._model.batch_size, self._model.workers)
            if self._speakers:
                plan = _PLAN_WITH_SPEAKERS
            earlier = []
            if journal:
                plan = journal.plan(plan)
                earlier = list(journal.results())
            if earlier:
                reached = short_clock(earlier[-1].reached)
                self._writer.warn(f"going on from {reached}, where an earlier run stopped")
                self._writer.send_warnings()
                yield
            batches = self._read(audio, plan, journal.recall if journal else always_compute)
            yield from self._recognize(batches, journal, earlier)
            self._write_segments(before=math.inf)
            yield
            finished = True
        finally:
            if journal:
                journal.close(finished)

    def _open_journal(self, end: float | None) -> Journal | None:
        request = self._request
        is_long = end is not None and end - request.start > _WORTH_RESUMING_SECONDS
        if request.resume is None or not (is_long and is_named_file(request.audio)):
            return None
        try:
            self._refuse_to_start_again()
            self._keep_to_the_method_begun_with()
            job = self._job(self._model.identity)
            return Journal(request, job, afresh=not request.resume)
        except OSError:
            return None

    def _job(self, speech_model: object) -> object:
        """The models that a job's progress depends on."""
        if self._speakers and self._speakers.embedder:
            return speech_model, self._speakers.identity
        return speech_model

    def _has_progress(self, speech_model: object) -> bool:
        jobs = self._job(speech_model), speech_model
        return any(has_progress(self._request, job) for job in jobs)

    def _keep_to_the_method_begun_with(self) -> None:
        """A job that began without a voice model goes on without one, so that its numbers hold."""
        request, speech_model = self._request, self._model.identity
        if not (self._speakers and self._speakers.embedder):
            return
        if request.resume and has_progress(request, self._job(speech_model)):
            return
        if stopped_at(request, speech_model):
            self._speakers = replace(self._speakers, embedder=None)
            self._writer.warn(
                "this job began without the voice model, and goes on so. "
                "For better speakers, start afresh with --no-resume"
            )

    def _refuse_to_start_again(self) -> None:
        """A job that another model began is given up only if the request says so."""
        request = self._request
        other = self._model.stands_in_for()
        if other is None or (request.resume and self._has_progress(self._model.identity)):
            return
        name, identity = other
        if reached := stopped_at(request, self._job(identity)) or stopped_at(request, identity):
            raise StreamersError(
                f"an earlier run with {name} stopped at {short_clock(reached)} of {request.label}."
                f"\nGo on with -m {name}, or start afresh with --no-resume."
            )

    def _read(
        self, audio: Excerpt, plan: BatchPlan, recall: Recall
    ) -> Generator[WindowBatch, None, None]:
        request = self._request

        def new_cutter(channel: int) -> WindowCutter:
            return WindowCutter(VoiceDetector(request.vad, recall), frames(request.start), channel)

        tracker = None
        if self._speakers:
            tracker = self._speakers.tracker(request.speaker_count, audio.start, recall)
        reader = WindowBatcher(new_cutter, tracker, plan, audio.known_end)
        return reader.batches(audio.blocks(self._writer.warn))

    def _recognize(
        self,
        batches: Generator[WindowBatch, None, None],
        journal: Journal | None,
        earlier: list[BatchResult],
    ) -> Iterator[None]:
        """Results that an `earlier` run stored are written as their audio is read again.

        The reading tells where there is speech, which the gaps among their words are found by.
        """
        workers = _BatchWorkers(batches, self._recognizer, self._model.workers, earlier)
        with closing(workers):
            for number in count():
                if self._writer.stopped:
                    return
                taken = self._writer.call.interrupt.wait_for(workers.take)
                if taken is None:
                    return
                result, batch = taken
                if journal and number >= len(earlier):
                    journal.add(result)
                self._writer.hear(batch.heard)
                if batch.speakers:
                    self._writer.prints = batch.speakers.result().prints
                self._write(result)
                yield

    def _write(self, result: BatchResult) -> None:
        if result.language or result.segments:
            model = result.segments[0].model if result.segments else None
            self._writer.begin(result.language, model)
        for message in result.warnings:
            self._writer.warn(message)
        self._unwritten += result.segments
        if self._request.channels:  # which are recognized apart, and so come out of order
            self._unwritten.sort(key=lambda segment: (segment.start, segment.speaker))
            self._write_segments(before=result.reached)
        else:
            self._write_segments(before=math.inf)
        self._writer.report_progress(result.reached)

    def _write_segments(self, before: float) -> None:
        ready = [segment for segment in self._unwritten if segment.start < before]
        self._unwritten = self._unwritten[len(ready) :]
        writer = self._writer
        for segment in ready:
            writer.open_chunk(segment.offset, segment.start, segment.language, segment.speaker)
            for word in segment.words:
                writer.write_word(word, segment.scores)
            writer.close_chunk(segment.model)


class _BatchWorkers:
    """Starts reading and recognizing at once. It stays only a little ahead, so memory is flat.

    A resumed run has the results of its first batches, as `earlier`. Those are only read again.
    """

    def __init__(
        self,
        batches: Generator[WindowBatch, None, None],
        recognizer: Recognizer,
        workers: int,
        earlier: Sequence[BatchResult],
    ) -> None:
        self._recognizer = recognizer
        self._earlier = earlier
        self._results: SimpleQueue[tuple[Future[BatchResult], WindowBatch, bool] | None]
        self._results = SimpleQueue()
        self._free_workers = threading.Semaphore(workers)
        self._room_for_results = threading.Semaphore(_BATCHES_AHEAD * workers)
        self._closed = False
        self._introduced: set[int] = set()  # the speakers who have had words
        self._reading = in_background(lambda: self._read(batches))

    def take(self) -> tuple[BatchResult, WindowBatch] | None:
        """The next result, and its batch without the audio.

        After the last comes None, or the error that ended the reading.
        """
        queued = self._results.get()
        if queued is None:
            self._reading.result()
            return None
        recognized, batch, is_new = queued
        result = recognized.result()
        self._room_for_results.release()
        if batch.speakers is None:
            return result, batch
        try:
            speakers = batch.speakers.result()
        except CancelledError:
            self._reading.result()  # which has failed
            raise
        if is_new:
            result = replace(
                result, segments=speakers.split_by_speaker(result.segments, self._introduced)
            )
        self._introduced.update(segment.speaker for segment in result.segments)
        return result, batch

    def close(self) -> None:
        """Start no more batches."""
        self._closed = True
        self._room_for_results.release()  # the reading thread may be waiting for it

    def _read(self, batches: Generator[WindowBatch, None, None]) -> None:
        relay = LanguageRelay(self._earlier[-1].last_language if self._earlier else None)
        try:
            with closing(batches):
                for number, batch in enumerate(batches):
                    if self._closed:
                        return
                    self._room_for_results.acquire()
                    without_audio = replace(batch, windows=[])
                    if number < len(self._earlier):
                        self._results.put((_finished(self._earlier[number]), without_audio, False))
                        continue
                    self._free_workers.acquire()
                    if self._closed:
                        return
                    work = partial(self._recognize, batch, number == 0, relay)
                    self._results.put((in_background(work, awaited=True), without_audio, True))
                    relay = relay.following()
        finally:
            self._results.put(None)

    def _recognize(self, batch: WindowBatch, is_first: bool, relay: LanguageRelay) -> BatchResult:
        try:
            found = Recognition([])
            if batch.windows:
                found = self._recognizer.recognize(batch.windows, is_first, relay)
        finally:
            self._free_workers.release()
            relay.send(relay.receive())  # unless it was sent: the next batch must not wait for ever
        return BatchResult(
            found.segments, batch.reached, found.opening_language, relay.sent(), found.warnings
        )


def _finished(result: BatchResult) -> Future[BatchResult]:
    future: Future[BatchResult] = Future()
    future.set_result(result)
    return future
