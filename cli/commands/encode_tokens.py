import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from typer import Typer

from streamers.backends.models import DEFAULT_CHAT_MODEL, Encoder

from ..console import Console
from ..errors import UsageError
from ..inputs.text import checked, stdin_has_data, text_blocks
from ..inputs.waiting import open_input
from ..outputs.ids import DType, write_counts, write_ids
from ..signals import interrupt
from .flags import Talk, argument, command, flag, refuse_together, switch


@dataclass(frozen=True)
class Encoding(Talk):
    text: str | None = argument("[TEXT]", "Without it, text comes from -i or stdin.")
    model: str = flag(
        DEFAULT_CHAT_MODEL, "MODEL", "A tokenizer.json, GGUF, folder, repo or Whisper size.",
        "-m", "--model", "--tokenizer",
    )  # fmt: skip
    input: list[Path] | None = flag(None, "FILE", "Read this file. Repeatable.", "-i", "--input")
    count: bool = switch("--count", "Write only the number of tokens, as wc does.")
    chat: bool = switch("--chat", "Put the text in the chat template first.")
    special: bool = switch("--special/--no-special", "Read markers as their tokens.", default=True)
    format: Literal["text", "json"] = flag(
        "text", None, "Ids with spaces, or a list.", "-f", "--format"
    )
    dtype: DType | None = flag(None, "TYPE", "Raw little-endian ids: uint16, int32 and so on.")
    offline: bool = switch("--offline", "Fail rather than download.")

    def __post_init__(self) -> None:
        refuse_together("A text as an argument", self.text is not None, input=self.input)
        refuse_together("--dtype", self.dtype, count=self.count, format=self.format != "text")
        refuse_together("--chat", self.chat, no_special=not self.special)
        if self.dtype and os.isatty(1):
            raise UsageError("--dtype writes binary. Send it to a file or a pipe.")
        if self.text is None and not (self.input or stdin_has_data()):
            raise UsageError(
                'there is no text. Give some, or pipe some in: streamgen encode-tokens "Hi"'
            )

    def ids(self, encoder: Encoder, path: Path | None) -> Iterator[list[int]]:
        name = str(path or "stdin")
        if self.text not in (None, "-"):
            blocks = iter([checked(self.text or "", "the text")])
        else:
            file, _ = open_input(None if name == "-" else path, interrupt)
            blocks = (checked(each, name) for each in text_blocks(file, exact=True))
        if not self.chat:
            yield from encoder.stream(blocks)
            return
        text = ""
        for block in blocks:
            text = checked(text + block, name)
        yield encoder.encode_chat(text.replace("\r\n", "\n").rstrip("\n"))


def register(app: Typer) -> None:
    app.command("encode-tokens")(command(encode_tokens))


def encode_tokens(flags: Encoding) -> None:
    """Turn text into token ids.

    \b
    Examples:
      streamgen encode-tokens "Hello world"
      streamgen encode-tokens --count -i report.txt -i notes.txt
      streamgen encode-tokens -m tokenizer.json -i train.txt --dtype uint16 > train.bin
    """
    with Console(quiet=flags.quiet, verbose=flags.verbose) as console:
        settings = flags.model, flags.special, flags.chat, flags.offline
        encoder = interrupt.wait_for(lambda: Encoder(*settings, console))
        console.drop_panel()
        paths: list[Path | None] = [*flags.input] if flags.input else [None]
        sources = [(path, flags.ids(encoder, path)) for path in paths]
        if flags.count:
            write_counts(sources, console.error)
        for _, ids in () if flags.count else sources:
            write_ids(ids, flags.format, flags.dtype)
