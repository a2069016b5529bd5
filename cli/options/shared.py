"""The groups of options that most commands have."""

import os
from typing import Any, Literal

from streamers.backends import usable_cores
from streamers.errors import UsageError

from ..terminal.console import Console
from .declaring import option, option_group, switch

Chunking = Literal["token", "word", "line"] | int

_MAX_CHUNK_DIGITS = 9


def keeps_history() -> bool:
    """Whether the user lets us store what they ask or record."""
    return not os.environ.get("STREAMGEN_NO_HISTORY")


def offline_switch() -> Any:
    return switch("--offline", help="Fail rather than download a model.")


@option_group
class HardwareOptions:
    """What a model runs on."""

    device: Literal["auto", "cpu", "cuda", "metal", "vulkan"] = option(
        "--device", default="auto", help="Where the model runs. Default: a GPU if there is one."
    )
    threads: int | None = option(
        "-t",
        "--threads",
        metavar="N",
        min=1,
        max=512,
        help="CPU threads to use. Default: one for each core.",
    )

    def hardware_settings(self) -> dict[str, Any]:
        return {"device": self.device, "threads": self.threads or usable_cores()}


@option_group
class OutputOptions:
    """What goes to stdout, and when."""

    format: Literal["text", "jsonl"] = option(
        "-f",
        "--format",
        default="text",
        help="Write plain text (the default), or one JSON event on each line.",
    )
    chunk: str = option(
        "--chunk",
        metavar="token|word|line|N",
        default="word",
        help="Write after each token, word (the default) or line, or after every N tokens.",
    )
    special: bool = switch(
        "--special/--no-special", help="Also write special tokens, such as the end-of-text marker."
    )

    @property
    def chunking(self) -> Chunking:
        """`--chunk` as a request takes it."""
        match self.chunk:
            case "token" | "word" | "line" as unit:
                return unit
            case count if count.isdecimal() and len(count) <= _MAX_CHUNK_DIGITS and int(count) > 0:
                return int(count)
        raise UsageError(
            f"--chunk takes token, word, line or a number from 1, not {self.chunk!r}.", "--chunk"
        )


@option_group
class VerbosityOptions:
    """How much goes to stderr."""

    quiet: bool = switch("-q", "--quiet", help="Show no panel, notes or warnings.")
    verbose: bool = switch("-v", "--verbose", help="Show the engines' logs, and tracebacks.")


@option_group
class DisplayOptions(VerbosityOptions):
    """What a command with a live panel shows."""

    panel: bool | None = switch(
        "--panel/--no-panel", default=None, help="Draw the live panel. Default: on in a terminal."
    )
    stats: bool = switch(
        "--stats",
        help="Write token counts and speed to stderr at the end, and the progress of many rows.",
    )
    offline: bool = offline_switch()

    def console(self, smaller_models: tuple[str, ...] = (), to_stdout: bool = True) -> Console:
        return Console(self.panel, self.stats, self.quiet, self.verbose, smaller_models, to_stdout)
