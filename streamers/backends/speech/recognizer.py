"""Defines what a speech model has to do: take windows of speech, and give timed words.

A model is loaded as a `SpeechModel`, which makes a `Recognizer` for each request. A recognizer must
have `recognize`, and that is enough for every format, speakers, channels, resuming and live audio.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...chunk import Scores
from ...requests import TranscriptionRequest
from .audio.windows import Window
from .words import Segment, TimedWord, words_in

_SAME_WORD_SECONDS = 1  # how far a word's end may move between two recognitions


class Language(NamedTuple):
    """A language's code, and how sure the recognizer is of it."""

    code: str
    probability: float


class LanguageRelay:
    """Hands the current language from one batch to the next, while they run side by side.

    A recognizer that follows changes of language sends as early as it can, since the next batch
    may be waiting to receive. Any other recognizer can ignore it.
    """

    def __init__(self, language: str | None = None) -> None:
        self._before: Future[str | None] = Future()
        self._before.set_result(language)
        self._after: Future[str | None] = Future()

    def receive(self) -> str | None:
        """The language that the batch before ended in, or None if nobody has spoken yet."""
        return self._before.result()

    def send(self, language: str | None) -> None:
        """Say which language this batch ends in. Only the first call counts."""
        if not self._after.done():
            self._after.set_result(language)

    def sent(self) -> str | None:
        return self._after.result()

    def following(self) -> "LanguageRelay":
        """The relay for the next batch."""
        relay = LanguageRelay()
        relay._before = self._after
        return relay


@dataclass(frozen=True)
class Recognition:
    """What a recognizer found in a batch of windows."""

    segments: list[Segment]
    """In the order of their windows. `words.segments_of` makes them from a window's words."""
    opening_language: Language | None = None
    """The language that was detected, if this batch has the recording's first speech."""
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class LiveBuffer:
    """The last few seconds of live audio, and the words in it that are already written."""

    window: Window
    committed: list[TimedWord]
    since_pause: Window
    """The part of `window` that comes after the speaker's last pause."""
    is_final: bool
    """Whether the speaker has paused again, so that every word given now is committed."""


@dataclass(frozen=True)
class Hypothesis:
    """What a recognizer makes of a `LiveBuffer` so far."""

    committed: list[TimedWord]
    """The words that stand for the committed ones, with this pass's times."""
    fresh: list[TimedWord]
    scores: Scores = field(default_factory=Scores)
    language: Language | None = None
    warnings: list[str] = field(default_factory=list)
    needs_more_audio: bool = False
    """Asks that none of the fresh words is committed yet."""
    needs_restart: bool = False
    """Asks to be called again without the committed words and their audio."""
    model: str | None = None
    """Which model heard it, if the request has several."""


class Recognizer(ABC):
    """Finds the words for one request."""

    fixed_language: str | None = None
    """The language of the whole request, if that is known before anything is heard."""
    model_name: str | None = None
    """If it has several models, the one that is at work until a segment names another."""
    request_warning: str | None = None
    """What the user should know of a request that is followed only in part."""

    @abstractmethod
    def recognize(
        self, windows: Sequence[Window], is_first: bool, language: LanguageRelay
    ) -> Recognition:
        """The words in a batch of windows, each of which has speech and is under 30 s long.

        Several threads call this at once. How windows are batched depends on the machine, so a
        window's words must not depend on which others come with it. The exception is the batch
        that `is_first`, which is small, and the same everywhere.
        """

    def revise(self, buffer: LiveBuffer) -> Hypothesis:
        """The words in live audio. One thread calls this, again and again as the buffer grows.

        This default recognizes the whole buffer afresh. A model that can go on from the committed
        words may do better.
        """
        found = self.recognize([buffer.window], True, LanguageRelay())
        committed, fresh = split_after(words_in(found.segments), buffer.committed)
        scores = found.segments[-1].scores if found.segments else Scores()
        return Hypothesis(committed, fresh, scores, found.opening_language, found.warnings)

    def input_ids(self, language: str | None) -> list[int]:
        """The ids that a streamer is given before the transcript's, which count as its input."""
        return []


@dataclass(frozen=True)
class SpeechModel:
    """A loaded model, which any number of requests may use at once."""

    new_recognizer: Callable[[TranscriptionRequest, str], Recognizer]
    """Given a request and the model's name. It raises StreamersError for what it can't do."""
    tokenizer: Any
    """It spells the words' ids. The ids after its `<|notimestamps|>` are left free for timestamps,
    which the writer makes, so a model without timestamps only has to add that token last."""
    device: str
    workers: int
    """How many batches it can recognize side by side."""
    batch_size: int
    """The most windows that are worth giving to one worker, in the memory that is free."""
    identity: object
    """Its repr changes whenever the results might, so that stored progress is not used."""
    stands_in_for: Callable[[], tuple[str, object] | None] = lambda: None
    """Gives the name and identity of a model whose stopped jobs this one must not start again."""


def split_after(
    words: list[TimedWord], committed: list[TimedWord]
) -> tuple[list[TimedWord], list[TimedWord]]:
    """The `words` that stand for `committed`, and the rest.

    They are split after the last committed word if it is found near its time, and else by time.
    """
    if not committed:
        return [], words
    last = committed[-1]
    distances = {
        index: abs(each.word.end - last.word.end)
        for index, each in enumerate(words)
        if each.letters == last.letters
    }
    if distances and min(distances.values()) < _SAME_WORD_SECONDS:
        count = min(distances, key=lambda index: distances[index]) + 1
    else:
        earlier = [each for each in words if (each.word.start + each.word.end) / 2 < last.word.end]
        count = len(earlier)
    return words[:count], words[count:]
