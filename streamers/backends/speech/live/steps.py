"""Takes each step of live audio, on the recognizing thread: samples in, committed words out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from ....chunk import Word
from ....requests import TranscriptionRequest
from ..audio.samples import RATE, Samples, mix
from ..audio.voice import FRAME_SECONDS, LIKELY, SPEECH, Voice, VoiceDetector, frames
from ..audio.windows import Window
from ..recognizer import Language, Recognizer
from ..speakers.timeline import VoicePrint
from ..speakers.tracker import ChannelTracker, VoiceTracker
from ..words import TimedWord, text_of
from .agreement import Agreement, Decision

_PASS_SECONDS = 0.25  # the least new audio that is worth a pass
_LABEL_SECONDS = 0.8  # between tries at labelling words whose voice is new
_SPOKEN_FRAMES = frames(0.25)  # more than a click, after which quiet counts
_REMEMBERED_SECONDS = 20  # of who spoke, for words that are not yet committed


@dataclass(frozen=True)
class Update:
    """How far the audio has been heard, and what was decided on the way."""

    heard_seconds: float
    decision: Decision | None = None
    speakers: tuple[int, ...] = ()
    """The speaker of each of the decision's words."""
    prints: Mapping[int, VoicePrint] | None = None


class LiveStepper:
    """Decides when a pass is due, and gives the words that it commits their speakers."""

    def __init__(
        self,
        request: TranscriptionRequest,
        recognizer: Recognizer,
        tracker: VoiceTracker | ChannelTracker | None,
    ) -> None:
        self.quiet = _EndingQuiet(request.until_silence)
        self._tracker = tracker
        self._detector = VoiceDetector(request.vad)
        self._agreement = Agreement(recognizer, frames(request.start))
        self._heard_seconds = request.start
        self._next_frame = frames(request.start)
        self._seconds_since_pass = 0.0
        self._language: Language | None = None
        self._unlabelled: list[TimedWord] = []
        self._last: tuple[Word, int] | None = None  # the last word, and its speaker

    def step(self, block: Samples, last: bool, stalled_seconds: float) -> Iterator[Update | Voice]:
        """Hear a block. `stalled_seconds` is how long none has come, once that makes a pause.

        What the voice detector made of the block comes first.
        """
        if self._tracker and len(block):
            self._tracker.feed(block)
        samples, voice = self._detector.feed(mix(block) if block.ndim > 1 else block, last)
        audio = Window(0, samples, voice)[: self.quiet.frames_before_end(voice, stalled_seconds)]
        seconds = audio.seconds if self.quiet.has_come else len(block) / RATE
        has_ended = last or self.quiet.has_come or stalled_seconds > 0
        agreement = self._agreement
        yield Voice(self._next_frame, audio.voice)
        self._next_frame += len(audio)

        # When we are behind, a block spans pauses. Each still gets the pass that it would have had
        # in real time: given several phrases at once, a model may leave a short one out.
        has_passed = False
        done = 0
        for pause in agreement.pauses_in(audio.voice):
            self._hear(audio[done:pause])
            done = pause
            if agreement.has_undecided_speech:
                has_passed = True
                heard_seconds = self._heard_seconds + min(seconds, pause * FRAME_SECONDS)
                yield self._labelled(self._run_pass(last=False), heard_seconds, has_ended=False)
        self._hear(audio[done:])
        self._heard_seconds += seconds

        if has_passed and not agreement.is_long:  # newer audio has come meanwhile
            is_due = False
        else:
            is_due = self._seconds_since_pass >= _PASS_SECONDS
        if agreement.has_undecided_speech and (is_due or has_ended or agreement.is_paused):
            yield self._labelled(self._run_pass(has_ended), self._heard_seconds, has_ended)
        elif self._unlabelled and (has_ended or self._seconds_since_pass >= _LABEL_SECONDS):
            self._seconds_since_pass = 0.0
            no_new_words = Decision(paused=True, language=self._language)
            yield self._labelled(no_new_words, self._heard_seconds, has_ended)
        else:
            yield Update(self._heard_seconds)
        if self._tracker:
            self._tracker.timeline.forget(self._heard_seconds - seconds - _REMEMBERED_SECONDS)

    def _hear(self, audio: Window) -> None:
        self._agreement.hear(audio.samples, audio.voice)
        self._seconds_since_pass += audio.seconds

    def _run_pass(self, last: bool) -> Decision:
        self._seconds_since_pass = 0.0
        decision = self._agreement.decide(last)
        self._language = decision.language
        return decision

    def _labelled(self, decision: Decision, heard_seconds: float, has_ended: bool) -> Update:
        """Give each word its speaker. A new voice's words wait until enough of it is heard."""
        words = self._unlabelled + decision.words
        if not (self._tracker and words):
            return Update(heard_seconds, decision, (0,) * len(words))
        known_until = self._tracker.settle(words[-1].word.end, may_wait=not has_ended)
        ready = [each for each in words if each.word.end <= known_until + FRAME_SECONDS]
        self._unlabelled = words[len(ready) :]
        timeline = self._tracker.timeline
        speakers = timeline.speakers_of([each.word for each in ready], self._last)
        if speakers:
            self._last = ready[-1].word, speakers[-1]
        decision = replace(
            decision,
            words=ready,
            partial=text_of(self._unlabelled) + decision.partial,
            paused=decision.paused and not self._unlabelled,
        )
        return Update(heard_seconds, decision, tuple(speakers), timeline.prints)


class _EndingQuiet:
    """Watches for the `seconds` of quiet after speech that end a dictation, if that is asked."""

    def __init__(self, seconds: float | None) -> None:
        self.has_come = False
        self._seconds = seconds
        self._spoken_frames = 0
        self._quiet_frames = 0

    def frames_before_end(self, voice: Samples, stalled_seconds: float) -> int:
        """How many of these frames come before the end. That is all, unless the quiet comes."""
        if self._seconds is None:
            return len(voice)
        for count, probability in enumerate(voice.tolist(), 1):
            if probability >= LIKELY:
                self._spoken_frames += 1
            self._quiet_frames = 0 if probability >= SPEECH else self._quiet_frames + 1
            if self._has_lasted(self._seconds):
                self.has_come = True
                return count
        self.has_come = self._has_lasted(self._seconds - stalled_seconds)
        return len(voice)

    def _has_lasted(self, seconds: float) -> bool:
        has_spoken = self._spoken_frames >= _SPOKEN_FRAMES
        return has_spoken and self._quiet_frames * FRAME_SECONDS >= seconds
