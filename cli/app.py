"""The Typer app, and the one place where errors become messages and exit codes."""

import os
import sys
from collections.abc import Iterable
from typing import Annotated, NoReturn

import typer

from streamers import Interrupted, StreamersError
from streamers.errors import UsageError

from . import signals
from .commands import COMMANDS, load_command, register_commands
from .errors import Failed, explain
from .options.habits import refuse_habits
from .terminal.streams import ReaderGone, hold_closed_descriptors, write_stderr

_FAILED, _WRONG_USAGE, _READER_GONE = 1, 2, 141
_ONE_FILE_NAME = (
    "--file takes one name. Put a pattern in quotes, as in --file 'src/*.py', or repeat --file."
)
HELP = """Run language and speech models on your own machine, and get their words as they come.

\b
Examples:
  streamgen generate "What is the capital of Australia?"
  streamgen transcribe talk.mp3 | streamgen generate --merge "Summarise this."
  streamgen chat

For a command's options, run: streamgen COMMAND --help
"""


def build_app(commands: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        name="streamgen",
        help=HELP,
        add_completion=False,
        rich_markup_mode=None,
        context_settings={
            "help_option_names": ["-h", "--help"],
            "auto_envvar_prefix": "STREAMGEN",
            "max_content_width": 100,
            "obj": load_command,  # for a preset, which may have the options of other commands
        },
    )
    app.callback(invoke_without_command=True)(_root)
    register_commands(app, commands)
    return app


def _root(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", allow_from_autoenv=False)
    ] = False,
) -> None:
    if version:
        from importlib.metadata import version as installed

        typer.echo(f"streamgen {installed('streamgen-cli')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help(), err=True)
        raise typer.Exit(_WRONG_USAGE)


def main() -> NoReturn:
    # NumPy's matrices here are small, and its idle threads would spin against the engines'.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # On a busy machine two of an engine's threads may share a core, and OpenMP has each spin for
    # milliseconds while it waits for the other, hundreds of times a token.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    hold_closed_descriptors()
    signals.listen()
    status = _run(sys.argv[1:])
    signals.die_if_received()
    os._exit(status)  # all is flushed, and threads may still be in native code


def _run(arguments: list[str]) -> int:
    """Run the command, and give its exit code."""
    named = arguments[0] if arguments and arguments[0] in COMMANDS else None
    try:
        refuse_habits(arguments, COMMANDS)
        # Loading only the command that is named keeps the start short.
        app = typer.main.get_command(build_app([named] if named else COMMANDS))
        return int(app.main(arguments, "streamgen", standalone_mode=False) or 0)
    except ReaderGone:
        return _READER_GONE
    except (Failed, Interrupted):
        return _FAILED
    except Exception as error:
        message, status = _describe(error, named, arguments)
        if status == _FAILED and ("-v" in arguments or "--verbose" in arguments):
            import traceback

            write_stderr(traceback.format_exc())
        write_stderr(f"streamgen: error: {message}\n")
        return status


def _describe(error: Exception, command: str | None, arguments: list[str]) -> tuple[str, int]:
    """An error's message and its exit code."""
    if isinstance(error, UsageError):
        return str(error), _WRONG_USAGE
    if hasattr(error, "format_message"):  # Typer's own, whose class it does not export
        message = " ".join(error.format_message().split())
        has_file = any(each.partition("=")[0] == "--file" for each in arguments)
        if has_file and message.startswith("Got unexpected extra argument"):
            return f"{message}\n{_ONE_FILE_NAME}", _WRONG_USAGE
        help_command = f"streamgen {command} --help" if command else "streamgen --help"
        return f"{message}\nSee: {help_command}", _WRONG_USAGE
    if isinstance(error, StreamersError | OSError):
        return explain(error), _FAILED
    reason = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {reason}\nRun with -v for a traceback.", _FAILED
