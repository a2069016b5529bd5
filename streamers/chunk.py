"""Finished pieces of a transcript. Times are seconds from the start of the recording."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Word:
    """One word, with its leading space and the punctuation attached to it."""

    word: str
    start: float
    end: float
    probability: float
    speaker: str | None = None


@dataclass(frozen=True)
class Scores:
    """How sure Whisper was of a window."""

    temperature: float = 0.0
    avg_logprob: float = 0.0
    compression_ratio: float = 0.0
    no_speech_prob: float = 0.0


@dataclass(frozen=True)
class Chunk:
    """The text between two timestamps. `offset` is the start of the window that it came from."""

    start: float
    end: float
    text: str
    tokens: tuple[int, ...] = ()
    words: tuple[Word, ...] = ()
    scores: Scores | None = None
    offset: float = 0.0
    speaker: str | None = None
    language: str | None = None
