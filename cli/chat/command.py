"""`streamgen chat` holds a conversation at the keyboard, with a few /commands."""

import os
import re
import textwrap
from collections.abc import Callable
from contextlib import closing
from functools import partial

from typer import Typer

from streamers import Interrupted, StreamersError
from streamers.chat import Conversation
from streamers.errors import UsageError
from streamers.text_files import STDIN

from .. import signals
from ..commands import load_command
from ..errors import Failed, explain
from ..generate.answer import AnswerOptions
from ..generate.prompt import ConversationOptions, fixed_forms
from ..hosting.options import ChatModelOptions, RuntimeOptions
from ..options.config_file import keys_of
from ..options.declaring import add_command, refuse_together
from ..terminal.streams import STDERR, write_stderr
from .session import Session
from .slash_commands import Leave, completions, is_only_dragged_files, run_command

_COMMAND_LINE = re.compile(r"(/[^\W\d_]+)(?: +(.*))?")
_RECAP_CHARACTERS = 200
_MIN_RECAP_COLUMNS = 20

SECTIONS = {
    "Common options": "--model --file --search --meaning --system --continue --conversation "
    "--max-tokens --temp",
    "The form of the answer": "--thinking --thinking-budget --choice --json-schema "
    "--grammar-file --stop --markdown",
    "Sampling": "--seed --top-k --top-p --min-p --repeat-penalty",
    "Speed and hardware": "--remote --keep --ctx-size --device --threads --gpu-layers --no-cache "
    "--no-draft",
}


def register(app: Typer) -> None:
    add_command(app, "chat", chat, SECTIONS, defaults_from="generate")


def chat(
    start: ConversationOptions,
    model: ChatModelOptions,
    answering: AnswerOptions,
    runtime: RuntimeOptions,
) -> None:
    """Talk with a local chat model.

    \b
    Examples:
      streamgen chat
      streamgen chat --continue
      streamgen chat --search --file contracts/
      streamgen chat --conversation plans.jsonl --file report.txt
    """
    if not (os.isatty(STDIN) and os.isatty(STDERR)):
        raise UsageError("chat needs a terminal. In a script, use: generate --conversation FILE")

    from .keyboard import Keyboard, holding_keys  # `streamgen --help` needs no prompt_toolkit

    conversation = start.open_conversation(model, by_number=True)
    refuse_together("--search", start.search, **fixed_forms(answering))
    paths = start.file or []
    if not (paths or any(fixed_forms(answering).values())):
        paths = start.searched_before(conversation)
    searches = bool(start.search or (paths and not start.file))
    keys = keys_of(load_command("chat"))
    session = Session(
        conversation, model, answering, runtime, keys, searches, start.meaning, start.names_model
    )
    with holding_keys(), closing(session):
        session.attach(paths)
        session.start()
        complete = partial(completions, session)
        keyboard = Keyboard(conversation.said_by("user"), complete, signals.interrupt)
        write_stderr(f"{conversation.model}. /help lists the commands, and Ctrl-D leaves.\n")
        write_stderr(_recap(conversation))
        _take_each(session, keyboard.read)


def _take_each(session: Session, read: Callable[[], str | None]) -> None:
    while (text := read()) is not None:
        try:
            take(session, text)
        except Leave:
            return
        except (StreamersError, UsageError, OSError) as error:
            write_stderr(f"streamgen: error: {explain(error)}\n")
        except (Failed, Interrupted):
            pass  # the console has said what there was to say
        signals.carry_on()  # also if Ctrl-C came just as the answer ended
        signals.interrupt.check()


def take(session: Session, text: str) -> None:
    """Act on one line: a command, files that were dragged in, or a message."""
    line = text.strip()
    reply = None
    if found := _COMMAND_LINE.fullmatch(line):
        reply = run_command(session, found[1], found[2] or "")
    elif is_only_dragged_files(line):
        reply = run_command(session, "/file", line)
    elif line:
        files, session.files = session.files, []
        session.ask(files, text[1:] if text.startswith("//") else text)
    if reply:
        write_stderr(reply + "\n")


def _recap(conversation: Conversation) -> str:
    """How far the conversation had come, or nothing for a new one."""
    asked = [message for message in conversation.messages if message.role == "user"]
    if not asked:
        return ""
    last = {"You": asked[-1].printable}
    if conversation.messages[-1].role == "assistant":
        last["Answer"] = conversation.messages[-1].content
    count = "1 exchange" if len(asked) == 1 else f"{len(asked):,} exchanges"
    rows = [f"Going on after {count}. The last was:"]
    width = max(_MIN_RECAP_COLUMNS, (os.get_terminal_size(STDERR).columns or 80) - 1)
    for label, text in last.items():
        rows += textwrap.wrap(f"  {label}: {_shortened(text)}", width, subsequent_indent="    ")
    return "\n".join(rows) + "\n"


def _shortened(text: str) -> str:
    """One line, with both ends of a long text, since a question comes after its files."""
    line = " ".join(text.split())
    if len(line) <= _RECAP_CHARACTERS:
        return line
    half = _RECAP_CHARACTERS // 2
    return f"{line[:half].rstrip()} ... {line[-half:].lstrip()}"
