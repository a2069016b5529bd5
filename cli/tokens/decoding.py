"""Decodes rows of ids into events, with a streamer for each row."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any, Literal

from streamers import (
    Interrupted,
    StreamersError,
    StreamingDecoder,
    TextStreamer,
    UnknownTokenError,
    WhisperTextStreamer,
)
from streamers.backends.models.names import DEFAULT_TOKENIZER
from streamers.events import Error, Event, EventListener, Start, Token
from streamers.whisper_text_streamer import TICK_SECONDS

from ..options.declaring import option, option_group, refuse_together, switch
from ..options.shared import OutputOptions
from .scanner import ChunkStarts, Ids, Item, ModelNamed, RowEnd

_REPLACEMENT = "\ufffd"


@option_group
class DecodingOptions(OutputOptions):
    """The tokenizer, and what is written for the ids."""

    model: str | None = option(
        "-m",
        "--model",
        "--tokenizer",
        metavar="MODEL",
        help="Whose tokens they are: a tokenizer.json, a GGUF file, a folder, a Hugging Face repo "
        "or a Whisper size. Default: SmolLM2, or the model that our own events name.",
    )
    inspect: bool = switch("--inspect", help="Show a table with each token's id, bytes and text.")
    timestamps: bool = switch("--timestamps", help="Write Whisper's ids as lines with times.")
    unknown: Literal["error", "skip", "replace"] = option(
        "--unknown",
        default="error",
        help="What to do with an id that the tokenizer lacks. Default: error.",
    )
    special: bool = switch(
        "--special/--no-special",
        default=True,
        help="Write special tokens, such as the end-of-text marker. Default: on.",
    )

    def __post_init__(self) -> None:
        refuse_together("--inspect", self.inspect, timestamps=self.timestamps)
        _ = self.chunking  # a wrong --chunk is reported before any input is waited for


def decode(
    options: DecodingOptions,
    items: Iterator[Item],
    load: Callable[[str], Any],
    read_so_far: Callable[[], tuple[int, int | None]],
) -> Iterator[Event]:
    """Give the events of each row. A `Progress` or an `End` follows those of each item.

    `load` gives a tokenizer by its name. `read_so_far` gives the bytes read, and the bytes in all.
    """
    model = options.model or DEFAULT_TOKENIZER
    if options.model:
        load(model)  # so that a wrong name is reported before any input is waited for
    row_class = _InspectedRow if options.inspect else _TextRow
    row: _InspectedRow | _TextRow | None = None
    index = 0
    try:
        for item in items:
            if isinstance(item, ModelNamed):
                model = options.model or item.name
                continue
            if row is None:
                row = row_class(options, load(model), EventListener(index))
                row.events.add(Start, model)
            events = row.events
            if isinstance(item, ChunkStarts):
                row.chunk_start = item.seconds
                continue
            if isinstance(item, RowEnd):
                row.end()
                events.end("stop")
                row = None
                index += 1
            else:
                events.on_input_tokens(len(item))
                row.put(item)
                events.on_progress(*read_so_far())
                events.progress()
            yield from events.take()
    except (StreamersError, Interrupted) as error:
        if row is None:
            raise
        row.end()  # the text before the fault is still written
        yield from _end_early(row.events, error)


def _end_early(events: EventListener, error: StreamersError | Interrupted) -> list[Event]:
    if isinstance(error, StreamersError):
        events.add(Error, str(error), error.code)
        events.end("error")
    else:
        events.end("interrupted")
    return events.take()


class _TextRow:
    """Turns one row's ids into `Text` events, and under `--timestamps` into timed chunks."""

    def __init__(self, options: DecodingOptions, tokenizer: Any, events: EventListener) -> None:
        self.events = events
        self.chunk_start: float | None = None
        self._options = options
        self._inside_chunk = False
        self._texts: list[str] = []  # the words of one run of ids, which make one event
        self._streamer = self._make_streamer(tokenizer)
        self._streamer.put([])  # a streamer takes its first call for the prompt

    def _make_streamer(self, tokenizer: Any) -> TextStreamer:
        options = self._options
        keywords: dict[str, Any] = {"echo": False, "chunk": options.chunking}
        if options.format == "jsonl" or options.timestamps:
            keywords["listener"] = self.events
            keywords["token_callback_function"] = self.events.on_tokens
        else:
            keywords["callback_function"] = self._texts.append
        if options.timestamps:
            keywords["on_chunk_start"] = self.events.on_chunk_start
            return WhisperTextStreamer(tokenizer, skip_special_tokens=True, **keywords)
        return TextStreamer(tokenizer, skip_special_tokens=not options.special, **keywords)

    def put(self, ids: Ids) -> None:
        if self._options.unknown == "error":
            self._put_known(ids)  # the streamer raises at an unknown id
        else:
            for are_known, run in self._runs(ids):
                if are_known:
                    self._put_known(run)
                elif self._options.unknown == "replace":
                    self._streamer.flush()
                    self._texts.append(_REPLACEMENT * len(run))
                    self._send_text()
        self._send_text()

    def end(self) -> None:
        self._streamer.end()
        self._send_text()

    def _send_text(self) -> None:
        if text := "".join(self._texts):
            self._texts.clear()
            self.events.on_text(text)

    def _runs(self, ids: Ids) -> Iterator[tuple[bool, Ids]]:
        """The ids in runs that are all known or all unknown, each with which of the two it is."""
        knows = StreamingDecoder(self._streamer.tokenizer).knows
        if isinstance(ids, list):
            for are_known, run in groupby(ids, knows):
                yield are_known, list(run)
            return
        import numpy as np

        known_ids = list(filter(knows, np.unique(ids).tolist()))
        is_known = np.isin(ids, known_ids)
        if self._options.unknown == "skip" or is_known.all():
            yield True, ids[is_known]
            return
        run_starts = np.flatnonzero(np.diff(is_known)) + 1
        yield from zip(is_known[[0, *run_starts]], np.split(ids, run_starts), strict=True)

    def _put_known(self, ids: Ids) -> None:
        streamer = self._streamer
        if isinstance(streamer, WhisperTextStreamer):
            first_stamp = streamer.tokenizer.token_to_id("<|notimestamps|>") + 1
            for token_id in map(int, ids):
                offset = self._offset(token_id - first_stamp) if token_id >= first_stamp else None
                streamer.put([token_id], offset=offset)
        elif self._options.format == "jsonl":  # so that each event carries just its own ids
            for token_id in map(int, ids):
                streamer.put([token_id])
        else:
            streamer.put(ids)

    def _offset(self, ticks: int) -> float | None:
        """Where the window starts, if this timestamp opens a chunk whose time an event gave.

        Our own windows are cut at pauses, so their starts can't be worked out from the ids.
        """
        self._inside_chunk = not self._inside_chunk
        if not self._inside_chunk or self.chunk_start is None:
            return None
        return round(self.chunk_start - ticks * TICK_SECONDS, 3)


