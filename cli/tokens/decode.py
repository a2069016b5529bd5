"""`streamgen decode-tokens` turns token ids, however they were printed or saved, into text."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from typer import Typer

from streamers.backends import models
from streamers.errors import UsageError
from streamers.events.jobs import Output
from streamers.formats import JsonLines, Layout

from ..options.declaring import add_command, argument, option, refuse_together, switch
from ..options.shared import DisplayOptions, OutputOptions, tokenizer_option
from ..signals import interrupt
from ..terminal.console import Console
from ..terminal.panel import Fact, Status, WorkPanel
from ..terminal.streams import ReadSoFar, open_input, stdin_has_data
from .decoding import DecodingRequest, decode
from .items import Item
from .outputs import DecodedRows, DType, Gathered, TokenRows
from .reader import parse_text, read_ids

SECTIONS = {
    "Common options": "--model --input --inspect",
    "Reading ids": "--key --each-line --dtype --unknown",
    "Output": "--special --timestamps --format --chunk --panel --stats",
}


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class DecodingOptions(OutputOptions):
    """The tokenizer, and what is written for the ids."""

    model: str | None = tokenizer_option(None, "SmolLM2, or the model that our own events name")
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

    def request(self) -> DecodingRequest:
        refuse_together("--inspect", self.inspect, timestamps=self.timestamps)
        return DecodingRequest(
            self.model,
            self.unknown,
            inspect=self.inspect,
            timestamps=self.timestamps,
            with_tokens=self.format == "jsonl",
            chunk=self.chunking,
            special=self.special,
        )

    def outputs(self, console: Console, each_line: bool) -> list[Output]:
        """One output words the events, and another gathers its text into few writes."""
        as_json = self.format == "jsonl"
        if self.inspect and console.on_terminal and not as_json:
            from .outputs import TokenTable

            gathered = Gathered(console.write_painted)
            return [TokenTable(gathered.write), gathered]
        gathered = Gathered(console.write)
        write = gathered.write
        if self.inspect:
            return [TokenRows(write, as_json), gathered]
        if as_json:
            return [JsonLines(write), gathered]
        if not self.timestamps:
            return [DecodedRows(write, None, each_line), gathered]
        timed = Layout(timestamps=True).output("text", write)
        if each_line:
            return [DecodedRows(write, timed, each_line), gathered]
        return [timed, gathered]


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
    request = decoding.request()
    with display.console() as console:

        @lru_cache(maxsize=1)
        def load(name: str) -> Any:
            return interrupt.wait_for(lambda: models.tokenizer(name, display.offline, console))

        items, progress = ids.open(console)
        outputs = decoding.outputs(console, ids.each_line)
        console.play(
            decode(request, items, load, progress), DecodingPanel("decode-tokens"), outputs
        )


class DecodingPanel(WorkPanel):
    """Shows how many ids `decode-tokens` has read, and how fast."""

    sums_up = False

    def status(self) -> Status:
        ids = self.totals.input
        facts = [Fact(f"{ids:,}", "ids"), Fact(f"{ids / self.seconds:,.0f}", "ids/s")]
        return Status(self.title, [facts], self._bar())
