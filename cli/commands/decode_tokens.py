import io
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Typer

from ..errors import UsageError
from ..inputs.ids.items import Item
from ..inputs.ids.reader import parse_text, read_ids
from ..inputs.text import open_stdin, stdin_has_data
from ..panels.console import Console
from ..panels.status import Decoding
from . import options
from .decoding import Decoder
from .options import Option, refuse_together

DType = Literal["uint8", "uint16", "uint32", "uint64", "int16", "int32", "int64"]


def register(app: Typer) -> None:
    # So that -100 is an id, not a row of flags.
    app.command("decode-tokens", context_settings={"ignore_unknown_options": True})(decode_tokens)


def decode_tokens(
    ids: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="Without any, ids come from stdin.")
    ] = None,
    model: Annotated[
        str | None,
        Option(
            "-m",
            "--model",
            "--tokenizer",
            metavar="MODEL",
            help="A tokenizer.json, GGUF, folder, repo or Whisper size.",
            show_default="the events' model, or SmolLM2",
        ),
    ] = None,
    input: Annotated[
        Path | None, Option("-i", "--input", metavar="FILE", help="Read ids from this file.")
    ] = None,
    dtype: Annotated[
        DType | None, Option(metavar="TYPE", help="Raw little-endian ids: uint16, int32 and so on.")
    ] = None,
    each_line: Annotated[
        bool, Option("--each-line", help="Decode each line of the input on its own.")
    ] = False,
    inspect: Annotated[
        bool, Option("--inspect", help="Show each token's position, id, piece, bytes and text.")
    ] = False,
    timestamps: Annotated[
        bool, Option("--timestamps", help="Read Whisper's ids into timed chunks.")
    ] = False,
    unknown: Annotated[
        Literal["error", "skip", "replace"], Option(help="What to do with an id that has no token.")
    ] = "error",
    format: options.Format = "text",
    chunk: options.Chunk = "word",
    special: options.Special = True,
    panel: options.Panel = None,
    stats: options.Stats = False,
    offline: options.Offline = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = False,
) -> None:
    """Turn token ids into text.

    \b
    Examples:
      streamgen decode-tokens 19556 905
      echo "tensor([[15496, 995]])" | streamgen decode-tokens -m openai-community/gpt2 --inspect
      streamgen decode-tokens -m tokenizer.json -i train.bin --dtype uint16 > train.txt
    """
    for argument in ids or ():
        if argument.startswith("-") and argument.lstrip("-")[:1].isalpha():
            raise UsageError(f"there is no option {argument}.\nSee: streamgen decode-tokens --help")
    if ids and len(ids) == 1 and not ids[0].isdecimal() and os.path.isfile(ids[0]):  # noqa: PTH113
        raise UsageError(f"{ids[0]} is a file, not an id. Read it with: -i {ids[0]}")
    ids = None if ids == ["-"] else ids
    refuse_together("An id as an argument", ids, input=input, dtype=dtype)
    refuse_together("--inspect", inspect, timestamps=timestamps)
    refuse_together("--dtype", dtype, each_line=each_line)
    chunking = options.chunking(chunk)
    from_file = input is not None and str(input) != "-"
    typed = not (ids or from_file or stdin_has_data())

    with ExitStack() as stack:
        console = stack.enter_context(Console(False if typed else panel, stats, quiet, verbose))
        view = Decoding("decode-tokens")
        items: Iterator[Item]
        if ids:
            items = parse_text(iter([" ".join(ids)]), "the arguments", each_line)
        else:
            file = stack.enter_context(input.open("rb")) if input and from_file else open_stdin()
            if typed:
                console.note("type ids, then Ctrl-D.")
            name = str(input) if from_file else "stdin"
            items = _watched(read_ids(file, name, dtype, each_line), file, view)
        if inspect:
            format = format if format == "jsonl" else "table" if console.on_terminal else "rows"  # type: ignore[assignment]
        Decoder(
            console, view, model, offline, format, chunking, special, unknown,
            each_line=each_line, inspect=inspect, timestamps=timestamps,
        ).run(items)  # fmt: skip
        if stats:
            console.sum_up(view)


def _watched(items: Iterator[Item], file: io.BufferedReader, view: Decoding) -> Iterator[Item]:
    """Keeps the progress bar up with a file whose size is known."""
    view.total = os.fstat(file.fileno()).st_size if file.seekable() else None
    for item in items:
        yield item
        if view.total:
            view.done = file.tell()
