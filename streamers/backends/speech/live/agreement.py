"""Decides, as audio arrives, which words are final.

Each pass recognizes a buffer of the last few seconds. A new word is committed once it is clear of
the buffer's edge, and either the model is sure of it or the passes have agreed on it for a while.
"""

import math
import unicodedata
from dataclasses import dataclass, field

import numpy as np

from ....chunk import Scores
from ....sentences import is_last_word
from ..audio.samples import Samples
from ..audio.voice import FRAME_SECONDS, LIKELY, SPEECH, frames
from ..audio.windows import BLIP_FRAMES, MARGIN_FRAMES, Window
from ..recognizer import Language, LiveBuffer, Recognizer
from ..words import TimedWord, text_of

_EDGE_SECONDS = 0.4  # a word that ends nearer to the buffer's edge may have been cut
_OVERDUE_SECONDS = 2.2  # a word this far from the edge will not get any surer
_SURE = 0.85
_AGREED_SECONDS = 0.4  # of new audio, with less of which a pass only repeats the last one
_PAUSE_FRAMES = frames(0.5)
_AFTER_BREATH_FRAMES = 3  # of quiet, which show that it was not the start of a word
_SILENCE_FRAMES = frames(2)  # after this, what came before is no help as context
_LONG_BUFFER_SECONDS = 7  # from here on it is trimmed between committed words
_MAX_BUFFER_SECONDS = 15  # from here on it is trimmed whatever it holds
_KEPT_SECONDS = 2.5  # of committed speech, as the context of what follows
_COST_OF_A_SECOND = 1 / 30  # that is left in the buffer, against the loudness at the cut


@dataclass(frozen=True)
class Decision:
    """What one pass committed, and what it left open."""

    words: list[TimedWord] = field(default_factory=list)
    partial: str = ""
    """The text after the committed words, which may still change."""
    scores: Scores = field(default_factory=Scores)
    paused: bool = False
    """Whether the speaker has paused, so that nothing is left undecided."""
    language: Language | None = None
    warnings: list[str] = field(default_factory=list)
    model: str | None = None


@dataclass(frozen=True)
class _OpenWord:
    """A word that is not committed, and where the buffer ended when a pass first gave it."""

    letters: str
    since: float


