"""The options that commands share."""

from functools import partial
from typing import Annotated, Literal

import typer

from streamers.filters.chunking import Chunking

from ..errors import UsageError

Option = partial(typer.Option, show_envvar=False)  # every option has one, which the manual says

Format = Annotated[
    Literal["text", "jsonl"], Option("-f", "--format", help="Plain text, or JSON Lines events.")
]
Chunk = Annotated[
    str,
    Option("--chunk", metavar="token|word|line|N", help="When to write. N is a number of tokens."),
]
Special = Annotated[bool, Option("--special/--no-special", help="Write special tokens too.")]
Panel = Annotated[
    bool | None,
    Option("--panel/--no-panel", help="Draw the live panel.", show_default="on a terminal"),
]
Stats = Annotated[bool, Option("--stats", help="Write counts and speed to stderr at the end.")]
Offline = Annotated[bool, Option("--offline", help="Fail rather than download.")]
Quiet = Annotated[bool, Option("-q", "--quiet", help="No panel, notes or warnings.")]
Verbose = Annotated[bool, Option("-v", "--verbose", help="Show engine logs and tracebacks.")]
Device = Annotated[
    Literal["auto", "cpu", "cuda", "metal"], Option("--device", help="Where the model runs.")
]
Threads = Annotated[
    int | None,
    Option(
        "-t",
        "--threads",
        metavar="N",
        min=1,
        max=512,
        help="CPU threads.",
        show_default="all usable",
    ),
]


def chunking(value: str) -> Chunking:
    if value in ("token", "word", "line"):
        return value  # type: ignore[return-value]
    if value.isdecimal() and len(value) < 10 and int(value) > 0:
        return int(value)
    raise UsageError(f"--chunk takes token, word, line or a number from 1, not {value!r}.")


def refuse_together(flag: str, given: object, **others: object) -> None:
    """Raise if `flag` is given with any of the flags that the keywords name."""
    for name, value in others.items():
        if given and value:
            raise UsageError(f"{flag} can't be used with --{name.replace('_', '-')}. Drop one.")
