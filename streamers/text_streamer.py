"""Turns a stream of token ids into text: it decodes them, and runs the text through the filters.

decode -> split off thinking and tool calls -> stop strings -> chunker -> callbacks
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .base_streamer import BaseStreamer, one_sequence
from .chat.messages import FunctionCall
from .decoding.vocabulary import vocabulary_of
from .errors import UnknownTokenError
from .filters.chunking import Chunking, chunker_for
from .filters.markers import StopStrings
from .filters.thinking import PROMPT_TAIL_IDS, Dialect, ThinkingSplitter
from .filters.tool_calls import CallSplitter, Item
from .generation_listener import GenerationListener
from .requests import stop_strings
from .streaming_decoder import BULK_IDS, StreamingDecoder


class TextStreamer(BaseStreamer):
    """Turns ids into words, lines or runs of tokens, and writes them to stdout or a callback.

    The first `put`, and the first after each `end`, is the prompt: `put([])` if there is none.
    `skip_prompt` hides it but keeps it as context. Stop strings and thinking apply after it.
    """

    def __init__(
        self,
        tokenizer: Any,
        skip_prompt: bool = False,
        *,
        skip_special_tokens: bool = True,
        callback_function: Callable[[str], object] | None = None,
        token_callback_function: Callable[[list[int]], object] | None = None,
        decode_kwargs: Mapping[str, Any] | None = None,
        chunk: Chunking = "word",
        stop: str | Iterable[str] = (),
        thinking: bool = False,
        listener: GenerationListener | None = None,
        echo: bool = True,
    ) -> None:
        if isinstance(skip_prompt, Mapping):  # which would pass for True
            raise TypeError("give the options as keywords: TextStreamer(tokenizer, **options)")
        options = dict(decode_kwargs or {})
        self.tokenizer = tokenizer
        self.skip_prompt = skip_prompt
        self.listener = listener
        self._skip_special = options.pop("skip_special_tokens", skip_special_tokens)
        self._vocabulary = vocabulary_of(tokenizer, options)
        self._decoder = StreamingDecoder(self._vocabulary, self._skip_special)
        self._on_text = callback_function
        self._on_tokens = token_callback_function
        self._echo = echo and callback_function is None
        self._chunk = chunk
        self._stop = stop_strings(stop)
        self._thinking = thinking
        self._lost_call = False  # in the last stream that ended, for a backend to report
        self._restart()

    def put(self, value: Any) -> None:
        # A plain list of ids, which is what most calls bring, needs no converting.
        if type(value) is not list or not value or type(value[0]) is not int:
            is_long_array = getattr(value, "ndim", 0) == 1 and len(value) >= BULK_IDS
            if is_long_array and self._put_bulk(value):
                return
            value = one_sequence(value)
        if self._expects_prompt:
            self._put_prompt(value)
            return
        if self._on_tokens and value:
            self._on_tokens(value)
        try:
            for token_id in value:
                text = self._decoder.add_token(token_id) or ""
                self._position += 1
                if self._filtered:
                    self._filter(token_id, text)
                elif text := self._chunker.feed(text):
                    self._emit(text)
        except UnknownTokenError as error:
            raise error.at(self._position) from None

    def flush(self) -> None:
        self._emit_thinking(self._thinking_chunker.finish())
        if text := self._chunker.finish():
            self._emit(text)

    def end(self) -> None:
        """Release all that is held, and get ready for another stream."""
        try:
            self._drain()
            self._emit_thinking(self._thinking_chunker.finish())
            self._emit(self._chunker.finish(), stream_end=True)
        finally:
            self._restart()

    def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
        """Deliver text that is ready. Only the call that ends the stream can have none."""
        if self._echo:
            sys.stdout.write(text + "\n" if stream_end else text)
            sys.stdout.flush()
        elif text and self._on_text:
            self._on_text(text)

    def _expect(self, stop: tuple[str, ...], dialect: Dialect | None) -> None:
        """Learn from a backend the next stream's stops, and how it marks reasoning and calls."""
        self._next_stop = stop
        self._next_dialect = dialect

    def _restart(self) -> None:
        self.stopped = False
        self._expect(self._stop, Dialect() if self._thinking else None)
        self._unsorted = ""  # text that may yet prove to be reasoning or answer
        self._expects_prompt = True
        self._position = 0  # of the next id, for errors
        self._decoder.reset()
        self._chunker = chunker_for(self._chunk)
        self._thinking_chunker = chunker_for(self._chunk)
        self._stops: StopStrings | None = None
        self._splitter: ThinkingSplitter | CallSplitter | None = None
        self._is_answering = False
        self._filtered = False  # whether a token needs more than the chunker

    def _put_prompt(self, ids: list[int]) -> None:
        text = self._decoder.add_tokens(ids)
        self._expects_prompt = False
        self._position = len(ids)
        self._make_filters(ids)
        if not self.skip_prompt:
            if self._on_tokens and ids:
                self._on_tokens(ids)
            if text:
                self._emit(text)

    def _make_filters(self, prompt: list[int]) -> None:
        if self._next_stop:
            self._stops = StopStrings(self._next_stop)
        # Stop strings apply to the answer alone, so they too need the reasoning told apart.
        dialect = self._next_dialect
        if dialect and (self._thinking or self._stops or dialect.calls):
            tail = StreamingDecoder(self._vocabulary).add_tokens(prompt[-PROMPT_TAIL_IDS:])
            self._splitter = ThinkingSplitter(tail or "", dialect)
            if dialect.calls:
                self._splitter = CallSplitter(dialect.calls, self._splitter)
        self._filtered = bool(self._stops or self._splitter or not self._skip_special)

    def _put_bulk(self, ids: Any) -> bool:
        """Take a long array in one step, unless something has to see each id."""
        if self._expects_prompt or self._stops or self._splitter or self._on_tokens:
            return False
        if self._chunk not in ("word", "line"):
            return False
        try:
            text = self._decoder.add_tokens(ids)
        except UnknownTokenError:
            return False  # one at a time, the text before the unknown id still comes out
        self._position += len(ids)
        self._chunk_answer(text or "")
        return True

    def _filter(self, token_id: int, text: str) -> None:
        """Pass one token's text through the filters."""
        if self.stopped:
            return
        special = self._vocabulary.is_special(token_id)
        # A special token that is shown is a chunk of its own.
        alone = special and not self._skip_special and self._chunk == "word"
        if alone:
            self.flush()
        if self._splitter:
            name = ""
            if special and self._skip_special:  # it has no text, but may be a marker
                name = self._vocabulary.bytes_of(token_id).decode(errors="replace").strip()
            parts = self._splitter.feed(text, name)
            count = self._splitter.take_tokens()
            if count and self._thinking and self.listener:
                self.listener.on_thinking_tokens(count)
            self._route(text, parts)
        else:
            self._chunk_answer(text)
        if alone:
            self.flush()

    def _drain(self) -> None:
        """Pass what the decoder and the filters hold on to the chunkers."""
        text = self._decoder.flush()
        if self._splitter:
            self._route(text, self._splitter.finish(text))
        elif text:
            self._chunk_answer(text)
        is_lost = isinstance(self._splitter, CallSplitter) and self._splitter.has_lost_call
        self._lost_call = is_lost and not self.stopped
        held = self._stops.finish() if self._stops else ""
        if held:
            self._chunk_unfiltered(held)

    def _route(self, text: str, items: Sequence[Item]) -> None:
        """Send on the `items` that the splitter made of `text`."""
        if not (self._thinking or self._is_answering):
            self._show_reasoning(text, items)
            return
        for item in items:
            if isinstance(item, FunctionCall):
                self._emit_call(item)
                continue
            part, is_reasoning = item
            if not is_reasoning:
                self._emit_thinking(self._thinking_chunker.finish())
                self._chunk_answer(part)
            elif self._thinking:
                self._emit_thinking(self._thinking_chunker.feed(part))
            else:
                self._chunk_unfiltered(part)

    def _show_reasoning(self, text: str, items: Sequence[Item]) -> None:
        """Write reasoning as it is, out of reach of the stop strings, until the answer starts."""
        self._unsorted += text
        said = [item for item in items if isinstance(item, FunctionCall) or not item[1]]
        if not said and self._splitter and self._splitter.is_undecided:
            return
        text, self._unsorted = self._unsorted, ""
        if not said:
            self._chunk_unfiltered(text)
            return
        answer = "".join(item[0] for item in said if not isinstance(item, FunctionCall))
        answer_start = max(0, text.rfind(answer)) if answer else 0
        self._chunk_unfiltered(text[:answer_start])
        if isinstance(self._splitter, CallSplitter):
            self._is_answering = True
            self._route("", said)
        else:
            self._splitter = None
            self._chunk_answer(text[answer_start:])

    def _emit_call(self, call: FunctionCall) -> None:
        """Tell the listener of a call, after all the text that came before it."""
        if self.stopped:
            return
        if self._stops:
            self._chunk_unfiltered(self._stops.finish())
        self.flush()
        if self.listener:
            self.listener.on_tool_call(call)

    def _chunk_unfiltered(self, text: str) -> None:
        if ready := self._chunker.feed(text):
            self._emit(ready)

    def _chunk_answer(self, text: str) -> None:
        if self._stops:
            text = self._stops.feed(text)
            self.stopped = self.stopped or self._stops.matched
        if text := self._chunker.feed(text):
            self._emit(text)

    def _emit(self, text: str, stream_end: bool = False) -> None:
        if self.listener and text:
            self.listener.on_text(text)
        self.on_finalized_text(text, stream_end)

    def _emit_thinking(self, text: str) -> None:
        if text and self.listener:
            self.listener.on_thinking_text(text)
