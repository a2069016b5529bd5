"""Turns Whisper's ids into text, and its timestamp ids into timed chunks."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from .base_streamer import one_sequence
from .chunk import Chunk, Scores, Word
from .errors import StreamersError, UnknownTokenError
from .generation_listener import TranscriptionListener
from .text_streamer import TextStreamer

TICK_SECONDS = 0.02
"""From one timestamp id to the next."""
WINDOW_TICKS = 1500
"""The highest timestamp: the end of a window of 30 s, in ticks of `time_precision`."""


class WhisperTextStreamer(TextStreamer):
    """A `TextStreamer` that turns Whisper's timestamp ids into chunk events.

    A chunk's text all arrives between `on_chunk_start(seconds)` and `on_chunk_end(seconds)`,
    and the two always pair up. Times count from the start of the recording.
    """

    # What the latest `put` said of the open chunk.
    _scores: Scores | None
    _speaker: str | None
    _language: str | None

    def __init__(
        self,
        tokenizer: Any,
        skip_prompt: bool = False,
        *,
        on_chunk_start: Callable[[float], object] | None = None,
        on_chunk_end: Callable[[float], object] | None = None,
        on_finalize: Callable[[], object] | None = None,
        time_precision: float = TICK_SECONDS,
        **options: Any,
    ) -> None:
        super().__init__(tokenizer, skip_prompt, **options)
        find = getattr(tokenizer, "token_to_id", None) or tokenizer.get_vocab().get
        no_timestamps = find("<|notimestamps|>")
        if no_timestamps is None:
            raise StreamersError("this tokenizer is not Whisper's: it has no <|notimestamps|>")
        self._first_stamp: int = no_timestamps + 1
        self._start_of_context = find("<|startofprev|>")
        self._start_of_transcript = find("<|startoftranscript|>")
        self._window_marks = {find("<|endoftext|>"), self._start_of_transcript}
        self._on_chunk_start = on_chunk_start
        self._on_chunk_end = on_chunk_end
        self._on_finalize = on_finalize
        self._precision = time_precision

    def put(
        self,
        value: Any,
        *,
        offset: float | None = None,
        words: Iterable[Word] = (),
        scores: Scores | None = None,
        speaker: str | None = None,
        language: str | None = None,
    ) -> None:
        """Take ids, with their window's start in seconds, their words, and what their chunk is of.

        Without `offset`, a window ends at an end-of-text id or where time runs backwards. The next
        starts 30 s on, or at the last timestamp if the window ended on a pair of them.
        """
        ids = one_sequence(value)
        if self._expects_prompt:
            starts_with_stamp = bool(ids) and self._ticks(ids[0]) is not None
            if self.skip_prompt and not starts_with_stamp:
                super().put([token_id for token_id in ids if self._ticks(token_id) is None])
                return
            super().put([])  # these ids are to be shown, so they go the way of any others
        if offset is not None and (offset != self._offset or self._starts_over(ids)):
            self._start_window(offset)
        self._words.extend(words)
        self._scores = scores or self._scores
        self._speaker = speaker or self._speaker
        self._language = language or self._language
        for token_id in ids:
            if token_id == self._start_of_context:
                self._in_context = True
            elif token_id == self._start_of_transcript:
                self._in_context = False
            if self._in_context:  # earlier text, which Whisper was given as a hint
                self._position += 1
            elif (ticks := self._ticks(token_id)) is None:
                self._put_text(token_id)
            else:
                self._put_stamp(token_id, ticks)

    def end(self) -> None:
        try:
            if self._start is not None:
                self._close(self._words[-1].end if self._words else self._start)
        finally:
            super().end()
        if self._on_finalize:
            self._on_finalize()

    def _restart(self) -> None:
        super()._restart()
        self._offset = 0.0
        self._last_ticks: int | None = None  # the window's latest timestamp
        self._paired = False  # whether that timestamp is the second of a pair
        self._window_over = False
        self._start: float | None = None  # of the open chunk, or None between chunks
        self._texts: list[str] = []
        self._tokens: list[int] = []
        self._words: deque[Word] = deque()  # that no chunk has taken yet
        self._scores = None
        self._speaker = None
        self._language = None
        self._in_context = False

    def _ticks(self, token_id: int) -> int | None:
        """The time that a timestamp id stands for. None for any other id."""
        ticks = token_id - self._first_stamp if hasattr(token_id, "__index__") else -1
        return ticks if 0 <= ticks <= WINDOW_TICKS else None

    def _starts_over(self, ids: list[int]) -> bool:
        """Whether `ids` would be taken for a new window, though their offset says otherwise."""
        if self._window_over:
            return True
        first = next((ticks for ticks in map(self._ticks, ids) if ticks is not None), None)
        return first is not None and first < (self._last_ticks or 0)

    def _seconds(self, ticks: int) -> float:
        return round(self._offset + ticks * self._precision, 6)

    def _put_text(self, token_id: int) -> None:
        if not (hasattr(token_id, "__index__") and self._vocabulary.has(token_id)):
            raise UnknownTokenError(token_id, self._vocabulary.size, self._position)
        if token_id in self._window_marks:
            self._window_over = self._last_ticks is not None
        is_text = not (self._window_over or self._vocabulary.is_special(token_id))
        if is_text and self._start is None and self._last_ticks is not None:
            self._open(self._seconds(self._last_ticks))
        if self._start is not None:
            self._tokens.append(token_id)
        super().put([token_id])

    def _put_stamp(self, token_id: int, ticks: int) -> None:
        last = self._last_ticks
        if last is not None and (self._window_over or ticks < last):
            self._start_window(self._seconds(last if self._paired else WINDOW_TICKS))
        if self._start is None and self._paired:
            self._open(self._seconds(self._last_ticks or 0))
        self._tokens.append(token_id)
        self._position += 1
        # The second of a pair opens its chunk only when something follows, because at the end of
        # a window it says where to seek and nothing more.
        self._paired = self._start is None and self._last_ticks is not None
        self._last_ticks = ticks
        if self._start is not None:
            self._close(self._seconds(ticks))
        elif not self._paired:
            self._open(self._seconds(ticks))
        if self._on_tokens:
            self._on_tokens([token_id])

    def _start_window(self, offset: float) -> None:
        if self._start is not None:
            self._close(offset)
        self._offset = offset
        self._last_ticks = None
        self._tokens = []
        self._paired = False
        self._window_over = False

    def _open(self, start: float) -> None:
        self.flush()
        self._start = start
        if self._on_chunk_start:
            self._on_chunk_start(start)

    def _close(self, end: float) -> None:
        assert self._start is not None
        self.flush()
        text = "".join(self._texts)
        chunk = Chunk(
            start=self._start,
            end=max(self._start, end),
            text=text,
            tokens=tuple(self._tokens),
            words=take_words(self._words, text),
            scores=self._scores,
            offset=self._offset,
            speaker=self._speaker,
            language=self._language,
        )
        self._start = None
        self._texts = []
        self._tokens = []
        if self._on_chunk_end:
            self._on_chunk_end(chunk.end)
        # Composing gives a plain `GenerationListener`, or None, an `on_chunk` that does nothing.
        TranscriptionListener.compose(self.listener).on_chunk(chunk)

    def _emit(self, text: str, stream_end: bool = False) -> None:
        if self._start is not None:
            self._texts.append(text)
        super()._emit(text, stream_end)


def take_words(waiting: deque[Word], text: str) -> tuple[Word, ...]:
    """Take the words that spell `text` from the front of `waiting`."""
    words = []
    characters_left = _visible_length(text)
    while waiting and characters_left > 0:
        word = waiting.popleft()
        words.append(word)
        characters_left -= _visible_length(word.word)
    # A model may end a chunk with a bare space, which is then a word of its own.
    spaces_left = _trailing_spaces(text) - _trailing_spaces("".join(each.word for each in words))
    while waiting and waiting[0].word.isspace() and len(waiting[0].word) <= spaces_left:
        word = waiting.popleft()
        words.append(word)
        spaces_left -= len(word.word)
    if words and not text[0].isspace():  # some tokenizers drop the space that opens a text
        words[0] = replace(words[0], word=words[0].word.lstrip())
    return tuple(words)


def _visible_length(text: str) -> int:
    """How many characters `text` has, apart from white space."""
    return len("".join(text.split()))


def _trailing_spaces(text: str) -> int:
    return len(text) - len(text.rstrip())
