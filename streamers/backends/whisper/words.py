"""Tokens and their times, gathered into words."""

import unicodedata
from dataclasses import dataclass
from typing import Any

from ...chunk import Word
from ...filters.chunking import is_unspaced
from ...streaming_decoder import StreamingDecoder
from .voice import FRAME_SECONDS
from .windows import Window, frames


@dataclass(frozen=True)
class TimedWord:
    ids: list[int]
    word: Word


def group_words(tokenizer: Any, ids: list[int]) -> list[tuple[str, int, int]]:
    """Each word's text, its number of tokens, and how many of those precede its punctuation."""
    decoder = StreamingDecoder(tokenizer)
    words: list[tuple[str, int, int]] = []
    text, count = "", 0
    for index, token_id in enumerate(ids):
        text, count = text + (decoder.add_token(token_id) or ""), count + 1
        if decoder.has_pending and index < len(ids) - 1:
            continue
        text += decoder.flush() if decoder.has_pending else ""
        if not words or _starts_word(words[-1][0], text):
            words.append((text, count, count))
        else:
            before, total, spoken = words[-1]
            words[-1] = (
                before + text,
                total + count,
                total + count if _is_spoken(text) else spoken,
            )
        text, count = "", 0
    return words


def timed_words(
    tokenizer: Any, ids: list[int], times: list[float], probabilities: list[float], window: Window
) -> list[TimedWord]:
    """`times` are an alignment's, within `window`. The words' are the recording's."""
    words, first = [], 0
    for text, count, spoken in group_words(tokenizer, ids):
        start, end = fit_to_speech(window, times[first], times[first + spoken])
        probability = sum(probabilities[first : first + spoken]) / spoken
        start, end = round(window.offset + start, 2), round(window.offset + end, 2)
        words.append(TimedWord(ids[first : first + count], Word(text, start, end, probability)))
        first += count
    return words


def fit_to_speech(window: Window, start: float, end: float) -> tuple[float, float]:
    """The span less the silence at its ends, which Whisper's times tend to include."""
    spoken = window[frames(start) : frames(end)].spoken
    if not len(spoken):
        return start, end
    first, last = (frames(start) + int(index) for index in spoken[[0, -1]])
    return max(start, (first - 3) * FRAME_SECONDS), min(end, (last + 3) * FRAME_SECONDS)


def _is_spoken(text: str) -> bool:
    return any(character.isalnum() for character in text)


def _starts_word(before: str, text: str) -> bool:
    if not (_is_spoken(before) and text):
        return False  # an opening quote or dash goes with what follows
    if text[0].isspace():
        return text.strip() not in tuple(".,;:!?»%")  # French puts a space before these
    kind = unicodedata.category(text[0])
    opens = kind[0] in "LN" or kind == "Ps"
    return opens and (is_unspaced(text[0]) or is_unspaced(before[-1]))
