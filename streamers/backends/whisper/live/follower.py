"""Transcribing audio as it arrives: a thread reads, one recognises, the caller writes."""

import math
import time
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import Literal

from ....background import in_background
from ....chunk import Word
from ..audio.samples import RATE, Blocks
from ..audio.voice import VoiceDetector
from ..audio.windows import Window
from ..recognition.batches import Language, detect_language
from ..recognition.model import WhisperModel
from ..recognition.recognizer import Recognizer
from ..recognition.words import breaks_chunk, ends_sentence
from ..stamper import Stamper
from .agreement import Agreement, Pass
from .inbox import MAX_STEP_SECONDS, Inbox

_STEP_SECONDS = 0.7  # the least new speech that is worth a pass
_BEHIND_SECONDS = 6
_LANGUAGE_SECONDS = (1.5, 5)  # of speech before the first guess, and before settling for any
_LONG_CHUNK_SECONDS, _MAX_CHUNK_SECONDS = 4, 7


Update = tuple[Pass | None, float]
"""A pass, if one was made, and the seconds heard so far."""


class Live:
    """Commits words as they settle. When interrupted, it finishes what it has heard."""

    def __init__(
        self,
        model: WhisperModel,
        detector: VoiceDetector,
        language: str | None,
        make_recognizer: Callable[[str], Recognizer],
        stamper: Stamper,
    ) -> None:
        self._model = model
        self._detector = detector
        self._language: Language | None = (language, 1.0) if language else None
        self._make_recognizer = make_recognizer
        self._stamper = stamper
        self._updates: SimpleQueue[Update | float | Literal["cut"] | None] = SimpleQueue()
        self._chunk: tuple[float, Word] | None = None  # its start and its last word
        self._partial = ""

    def follow(self, blocks: Blocks) -> Iterator[None]:
        inbox, interrupt = Inbox(blocks, self._updates.put), self._stamper.call.interrupt
        listening = in_background(lambda: self._listen(inbox), awaited=True)
        try:
            with interrupt.waking(lambda: self._updates.put("cut")):
                yield from self._write_updates(inbox)
        except KeyboardInterrupt:
            self._updates.put("cut")
            yield from self._write_updates(inbox)
            raise
        finally:
            inbox.end(keep_seconds=0)
        interrupt.check()
        if not self._stamper.stopped:
            listening.result()
            inbox.reading.result()

    def _listen(self, inbox: Inbox) -> None:
        agreement, heard, fresh, warned = Agreement(), 0.0, 0.0, -math.inf
        try:
            last = False
            while not last:
                samples, waiting, last = inbox.take()
                seconds = len(samples) / RATE
                heard, fresh = heard + seconds, fresh + seconds
                if seconds + waiting > _BEHIND_SECONDS and time.monotonic() > warned + 60:
                    warned = time.monotonic()
                    behind = f"{seconds + waiting:.0f} s behind the audio"
                    self._stamper.warn(f"{behind}, so taking larger steps. Nothing is dropped")
                agreement.hear(*self._detector.feed(samples, last))
                made = None
                over = last or agreement.is_paused
                if agreement.has_work and (over or fresh >= _STEP_SECONDS):
                    if language := self._language or self._detect(agreement.buffer, over):
                        self._language = language
                        made = agreement.decide(self._make_recognizer(language[0]), last)
                    fresh = 0.0
                self._updates.put((made, heard))
        finally:
            self._updates.put(None)

    def _detect(self, window: Window, over: bool) -> Language | None:
        if window.speech_seconds < _LANGUAGE_SECONDS[0] and not over:
            return None
        found = detect_language(self._model, [window], self._model.encode([window.samples]))
        settled = over or found[1] >= 0.8 or window.speech_seconds >= _LANGUAGE_SECONDS[1]
        return found if settled else None

    def _write_updates(self, inbox: Inbox) -> Iterator[None]:
        stamper = self._stamper
        while not stamper.stopped and (update := self._updates.get()) is not None:
            if isinstance(update, tuple):
                if made := update[0]:
                    self._write(made)
                stamper.reach(update[1])
            elif update != "cut":
                stamper.call.events.progress(level=update)
            elif dropped := inbox.end(keep_seconds=MAX_STEP_SECONDS):
                stamper.warn(f"interrupted with {dropped:.0f} s of audio not transcribed")
            yield
        self._updates.put(None)  # for a second reading, after Ctrl-C
        self._close()

    def _write(self, made: Pass) -> None:
        stamper = self._stamper
        if self._language and stamper.language is None:
            stamper.begin(*self._language, self._make_recognizer(self._language[0]).prompt())
        for timed in made.words:
            word = timed.word
            if self._chunk and timed.starts_word:
                too_long = word.end - self._chunk[0] > _MAX_CHUNK_SECONDS
                if too_long or breaks_chunk(*self._chunk, word, _LONG_CHUNK_SECONDS):
                    self._close()
            if not (self._chunk or any(map(str.isalnum, word.word))):
                continue  # punctuation for a chunk that has closed
            if not self._chunk:
                stamper.open(word.start, word.start)
            self._chunk = (self._chunk[0] if self._chunk else word.start, word)
            stamper.write(timed, made.scores)
        stamper.flush()
        if made.paused or (self._chunk and ends_sentence(self._chunk[1])):
            self._close()
        if made.partial != self._partial or (made.words and made.partial):
            self._partial = made.partial
            stamper.call.listener.on_partial(made.partial)

    def _close(self) -> None:
        if self._chunk:
            self._chunk = None
            self._stamper.close()