class Agreement:
    """Keeps the buffer and the words committed in it. The audio starts at the frame `first`."""

    def __init__(self, recognizer: Recognizer, first: int = 0) -> None:
        self._recognizer = recognizer
        self._buffer = Window(first)
        self._committed: list[TimedWord] = []  # those that are still in the buffer
        self._open: list[_OpenWord] = []  # the words that the last pass left open
        self._last_pause = 0  # the frame before which everything is committed

    @property
    def has_undecided_speech(self) -> bool:
        return self._since_pause(self._buffer).has_speech

    @property
    def is_paused(self) -> bool:
        return _ends_in_pause(self._buffer.voice)

    @property
    def is_long(self) -> bool:
        return self._buffer.seconds > _LONG_BUFFER_SECONDS

    def pauses_in(self, voice: Samples) -> list[int]:
        """After how many of these coming frames each new pause would be noticed."""
        pauses = []
        joined = np.concatenate([self._buffer.voice, voice])
        was_paused = self.is_paused
        for count in range(1, len(voice) + 1):
            is_paused = _ends_in_pause(joined[: len(self._buffer) + count])
            if is_paused and not was_paused:
                pauses.append(count)
            was_paused = is_paused
        return pauses

    def hear(self, samples: Samples, voice: Samples) -> None:
        """Add audio to the buffer, and drop what is only silence."""
        self._buffer = self._buffer.extended(samples, voice)
        undecided = self._since_pause(self._buffer)
        if self._committed and not undecided.has_speech and len(undecided) > _SILENCE_FRAMES:
            self._drop(len(self._committed), undecided.first - self._buffer.first)
        if self._committed:
            return
        self._buffer = self._buffer.without_leading_silence()
        if self.is_paused and not self._buffer.has_speech:
            self._buffer = self._buffer[-MARGIN_FRAMES:]
        elif not self.has_undecided_speech:  # a murmur that never becomes speech
            self._buffer = self._buffer[-_SILENCE_FRAMES:]

    def decide(self, last: bool) -> Decision:
        """Run a pass. With `last`, as at a pause, every word is committed."""
        paused = last or self.is_paused
        window = self._buffer
        if paused and len(window.spoken):
            window = window.without_trailing_silence()
        heard = self._recognizer.revise(
            LiveBuffer(window, self._committed, self._since_pause(window), paused)
        )
        if heard.needs_restart:
            self._drop_all_committed()
            if self.has_undecided_speech:
                return self.decide(last)
            return Decision(language=heard.language)

        dated = self._dated(heard.fresh)
        if paused:
            count = len(heard.fresh)
        elif heard.needs_more_audio and self._buffer.seconds <= _MAX_BUFFER_SECONDS:
            count = 0  # past that length the audio is about to go, and its words must not
        else:
            count = self._count_settled(heard.fresh, dated)
        settled, open_words = heard.fresh[:count], heard.fresh[count:]
        self._committed = heard.committed + settled
        self._open = dated[count:]

        if paused:
            self._last_pause = window.first + len(window)
            if self._committed and is_last_word(self._committed[-1].word.word):
                # A finished sentence is no help, and a model may take it for the end of the text.
                self._drop(len(self._committed), len(window))
        if self.is_long:
            self._trim()
        partial = text_of(open_words)
        return Decision(
            settled, partial, heard.scores, paused, heard.language, heard.warnings, heard.model
        )

    def _since_pause(self, window: Window) -> Window:
        return window[max(0, self._last_pause - window.first) :]

    def _dated(self, fresh: list[TimedWord]) -> list[_OpenWord]:
        """The new words keep their dates for as far as they agree with the last pass."""
        agreed = []
        for timed, earlier in zip(fresh, self._open, strict=False):
            if timed.letters != earlier.letters:
                break
            agreed.append(earlier)
        return agreed + [_OpenWord(each.letters, self._buffer.end) for each in fresh[len(agreed) :]]

    def _count_settled(self, fresh: list[TimedWord], dated: list[_OpenWord]) -> int:
        """How many of the new words to commit."""
        count = 0
        for index, timed in enumerate(fresh):
            passes_agree = self._buffer.end - dated[index].since >= _AGREED_SECONDS
            clearance = self._buffer.end - timed.word.end
            if clearance >= _OVERDUE_SECONDS:
                count = index + 1
                continue
            if clearance < _EDGE_SECONDS or index == len(fresh) - 1:
                break
            if not passes_agree and timed.word.probability < _SURE:
                break
            # Punctuation depends on the next word, and once committed it bends that word to fit.
            if not _ends_in_punctuation(timed):
                count = index + 1
        return count

    def _trim(self) -> None:
        self._cut_between_committed_words()
        if self._buffer.seconds > _MAX_BUFFER_SECONDS:  # sound that gives no words must not pile up
            cut = len(self._buffer) - frames(_LONG_BUFFER_SECONDS)
            cut_seconds = self._buffer.offset + cut * FRAME_SECONDS
            before_cut = [each for each in self._committed if each.word.start < cut_seconds]
            self._drop(len(before_cut), cut)

    def _cut_between_committed_words(self) -> None:
        """Drop the start of the buffer, at a gap that is quiet and late."""
        buffer, committed = self._buffer, self._committed
        best_cost, best_index, best_cut = math.inf, 0, 0
        for index in range(1, len(committed)):
            before, after = committed[index - 1].word, committed[index].word
            gap_start = frames(before.end - buffer.offset)
            gap_end = frames(after.start - buffer.offset)
            leaves_context = committed[-1].word.end - after.start >= _KEPT_SECONDS
            if leaves_context and gap_start > 0 and gap_end + 3 < len(buffer):
                # The words' times are rough, so the search goes a little beyond the gap.
                cut, cost = buffer.quietest(max(0, gap_start - 2), max(gap_start, gap_end) + 3)
                cost += (len(buffer) - cut) * FRAME_SECONDS * _COST_OF_A_SECOND
                if cost < best_cost:
                    best_cost, best_index, best_cut = cost, index, cut
        self._drop(best_index, best_cut)

    def _drop_all_committed(self) -> None:
        end = self._last_pause
        if self._committed:
            end = max(end, frames(self._committed[-1].word.end))
        self._drop(len(self._committed), max(0, end - self._buffer.first))

    def _drop(self, word_count: int, frame_count: int) -> None:
        self._committed = self._committed[word_count:]
        self._buffer = self._buffer[frame_count:]


def _ends_in_pause(voice: Samples) -> bool:
    """Whether the last half second has no speech. It may have a breath, if that is over."""
    recent = voice[-_PAUSE_FRAMES:]
    if len(recent) < _PAUSE_FRAMES or recent.max() >= LIKELY:
        return False
    is_faint_speech = recent >= SPEECH
    is_over = not is_faint_speech[-_AFTER_BREATH_FRAMES:].any()
    return is_over and int(is_faint_speech.sum()) < BLIP_FRAMES


def _ends_in_punctuation(timed: TimedWord) -> bool:
    return unicodedata.category(timed.word.word[-1:] or " ").startswith("P")
