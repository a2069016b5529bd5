"""`streamgen decode-tokens` turns token ids, however they were printed or saved, into text."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from typer import Typer

from streamers.backends import models
from streamers.errors import UsageError
from streamers.events import End, Event, Progress, Start, Text, Token
from streamers.events.jobs import Output, Write

from ..options.declaring import add_command, argument, option, option_group, refuse_together, switch
from ..options.shared import DisplayOptions
from ..signals import interrupt
from ..terminal.console import Console
from ..terminal.panel import Fact, Status, WorkPanel
from ..terminal.streams import ReadSoFar, open_input, paint, stdin_has_data
from .decoding import DecodingOptions, decode
from .reader import parse_text, read_ids
from .scanner import DType, Item

SECTIONS = {
    "Common options": "--model --input --inspect",
    "Reading ids": "--key --each-line --dtype --unknown",
    "Output": "--special --timestamps --format --chunk --panel --stats",
}
_MAX_RECAP_TOKENS = 2000
_PIECE_COLUMNS = 18
_BYTES_COLUMNS = 24


@option_group
class IdOptions:
    """The ids: arguments, a file or stdin."""

    ids: list[str] | None = argument("[ID]...", "The ids. Without any, they come from stdin.")
    input: Path | None = option(
        "-i", "--input", metavar="FILE", help="Read the ids from a text, JSON, CSV or .npy file."
    )
    dtype: DType | None = option(
        "--dtype", metavar="TYPE", help="Read raw binary ids of this type, such as uint16 or int32."
    )
    key: str | None = option(
        "--key", metavar="NAME", help="Take the ids under this name or column, and skip the rest."
    )
    each_line: bool = switch("--each-line", help="Decode each line of the input on its own.")

    def __post_init__(self) -> None:
        arguments = self._arguments
        for each in arguments:
            if each.startswith("-") and each.lstrip("-")[:1].isalpha():
                raise UsageError(f"there is no option {each}.\nSee: streamgen decode-tokens --help")
            if len(arguments) == 1 and not each.isdecimal() and os.path.isfile(each):  # noqa: PTH113
                raise UsageError(f"{each} is a file, not an id. Read it with: -i {each}")
        refuse_together("An id as an argument", arguments, input=self.input, dtype=self.dtype)
        refuse_together("--dtype", self.dtype, each_line=self.each_line, key=self.key)

    def open(self, console: Console) -> tuple[Iterator[Item], ReadSoFar]:
        """The ids, and a function that tells how much of the input has been read."""
        if self._arguments:
            text = iter([" ".join(self._arguments)])
            return parse_text(text, "the arguments", self.each_line, self.key), lambda: (0, None)
        path = None if str(self.input) == "-" else self.input
        if not (path or stdin_has_data()):
            console.drop_panel()
            console.note("type ids, then Ctrl-D.")
        file, progress = open_input(path, interrupt)
        return read_ids(file, str(path or "stdin"), self.dtype, self.each_line, self.key), progress

    @property
    def _arguments(self) -> list[str]:
        if self.ids is None or self.ids == ["-"]:
            return []
        return self.ids


def register(app: Typer) -> None:
    # Unknown options are let through so that -100 is an id, not a row of flags.
    add_command(app, "decode-tokens", decode_tokens, SECTIONS, ignore_unknown_options=True)


def decode_tokens(ids: IdOptions, decoding: DecodingOptions, display: DisplayOptions) -> None:
    """Turn token ids into text.

    \b
    Examples:
      streamgen decode-tokens 19556 905
      echo "tensor([[15496, 995]])" | streamgen decode-tokens -m openai-community/gpt2 --inspect
      streamgen decode-tokens -m tokenizer.json -i train.bin --dtype uint16 > train.txt
    """
    with display.console() as console:

        @lru_cache(maxsize=1)
        def load(name: str) -> Any:
            return interrupt.wait_for(lambda: models.tokenizer(name, display.offline, console))

        items, progress = ids.open(console)
        events = decode(decoding, items, load, progress)
        outputs = _outputs(decoding, console, ids.each_line)
        console.play(events, _DecodingPanel("decode-tokens"), outputs)


def _outputs(decoding: DecodingOptions, console: Console, each_line: bool) -> list[Output]:
    """One output words the events, and another gathers its text into few writes."""
    as_json = decoding.format == "jsonl"
    if decoding.inspect and console.on_terminal and not as_json:
        gathered = _Gathered(console.write_painted)
        return [_TokenTable(gathered.write), gathered]
    gathered = _Gathered(console.write)
    write = gathered.write
    if decoding.inspect:
        return [_TokenRows(write, as_json), gathered]
    if not (as_json or decoding.timestamps):
        return [_DecodedRows(write, None, each_line), gathered]
    from streamers.formats import JsonLines, Layout

    if as_json:
        return [JsonLines(write), gathered]
    timed = Layout(timestamps=True).output("text", write)
    if each_line:
        return [_DecodedRows(write, timed, each_line), gathered]
    return [timed, gathered]


class _DecodingPanel(WorkPanel):
    """Shows how many ids `decode-tokens` has read, and how fast."""

    sums_up = False

    def status(self) -> Status:
        ids = self.totals.input
        facts = [Fact(f"{ids:,}", "ids"), Fact(f"{ids / self.seconds:,.0f}", "ids/s")]
        return Status(self.title, [facts], self._bar())


@dataclass
class _DecodedRows:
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
class _Gathered:
    """Joins many small writes into one for each block of input, which a `Progress` ends."""

    target: Write
    _texts: list[str] = field(default_factory=list)

    def write(self, text: str) -> None:
        self._texts.append(text)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Progress | End) and self._texts:
            text, self._texts = "".join(self._texts), []
            self.target(text)


def _cells(token: Token) -> list[str]:
    """The token's position, id, piece, bytes, text and a note."""
    number = "" if token.id is None else str(token.id)
    piece = _visible(token.piece or "")
    note = "(split character)" if token.split else ""
    return [str(token.position), number, piece, token.bytes, _visible(token.text), note]


def _visible(text: str) -> str:
    """The text with newlines, tabs and other control characters escaped."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


@dataclass
class _TokenRows:
    """Writes each token as tab-separated cells or as JSON."""

    write: Write
    as_json: bool

    def __call__(self, event: Event) -> None:
        if isinstance(event, Token):
            line = event.to_json() if self.as_json else "\t".join(_cells(event))
            self.write(line + "\n")
        elif isinstance(event, Start) and event.index and not self.as_json:
            self.write("\n")  # a blank line between two rows of ids


@dataclass
class _TokenTable:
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
        position, token_id, piece, data, text, note = _cells(token)
        text = paint(text, "odd" if token.position % 2 else "even")
        if len(self._recap) <= _MAX_RECAP_TOKENS:  # one more than the limit shows it was passed
            self._recap.append(text)
        row = _row(position, token_id, piece, paint(data.ljust(_BYTES_COLUMNS), "dim"), text)
        self.write(f"{row} {paint(note, 'dim')}\n")


def _row(position: str, token_id: str, piece: str, data: str, text: str) -> str:
    from rich.cells import cell_len

    padding = " " * (_PIECE_COLUMNS - cell_len(piece))
    return f"{position:>8} {token_id:>7}  {piece}{padding} {data} {text}"
