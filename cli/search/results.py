"""Writes what a search found: a line for a program, or a paragraph for a person."""

import os
import re
import textwrap
from typing import Literal, NoReturn

from ..errors import Failed
from ..options.declaring import option, option_group
from ..options.shared import VerbosityOptions
from ..terminal.console import Console
from ..terminal.streams import STDERR, STDOUT, inert

_INDENT = "  "
_MAX_COLUMNS = 100
_MIN_COLUMNS = 20
_PARAGRAPH_BREAK = re.compile(r"\n(?=[|#*•-]|  |\d+[.)] )")


@option_group
class ResultOptions(VerbosityOptions):
    """How many results are written, and how."""

    limit: int = option(
        "-n", "--limit", default=5, metavar="N", min=1, help="Write the best N. Default: 5."
    )
    format: Literal["text", "jsonl"] = option(
        "-f",
        "--format",
        default="text",
        help="Write plain text (the default), or one JSON event on each line.",
    )


def one_line(text: str) -> str:
    """Such lines often reach a terminal through `head` or `sort`, so they are harmless to one."""
    return inert(" ".join(text.split()))


def write_on_screen(console: Console, title: str, text: str, query: str, is_first: bool) -> None:
    from streamers.documents.search import matches

    console.write("" if is_first else "\n")
    console.write(one_line(title), "name")
    columns = os.get_terminal_size(STDOUT).columns or _MAX_COLUMNS
    lines = _wrapped(text, max(_MIN_COLUMNS, min(columns, _MAX_COLUMNS)) - len(_INDENT))
    shown = "".join(f"\n{_INDENT}{line}" for line in lines) + "\n"
    written = 0
    for start, end in matches(query, shown):
        console.write(shown[written:start])
        console.write(shown[start:end], "bold marker")
        written = end
    console.write(shown[written:])


def fail_to_match(console: Console) -> NoReturn:
    """A script is told by the exit code alone."""
    if os.isatty(STDERR):
        console.note("nothing matches.")
    raise Failed


def _wrapped(text: str, width: int) -> list[str]:
    """Lines that fit are kept. Otherwise prose flows together, but rows, items and code don't."""
    from streamers.subtitles.breaks import columns

    lines = [line for line in inert(text.expandtabs(4)).split("\n") if line.strip()]
    if all(columns(line) <= width for line in lines):
        return lines
    flowing = one_line(text)
    if columns(flowing) > len(flowing):  # some characters fill two columns
        width //= 2
    wrapped = []
    for paragraph in _PARAGRAPH_BREAK.split("\n".join(lines)):
        wrapped += textwrap.wrap(paragraph, width, break_on_hyphens=False)
    return wrapped
