"""`streamgen voices` lists, adds and removes the voices that `transcribe --speakers` can name."""

import os
from itertools import groupby
from pathlib import Path

import typer

from streamers.clocks import short_clock
from streamers.errors import UsageError
from streamers.text_files import open_stdin
from streamers.voices import add_voice, checked_name, known_voices, remove_voice

from ..options.config_file import read_config
from ..options.declaring import add_command, argument, option, option_group
from ..options.shared import VerbosityOptions, offline_switch
from ..signals import interrupt
from ..terminal.console import Console
from ..terminal.streams import stdin_has_data
from .audio import excerpt_seconds, voice_model_option

HELP = """List, add and remove the voices that transcribe --speakers knows by name.

\b
Examples:
  streamgen voices add Ann sample.wav
  streamgen voices add Tom interview.m4a --speaker "Speaker 2"
  streamgen voices
  streamgen voices remove Ann
"""
_MODEL_DIGITS = 8


@option_group
class AddOptions(VerbosityOptions):
    """The name, and where its voice is heard."""

    name: str = argument("NAME", "What transcripts are to call this person.", required=True)
    file: str = argument(
        "FILE", "A recording of them, best 20 s or more. - is stdin.", required=True
    )
    speaker: str | None = option(
        "--speaker",
        metavar="LABEL",
        allow_from_autoenv=False,
        help='Of several voices, the one that transcribe calls this, such as "Speaker 2".',
    )
    start: str | None = option(
        "--start", metavar="TIME", allow_from_autoenv=False, help="Begin at this time."
    )
    end: str | None = option(
        "--end", metavar="TIME", allow_from_autoenv=False, help="Stop at this time."
    )
    voice_model: Path | None = voice_model_option()
    offline: bool = offline_switch()


@option_group
class RemoveOptions:
    """The voice to forget."""

    name: str = argument("NAME", "A name that `voices` lists.", required=True)


def register(app: typer.Typer) -> None:
    group = typer.Typer(help=HELP, rich_markup_mode=None)
    group.callback(invoke_without_command=True)(list_voices)
    add_command(group, "add", add)
    add_command(group, "remove", remove)
    app.add_typer(group, name="voices")


def list_voices(context: typer.Context) -> None:
    if context.invoked_subcommand:
        return
    console = Console(panel=False)
    voices = sorted(known_voices(console.warn), key=lambda each: (each.name.casefold(), each.model))
    rows = [
        (name, short_clock(sum(each.seconds for each in prints)), model[:_MODEL_DIGITS])
        for (name, model), prints in groupby(voices, key=lambda each: (each.name, each.model))
    ]
    if not console.on_terminal:  # programs read this, so it has tabs and no header
        console.write("".join("\t".join(row) + "\n" for row in rows))
    elif rows:
        _write_table(console, rows)
    else:
        console.note("no voices are known. Add one with: streamgen voices add NAME FILE")


def add(options: AddOptions) -> None:
    """Remember a voice. This stores a print of it, which is personal data, and no audio."""
    try:
        name = checked_name(options.name)
    except ValueError as error:
        raise UsageError(str(error)) from None
    start, end = excerpt_seconds(options.start, options.end)
    if options.file == "-" and not stdin_has_data():
        raise UsageError("stdin is a terminal. Pipe audio in, or name a file.")
    voice_model = options.voice_model or _voice_model_of_transcribe()
    with Console(quiet=options.quiet, verbose=options.verbose) as console:
        sample = interrupt.wait_for(
            lambda: add_voice(
                name,
                open_stdin() if options.file == "-" else options.file,
                speaker=options.speaker,
                voice_model=voice_model,
                start=start,
                end=end,
                offline=options.offline,
                progress=console,
                warn=console.warn,
            )
        )
        console.tell(
            f"Added {name}, from {sample.voice.seconds:.0f} s of speech. "
            f"You can hear that voice at {short_clock(sample.heard_at)}."
        )


def remove(options: RemoveOptions) -> None:
    """Forget a voice, and delete its prints."""
    remove_voice(options.name)


def _voice_model_of_transcribe() -> str | None:
    """The one that the user's settings name, since a print serves only the model that made it."""
    path = os.environ.get("STREAMGEN_TRANSCRIBE_VOICE_MODEL")
    if not path and (table := read_config().defaults.get("transcribe")):
        path = table.values.get("voice-model")
    return os.path.expanduser(str(path)) if path else None  # noqa: PTH111


def _write_table(console: Console, rows: list[tuple[str, str, str]]) -> None:
    """The name comes last, since its width on the screen is not its length."""
    console.write("SPEECH  MODEL     NAME", "bold")
    console.write("\n")
    for name, speech, model in rows:
        console.write(f"{speech:>6}  {model:<{_MODEL_DIGITS}}  {name}\n")
