"""The Typer app, and the one place where errors become messages and exit codes."""

import importlib
import os
import sys
from collections.abc import Iterable
from typing import Annotated, NoReturn

import typer

from streamers import Interrupted, StreamersError

from . import signals
from .errors import Failed, UsageError, explain
from .outputs.streams import ReaderGone, hold_closed_descriptors, write_stderr

COMMANDS = (
    "generate",
    "chat",
    "transcribe",
    "decode-tokens",
    "encode-tokens",
    "serve",
    "models",
    "info",
)
HELP = """Stream local models' output to terminals and shell pipelines.

\b
Examples:
  streamgen generate "What is the capital of Australia?"
  streamgen transcribe talk.mp3 | streamgen generate --split "Summarise"
  streamgen decode-tokens 19556 905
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
        },
    )
    app.callback(invoke_without_command=True)(_root)
    for name in commands:
        module = importlib.import_module(f".commands.{name.replace('-', '_')}", __package__)
        module.register(app)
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
        raise typer.Exit(2)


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
    # Loading only the command that is named keeps the start short.
    named = [name for name in arguments[:1] if name in COMMANDS]
    hint = " ".join(["streamgen", *named, "--help"])
    try:
        if named == ["transcribe"]:
            from .commands.spellings import refuse_other_spellings

            refuse_other_spellings(arguments)
        command = typer.main.get_command(build_app(named or COMMANDS))
        return int(command.main(arguments, "streamgen", standalone_mode=False) or 0)
    except ReaderGone:
        return 141
    except (Failed, Interrupted):
        return 1
    except Exception as error:
        if isinstance(error, UsageError):
            message, status = str(error), 2
        elif hasattr(error, "format_message"):  # Typer's own
            message, status = f"{' '.join(error.format_message().split())}\nSee: {hint}", 2
        elif isinstance(error, StreamersError | OSError):
            message, status = explain(error), 1
        else:
            reason = str(error).strip().partition("\n")[0]
            message, status = f"{type(error).__name__}: {reason}\nRun with -v for a traceback.", 1
        if status == 1 and {"-v", "--verbose"} & {*arguments}:
            import traceback

            write_stderr(traceback.format_exc())
        write_stderr(f"streamgen: error: {message}\n")
        return status
