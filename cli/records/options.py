"""The options that make `generate` answer each line or record of its input on its own."""

from pathlib import Path
from typing import Literal

from streamers.errors import UsageError

from ..hosting.options import DEFAULT_PARALLEL
from ..options.declaring import OptionConflict, option, option_group, refuse_together, switch

DEFAULT_LINE_WIDTH = 42
DEFAULT_MAX_TOKENS = 256
"""Without -n, a longer answer fails, so that one that rambles does not hold up the job."""


@option_group
class BatchOptions:
    """`--each-line` and `--records`."""

    each_line: bool = switch(
        "--each-line",
        help="Ask PROMPT about each line of the input, and write one line for each. "
        f"Without -n, a line fails if its answer is over {DEFAULT_MAX_TOKENS} tokens.",
    )
    records: Literal["csv", "tsv", "jsonl", "json", "srt", "vtt"] | None = option(
        "--records",
        help="Add an answer to each row of a table: name columns in PROMPT as {column}. "
        "Or replace the words of each subtitle, which are {text}.",
    )
    input: Path | None = option(
        "-i", "--input", metavar="FILE", help="Read the lines or rows from this file, not stdin."
    )
    encoding: str | None = option(
        "--encoding",
        metavar="NAME",
        help="Their encoding, such as windows-1252 or shift-jis. Default: UTF-8.",
    )
    into: str | None = option(
        "--into", metavar="NAME", help="The column for the answer. Default: answer."
    )
    max_line_width: int | None = option(
        "--max-line-width",
        metavar="N",
        min=1,
        help=f"The most characters in a subtitle's line. Default: {DEFAULT_LINE_WIDTH}.",
    )
    output_file: Path | None = option(
        "--output-file",
        metavar="FILE",
        help="Write to this file. If the job is stopped, the same command goes on with it.",
    )
    retry_failed: bool = switch(
        "--retry-failed", help="Answer only the rows that failed in a finished --output-file."
    )
    overwrite: bool = switch(
        "--overwrite", help="Replace an --output-file that exists, or that another job began."
    )
    parallel: int = option(
        "--parallel",
        metavar="N",
        default=DEFAULT_PARALLEL,
        min=1,
        max=256,
        help=f"How many lines or rows to answer at once. Default: {DEFAULT_PARALLEL}.",
    )

    def __post_init__(self) -> None:
        has_columns = self.records and not self.reads_subtitles
        if self.into is not None and not (has_columns and self.into.strip()):
            raise OptionConflict(
                "--into takes a field's name, and goes with --records for a table.", "--into"
            )
        if self.max_line_width and not self.reads_subtitles:
            raise OptionConflict(
                "--max-line-width goes with --records srt or vtt.", "--max-line-width"
            )
        if not self.is_wanted:
            self._refuse_alone("--input", self.input, " To ask about a whole file, use --file.")
            self._refuse_alone("--output-file", self.output_file, " Save one answer with > FILE.")
            self._refuse_alone("--encoding", self.encoding)
        for name, given in (("--retry-failed", self.retry_failed), ("--overwrite", self.overwrite)):
            if given and not self.output_path:
                raise OptionConflict(f"{name} goes with --output-file FILE.", name)
        refuse_together("--retry-failed", self.retry_failed, overwrite=self.overwrite)
        if self.encoding is not None:
            _check_encoding(self.encoding)

    @property
    def is_wanted(self) -> bool:
        return self.each_line or self.records is not None

    @property
    def reads_subtitles(self) -> bool:
        return self.records in ("srt", "vtt")

    @property
    def input_path(self) -> Path | None:
        """None for stdin."""
        return None if str(self.input) == "-" else self.input

    @property
    def output_path(self) -> Path | None:
        """None for stdout."""
        return None if str(self.output_file) == "-" else self.output_file

    def _refuse_alone(self, name: str, given: object, advice: str = "") -> None:
        if given:
            raise OptionConflict(f"{name} goes with --records or --each-line.{advice}", name)


def _check_encoding(name: str) -> None:
    try:
        "a".encode(name, "surrogateescape")
    except (LookupError, ValueError):
        raise UsageError(
            f"there is no encoding {name!r}. Name one such as windows-1252, utf-16 or shift-jis.",
            "--encoding",
        ) from None
