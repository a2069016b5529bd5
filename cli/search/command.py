"""`streamgen search` prints the passages of files that best match some words."""

import os
from pathlib import Path

import typer

from streamers import StreamersError
from streamers.documents.search import SearchIndex
from streamers.errors import UsageError
from streamers.text_files import open_stdin, read_text

from ..errors import explain
from ..options.declaring import add_command, argument, option_group, switch
from ..options.shared import offline_switch
from ..signals import interrupt
from ..terminal.console import Console
from ..terminal.streams import stdin_has_data
from .results import ResultOptions, fail_to_match, one_line, write_on_screen

_STDIN_NAME = "-"


@option_group
class SearchOptions(ResultOptions):
    """What to look for, and where."""

    query: str = argument("QUERY", "Words or a question, in quotes.", required=True)
    paths: list[str] | None = argument(
        "[PATH]...",
        "Text, PDF and Word files, saved transcripts, folders, or patterns in quotes. "
        "Default: stdin.",
    )
    meaning: bool = switch(
        "--meaning", help="Also find English passages that say it in other words, with a model."
    )
    offline: bool = offline_switch()


def register(app: typer.Typer) -> None:
    add_command(app, "search", search)


def search(options: SearchOptions) -> None:
    """Find the passages of files and transcripts that best match some words.

    Without --meaning it needs no model. If nothing matches, the exit code is 1.

    \b
    Examples:
      streamgen search "notice period" contracts/ calls/
      streamgen search -n 1 -f jsonl "When is the rent due?" lease.pdf
      streamgen search --meaning "May I keep a dog?" lease.pdf
    """
    if not (options.paths or stdin_has_data()):
        raise UsageError("there is nothing to search. Name a file or a folder, such as . for this.")
    panel = None if options.meaning else False  # only a model's work is long enough to show
    with Console(panel, quiet=options.quiet, verbose=options.verbose) as console:
        index = interrupt.wait_for(lambda: _read(options.paths or [_STDIN_NAME], console))
        if options.meaning and index.passages:
            from ..hosting.opening import search_by_meaning

            search_by_meaning(index, console, options.offline)
        found = interrupt.wait_for(lambda: index.search(options.query, options.limit))
        for at, passage in enumerate(found):
            if options.format == "jsonl":
                console.write(f"{passage.to_json()}\n")
            elif console.on_terminal:
                write_on_screen(console, passage.place, passage.text, options.query, at == 0)
            else:
                console.write(f"{one_line(passage.place)}: {one_line(passage.text)}\n")
    if not found:
        fail_to_match(console)


def _read(paths: list[str], console: Console) -> SearchIndex:
    """As with grep, a file that can't be read is an error that does not stop the search."""

    def report(error: StreamersError | OSError) -> None:
        message = explain(error)
        if isinstance(error, FileNotFoundError) and os.fspath(error.filename).isalnum():
            message += ". If it is part of the query, put the whole query in quotes."
        console.error(message)

    index = SearchIndex()
    if _STDIN_NAME in paths:
        try:
            index.add_text(read_text(open_stdin(), "stdin"), _STDIN_NAME)
        except StreamersError as error:
            console.error(f"{error}\nGive a PDF or Word file by its name.")
    index.add_files([Path(each) for each in paths if each != _STDIN_NAME], console.note, report)
    return index
