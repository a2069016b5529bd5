"""`streamgen history` lists, finds, prints and deletes the conversations held in a terminal."""

import json
import os
import time
from dataclasses import replace
from typing import Annotated

import typer

from streamers import Message, StreamersError
from streamers.chat.message_files import read_conversation
from streamers.errors import UsageError
from streamers.events import Passage
from streamers.text_files import STDIN

from ..errors import explain
from ..generate import history
from ..generate.history import HistoryEntry
from ..hosting.options import name_and_server
from ..options.declaring import add_command, argument, option_group, switch
from ..options.shared import VerbosityOptions
from ..search.results import ResultOptions, fail_to_match, one_line, write_on_screen
from ..signals import interrupt
from ..terminal.console import Console
from ..terminal.streams import STDERR, STDOUT, inert, write_stderr

HELP = """List, search, print and delete the conversations that you had in a terminal.

\b
Examples:
  streamgen history
  streamgen history search "train to Oslo"
  streamgen history show 2
  streamgen chat --conversation 2
  streamgen history remove 2 5
"""
_LISTED_IN_A_TERMINAL = 20
_MODEL_COLUMNS = 28
_MIN_TITLE_COLUMNS = 20


@option_group
class ShowOptions:
    """The conversation to print."""

    number: str | None = argument("[N]", "Its number in the list. Default: 1, the latest.")
    markdown: bool = switch(
        "--markdown/--no-markdown",
        default=True,
        help="In a terminal, show the answers' Markdown as formatted text. Default: on.",
    )


@option_group
class SearchOptions(ResultOptions):
    """What to look for."""

    words: list[str] = argument("TEXT", "Words or a question.", required=True)


@option_group
class RemoveOptions(VerbosityOptions):
    """The conversations to delete."""

    numbers: list[str] | None = argument("[N]...", "Their numbers in the list.")
    all: bool = switch("--all", allow_from_autoenv=False, help="Delete all, without asking.")

    def __post_init__(self) -> None:
        if self.all and self.numbers:
            raise UsageError("--all takes no numbers. Drop one or the other.")


def register(app: typer.Typer) -> None:
    group = typer.Typer(help=HELP, rich_markup_mode=None)
    group.callback(invoke_without_command=True)(list_conversations)
    add_command(group, "search", search)
    add_command(group, "show", show)
    add_command(group, "remove", remove)
    app.add_typer(group, name="history")


def list_conversations(
    context: typer.Context,
    lists_all: Annotated[
        bool,
        typer.Option(
            "--all", allow_from_autoenv=False, help="In a terminal, list more than the latest 20."
        ),
    ] = False,
) -> None:
    if context.invoked_subcommand:
        return
    console = Console(panel=False)
    kept = list(history.entries().values())
    if not console.on_terminal:  # programs read this, so it has tabs and no header
        for number, each in enumerate(kept, 1):
            console.write(f"{_row(number, each)}\n")
        return
    if not kept:
        console.note("no conversations are kept.")
        return
    shown = kept if lists_all else kept[:_LISTED_IN_A_TERMINAL]
    _write_table(console, shown)
    if len(shown) < len(kept):
        console.note(f"there are {len(kept) - len(shown)} more. See: streamgen history --all")


def search(options: SearchOptions) -> None:
    """Find the conversations that best match some words. If none does, the exit code is 1."""
    query = " ".join(options.words)
    kept = list(history.entries().values())
    with Console(panel=False, quiet=options.quiet, verbose=options.verbose) as console:
        found = interrupt.wait_for(lambda: _best_passages(kept, query, console))[: options.limit]
        for at, (number, passage) in enumerate(found):
            entry = kept[number - 1]
            if options.format == "jsonl":
                console.write(f"{passage.to_json()}\n")
            elif console.on_terminal:
                title = f"{number}: {entry.title} ({_time_of(entry)})"
                write_on_screen(console, title, passage.text, query, at == 0)
            else:
                console.write(f"{_row(number, entry)}\t{one_line(passage.text)}\n")
    if not found:
        fail_to_match(console)


