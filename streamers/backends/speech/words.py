"""Makes timed words of a model's tokens, and says where a run of them breaks into chunks."""

import unicodedata
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Any

import numpy as np

from ...chunk import Scores, Word
from ...filters.chunking import is_unspaced
from ...sentences import binds_next, is_last_word
from ...streaming_decoder import StreamingDecoder
from ...subtitles.breaks import clings
from .audio.voice import FRAME_SECONDS, frames
from .audio.windows import MARGIN_FRAMES, MARGIN_SECONDS, Window

_PAUSE_SECONDS = 1.0
_BREATH_SECONDS = 0.3
_LONG_CHUNK_SECONDS = 8

_SPACED_PUNCTUATION = tuple(".,;:!?»%")  # French puts a space before these
_PAUSE_FRAMES = frames(0.5)
_EDGE_FRAMES = 3  # of a word, which the voice detector may not hear


@dataclass(frozen=True)
class TimedWord:
    """A word with its times in the recording, and the token ids that spell it."""

    ids: list[int]
    word: Word
    starts_word: bool = True
    """False for an ending that live audio added to a word which was already written."""

    @property
    def letters(self) -> str:
        """What is compared, since case and punctuation come and go."""
        return "".join(filter(str.isalnum, self.word.word.lower()))

    def split(self, count: int, tokenizer: Any) -> tuple["TimedWord", "TimedWord"]:
        """Its first `count` tokens, and the rest as an ending that takes no time."""
        head_ids, tail_ids = self.ids[:count], self.ids[count:]
        head = replace(self.word, word=tokenizer.decode(head_ids))
        tail = replace(self.word, word=tokenizer.decode(tail_ids), start=self.word.end)
        return TimedWord(head_ids, head), TimedWord(tail_ids, tail, starts_word=False)


@dataclass(frozen=True)
class Segment:
    """The words of one chunk, from the window that starts at `offset` seconds."""

    offset: float
    words: list[TimedWord]
    scores: Scores
    language: str | None
    speaker: int = 0
    """The window's channel, until speakers are told apart by voice."""
    model: str | None = None
    """Which model wrote it, if the request has several."""

    @property
    def start(self) -> float:
        return self.words[0].word.start

    @property
    def end(self) -> float:
        return self.words[-1].word.end

    @property
    def letters(self) -> str:
        return "".join(each.letters for each in self.words)


def segments_of(
    window: Window, words: list[TimedWord], scores: Scores, language: str | None
) -> list[Segment]:
    """A window's words, broken at sentences and pauses."""
    segments: list[Segment] = []
    for timed in words:
        if not segments or breaks_chunk(
            segments[-1].start, segments[-1].words[-1].word, timed.word
        ):
            segments.append(Segment(window.offset, [], scores, language, window.channel))
        segments[-1].words.append(timed)
    return segments


def words_in(segments: list[Segment]) -> list[TimedWord]:
    return [word for segment in segments for word in segment.words]


def text_of(words: list[TimedWord]) -> str:
    return "".join(each.word.word for each in words)


def compared(
    first: list[TimedWord], second: list[TimedWord]
) -> Iterator[tuple[bool, list[TimedWord], list[TimedWord]]]:
    """Two readings of the same speech, run by run: whether they agree, and the words of each."""
    letters = [each.letters for each in first], [each.letters for each in second]
    runs = SequenceMatcher(None, *letters, autojunk=False).get_opcodes()
    for kind, start, stop, second_start, second_stop in runs:
        yield kind == "equal", first[start:stop], second[second_start:second_stop]


def split_after_ids(
    words: list[TimedWord], id_count: int, tokenizer: Any
) -> tuple[list[TimedWord], list[TimedWord]]:
    """The words that the first `id_count` ids spell, and the rest. One may be cut in two."""
    for index, timed in enumerate(words):
        if id_count == 0:
            return words[:index], words[index:]
        if id_count < len(timed.ids):
            head, tail = timed.split(id_count, tokenizer)
            return [*words[:index], head], [tail, *words[index + 1 :]]
        id_count -= len(timed.ids)
    return words, []


def compression_ratio(text: str) -> float:
    """It is high for text that repeats itself, as that of a model which is stuck does."""
    data = text.encode()
    return len(data) / len(zlib.compress(data))


