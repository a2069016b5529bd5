"""`streamgen encode-tokens` turns text into token ids, or counts them."""

import os
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from typer import Typer

from streamers.backends.models import Encoder
from streamers.backends.models.names import DEFAULT_TOKENIZER
from streamers.errors import StreamersError, UsageError
from streamers.text_files import checked, text_blocks

from ..errors import explain
from ..options.declaring import add_command, argument, option, option_group, refuse_together, switch
from ..options.shared import VerbosityOptions, offline_switch
from ..signals import interrupt
from ..terminal.console import Console
from ..terminal.streams import STDOUT, inert, open_input, stdin_has_data, write_stdout
from .scanner import DType

SECTIONS = {
    "Common options": "--model --input --count",
    "What is encoded": "--chat --special",
    "Output": "--format --dtype",
}
_STRUCT_CODES = {
    "uint8": "B",
    "uint16": "H",
    "uint32": "I",
    "uint64": "Q",
    "int16": "h",
    "int32": "i",
    "int64": "q",
}


@option_group
class EncodingOptions(VerbosityOptions):
    """The text, the tokenizer, and the form of the ids."""

    text: str | None = argument("[TEXT]", "The text. Without it, text comes from -i or stdin.")
    model: str = option(
        "-m",
        "--model",
        "--tokenizer",
        metavar="MODEL",
        default=DEFAULT_TOKENIZER,
        help="Whose tokens they are: a tokenizer.json, a GGUF file, a folder, a Hugging Face repo "
        "or a Whisper size. Default: SmolLM2.",
    )
    input: list[Path] | None = option(
        "-i", "--input", metavar="FILE", help="Read the text from this file. Can be repeated."
    )
    count: bool = switch("--count", help="Write only the number of tokens, as wc does.")
    chat: bool = switch("--chat", help="Encode the text as a message, as `generate` would read it.")
    special: bool = switch(
        "--special/--no-special",
        default=True,
        help="Read markers such as <|im_end|> as special tokens. Default: on.",
    )
    format: Literal["text", "json"] = option(
        "-f",
        "--format",
        default="text",
        help="Write the ids with spaces between them (the default), or as a JSON list.",
    )
    dtype: DType | None = option(
        "--dtype", metavar="TYPE", help="Write raw binary ids of this type, such as uint16."
    )
    offline: bool = offline_switch()

    def __post_init__(self) -> None:
        refuse_together("A text as an argument", self.text is not None, input=self.input)
        refuse_together("--dtype", self.dtype, count=self.count, format=self.format != "text")
        refuse_together("--chat", self.chat, no_special=not self.special)
        if self.dtype and os.isatty(STDOUT):
            raise UsageError("--dtype writes binary. Send it to a file or a pipe.", "--dtype")
        if self.text is None and not (self.input or stdin_has_data()):
            raise UsageError(
                'there is no text. Give some, or pipe some in: streamgen encode-tokens "Hi"'
            )


def register(app: Typer) -> None:
    add_command(app, "encode-tokens", encode_tokens, SECTIONS)


def encode_tokens(options: EncodingOptions) -> None:
    """Turn text into token ids, or count them.

    \b
    Examples:
      streamgen encode-tokens "Hello world"
      streamgen encode-tokens --count -i report.txt -i notes.txt
      streamgen encode-tokens -m tokenizer.json -i train.txt --dtype uint16 > train.bin
    """
    with Console(quiet=options.quiet, verbose=options.verbose) as console:
        encoder = interrupt.wait_for(
            lambda: Encoder(options.model, options.special, options.chat, options.offline, console)
        )
        console.drop_panel()
        paths: list[Path | None] = list(options.input) if options.input else [None]
        sources = [(path, _ids(options, encoder, path)) for path in paths]
        if options.count:
            _write_counts(sources, console.error)
            return
        for _, ids in sources:
            _write_ids(ids, options.format, options.dtype)


def _ids(options: EncodingOptions, encoder: Encoder, path: Path | None) -> Iterator[list[int]]:
    name = str(path or "stdin")
    if options.text is None or options.text == "-":
        file, _ = open_input(None if name == "-" else path, interrupt)
        blocks: Iterator[str] = (checked(block, name) for block in text_blocks(file, exact=True))
    else:
        blocks = iter([checked(options.text, "the text")])
    if not options.chat:
        yield from encoder.stream(blocks)
        return
    text = ""
    for block in blocks:
        text = checked(text + block, name)
    yield encoder.encode_chat(text.replace("\r\n", "\n").rstrip("\n"))


def _write_ids(blocks: Iterator[list[int]], format: str, dtype: DType | None) -> None:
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


def _write_counts(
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