def show(options: ShowOptions) -> None:
    """Print a conversation."""
    (kept,) = _by_number([options.number or "1"])
    with Console(panel=False) as console:
        for at, message in enumerate(read_conversation(kept.file)):
            console.write("\n" if at else "")
            console.write(f"{message.role}:", "bold")
            console.write("\n")
            if message.role == "assistant" and options.markdown and console.can_show_markdown:
                console.write_markdown(f"{_text_of(message)}\n")
            else:
                console.write(f"{_text_of(message)}\n")


def remove(options: RemoveOptions) -> None:
    """Delete conversations, from the prompt cache too. A file that you named is never deleted."""
    if options.numbers:
        for kept in _by_number(options.numbers):
            history.remove(kept.file)
    elif options.all or _agrees_to_remove_all():
        history.remove_all()


def _best_passages(
    kept: list[HistoryEntry], query: str, console: Console
) -> list[tuple[int, Passage]]:
    """The number and the best passage of each conversation that matches, best first."""
    from streamers.documents.passages import passages_of_text
    from streamers.documents.ranking import WordRanking

    passages: list[tuple[int, Passage]] = []
    for number, entry in enumerate(kept, 1):
        try:
            text = "\n\n".join(map(_text_of, read_conversation(entry.file)))
        except (StreamersError, OSError) as error:
            console.warn(f"conversation {number} is left out: {explain(error)}")
            continue
        passages += [(number, each) for each in passages_of_text(text, str(entry.file))]
    ranking = WordRanking()
    for at, (_, passage) in enumerate(passages):
        ranking.add(at, passage.text)
    best: dict[int, Passage] = {}
    for at, score in ranking.ranked(query):
        number, passage = passages[at]
        best.setdefault(number, replace(passage, score=score, line=None, number=number))
    return list(best.items())


def _by_number(numbers: list[str]) -> list[HistoryEntry]:
    listed = history.entries()
    for number in numbers:
        if number not in listed:
            known = f"Give a number from 1 to {len(listed)}" if listed else "None is kept"
            raise StreamersError(f"there is no conversation {number}. {known}.")
    return [listed[number] for number in numbers]


def _agrees_to_remove_all() -> bool:
    if not (os.isatty(STDIN) and os.isatty(STDERR)):
        raise UsageError("history remove needs a number. To delete every conversation, add --all.")
    count = len(history.entries())
    write_stderr(f"Delete the whole history, {count} in all? [y/N] ")
    reply = interrupt.wait_for(lambda: os.read(STDIN, 100))
    return reply.strip().lower() in (b"y", b"yes")


def _write_table(console: Console, kept: list[HistoryEntry]) -> None:
    names = [name_and_server(each.model)[0] for each in kept]
    models = [os.path.basename(name)[:_MODEL_COLUMNS] for name in names]  # noqa: PTH119
    model_width = max(map(len, ["MODEL", *models]))
    start_of_header = f"{'N':>3}  {'TIME':<16}  {'MODEL':<{model_width}}  "
    console.write(f"{start_of_header}FIRST WORDS", "bold")
    console.write("\n")
    room = max(_MIN_TITLE_COLUMNS, os.get_terminal_size(STDOUT).columns - len(start_of_header) - 1)
    for number, (each, model) in enumerate(zip(kept, models, strict=True), 1):
        title = inert(each.title)[:room].rstrip()
        console.write(f"{number:>3}  {_time_of(each)}  {model:<{model_width}}  {title}\n")


def _row(number: int, kept: HistoryEntry) -> str:
    return f"{number}\t{_time_of(kept)}\t{kept.model}\t{kept.title}\t{kept.file}"


def _time_of(kept: HistoryEntry) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(kept.time))


def _text_of(message: Message) -> str:
    """Its content, and a line of JSON for each tool that it calls."""
    calls = [json.dumps(call.to_dict(), ensure_ascii=False) for call in message.tool_calls]
    return "\n".join(filter(None, [message.printable.strip("\n"), *calls]))
