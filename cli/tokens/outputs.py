"""Writes what `encode-tokens` makes: ids, in forms that `decode-tokens` reads, or counts."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from rich.cells import cell_len

from streamers import StreamersError
from streamers.events import End, Event, Progress, Start, Text, Token
from streamers.events.jobs import Output, Write

from ..errors import explain
from ..terminal.rows import paint
from ..terminal.streams import inert, write_stdout

DType = Literal["uint8", "uint16", "uint32", "uint64", "int16", "int32", "int64"]
_STRUCT_CODES = {
    "uint8": "B",
    "uint16": "H",
    "uint32": "I",
    "uint64": "Q",
    "int16": "h",
    "int32": "i",
    "int64": "q",
}

_MAX_RECAP_TOKENS = 2000
_PIECE_COLUMNS = 18
_BYTES_COLUMNS = 24


def write_ids(blocks: Iterator[list[int]], format: str, dtype: DType | None) -> None:
    """Write one text's ids as they come."""
    if dtype:
        for ids in filter(None, blocks):
            write_stdout(_packed(ids, dtype))
    elif format == "json":
        _write_line(blocks, opening="[", separator=", ", closing="]")
    else:
        _write_line(blocks, opening="", separator=" ", closing="")


def _write_line(blocks: Iterator[list[int]], opening: str, separator: str, closing: str) -> None:
    """A list that an error cuts off is left open, so that it can't be taken for a whole one."""
    has_begun = False
    for ids in filter(None, blocks):
        lead = separator if has_begun else opening
        write_stdout(lead + separator.join(map(str, ids)))
        has_begun = True
    write_stdout(f"{closing}\n" if has_begun else f"{opening}{closing}\n")


def write_counts(
    sources: list[tuple[Path | None, Iterator[list[int]]]], on_error: Callable[[str], None]
) -> None:
    """Write how many ids each source has, and the total, as `wc` does."""
    total = 0
    for path, blocks in sources:
        try:
            count = sum(map(len, blocks))
        except (StreamersError, OSError) as error:
            on_error(explain(error))
            continue
        total += count
        write_stdout(f"{count} {inert(str(path))}\n" if path else f"{count}\n")
    if len(sources) > 1:
        write_stdout(f"{total} total\n")


def _packed(ids: list[int], dtype: str) -> bytes:
    try:
        return struct.pack(f"<{len(ids)}{_STRUCT_CODES[dtype]}", *ids)
    except struct.error:
        raise StreamersError(
            f"the id {max(ids)} does not fit {dtype}. Use --dtype uint32."
        ) from None


@dataclass
class DecodedRows:
    """Writes each row of decoded ids, itself or through `output`, and ends the row's line.

    Unless `each_line`, a lone row gets no newline, so that a pipe receives its text exactly. The
    first row's newline then waits until a second row starts.
    """

    write: Write
    output: Output | None
    each_line: bool

    def __call__(self, event: Event) -> None:
        if isinstance(event, Start) and event.index == 1 and not self.each_line:
            self.write("\n")
        if self.output:
            self.output(event)
        elif isinstance(event, Text):
            self.write(event.text)
        is_row_done = isinstance(event, End) and event.finish_reason == "stop"
        if is_row_done and (self.each_line or event.index):
            self.write("\n")


@dataclass
class Gathered:
    """Joins many small writes into one for each block of input, which a `Progress` ends."""

    target: Write
    _texts: list[str] = field(default_factory=list)

    def write(self, text: str) -> None:
        self._texts.append(text)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Progress | End) and self._texts:
            text, self._texts = "".join(self._texts), []
            self.target(text)


def cells(token: Token) -> list[str]:
    """The token's position, id, piece, bytes, text and a note."""
    number = "" if token.id is None else str(token.id)
    piece = _visible(token.piece or "")
    note = "(split character)" if token.split else ""
    return [str(token.position), number, piece, token.bytes, _visible(token.text), note]


def _visible(text: str) -> str:
    """The text with newlines, tabs and other control characters escaped."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


@dataclass
class TokenRows:
    """Writes each token as tab-separated cells or as JSON."""

    write: Write
    as_json: bool

    def __call__(self, event: Event) -> None:
        if isinstance(event, Token):
            line = event.to_json() if self.as_json else "\t".join(cells(event))
            self.write(line + "\n")
        elif isinstance(event, Start) and event.index and not self.as_json:
            self.write("\n")  # a blank line between two rows of ids


@dataclass
class TokenTable:
    """Writes a row for each token, and then the text, if it is short, with each token coloured."""

    write: Write
    _recap: list[str] = field(default_factory=list)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Start):
            heading = _row("position", "id", "piece", "bytes".ljust(_BYTES_COLUMNS), "text")
            blank_line = "\n" if event.index else ""
            self.write(blank_line + paint(heading, "bold") + "\n")
            self._recap = []
        elif isinstance(event, Token):
            self._write_token(event)
        elif isinstance(event, End) and 0 < len(self._recap) <= _MAX_RECAP_TOKENS:
            self.write("\n" + "".join(self._recap) + "\n")

    def _write_token(self, token: Token) -> None:
        position, token_id, piece, data, text, note = cells(token)
        text = paint(text, "odd" if token.position % 2 else "even")
        if len(self._recap) <= _MAX_RECAP_TOKENS:  # one more than the limit shows it was passed
            self._recap.append(text)
        row = _row(position, token_id, piece, paint(data.ljust(_BYTES_COLUMNS), "dim"), text)
        self.write(f"{row} {paint(note, 'dim')}\n")


def _row(position: str, token_id: str, piece: str, data: str, text: str) -> str:
    padding = " " * (_PIECE_COLUMNS - cell_len(piece))
    return f"{position:>8} {token_id:>7}  {piece}{padding} {data} {text}"