def breaks_chunk(
    start: float, last: Word, following: Word, long_seconds: float = _LONG_CHUNK_SECONDS
) -> bool:
    """Whether the chunk that began at `start` ends between two words.

    It does at a sentence's end and at a pause. Once it is long, a comma or a breath will do.
    """
    if last.word and following.word and clings(last.word, following.word):
        return False
    gap = following.start - last.end
    if binds_next(last.word) and gap < 3 * _PAUSE_SECONDS:
        return False
    if is_last_word(last.word) or gap >= _PAUSE_SECONDS:
        return True
    is_long = last.end - start >= long_seconds
    return is_long and (gap >= _BREATH_SECONDS or not last.word[-1:].isalnum())


@dataclass
class _Spelling:
    """A word's text and its number of tokens."""

    text: str
    tokens: int
    spoken_tokens: int
    """Those that come before its closing punctuation."""


def timed_words(
    tokenizer: Any, ids: list[int], times: list[float], probabilities: list[float], window: Window
) -> list[TimedWord]:
    """The words that `ids` spell, on the recording's clock.

    `times` has each token's start and then the last one's end, in seconds within `window`.
    """
    words: list[TimedWord] = []
    first = 0
    for spelling in _spellings(tokenizer, ids):
        after_spoken = first + spelling.spoken_tokens
        after = first + spelling.tokens
        opens_sentence = not words or is_last_word(words[-1].word.word)
        may_follow_pause = opens_sentence or is_unspaced(spelling.text[:1] or " ")
        leads_on = after_spoken == after and after < len(ids)
        start, end = _fit_to_speech(
            window, times[first], times[after_spoken], leads_on, may_follow_pause
        )
        word = Word(
            spelling.text,
            start=round(window.offset + start, 2),
            end=round(window.offset + end, 2),
            probability=sum(probabilities[first:after_spoken]) / spelling.spoken_tokens,
        )
        words.append(TimedWord(ids[first:after], word))
        first = after
    return words


def _spellings(tokenizer: Any, ids: list[int]) -> list[_Spelling]:
    decoder = StreamingDecoder(tokenizer)
    words: list[_Spelling] = []
    text, count = "", 0  # of the tokens since the last whole character
    for index, token_id in enumerate(ids):
        text += decoder.add_token(token_id) or ""
        count += 1
        if decoder.has_pending:
            if index < len(ids) - 1:
                continue
            text += decoder.flush()
        if not words or _starts_word(words[-1].text, text):
            words.append(_Spelling(text, count, count))
        else:
            word = words[-1]
            word.text += text
            word.tokens += count
            if _is_spoken(text):
                word.spoken_tokens = word.tokens
        text, count = "", 0
    return words


def _starts_word(before: str, text: str) -> bool:
    if not (_is_spoken(before) and text):
        return False  # an opening quote or dash goes with what follows
    if text[0].isspace():
        return text.strip() not in _SPACED_PUNCTUATION
    category = unicodedata.category(text[0])
    can_start = category[0] in "LN" or category == "Ps"  # a letter, a digit or an opening bracket
    return can_start and (is_unspaced(text[0]) or is_unspaced(before[-1]))


def _is_spoken(text: str) -> bool:
    return any(character.isalnum() for character in text)


def _fit_to_speech(
    window: Window, start: float, end: float, leads_on: bool, may_follow_pause: bool
) -> tuple[float, float]:
    """The span less its silence. A word has no pause in it, but a model's times often do.

    A word `leads_on` if another follows it with no punctuation between them.
    """
    runs = _runs_of_speech(window, start, end)
    longest = max(runs, key=len)
    run = runs[-1] if leads_on and may_follow_pause else longest
    if leads_on and len(longest) < MARGIN_FRAMES < frames(end - start) / 2:
        # At most the tail of the word before was heard. This one comes after the pause, and may
        # be over before the detector hears that speech has begun again.
        run = _runs_of_speech(window, start, end + MARGIN_SECONDS)[-1]
    if not len(run):
        return start, end
    first = min(int(run[0]), frames(end)) - _EDGE_FRAMES
    last = int(run[-1]) + _EDGE_FRAMES
    return max(start, first * FRAME_SECONDS), min(end, last * FRAME_SECONDS)


def _runs_of_speech(window: Window, start: float, end: float) -> list[np.ndarray]:
    """The frames of speech, split at pauses. Silence is one empty run."""
    spoken = frames(start) + window[frames(start) : frames(end)].spoken
    return np.split(spoken, np.flatnonzero(np.diff(spoken) > _PAUSE_FRAMES) + 1)