class _InspectedRow:
    """Makes a `Token` event of each id. Its `text` is what it completes, so the texts join up."""

    def __init__(self, options: DecodingOptions, tokenizer: Any, events: EventListener) -> None:
        self.events = events
        self.chunk_start: float | None = None
        self._unknown = options.unknown
        self._piece_of = tokenizer.id_to_token
        self._decoder = StreamingDecoder(tokenizer, skip_special_tokens=not options.special)
        self._position = 0

    def put(self, ids: Ids) -> None:
        for token_id in map(int, ids):
            try:
                data = self._decoder.bytes_of(token_id)
                text = self._decoder.add_token(token_id) or ""
                self._add(token_id, self._piece_of(token_id), data, text)
            except UnknownTokenError as error:
                if self._unknown == "error":
                    raise error.at(self._position) from None
                if self._unknown == "replace":
                    self._add(token_id, piece=None, data=b"", text=_REPLACEMENT)
            self._position += 1

    def end(self) -> None:
        if rest := self._decoder.flush():
            self._add(token_id=None, piece=None, data=b"", text=rest)

    def _add(self, token_id: int | None, piece: str | None, data: bytes, text: str) -> None:
        splits_character = data.decode(errors="ignore").encode() != data
        self.events.add(
            Token, self._position, token_id, piece, data.hex(" "), text, splits_character
        )
