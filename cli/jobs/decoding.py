"""Rows of ids, through a streamer each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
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
from streamers.backends.models import DEFAULT_CHAT_MODEL
from streamers.events import Error, Event, EventListener, Start, Token

from ..inputs.ids.items import ChunkStarts, Ids, Item, ModelNamed, RowEnd


@dataclass(frozen=True)
class DecodingRequest:
    model: str | None
    unknown: Literal["error", "skip", "replace"]
    inspect: bool
    timestamps: bool
    with_tokens: bool
    """Whether each event is to carry just its own ids, which then go in one at a time."""
    chunk: Any
    special: bool


def decode(
    request: DecodingRequest,
    items: Iterator[Item],
    load: Callable[[str], Any],
    read_so_far: Callable[[], tuple[int, int | None]],
) -> Iterator[Event]:
    """`load` gives a tokenizer by its name. A `Progress` or an `End` follows each item's events."""
    name, row, rows = request.model or DEFAULT_CHAT_MODEL, None, 0
    if request.model:
        load(name)  # a wrong name is told before any input is waited for
    try:
        for item in items:
            if isinstance(item, ModelNamed):
                name = request.model or item.name
                continue
            if row is None:
                row = (_Inspection if request.inspect else _Row)(request, load(name), rows)
                row.events.add(Start, name)
            if isinstance(item, RowEnd):
                row.end()
                row.events.end("stop")
                events, row, rows = row.events, None, rows + 1
                yield from events.take()
            elif isinstance(item, ChunkStarts):
                row.chunk_start = item.seconds
            else:
                row.events.on_input_tokens(len(item))
                row.put(item)
                row.events.on_progress(*read_so_far())
                row.events.progress()
                yield from row.events.take()
    except (StreamersError, Interrupted) as error:
        if row is None:
            raise
        row.end()
        if isinstance(error, StreamersError):
            row.events.add(Error, str(error), error.code)
        row.events.end("error" if isinstance(error, StreamersError) else "interrupted")
        yield from row.events.take()


class _Row:
    def __init__(self, request: DecodingRequest, tokenizer: Any, index: int) -> None:
        self.events = events = EventListener(index)
        self.chunk_start: float | None = None
        self._request = request
        self._stamps = 0
        self._texts: list[str] = []  # a block's words, which make one event
        options = {"chunk": request.chunk, "skip_special_tokens": not request.special}
        if request.with_tokens or request.timestamps:
            options |= {"listener": events, "token_callback_function": events.on_tokens}
        else:
            options["callback_function"] = self._texts.append
        if request.timestamps:
            options |= {"on_chunk_start": events.on_chunk_start, "skip_special_tokens": True}
        kind = WhisperTextStreamer if request.timestamps else TextStreamer
        self._streamer = kind(tokenizer, echo=False, **options)
        self._streamer.put([])

    def put(self, ids: Ids) -> None:
        unknown = self._request.unknown
        for known, run in [(True, ids)] if unknown == "error" else self._runs(ids):
            if known:
                self._put_known(run)
            elif unknown == "replace":
                self._streamer.flush()
                self._pass_on("\ufffd" * len(run))
        self._pass_on()

    def end(self) -> None:
        self._streamer.end()
        self._pass_on()

    def _pass_on(self, more: str = "") -> None:
        if text := "".join(self._texts) + more:
            self._texts.clear()
            self.events.on_text(text)

    def _runs(self, ids: Ids) -> Iterator[tuple[bool, Ids]]:
        """The ids in runs that are all known or all unknown."""
        knows = StreamingDecoder(self._streamer.tokenizer).knows
        if isinstance(ids, list):
            yield from ((known, list(run)) for known, run in groupby(ids, knows))
            return
        import numpy as np

        known = np.isin(ids, list(filter(knows, np.unique(ids).tolist())))
        if self._request.unknown == "skip" or known.all():
            yield True, ids[known]
            return
        edges = np.flatnonzero(np.diff(known)) + 1
        yield from zip(known[[0, *edges]], np.split(ids, edges), strict=True)

    def _put_known(self, ids: Ids) -> None:
        streamer = self._streamer
        if isinstance(streamer, WhisperTextStreamer):
            first_stamp = streamer.tokenizer.token_to_id("<|notimestamps|>") + 1
            for token_id in map(int, ids):
                streamer.put([token_id], offset=self._offset(token_id - first_stamp))
        elif self._request.with_tokens:
            for token_id in map(int, ids):
                streamer.put([token_id])
        else:
            streamer.put(ids)

    def _offset(self, ticks: int) -> float | None:
        """Our own windows are cut at pauses, so their offsets come from the events."""
        self._stamps += ticks >= 0
        if ticks < 0 or self._stamps % 2 == 0 or self.chunk_start is None:
            return None
        return round(self.chunk_start - ticks * 0.02, 3)


class _Inspection:
    """A `Token`'s `text` is what it completes, so the texts join to the decode."""

    chunk_start: float | None = None

    def __init__(self, request: DecodingRequest, tokenizer: Any, index: int) -> None:
        self.events = EventListener(index)
        self._unknown = request.unknown
        self._piece_of = tokenizer.id_to_token
        self._decoder = StreamingDecoder(tokenizer, not request.special)
        self._position = 0

    def put(self, ids: Ids) -> None:
        for token_id in map(int, ids):
            try:
                data, text = self._decoder.bytes_of(token_id), self._decoder.add_token(token_id)
                self._add(token_id, self._piece_of(token_id), data, text or "")
            except UnknownTokenError as error:
                if self._unknown == "error":
                    raise error.at(self._position) from None
                if self._unknown == "replace":
                    self._add(token_id, None, b"", "\ufffd")
            self._position += 1

    def end(self) -> None:
        if rest := self._decoder.flush():
            self._add(None, None, b"", rest)

    def _add(self, token_id: int | None, piece: str | None, data: bytes, text: str) -> None:
        split = data.decode(errors="ignore").encode() != data
        self.events.add(Token, self._position, token_id, piece, data.hex(" "), text, split)
