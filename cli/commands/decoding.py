"""Runs `decode-tokens`' rows of ids through a streamer each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from streamers import StreamersError, TextStreamer, WhisperTextStreamer
from streamers.backends.models.locate import tokenizer_file
from streamers.backends.models.names import DEFAULT_CHAT_MODEL
from streamers.backends.models.tokenizer_files import load_vocabulary
from streamers.backends.relay import Tally
from streamers.decoding.vocabulary import vocabulary_of
from streamers.filters.chunking import Chunking

from ..inputs.ids.items import ChunkStarts, Ids, Item, ModelNamed, RowEnd
from ..outputs.events import Events
from ..outputs.inspection import Inspection
from ..outputs.output import Output
from ..outputs.text import Exact, TimedTranscript
from ..panels.console import Console
from ..panels.status import Decoding


@dataclass
class Decoder:
    console: Console
    view: Decoding
    model: str | None
    offline: bool
    format: str
    chunk: Chunking
    special: bool
    unknown: str
    each_line: bool
    inspect: bool
    timestamps: bool
    _named: str = DEFAULT_CHAT_MODEL
    _loaded: tuple[str, Any] | None = None
    _written: list[str] = field(default_factory=list)
    _line_open: bool = False

    def run(self, items: Iterator[Item]) -> None:
        row: _Row | Inspection | None = None
        rows, separated, failure = 0, True, None
        if self.model:
            self._tokenizer()  # a wrong name is told before any input is waited for
        try:
            for item in items:
                if isinstance(item, ModelNamed):
                    self._named = item.name
                    continue
                if row is None:
                    self._written += ["\n"] * (not separated)
                    row, rows = self._row(rows), rows + 1
                if isinstance(item, RowEnd):
                    row.end()
                    row = None
                    separated = self._separate(rows)
                elif not isinstance(item, ChunkStarts):
                    row.put(item)
                    self.view.ids += len(item)
                elif isinstance(row, _Row):
                    row.chunk_start = item.seconds
                self._flush()
        except (StreamersError, KeyboardInterrupt) as error:
            failure = error
        if row:
            row.end(failure)
        self._flush()
        if self._line_open and self.console.on_terminal:
            self.console.write("\n")
        if failure:
            raise failure

    def _separate(self, rows: int) -> bool:
        """End a row's line, unless it may be the only row, which a pipe gets exactly."""
        if self.format == "jsonl" or (self.timestamps and not self.each_line):
            return True
        if self.inspect or (rows == 1 and not self.each_line):
            return False
        self._written.append("\n")
        return True

    def _flush(self) -> None:
        """One write for all that a block of input made."""
        text = "".join(self._written)
        self._written.clear()
        if text:
            self._line_open = not text.endswith("\n")
            if self.format == "table":
                self.console.write_painted(text)
            else:
                self.console.write(text)

    def _tokenizer(self) -> Any:
        name = self.model or self._named
        if not self._loaded or self._loaded[0] != name:
            self._loaded = name, load_vocabulary(tokenizer_file(name, self.offline, self.console))
            self.console.show(self.view)
        return self._loaded[1]

    def _row(self, index: int) -> "_Row | Inspection":
        tokenizer, write = self._tokenizer(), self._written.append
        if self.inspect:
            return Inspection(tokenizer, write, self.format, index, self.special, self.unknown)
        options: dict[str, Any] = {"chunk": self.chunk, "skip_special_tokens": not self.special}
        output: Output = TimedTranscript(write) if self.timestamps else Exact(write)
        if self.format == "jsonl":
            output = Events(write, index)
            options["token_callback_function"] = output.on_tokens
        output.on_start({"model": self.model or self._named})
        if self.timestamps:
            options |= {"on_chunk_start": output.on_chunk_start, "skip_special_tokens": True}
        kind = WhisperTextStreamer if self.timestamps else TextStreamer
        streamer = kind(tokenizer, callback_function=len, listener=output, **options)
        return _Row(streamer, output, self.unknown, singly=self.format == "jsonl")


class _Row:
    """With `singly`, ids go in one at a time, so that each event carries just its own."""

    def __init__(self, streamer: TextStreamer, output: Output, unknown: str, singly: bool) -> None:
        self.chunk_start: float | None = None
        self._streamer = streamer
        self._output = output
        self._unknown = unknown
        self._singly = singly
        self._vocabulary = vocabulary_of(streamer.tokenizer)
        self._tally = Tally()
        self._stamps = 0
        if singly:
            streamer.listener = Output.compose(self._tally, output)
        streamer.put([])

    def put(self, ids: Ids) -> None:
        self._tally.input += len(ids)
        if self._unknown == "error":
            self._put_known(ids)
            return
        for known, run in self._runs(ids):
            if known:
                self._put_known(run)
            elif self._unknown == "replace":
                self._streamer.flush()
                self._output.on_text("\ufffd" * len(run))

    def end(self, error: BaseException | None = None) -> None:
        self._streamer.end()
        if failed := isinstance(error, StreamersError):
            self._output.on_error(str(error))
        self._output.on_end(
            self._tally.fields("error" if failed else "interrupted" if error else "stop")
        )

    def _runs(self, ids: Ids) -> Iterator[tuple[bool, Ids]]:
        """The ids in runs that are all known or all unknown."""
        if isinstance(ids, list):
            yield from ((known, list(run)) for known, run in groupby(ids, self._vocabulary.has))
            return
        import numpy as np

        known = np.isin(
            ids, [each for each in np.unique(ids).tolist() if self._vocabulary.has(each)]
        )
        if self._unknown == "skip" or known.all():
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
        elif self._singly:
            for token_id in map(int, ids):
                streamer.put([token_id])
        else:
            streamer.put(ids)

    def _offset(self, ticks: int) -> float | None:
        """Our own windows are cut at pauses, so their offsets come from the events."""
        self._stamps += ticks >= 0
        opens = ticks >= 0 and self._stamps % 2
        return (
            round(self.chunk_start - ticks * 0.02, 3)
            if opens and self.chunk_start is not None
            else None
        )
