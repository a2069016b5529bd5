"""Splits text into words as a recognizer gives them, and estimates when each is spoken."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from .. import Word, is_unspaced
from ..events import ChunkEnd
from ..sentences import ends_sentence

_CHARACTERS_A_SECOND = 15  # of ordinary speech
_SYLLABLE_CHARACTERS = 3  # that a Chinese or Japanese character takes as long as
_OPENING_MARKS = tuple("«„“‘([¿¡「『（-–—")


def chunk_of(words: list[Word], speaker: str | None) -> ChunkEnd:
    """The chunk in which `speaker` says these words."""
    text = "".join(word.word for word in words)
    spoken = tuple(replace(word, speaker=speaker) for word in words)
    return ChunkEnd(words[0].start, words[-1].end, text, spoken, (), speaker=speaker)


def split_words(text: str) -> list[str]:
    """Words as a recognizer gives them: each with the space before it, and its punctuation.

    In a script without spaces, each character is a word.
    """
    words: list[str] = []
    opening = ""  # marks that wait for their word
    for piece in _pieces(text):
        if any(map(str.isalnum, piece)):
            words.append(opening + piece)
            opening = ""
        elif opening or not words or piece.strip() in _OPENING_MARKS:
            opening += piece
        else:
            words[-1] += piece
    if opening:
        words[-1:] = ["".join(words[-1:]) + opening]
    return words


def _pieces(text: str) -> Iterator[str]:
    for run in re.findall(r"\s*\S+", text.rstrip()):
        if run.isascii():
            yield run
            continue
        first = len(run) - len(run.lstrip())
        cuts = [at for at in range(first + 1, len(run)) if _parts_words(run[at - 1], run[at])]
        yield from (run[start:end] for start, end in pairwise([0, *cuts, len(run)]))


def _parts_words(before: str, after: str) -> bool:
    return (is_unspaced(before) or is_unspaced(after)) and not is_accent(after)


def is_accent(character: str) -> bool:
    return unicodedata.category(character).startswith("M")


def join_lines(lines: Iterable[str]) -> str:
    """A chunk's text, from lines that it was wrapped into. It opens with a space, as words do."""
    parts: list[str] = []
    for line in filter(None, map(str.strip, lines)):
        before = parts[-1][-1] if parts else line[0]
        needs_space = not (is_unspaced(before) and is_unspaced(line[0]))
        parts.append(" " + line if needs_space else line)
    return re.sub(r"[ \t]+", " ", "".join(parts))


def sentence_starts(texts: Sequence[str]) -> list[int]:
    """The index of each word that follows the end of a sentence."""
    return [
        index
        for index, (word, following) in enumerate(pairwise(texts), 1)
        if ends_sentence(word.strip(), following.strip())
    ]


def spoken_length(text: str) -> int:
    """How long `text` takes to say, in characters of an alphabet."""
    if text.isascii():
        return len(text)
    composed = unicodedata.normalize("NFC", text)
    is_wide = (unicodedata.east_asian_width(character) == "W" for character in composed)
    return sum(_SYLLABLE_CHARACTERS if wide else 1 for wide in is_wide)


def speaking_seconds(texts: Iterable[str]) -> float:
    return sum(map(spoken_length, texts)) / _CHARACTERS_A_SECOND


def sharing_time(texts: Sequence[str], start: float, end: float) -> list[Word]:
    """Words that fill the time from `start` to `end`, each by its length."""
    lengths = [spoken_length(text) for text in texts]
    pace = (end - start) / max(1, sum(lengths))
    words: list[Word] = []
    word_start, said = start, 0
    for text, length in zip(texts, lengths, strict=True):
        said += length
        is_last = len(words) == len(texts) - 1
        word_end = end if is_last else min(end, max(word_start, round(start + pace * said, 2)))
        words.append(Word(text, word_start, word_end, 1.0))
        word_start = word_end
    return words
